"""The nodule and its surroundings, unrolled along circles around its centre.

Only the centre and the radius come from the mask, so these see the lobes, spikes and vessels that
an outline smooths over, and they change little between one outline and another.
"""

import numpy as np
from scipy import ndimage

from index.nodules.features.names import BANDS, RINGS
from index.nodules.features.views import Slab

_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_MULTIPLES, _BEYOND_MM = np.array(list(RINGS.values())).T
_AREA_POWER = 4  # slices count by their area to this power: a soft choice of the biggest


def ring_spectra(slab: Slab) -> dict[str, float]:
    """For each ring, its median attenuation and the amplitude in HU of each band of harmonics.

    A slice's rings lie around the centroid of its mask, and its radius is that of equal area.
    """
    slices = np.flatnonzero(slab.mask.any(axis=(1, 2)))
    mask = slab.mask[slices]
    pixels = mask.sum(axis=(1, 2))
    centre_y = mask.sum(axis=2) @ np.arange(mask.shape[1]) / pixels
    centre_x = mask.sum(axis=1) @ np.arange(mask.shape[2]) / pixels
    _, mm_y, mm_x = slab.spacing_zyx_mm
    radii_mm = np.sqrt(pixels * mm_y * mm_x / np.pi)[:, None] * _MULTIPLES + _BEYOND_MM
    where = np.broadcast_arrays(
        slices[:, None, None],
        centre_y[:, None, None] + radii_mm[..., None] * np.sin(_ANGLES) / mm_y,
        centre_x[:, None, None] + radii_mm[..., None] * np.cos(_ANGLES) / mm_x,
    )
    hu = ndimage.map_coordinates(slab.hu, where, order=1, mode="nearest")
    power = np.abs(np.fft.rfft(hu, norm="forward")) ** 2
    amplitudes = np.sqrt(np.add.reduceat(power, list(BANDS.values()), axis=2))
    measures = np.concatenate([np.median(hu, axis=2, keepdims=True), amplitudes], axis=2)
    by_ring = np.average(measures, axis=0, weights=(pixels / pixels.max()) ** _AREA_POWER)
    return {
        f"ring_{ring}_{measure}": value
        for ring, values in zip(RINGS, by_ring.tolist(), strict=True)
        for measure, value in zip(("median", *BANDS), values, strict=True)
    }
