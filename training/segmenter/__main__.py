"""Train one model per fold, each without that fold's patients, into index/reference/."""

import argparse
import logging
from pathlib import Path

import numpy as np
import torch

from index.evaluation.folds import FOLDS, fold_of
from index.nodules.segment.learned import MODELS
from training.segmenter.data import peeled, read_outlined, scenery_of_cube, scenery_of_series
from training.segmenter.examples import Examples
from training.segmenter.fit import export, fit
from training.segmenter.phantoms import draw_phantom


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.segmenter", description=__doc__)
    parser.add_argument("data_dir", type=Path, help="holds nodules/, cubes/, cubes-native/, ct/")
    parser.add_argument("--steps", type=int, default=3500)
    parser.add_argument("--folds", type=int, nargs="+", default=range(FOLDS), choices=range(FOLDS))
    parser.add_argument("--out", type=Path, default=MODELS[0].parent)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    rng = np.random.default_rng(0)
    crops, cubes, native = (
        read_outlined(arguments.data_dir / name) for name in ("nodules", "cubes", "cubes-native")
    )
    scenery = [*scenery_of_series(arguments.data_dir / "ct", rng)]
    scenery += [place for cube in cubes for place in scenery_of_cube(cube, rng)]
    # Counted twice: the cubes, which alone show what lies above and below, and the rare large.
    nodules = crops + 2 * [*map(peeled, cubes), *native]
    nodules += [case for case in crops if case.extent_zyx_mm.max() > 22]
    phantoms = [draw_phantom(rng) for _ in range(50)]
    drawn_scenery = [place for case in phantoms[:10] for place in scenery_of_cube(case, rng)]
    for fold in arguments.folds:
        torch.manual_seed(fold)
        examples = Examples(
            [case for case in nodules if fold_of(case.patient_id) != fold] + phantoms,
            [place for place in scenery if fold_of(place.patient_id) != fold] + drawn_scenery,
            np.random.default_rng(fold),
        )
        export(fit(examples, arguments.steps), arguments.out / MODELS[fold].name)


main()
