"""The nodule and its surroundings, unrolled along circles around its centre.

Only the centre and the radius come from the mask, so these see the lobes, spikes and vessels that
an outline smooths over, and they change little between one outline and another.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import ndimage

from index.nodules.features.names import (
    BANDS,
    CIRCLE_MEASURES,
    CIRCLES,
    LUNG_MEASURES,
    LUNG_RINGS,
    RINGS,
    ring_names,
)
from index.nodules.features.views import SURROUND_MM, Floats, Slab
from index.nodules.nodule import Nodule

_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_AREA_POWER = 4  # slices count by their area to this power: a soft choice of the biggest
_AERATED_HU, _SOLID_HU = -400, -300


def ring_spectra(slab: Slab) -> dict[str, float]:
    """For each ring, its median attenuation and the amplitude in HU of each band of harmonics."""
    multiples, beyond_mm = np.array(list(RINGS.values())).T
    hu, weights = _unroll(slab, lambda radius_mm: radius_mm * multiples + beyond_mm)
    measures = [np.median(hu, axis=2), *_amplitudes(hu)]
    return _named("ring", RINGS, ("median", *BANDS), weights @ np.array(measures))


def nearby_lung(slab: Slab) -> dict[str, float]:
    """Haze and strands just outside the nodule.

    Attenuation is taken above that of the lung, and capped so that a wall does not drown it out.
    """
    beyond_mm = np.array(list(LUNG_RINGS.values()))
    hu, weights = _unroll(slab, lambda radius_mm: radius_mm + beyond_mm)
    aerated = np.minimum(hu, _AERATED_HU)
    above = np.maximum(aerated - np.quantile(aerated[:, 1:], 0.2, (1, 2), keepdims=True), 0)
    measures = [*np.quantile(above, (0.25, 0.75), axis=2), *_amplitudes(above)[2:]]
    return _named("lung", LUNG_RINGS, LUNG_MEASURES, weights @ np.array(measures))


def surroundings(nodule: Nodule) -> dict[str, float]:
    """What lies at fixed distances from the centre, or just outside a nodule that is larger."""
    reach_mm = np.array(list(CIRCLES.values()))
    slab = Slab.of(nodule, float(reach_mm.max()))
    hu, weights = _unroll(slab, lambda radius_mm: np.maximum(radius_mm + SURROUND_MM, reach_mm))
    measures = [*np.quantile(hu, (0.1, 0.5, 0.9), axis=2), np.mean(hu > _SOLID_HU, axis=2)]
    return _named("around", CIRCLES, CIRCLE_MEASURES, weights @ np.array(measures))


def _unroll(slab: Slab, ring_radii: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Attenuation by slice, ring and angle, and each slice's weight.

    A slice's rings lie around the centroid of its mask, and its radius is that of equal area.
    """
    slices = np.flatnonzero(slab.mask.any(axis=(1, 2)))
    mask = slab.mask[slices]
    pixels = mask.sum(axis=(1, 2))
    centre_y = mask.sum(axis=2) @ np.arange(mask.shape[1]) / pixels
    centre_x = mask.sum(axis=1) @ np.arange(mask.shape[2]) / pixels
    _, mm_y, mm_x = slab.spacing_zyx_mm
    radii_mm = ring_radii(np.sqrt(pixels * mm_y * mm_x / np.pi)[:, None])
    where = np.broadcast_arrays(
        slices[:, None, None],
        centre_y[:, None, None] + radii_mm[..., None] * np.sin(_ANGLES) / mm_y,
        centre_x[:, None, None] + radii_mm[..., None] * np.cos(_ANGLES) / mm_x,
    )
    weights = (pixels / pixels.max()) ** _AREA_POWER
    return ndimage.map_coordinates(slab.hu, where, order=1, mode="nearest"), weights / weights.sum()


def _amplitudes(hu: Floats) -> Floats:
    """By band, slice and ring."""
    power = np.abs(np.fft.rfft(hu, norm="forward")) ** 2
    return np.sqrt(np.add.reduceat(power, list(BANDS.values()), axis=2)).transpose(2, 0, 1)


def _named(
    family: str, rings: Iterable[str], measures: Iterable[str], by_measure: Floats
) -> dict[str, float]:
    return dict(
        zip(ring_names(family, rings, measures), by_measure.T.ravel().tolist(), strict=True)
    )
