"""The paper's 60 features against two radiomics libraries, and one query from seed to matches."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.race import Result, race
from index.kinds import Ranking
from index.nifti import read_ct, read_mask
from index.nodules.features.vector import paper_features
from index.nodules.kind import NoduleKind
from index.nodules.nodule import Nodule
from index.nodules.segment import segment
from index.reference.library import load_reference
from index.search.memory import MemoryLibrary
from index.tables.cases import CaseRow, read_case_table

DATA = Path(__file__).parents[2] / "shared/data"

Peers = dict[str, Callable[[], Mapping[str, Any]]]

_DIAMETERS_MM = {"small": 8, "medium": 15, "large": 28}
_BIN_HU = 50
_SHARED = {
    "VoxelVolume": "volume",
    "SurfaceArea": "surface_area",
    "Sphericity": "sphericity",
    "MajorAxisLength": "major_axis_3d",
    "MinorAxisLength": "minor_axis_3d",
}


def run() -> Iterator[Result]:
    logging.disable(logging.WARNING)
    rows = {row.id: row for row in read_case_table(DATA / "nodules/cases.csv").rows}
    for size, diameter_mm in _DIAMETERS_MM.items():
        case = min(load_reference().cases, key=lambda c: abs((c.diameter_mm or 0) - diameter_mm))
        yield from _features(f"{size} ({diameter_mm} mm)", rows[case.id])
    yield _query(read_case_table(DATA / "cubes-native/cases.csv").rows[0])
    logging.disable(logging.NOTSET)


def _features(size: str, row: CaseRow) -> Iterator[Result]:
    """The peers get the mask's bounding box, in memory.

    The target is set against their extractors, which is how they are used. Calling their feature
    classes directly skips their checks and bookkeeping, and is shown beside it.
    """
    import SimpleITK

    assert row.mask
    nodule = Nodule.cut(read_ct(row.image), read_mask(row.mask))
    inside = np.argwhere(nodule.mask.voxels_zyx)
    box = tuple(map(slice, inside.min(axis=0), inside.max(axis=0) + 1))
    arrays = nodule.image.voxels_zyx[box].copy(), nodule.mask.voxels_zyx[box].astype(np.uint8)
    images = [SimpleITK.GetImageFromArray(array) for array in arrays]
    for image in images:
        image.SetSpacing(nodule.image.spacing_zyx_mm[::-1].tolist())

    def ours() -> dict[str, float]:
        # A new object, so that nothing is remembered from one round to the next.
        return paper_features(Nodule(nodule.image, nodule.mask))

    with tempfile.TemporaryDirectory() as scratch:
        extractors = _extractors(images, Path(scratch))
        yield race(f"60 nodule features, {size}", ours, extractors, _agree, 3, rounds=31)
    classes = _feature_classes(images, arrays)
    yield race(f"60 nodule features, {size}, bare peer classes", ours, classes, _agree, None, 31)


def _extractors(images: list[Any], scratch: Path) -> Peers:
    import flash_radiomics
    import radiomics.featureextractor

    pyradiomics = radiomics.featureextractor.RadiomicsFeatureExtractor(
        binWidth=_BIN_HU, additionalInfo=False
    )
    flash = flash_radiomics.RadiomicsFeatureExtractor(
        binWidth=_BIN_HU, additionalInfo=False, backend="cpu", num_threads=1
    )
    for extractor in (pyradiomics, flash):
        extractor.disableAllFeatures()
        extractor.enableFeatureClassByName("shape")
        extractor.enableFeatureClassByName("glcm")
    return {
        "PyRadiomics": lambda: pyradiomics.execute(*images),
        "flash-radiomics": lambda: flash.execute(*images, output_hdf5_path=str(scratch / "out.h5")),
    }


def _feature_classes(images: list[Any], arrays: tuple[np.ndarray, np.ndarray]) -> Peers:
    import flash_radiomics.glcm
    import flash_radiomics.shape
    import radiomics.glcm
    import radiomics.shape

    def both(library: Any, inputs: Any, **settings: Any) -> dict[str, Any]:
        classes = library.shape.RadiomicsShape, library.glcm.RadiomicsGLCM
        shape, glcm = (each(*inputs, binWidth=_BIN_HU, **settings).execute() for each in classes)
        return {**shape, **glcm}

    flash = {"spacing": images[0].GetSpacing(), "backend": "cpu", "num_threads": 1}
    return {
        "PyRadiomics": lambda: both(radiomics, images),
        "flash-radiomics": lambda: both(flash_radiomics, arrays, **flash),
    }


def _agree(ours: Mapping[str, float], theirs: Mapping[str, Any]) -> bool:
    """On shape. Their GLCM uses other voxels and directions, so the IBSI phantom tests ours."""
    theirs = {name.removeprefix("original_shape_"): value for name, value in theirs.items()}
    return all(isclose(ours[own], theirs[name], rel_tol=0.01) for name, own in _SHARED.items())


def _query(row: CaseRow) -> Result:
    kind, scan, library = NoduleKind(), read_ct(row.image), MemoryLibrary(load_reference())
    model = kind.load(None)

    def query() -> Ranking:
        assert row.seed_mm
        return model.rank(kind.describe(segment(scan, row.seed_mm).to_bytes()), library, 10)

    return race("Segmentation, features and search of a 23 mm nodule", query, {}, np.equal, None)
