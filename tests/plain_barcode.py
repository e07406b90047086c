"""Algorithm 1 of the Gabor-Radon paper in scikit-image, a call per step. The product matches it."""

from functools import cache

import numpy as np
from scipy.signal import fftconvolve
from skimage.filters import gabor_kernel
from skimage.transform import radon, resize


@cache
def bank(scales, orientations):
    kernels = []
    for scale in range(scales):
        frequency = 0.25 / np.sqrt(2) ** scale
        for theta in np.arange(orientations) * np.pi / orientations:
            kernel = gabor_kernel(
                frequency, theta, sigma_x=1 / frequency, sigma_y=1 / frequency, n_stds=5
            )
            row, column = np.array(kernel.shape) // 2
            kernels.append(kernel[row - 11 : row + 12, column - 11 : column + 12])
    return kernels


def features(square, scales=4, orientations=5, angles=32):
    projections = radon(square, np.arange(angles) * 180 / angles, circle=False, preserve_range=True)
    sinogram = resize(projections, (32, 32), anti_aliasing=True)
    responses = [fftconvolve(sinogram, kernel, "same") for kernel in bank(scales, orientations)]
    return np.array([np.abs(response)[2::4, 2::4].ravel() for response in responses])


def bits(square, scales=4, orientations=5, angles=32):
    by_filter = features(square, scales, orientations, angles)
    return (by_filter >= np.median(by_filter, axis=1, keepdims=True)).ravel()
