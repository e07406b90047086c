"""The outlined nodules and the nodule-free lung of the data folder."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from dicom_node.imaging.ct import read_folder
from index.nifti import read_ct, read_mask
from index.nodules.segment.window import Floats, Mask, fill_holes
from index.tables.cases import read_case_table
from index.volume import Volume
from training.segmenter.examples import Outlined, Scenery

_AIR_HU = -750
_CLEAR_MM = 10.0
_POINTS = 400


def read_outlined(folder: Path) -> list[Outlined]:
    return [
        Outlined(row.patient_id, read_ct(row.image).canonical(), read_mask(row.mask).canonical())
        for row in read_case_table(folder / "cases.csv").rows
        if row.mask
    ]


def peeled(cube: Outlined) -> Outlined:
    """The masks of cubes/ lie half a voxel outside the others', so their darker rim is dropped."""
    mask, hu = cube.mask.voxels_zyx, cube.scan.voxels_zyx
    rim = mask & ~ndimage.binary_erosion(mask)
    kept = mask & ~(rim & (hu < np.median(hu[rim])))
    return Outlined(cube.patient_id, cube.scan, Volume(kept, cube.mask.affine))


def scenery_of_cube(cube: Outlined, rng: np.random.Generator) -> Iterator[Scenery]:
    """Points that are clear of the nodule, and far enough inside the cube to have surroundings."""
    inner = cube.scan.around(cube.points_mm.mean(axis=0), 16.0)
    points_mm = _pick(inner, inner.voxels_zyx < _AIR_HU, rng)
    if len(clear := points_mm[KDTree(cube.points_mm).query(points_mm)[0] > _CLEAR_MM]):
        yield Scenery(cube.patient_id, cube.scan, clear)


def scenery_of_series(folder: Path, rng: np.random.Generator) -> Iterator[Scenery]:
    """From each annotated series: mostly lung, but also large airways and the air outside."""
    with (folder / "findings.csv").open(newline="") as table:
        findings = list(csv.DictReader(table))
    for patient_id in sorted({row["patient_id"] for row in findings}):
        scan = read_folder(folder / patient_id / "ct").canonical()
        marks = np.array(
            [
                [row[key] for key in ("x", "y", "z", "diameter_mm")]
                for row in findings
                if row["patient_id"] == patient_id
            ],
            float,
        )
        sparse = Volume(scan.voxels_zyx[:, ::3, ::3], scan.affine * [1, 3, 3, 1])
        air = sparse.voxels_zyx < _AIR_HU
        body = fill_holes(sparse.voxels_zyx > -500)
        wall = ndimage.minimum_filter(sparse.voxels_zyx, (1, 3, 3)) > -300
        by_wall = body & air & ndimage.maximum_filter(wall, (5, 9, 9))
        # The trachea and main bronchi are air that is nearly all enclosed in its own slice.
        nearby_air = ndimage.uniform_filter(air.astype(np.float32), (1, 21, 21))
        airway = body & ndimage.minimum_filter(air, (1, 3, 3)) & (nearby_air < 0.35)
        for where in (*[air & body] * 8, *[by_wall] * 5, *[airway] * 3, air & ~body):
            points_mm = _pick(sparse, where, rng)
            gaps_mm = np.linalg.norm(points_mm[:, None] - marks[:, :3], axis=2) - marks[:, 3] / 2
            if len(clear := points_mm[gaps_mm.min(axis=1) > _CLEAR_MM]):
                yield Scenery(patient_id, scan, clear)


def _pick(volume: Volume, where: Mask, rng: np.random.Generator) -> Floats:
    candidates = np.flatnonzero(where)
    chosen = rng.choice(candidates, min(_POINTS, len(candidates)), replace=False)
    return volume.to_patient(np.column_stack(np.unravel_index(chosen, where.shape)))
