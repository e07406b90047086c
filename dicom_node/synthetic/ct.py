"""A slab of chest, centred on the origin: body, spine, two lungs, vessels, nodules and noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import UID, CTImageStorage

from dicom_node.synthetic.drawing import Axes, draw_rod, ellipsoid
from dicom_node.synthetic.header import new_image, set_pixels, uid
from index.volume import Point

_FIELD_MM = 300.0
_LUNG_X_MM = 68.0
_LUNG_RADII_ZYX_MM = (130.0, 74.0, 50.0)
_AIR_HU, _LUNG_HU, _FAT_HU, _TISSUE_HU, _BONE_HU, _NOISE_HU = -1000, -860, -90, 40, 500, 18
_VESSEL_CLEARANCE_MM = 7.0


@dataclass(frozen=True)
class SyntheticNodule:
    """Lung lies within 35 mm of x = ±68, 55 mm of y = 0, and 40 mm of z = 0."""

    centre_mm: Point = (-75.0, 20.0, 5.0)
    diameter_mm: float = 14.0
    spiculated: bool = False


DEFAULT_NODULES = (SyntheticNodule(),)


def ct_study(
    patient_id: str,
    nodules: Sequence[SyntheticNodule] = DEFAULT_NODULES,
    seed: int = 0,
    *,
    slices: int = 48,
    slice_mm: float = 2.0,
    pixel_mm: float = 1.5,
) -> list[Dataset]:
    """One series of CT Image objects, from the feet to the head."""
    size = round(_FIELD_MM / pixel_mm)
    axes_zyx = [
        ((np.arange(count) - (count - 1) / 2) * step).astype(np.float32)
        for count, step in ((slices, slice_mm), (size, pixel_mm), (size, pixel_mm))
    ]
    hu = _chest(axes_zyx, nodules, np.random.default_rng(seed))
    study_uid = uid("ct", patient_id, tuple(nodules), seed, slices, slice_mm, pixel_mm)
    corner_mm = round(float(axes_zyx[2][0]), 4)
    images = []
    for number, (z_mm, plane) in enumerate(zip(axes_zyx[0].tolist(), hu, strict=True), 1):
        image = _slice_header(patient_id, study_uid, number)
        image.ImagePositionPatient = [corner_mm, corner_mm, round(z_mm, 4)]
        image.PixelSpacing = [pixel_mm, pixel_mm]
        image.SliceThickness = slice_mm
        set_pixels(image, np.clip(np.rint(plane + 1024), 0, 4095).astype(np.uint16), bits=12)
        images.append(image)
    return images


def _slice_header(patient_id: str, study_uid: UID, number: int) -> Dataset:
    image = new_image(CTImageStorage, patient_id, study_uid, "chest CT", number)
    image.Modality = "CT"
    image.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
    image.BodyPartExamined = "CHEST"
    image.PatientPosition = "HFS"
    image.FrameOfReferenceUID = uid(study_uid, "frame of reference")
    image.PositionReferenceIndicator = ""
    image.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    image.KVP = 120
    image.AcquisitionNumber = 1
    image.RescaleIntercept, image.RescaleSlope = -1024, 1
    image.WindowCenter, image.WindowWidth = -600, 1500
    return image


def _chest(
    axes_zyx: Axes, nodules: Sequence[SyntheticNodule], rng: np.random.Generator
) -> NDArray[Any]:
    plane = np.full([len(axis) for axis in axes_zyx[1:]], _AIR_HU, np.float32)
    for centre_yx, radii_yx, value in (
        ((0, 0), (112, 145), _FAT_HU),
        ((0, 0), (103, 137), _TISSUE_HU),
        ((62, 0), (17, 19), _BONE_HU),
    ):
        plane += (value - plane) * ellipsoid(axes_zyx[1:], centre_yx, radii_yx)
    lungs = sum(
        ellipsoid(axes_zyx, (0, 0, x), _LUNG_RADII_ZYX_MM) for x in (-_LUNG_X_MM, _LUNG_X_MM)
    )
    solid = np.zeros([len(axis) for axis in axes_zyx], np.float32)
    _draw_vessels(solid, axes_zyx, nodules, rng)
    for nodule in nodules:
        _draw_nodule(solid, axes_zyx, nodule, rng)
    noise = _NOISE_HU * rng.standard_normal(solid.shape, np.float32)
    return plane + (_LUNG_HU - _TISSUE_HU) * lungs * (1 - solid) + noise


def _draw_vessels(
    solid: NDArray[Any],
    axes_zyx: Axes,
    nodules: Sequence[SyntheticNodule],
    rng: np.random.Generator,
) -> None:
    """Vessels fan out from each hilum and fade away, so that no end of one looks like a nodule."""
    for side in (-1, 1):
        for _ in range(16):
            hilum = np.array([rng.uniform(-25, 25), rng.uniform(-15, 15), side * 12.0])
            heading = np.array([rng.normal(0, 0.7), rng.normal(0, 0.7), side])
            ends = [hilum, hilum + rng.uniform(70, 100) * heading / np.linalg.norm(heading)]
            path_xyz = np.linspace(ends[0], ends[1], 50)[:, ::-1]
            if all(
                np.linalg.norm(path_xyz - nodule.centre_mm, axis=1).min()
                > nodule.diameter_mm / 2 + _VESSEL_CLEARANCE_MM
                for nodule in nodules
            ):
                draw_rod(solid, axes_zyx, ends, (rng.uniform(1.4, 2.4), 0.0))


def _draw_nodule(
    solid: NDArray[Any], axes_zyx: Axes, nodule: SyntheticNodule, rng: np.random.Generator
) -> None:
    centre_zyx, radius = np.array(nodule.centre_mm[::-1]), nodule.diameter_mm / 2
    draw_rod(solid, axes_zyx, [centre_zyx, centre_zyx], (radius, radius))
    for heading in rng.normal(size=(24 if nodule.spiculated else 0, 3)):
        tip = centre_zyx + rng.uniform(1.5, 2.1) * radius * heading / np.linalg.norm(heading)
        draw_rod(solid, axes_zyx, [centre_zyx, tip], (0.42 * radius, 0.0))
