"""Real scans, read once, and a plain chest whose geometry is known."""

from functools import cache

import numpy as np

from dicom_node.imaging.ct import read_folder
from index.evaluation.detection import read_truth
from index.nodules.detect import find_lungs
from index.volume import Volume
from tests import needs

PATIENTS = [f"LIDC-IDRI-{number:04}" for number in (1, 3, 5, 6, 7, 10, 28)]
# Model-labelled: the middle of each tumour, as a slice, row and column from the feet.
TUMOURS = {"philips-5mm": (45, 350, 322), "siemens-8mm": (13, 312, 168)}


@cache
def real_scan(name):
    return read_folder(needs.data(f"ct/{name}")).canonical()


@cache
def real_lungs(name):
    return find_lungs(real_scan(name))


@cache
def truth():
    return read_truth(needs.data("ct/findings.csv"))


def phantom(*ellipsoids, step_mm=2.0, reach_zyx_mm=(60, 150, 170)):
    """Room air, and over it each (centre x, y, z; radii x, y, z; HU) in turn."""
    z, y, x = np.ix_(*(np.arange(-reach, reach + 1, step_mm) for reach in reach_zyx_mm))
    hu = np.full((z.size, y.size, x.size), -1000.0)
    for (cx, cy, cz), (rx, ry, rz), value in ellipsoids:
        hu[((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 + ((z - cz) / rz) ** 2 <= 1] = value
    hu += np.random.default_rng(0).normal(0, 15, hu.shape)
    affine = np.eye(4)
    affine[:3, :3] = step_mm * np.eye(3)[::-1]
    affine[:3, 3] = -np.array(reach_zyx_mm[::-1])
    return Volume(hu.astype(np.int16), affine)


def reordered(scan, order, flips):
    """The same scan, stored with its axes in another order and direction."""
    voxels, affine = scan.voxels_zyx.transpose(order), scan.affine[:, [*order, 3]]
    for axis in flips:
        affine[:3, 3] += affine[:3, axis] * (voxels.shape[axis] - 1)
        affine[:3, axis] *= -1
    return Volume(np.flip(voxels, flips).copy(), affine)
