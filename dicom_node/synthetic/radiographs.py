"""Sketches of radiographs: each body part has its own layout, and each seed its own pose."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation

from dicom_node.synthetic.drawing import Axes, draw_rod, ellipsoid
from dicom_node.synthetic.header import new_image, set_pixels, uid
from index.errors import InputError

_SIZE = 256

Canvas = NDArray[Any]  # rows by columns; on the axes, both run from about -1 to 1


def _chest(soft: Canvas, bone: Canvas, axes: Axes) -> None:
    soft += ellipsoid(axes, (0.2, 0), (1.3, 0.85))
    for side in (-1, 1):
        soft -= 0.75 * ellipsoid(axes, (-0.05, 0.38 * side), (0.62, 0.3))
        for row in np.linspace(-0.6, 0.4, 7):
            draw_rod(bone, axes, [(row, 0), (row + 0.15, 0.66 * side)], (0.025, 0.025), 0.35)
    np.maximum(soft, ellipsoid(axes, (0.25, 0.12), (0.28, 0.3)), out=soft)
    draw_rod(bone, axes, [(-1.2, 0), (1.2, 0)], (0.06, 0.08))


def _hand(soft: Canvas, bone: Canvas, axes: Axes) -> None:
    soft += ellipsoid(axes, (0.35, 0), (0.45, 0.36))
    wrist = np.array([0.75, 0])
    draw_rod(soft, axes, [wrist, (1.3, 0)], (0.24, 0.24))
    for tip in ((0, -0.72), (-0.7, -0.36), (-0.85, -0.04), (-0.72, 0.27), (-0.42, 0.55)):
        draw_rod(soft, axes, [wrist, tip], (0.11, 0.06))
        for start, stop in ((0.08, 0.45), (0.52, 0.72), (0.78, 0.97)):
            ends = [wrist + share * (tip - wrist) for share in (start, stop)]
            draw_rod(bone, axes, ends, (0.04, 0.03))


def _leg(soft: Canvas, bone: Canvas, axes: Axes) -> None:
    draw_rod(soft, axes, [(-1.2, 0), (1.2, 0)], (0.42, 0.22))
    draw_rod(bone, axes, [(-0.8, -0.06), (0.9, -0.04)], (0.14, 0.07))
    draw_rod(bone, axes, [(-0.7, 0.2), (0.92, 0.1)], (0.04, 0.03))


def _pelvis(soft: Canvas, bone: Canvas, axes: Axes) -> None:
    soft += ellipsoid(axes, (0, 0), (1.6, 0.95))
    for side in (-1, 1):
        bone += 0.6 * ellipsoid(axes, (-0.35, 0.45 * side), (0.33, 0.27))
        draw_rod(bone, axes, [(-0.05, 0.4 * side), (0.35, 0.06 * side)], (0.07, 0.06))
        draw_rod(bone, axes, [(0.15, 0.52 * side), (1.2, 0.6 * side)], (0.13, 0.07))
    draw_rod(bone, axes, [(-1.2, 0), (-0.1, 0)], (0.12, 0.08))


# How to draw each, its SNOMED CT code, and its laterality.
_PARTS: dict[str, tuple[Callable[[Canvas, Canvas, Axes], None], str, str, str]] = {
    "chest": (_chest, "816094009", "Chest", "U"),
    "hand": (_hand, "85562004", "Hand", "R"),
    "leg": (_leg, "30021000", "Lower leg", "R"),
    "pelvis": (_pelvis, "816092008", "Pelvis", "U"),
}
BODY_PARTS = tuple(_PARTS)


def radiograph(patient_id: str, body_part: str = "chest", seed: int = 0) -> Dataset:
    """A DX image for presentation, in a study of its own."""
    body_part = body_part.lower()
    if body_part not in _PARTS:
        raise InputError(f"the synthetic body parts are {', '.join(BODY_PARTS)}")
    draw, code, meaning, laterality = _PARTS[body_part]
    study_uid = uid("radiograph", patient_id, body_part, seed)
    image = new_image(
        DigitalXRayImageStorageForPresentation, patient_id, study_uid, f"{body_part} radiograph"
    )
    region = Dataset()
    region.CodeValue, region.CodingSchemeDesignator, region.CodeMeaning = code, "SCT", meaning
    image.Modality = "DX"
    image.ImageType = ["ORIGINAL", "PRIMARY"]
    image.PresentationIntentType = "FOR PRESENTATION"
    image.BodyPartExamined = body_part.upper()
    image.AnatomicRegionSequence = [region]
    image.ImageLaterality = laterality
    image.ViewPosition = "AP"
    image.PositionerType = ""
    image.PatientOrientation = ["L", "F"]
    image.DetectorType = ""
    image.ImagerPixelSpacing = [1.5, 1.5]
    image.AcquisitionContextSequence = []
    image.PixelIntensityRelationship, image.PixelIntensityRelationshipSign = "LOG", -1
    image.RescaleIntercept, image.RescaleSlope, image.RescaleType = 0, 1, "US"
    image.WindowCenter, image.WindowWidth = 2048, 4096
    image.PresentationLUTShape = "IDENTITY"
    image.LossyImageCompression = "00"
    set_pixels(image, _expose(draw, np.random.default_rng(seed)), bits=12)
    return image


def _expose(draw: Callable[[Canvas, Canvas, Axes], None], rng: np.random.Generator) -> Canvas:
    axes = [
        np.linspace(-1, 1, _SIZE, dtype=np.float32) * rng.uniform(0.94, 1.06)
        + rng.uniform(-0.04, 0.04)
        for _ in "yx"
    ]
    soft, bone = np.zeros((2, _SIZE, _SIZE), np.float32)
    draw(soft, bone, axes)
    brightness = 0.06 + rng.uniform(0.35, 0.45) * soft + 0.4 * bone
    brightness += rng.normal(0, 0.012, brightness.shape)
    return np.rint(4095 * np.clip(brightness, 0, 1)).astype(np.uint16)
