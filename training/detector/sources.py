"""Real material: hosts, which are whole scans, and donors, which are outlined nodules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import cdist

from index.evaluation.detection import Truth
from index.nifti import read_ct, read_mask
from index.nodules.detect import Lungs
from index.nodules.detect.candidates import Candidates, find_candidates
from index.nodules.detect.pyramid import Pyramid
from index.tables.cases import CaseRow
from index.volume import Volume

CLEAR_HU, TISSUE_HU = -1000, 40
_SPOTS = 20_000
_SOLID_SPOTS = 300


@dataclass(frozen=True, eq=False)
class Host:
    patient_id: str
    pyramid: Pyramid
    negatives: Candidates
    spots_zyx_mm: NDArray[Any]  # where a nodule may be pasted: in the lung, on wall and vessels


@dataclass(frozen=True, eq=False)
class Donor:
    patient_id: str
    pyramid: Pyramid
    negatives: Candidates
    cutout: Pyramid  # the nodule alone, on a background of CLEAR_HU
    centre_zyx_mm: NDArray[Any]
    diameter_mm: float
    is_cube: bool
    readers: float


def to_host(patient_id: str, scan: Volume, lungs: Lungs, truth: Sequence[Truth]) -> Host:
    rng = np.random.default_rng(0)
    pyramid = Pyramid.of(lungs.cut(scan))
    blobs = find_candidates(pyramid, lambda points: np.ones(len(points), bool))
    in_lung = lungs.holds_each(pyramid.to_patient(blobs.centres_zyx_mm))
    blobs = blobs[in_lung | (blobs.diameters_mm > 12)]
    aerated = lungs.aerated.voxels_zyx
    # A lung has few large blobs, so those round it, and its solid parts, stand in for more.
    solid = np.argwhere(lungs.envelope.voxels_zyx & ~ndimage.binary_dilation(aerated))
    solid_mm = pyramid.to_offset(lungs.aerated.to_patient(rng.choice(solid, _SOLID_SPOTS)))
    found = Candidates(
        np.concatenate([blobs.centres_zyx_mm, solid_mm]),
        np.concatenate([blobs.diameters_mm, np.geomspace(10, 60, _SOLID_SPOTS)]),
    )
    points_mm = pyramid.to_patient(found.centres_zyx_mm)
    is_clear = np.ones(len(found), bool)
    for row in truth:
        if row.patient_id == patient_id:
            is_clear &= cdist(points_mm, [row.centre_mm])[:, 0] > row.diameter_mm / 2 + 1
    rim = aerated & ~ndimage.binary_erosion(aerated)
    spots = [rng.choice(np.argwhere(mask), _SPOTS) for mask in (aerated, aerated, rim)]
    spots_mm = pyramid.to_offset(lungs.aerated.to_patient(np.concatenate(spots)))
    return Host(patient_id, pyramid, found[is_clear], spots_mm)


def to_donor(row: CaseRow, is_cube: bool) -> Donor:
    assert row.mask is not None
    scan, mask = read_ct(row.image).canonical(), read_mask(row.mask).canonical().voxels_zyx
    hu, spacing = scan.voxels_zyx, scan.spacing_zyx_mm
    inside = np.argwhere(mask)
    centre_mm = scan.to_patient(inside.mean(axis=0))
    diameter_mm = float(np.cbrt(6 * len(inside) * scan.voxel_mm3 / np.pi))

    pad = np.ceil(max(5.0, 0.4 * diameter_mm) / spacing).astype(int)
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_patient(-pad)
    extended = _extend(hu, mask, spacing, pad)
    pyramid = Pyramid.of(Volume(extended, affine))
    cutout = _cut_out(extended, np.pad(mask, np.stack([pad, pad], axis=1)), spacing)

    found = find_candidates(pyramid, lambda points: np.array([*map(scan.contains, points)], bool))
    centre = pyramid.to_offset(centre_mm)
    distances_mm = np.linalg.norm(found.centres_zyx_mm - centre, axis=1)
    reach_mm = np.linalg.norm(scan.to_patient(inside) - centre_mm, axis=1).max()
    is_apart = distances_mm > reach_mm + found.diameters_mm / 3
    is_fringe = (distances_mm > 0.45 * diameter_mm) & (found.diameters_mm < diameter_mm / 2.5)
    negatives = found[(is_apart | is_fringe) & (found.diameters_mm < (20 if is_cube else 12))]
    return Donor(
        row.patient_id,
        pyramid,
        negatives,
        Pyramid.of(Volume(cutout, affine)),
        centre,
        diameter_mm,
        is_cube,
        row.ratings["readers"],
    )


def _extend(
    hu: NDArray[Any], mask: NDArray[Any], spacing: NDArray[Any], pad: NDArray[Any]
) -> NDArray[Any]:
    """Repeat the crop's faces outwards, but let the nodule end where its outline ends."""
    near = int(np.ceil(2.5 / spacing[0])) + 1
    ends = []
    for face, outlines in ((hu[0], mask[:near]), (hu[-1], mask[-near:])):
        beyond = face
        if outlines.any():
            hole = ndimage.distance_transform_edt(~outlines.any(axis=0), spacing[1:]) < 1.5
            nearest = ndimage.distance_transform_edt(
                hole, return_distances=False, return_indices=True
            )
            filled = ndimage.gaussian_filter(face[tuple(nearest)], 1.0)
            beyond = np.where(hole, np.minimum(face, filled), face)
        fade = np.exp(-np.arange(1, pad[0] + 1) * spacing[0] / 1.2)[:, None, None]
        ends.append(fade * face + (1 - fade) * beyond)
    stacked = np.concatenate([ends[0][::-1], hu, ends[1]])
    return np.pad(stacked, [(0, 0), (pad[1],) * 2, (pad[2],) * 2], mode="edge")


def _cut_out(hu: NDArray[Any], mask: NDArray[Any], spacing: NDArray[Any]) -> NDArray[Any]:
    """The share of each voxel that the nodule fills, fading out just past its outline."""
    # Partial volume reaches a slice past the outline, however thick that is.
    distance_mm = ndimage.distance_transform_edt(~mask, np.minimum(spacing, 1.25))
    lung_hu = min(np.percentile(hu[(distance_mm > 2) & (distance_mm < 7)], 25), -700)
    share = np.maximum((hu - lung_hu) / (TISSUE_HU - lung_hu), 0)
    share *= np.clip((2.8 - distance_mm) / 1.8, 0, 1)
    return CLEAR_HU + share * (TISSUE_HU - CLEAR_HU)
