"""Measure both segmenters, out of fold: `python -m training.segmenter.check DATA_DIR`."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage

from index.errors import InputError
from index.evaluation.folds import fold_of
from index.nifti import read_ct, read_mask
from index.nodules.nodule import Nodule
from index.nodules.segment import is_attached, segment
from index.nodules.segment.window import Floats, Mask
from index.tables.cases import CaseRow, read_case_table
from index.volume import Volume, as_point
from training.segmenter.data import scenery_of_series

_CLICKS_PER_PLACE = 4
_CROP_MARGIN = np.array([1, 14, 14])


def main(data_dir: Path) -> None:
    rng = np.random.default_rng(1)
    for folder in ("nodules", "cubes-native", "cubes"):
        rows = read_case_table(data_dir / folder / "cases.csv").rows
        _print_means(folder, (score for row in rows for score in _score(row, rng)))
    _print_means("ct", _score_air(data_dir / "ct", rng))


def _score(row: CaseRow, rng: np.random.Generator) -> Iterator[tuple[str, float]]:
    assert row.mask and row.seed_mm
    scan, fold = read_ct(row.image), fold_of(row.patient_id)
    drawn = Nodule.cut(scan, read_mask(row.mask))
    groups = {"all": True, "subsolid": row.ratings["texture"] < 4, "attached": is_attached(drawn)}
    seed_mm = np.array(row.seed_mm)
    found = _click(scan, seed_mm, fold)
    yield "seed refused", found is None
    for method, nodule in (("learned", found), ("paper", _click(scan, seed_mm, fold, "paper"))):
        yield from ((f"Dice, {method}, {g}", _dice(drawn, nodule)) for g in groups if groups[g])

    def click_in(where: Mask) -> Nodule | None:
        return _click(scan, drawn.mask.to_patient(rng.choice(np.argwhere(where))), fold)

    mask, spacing_mm = drawn.mask.voxels_zyx, drawn.mask.spacing_zyx_mm
    depth_mm = ndimage.distance_transform_edt(np.pad(mask, 1), spacing_mm)[1:-1, 1:-1, 1:-1]
    yield "another click in the core: Dice", _dice(found, click_in(depth_mm >= depth_mm.max() / 2))
    gap_mm = ndimage.distance_transform_edt(~mask, spacing_mm)
    beside = click_in((gap_mm > 0) & (gap_mm <= 5))
    yield "a click up to 5 mm outside: refused", beside is None
    yield "a click up to 5 mm outside: same nodule", _dice(found, beside) > 0.5
    inside = np.rint(scan.to_index(drawn.mask.to_patient(np.argwhere(mask))))
    crop = scan.crop(inside.min(axis=0) - _CROP_MARGIN, inside.max(axis=0) + _CROP_MARGIN + 1)
    yield "from a tight crop: Dice", _dice(found, _click(crop, seed_mm, fold))


def _score_air(folder: Path, rng: np.random.Generator) -> Iterator[tuple[str, float]]:
    for place in scenery_of_series(folder, rng):
        for point_mm in rng.choice(place.points_mm, _CLICKS_PER_PLACE):
            refused = _click(place.scan, point_mm, fold_of(place.patient_id)) is None
            yield "a click in air: refused", refused
            if place.scan.around(point_mm, 2.0).voxels_zyx.max() < -700:
                yield "a click in clear air: refused", refused


def _click(
    scan: Volume, seed_mm: Floats, fold: int, method: Literal["learned", "paper"] = "learned"
) -> Nodule | None:
    try:
        return segment(scan, as_point(seed_mm), method, fold)
    except InputError:
        return None


def _dice(first: Nodule | None, second: Nodule | None) -> float:
    if first is None or second is None:
        return 0.0
    shared = np.count_nonzero(first.mask.voxels_zyx & second.mask.onto(first.mask).voxels_zyx)
    return float(2 * shared * first.mask.voxel_mm3 / (first.volume_mm3 + second.volume_mm3))


def _print_means(title: str, scores: Iterator[tuple[str, float]]) -> None:
    by_name = defaultdict(list)
    for name, score in scores:
        by_name[name].append(score)
    for name, values in sorted(by_name.items()):
        print(f"{title:13}{name:42}{np.mean(values):.3f} of {len(values)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
