"""python -m training.detector DATA_DIR: train a network for each fold, then set the threshold."""

import argparse
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from scipy.special import logit

from dicom_node.imaging.ct import read_folder
from index.evaluation.detection import Truth, froc, read_truth
from index.evaluation.folds import FOLDS, fold_of
from index.nodules.detect import Detection, find_lungs
from index.nodules.detect.network import CALIBRATION, REFERENCE, Judge, model_paths
from index.nodules.detect.search import search
from index.tables.cases import read_case_table
from training.detector.examples import Examples
from training.detector.fit import fit
from training.detector.sources import to_donor, to_host

FALSE_PER_SCAN = 1.5  # short of the 2 allowed, since other hospitals' scans will give more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds ct/, nodules/, cubes/ and cubes-native/")
    parser.add_argument("--out", type=Path, default=REFERENCE)
    parser.add_argument("--steps", type=int, default=7000, help="0 keeps the networks in --out")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.set_num_threads(1)

    truth = read_truth(options.data / "ct" / "findings.csv")
    scans = {}
    for patient_id in sorted({row.patient_id for row in truth}):
        scan = read_folder(options.data / "ct" / patient_id)
        if (lungs := find_lungs(scan)) is None:
            parser.error(f"the scan of {patient_id} shows no lungs")
        scans[patient_id] = scan, lungs
    hosts = [to_host(patient_id, *scan, truth) for patient_id, scan in scans.items()]
    donors = [
        to_donor(row, is_cube=folder != "nodules")
        for folder in ("nodules", "cubes", "cubes-native")
        for row in read_case_table(options.data / folder / "cases.csv").rows
    ]

    unseen: dict[str, list[Detection]] = {}
    for fold in range(FOLDS):
        if options.steps:
            logging.info("training without fold %d", fold)
            torch.manual_seed(fold)
            examples = Examples(
                [host for host in hosts if fold_of(host.patient_id) != fold],
                [donor for donor in donors if fold_of(donor.patient_id) != fold],
                seed=fold,
            )
            networks = fit(examples, options.steps)
            for network, path in zip(networks, model_paths(options.out, fold), strict=True):
                network.export(path)
        judge = Judge.load(options.out, [fold])
        unseen |= {name: search(*scans[name], judge) for name in scans if fold_of(name) == fold}

    shifts = {
        "folds": [_shift(unseen, truth, without=fold) for fold in range(FOLDS)],
        "production": _shift(unseen, truth, without=None),
    }
    (options.out / CALIBRATION).write_text(json.dumps(shifts) + "\n")


def _shift(
    unseen: Mapping[str, Sequence[Detection]], truth: Sequence[Truth], without: int | None
) -> float:
    """What moves a score of 0.5 to where the other folds' scans give `FALSE_PER_SCAN`."""
    curve = froc({name: found for name, found in unseen.items() if fold_of(name) != without}, truth)
    return -round(float(logit(max(curve.threshold_for(FALSE_PER_SCAN), 0.1))), 2)


if __name__ == "__main__":
    main()
