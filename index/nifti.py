"""NIfTI files, whose RAS coordinates are turned into the product's LPS at this one place."""

import zlib
from pathlib import Path

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from index.errors import InputError
from index.volume import Volume

MAX_VOXELS = 1024 * 1024 * 1024
_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSE_AXES = [2, 1, 0, 3]
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def read_ct(path: Path) -> Volume:
    """Hounsfield units on the file's own grid."""
    volume = _read(path)
    voxels = volume.voxels_zyx
    if voxels.dtype != np.int16:
        voxels = np.rint(np.clip(np.nan_to_num(voxels, nan=-1024), -32768.0, 32767.0))
    return Volume(voxels.astype(np.int16, copy=False), volume.affine)


def read_mask(path: Path) -> Volume:
    volume = _read(path)
    return Volume(volume.voxels_zyx > 0, volume.affine)


def write_mask(mask: Volume, grid: Volume, path: Path) -> None:
    voxels = mask.onto(grid).voxels_zyx.T.astype(np.uint8)
    image = nibabel.Nifti1Image(voxels, _RAS_LPS @ grid.affine[:, _REVERSE_AXES])
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)


def _read(path: Path) -> Volume:
    try:
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image):
            raise InputError("the file is not a NIfTI volume")
        if len(image.shape) < 3 or any(size > 1 for size in image.shape[3:]):
            raise InputError(f"a NIfTI volume has three axes, and this one is {image.shape}")
        if np.prod(image.shape, dtype=float) > MAX_VOXELS:
            raise InputError(f"the volume has more than {MAX_VOXELS:,} voxels")
        voxels = np.asanyarray(image.dataobj).reshape(image.shape[:3])
    except FileNotFoundError:
        raise InputError("the NIfTI file does not exist") from None
    except (ImageFileError, HeaderDataError, OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError("the NIfTI file is truncated, damaged or not readable") from error
    affine = _RAS_LPS @ image.affine[:, _REVERSE_AXES]
    affine[:3] *= _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-9:
        raise InputError("the NIfTI header gives no usable voxel size or orientation")
    return Volume(voxels.T, affine)
