"""Gabor-Radon features and barcode: Algorithm 1 of "Combining Real-Valued and Binary Gabor-Radon
Features for Classification and Search in Medical Imaging Archives"."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from index.radiographs.picture import resized

SIDE_PX = 128
SINOGRAM_PX = 32
WINDOW_PX = 23
STEP_PX = 4
VALUES_PER_FILTER = (SINOGRAM_PX // STEP_PX) ** 2

_RAYS = 182  # the square's diagonal
_HARMONICS = 48  # shrinking 182 rays to 32 damps every higher one below 0.1%


def features(
    picture: NDArray[np.float32], scales: int, orientations: int, angles: int
) -> NDArray[np.float32]:
    """Magnitudes of each filter's response to the sinogram, at every fourth row and column."""
    padded = np.pad(sinogram(resized(picture, SIDE_PX), angles), WINDOW_PX // 2)
    windows = sliding_window_view(padded, (WINDOW_PX, WINDOW_PX))
    samples = windows[STEP_PX // 2 :: STEP_PX, STEP_PX // 2 :: STEP_PX]
    responses = samples.reshape(VALUES_PER_FILTER, -1) @ _bank(scales, orientations)
    return np.abs(responses.view(np.complex64)).T.ravel()


def barcodes(rows: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Packed bits for each row of features: whether a value reaches the median of its filter."""
    by_filter = rows.astype(np.float32).reshape(-1, VALUES_PER_FILTER)
    upper_middle = np.sort(by_filter)[:, VALUES_PER_FILTER // 2, None]
    return np.packbits((by_filter >= upper_middle).reshape(rows.shape), axis=1)


def sinogram(square: NDArray[np.float32], angles: int) -> NDArray[np.float32]:
    """The Radon transform of a 128 px square, resized to 32 rays by 32 angles.

    A projection's spectrum is a line through the picture's spectrum (the Fourier slice theorem),
    and the resizing keeps only its low end. So one matrix product replaces a rotation per angle.
    The angles a and 180° - a share their terms but for a sign.
    """
    plan = _plan(angles)
    by_row = (square @ plan.along_x).view(np.complex64)
    cosines = np.einsum("ij,ij->j", by_row.view(np.float32), plan.cos_y).view(np.complex64)
    sines = 1j * np.einsum("ij,ij->j", by_row.view(np.float32), plan.sin_y).view(np.complex64)
    rising = (cosines + sines).reshape(-1, _HARMONICS)
    falling = (cosines - sines).conj().reshape(-1, _HARMONICS)
    spectra = np.concatenate([rising, falling[(angles - 1) // 2 : 0 : -1]]) * plan.blur
    return (plan.to_rays @ spectra.T).real @ plan.to_angles.T


class _Plan(NamedTuple):
    along_x: NDArray[np.float32]
    cos_y: NDArray[np.float32]
    sin_y: NDArray[np.float32]
    blur: NDArray[np.float32]
    to_rays: NDArray[np.complex64]
    to_angles: NDArray[np.float32]


@cache
def _plan(angles: int) -> _Plan:
    theta = np.arange(angles) * np.pi / angles
    frequency = np.arange(_HARMONICS) / _RAYS
    along_x, along_y = np.outer(np.cos(theta), frequency), np.outer(np.sin(theta), frequency)
    # Bilinear sampling blurs a rotated picture, except where its grid falls on the old one.
    blur = (np.sinc(along_x) * np.sinc(along_y)) ** 2
    blur[2 * np.arange(angles) % angles == 0] = 1
    radians = 2 * np.pi * (np.arange(SIDE_PX) - SIDE_PX // 2)
    phase_x = np.outer(radians, along_x[: angles // 2 + 1]).astype(np.float32)
    phase_y = np.outer(radians, along_y[: angles // 2 + 1]).astype(np.float32)
    inverse = np.exp(2j * np.pi * np.outer(np.arange(_RAYS) - _RAYS // 2, frequency)) / _RAYS
    inverse[:, 1:] *= 2
    return _Plan(
        np.stack([np.cos(phase_x), -np.sin(phase_x)], axis=-1).reshape(SIDE_PX, -1),
        np.cos(phase_y).repeat(2, axis=1),
        np.sin(phase_y).repeat(2, axis=1),
        blur.astype(np.float32),
        (_resizing(_RAYS) @ inverse).astype(np.complex64),
        _resizing(angles).astype(np.float32),
    )


def _resizing(length: int) -> NDArray[np.float64]:
    """The matrix that resizes to 32 values: a Gaussian against aliasing, then linear sampling."""
    ratio = length / SINOGRAM_PX
    sigma = max((ratio - 1) / 2, 1e-3)
    reach = int(4 * sigma + 0.5)
    gaussian = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    mirrored = np.pad(np.eye(length), ((reach + 1, reach + 1), (0, 0)), mode="reflect")
    smoothed = sliding_window_view(mirrored, len(gaussian), axis=0) @ (gaussian / gaussian.sum())
    positions = (np.arange(SINOGRAM_PX) + 0.5) * ratio - 0.5
    return np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(-1, length + 1))) @ smoothed


@cache
def _bank(scales: int, orientations: int) -> NDArray[np.float32]:
    """Real and imaginary columns of filters half an octave apart, from 0.25 cycles per pixel down,
    each under a Gaussian of one wavelength."""
    y, x = (np.indices((WINDOW_PX, WINDOW_PX)) - WINDOW_PX // 2).reshape(2, -1, 1, 1)
    frequency = 0.25 / np.sqrt(2) ** np.arange(scales)[:, None]
    theta = np.arange(orientations) * np.pi / orientations
    envelope = frequency**2 / (2 * np.pi) * np.exp(-0.5 * frequency**2 * (x**2 + y**2))
    wave = np.exp(2j * np.pi * frequency * (x * np.cos(theta) + y * np.sin(theta)))
    return (envelope * wave).reshape(WINDOW_PX**2, -1).astype(np.complex64).view(np.float32)
