"""Whether a scan shows lungs, and where they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from index.errors import InputError
from index.nodules.detect.grid import resample
from index.volume import Point, Volume

STEP_MM = 2.5
MAX_SCAN_M3 = 2.0
MIN_EXTENT_MM = 4.0  # a thinner slab cannot show the smallest nodule whole
FLESH_HU = -200
TISSUE_HU = -400
GAS_HU = -945  # blood and tissue lift most of a lung above this
SURELY_NOT_GAS_HU = -910
DENSEST_LUNG_HU = -550
WIDEST_BOWEL_MM2 = 6000.0
MIN_CORE_MM2 = 1000.0
MIN_LINED_SHARE = 0.65
SMALL_FIELD_MM = 120.0  # too narrow to show the body round a lung
BALL_MM = 35.0  # bridges a mass on the pleura, yet rolls into the beds of heart and liver
PLEURA_MM = 2.5

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Lungs:
    """Both masks lie on one coarse grid that is cut to the lungs."""

    aerated: Volume
    envelope: Volume  # with the vessels, nodules, masses and pleura

    @property
    def volume_ml(self) -> float:
        """The aerated lung and large airways that the scan shows."""
        return int(np.count_nonzero(self.aerated.voxels_zyx)) * self.aerated.voxel_mm3 / 1000

    def cut(self, scan: Volume, margin_mm: float = 5.0) -> Volume:
        """The part of the scan that holds the lungs, on canonical axes."""
        scan = scan.canonical()
        last = np.array(self.envelope.voxels_zyx.shape) - 1
        low, high = scan.to_index(self.envelope.to_patient([0 * last, last]))
        margin = margin_mm / scan.spacing_zyx_mm
        return scan.crop(np.rint(low - margin + 1e-3), np.rint(high + margin + 1e-3) + 1)

    def holds(self, point_mm: Point) -> bool:
        """Whether the point lies in or on the lung."""
        return bool(self.holds_each([point_mm])[0])

    def holds_each(self, points_mm: ArrayLike) -> Mask:
        index = self.envelope.to_index(points_mm)
        envelope = self.envelope.voxels_zyx
        near = np.all((index > -1.5) & (index - 0.5 < envelope.shape), axis=1)
        return near & ndimage.map_coordinates(envelope, index.T, order=0, mode="nearest")


def find_lungs(scan: Volume) -> Lungs | None:
    """The lungs, judged from the voxels alone, or None if the scan shows none worth a search."""
    if scan.voxels_zyx.size * scan.voxel_mm3 > MAX_SCAN_M3 * 1e9:
        raise InputError(f"the scan spans over {MAX_SCAN_M3:.0f} cubic metres: check its spacing")
    scan = scan.canonical()
    if min(scan.voxels_zyx.shape * scan.spacing_zyx_mm) < MIN_EXTENT_MM:
        return None
    coarse = resample(scan, STEP_MM)
    aerated = _aerated(coarse.voxels_zyx)
    if not aerated.any():
        return None
    box = ndimage.find_objects(aerated.view(np.uint8))[0]
    margin = 4
    start, stop = [axis.start - margin for axis in box], [axis.stop + margin for axis in box]
    lungs = Volume(aerated, coarse.affine).crop(start, stop)
    return Lungs(lungs, Volume(_envelope(lungs.voxels_zyx), lungs.affine))


def _aerated(hu: NDArray[np.int16]) -> Mask:
    air = _inner_air(hu, hu < TISSUE_HU)
    is_small_field = min(hu.shape[1:]) * STEP_MM < SMALL_FIELD_MM
    # A thin diaphragm blurs into air, and would join the bowel to the lung but for the erosion.
    spaces, _ = ndimage.label(ndimage.binary_erosion(air, iterations=2, border_value=1))
    min_core = min(MIN_CORE_MM2 / STEP_MM**2, 0.05 * hu[0].size)

    lungs = np.zeros_like(air)
    for number, box in enumerate(ndimage.find_objects(spaces), start=1):
        if (box[1].stop - box[1].start) * (box[2].stop - box[2].start) < min_core / 2:
            continue
        space = spaces[box] == number
        areas = np.count_nonzero(space, axis=(1, 2))
        wide = box[0].start + np.flatnonzero(areas >= 0.6 * areas.max())
        votes = 0
        for z in wide[np.linspace(0, len(wide) - 1, 5).round().astype(int)]:
            section = ndimage.binary_dilation(spaces[z] == number, iterations=3, mask=air[z])
            votes += _is_parenchyma(hu[z], section, min_core) and (
                is_small_field or _is_in_body(hu[z], section)
            )
        if votes >= 3:
            lungs[box] |= space
    return ndimage.binary_dilation(lungs, iterations=6, mask=air)


def _inner_air(hu: NDArray[np.int16], air: Mask) -> Mask:
    """Slice by slice, air that the body encloses, and what may be lung cut open by the field."""
    inner = np.zeros_like(air)
    for plane_hu, plane_air, plane_inner in zip(hu, air, inner, strict=True):
        plane_inner[:] = plane_air & ~_reaches_edge(plane_air)
        opened = plane_air & ~plane_inner & _field(plane_hu)
        regions, count = ndimage.label(opened)
        sizes = np.bincount(regions[opened], minlength=count + 1)
        lifted = np.bincount(regions[opened & (plane_hu > GAS_HU)], minlength=count + 1)
        plane_inner |= (lifted > sizes / 2)[regions]
    return inner


def _field(hu: NDArray[np.int16]) -> Mask:
    """The pixels that were scanned. Padding round a circle would join a cut lung to the room."""
    rows, columns = (np.linspace(-1, 1, size) for size in hu.shape)
    circle = rows[:, None] ** 2 + columns**2 < 0.96
    return circle | (np.percentile(hu[~circle], 60) > -990)


def _reaches_edge(plane: Mask) -> Mask:
    regions, count = ndimage.label(plane)
    reaches = np.zeros(count + 1, bool)
    reaches[regions[[0, -1]]] = reaches[regions[:, [0, -1]]] = True
    return reaches[regions] & plane


def _is_parenchyma(hu: NDArray[np.int16], section: Mask, min_core: float) -> bool:
    """Away from its rim, lung is denser than gas or, in emphysema, still streaked by vessels.

    Faeces and the skull's air cells are nearly all rim.
    """
    core = hu[ndimage.binary_erosion(section, iterations=2)]
    if len(core) < min_core:
        return False
    is_wider_than_bowel = len(core) * STEP_MM**2 > WIDEST_BOWEL_MM2
    median, high = np.percentile(core, [50, 97 if is_wider_than_bowel else 85])
    return bool(median < DENSEST_LUNG_HU and (median > SURELY_NOT_GAS_HU or high > median + 30))


def _is_in_body(hu: NDArray[np.int16], section: Mask) -> bool:
    """Whether flesh lines its rim and lies beside it. Air in a couch has flesh only above."""
    flesh = ndimage.minimum_filter(hu > FLESH_HU, size=3)
    rim = section & ndimage.binary_dilation(_reaches_edge(~section))
    rim &= ndimage.binary_erosion(_field(hu))
    lined = rim & ndimage.maximum_filter(flesh, size=7)
    flanked = section[np.count_nonzero(flesh, axis=1) >= 5]
    return bool(lined.sum() >= MIN_LINED_SHARE * rim.sum() and flanked.sum() > section.sum() / 2)


def _envelope(aerated: Mask) -> Mask:
    """What a ball rolled over each lung cannot reach. Over both, it would miss the mediastinum."""
    width = aerated.shape[2]
    middle = slice(width // 3, width - width // 3)
    split = middle.start + int(np.argmin(np.count_nonzero(aerated[..., middle], axis=(0, 1))))
    pad = int(BALL_MM / STEP_MM)
    envelope = np.zeros_like(aerated)
    for side in (np.s_[..., :split], np.s_[..., split:]):
        # Lung goes on past the first and last slice, so the ball must not enter there.
        lung = np.pad(aerated[side], ((0, 0), (pad, pad), (pad, pad)))
        reached = _grow(~_grow(lung, BALL_MM), BALL_MM - PLEURA_MM)
        envelope[side] = ~reached[:, pad:-pad, pad:-pad]
    return envelope


def _grow(mask: Mask, radius_mm: float) -> Mask:
    """Dilation by a ball, as a squared distance that is built up one axis at a time."""
    radius = radius_mm / STEP_MM
    squared: NDArray[Any] = np.where(mask, np.int16(0), np.int16(radius**2 + 1))
    for _ in range(3):
        source = np.ascontiguousarray(squared.transpose(1, 2, 0))
        squared = source.copy()
        for shift in range(1, int(radius) + 1):
            moved = source + np.int16(shift**2)
            np.minimum(squared[shift:], moved[:-shift], out=squared[shift:])
            np.minimum(squared[:-shift], moved[shift:], out=squared[:-shift])
    return squared <= radius**2
