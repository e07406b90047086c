"""A stored piece of image as a small square picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from index.cases import KindName
from index.nodules.nodule import Nodule
from index.radiographs.picture import from_piece

SCALE_BAR_MM = 10

_LUNG_WINDOW_HU = (-1350, 150)
_MARGIN_MM = 7.0


def tile(kind: KindName, piece: bytes, side_px: int) -> Image.Image:
    if kind == "nodule":
        return _nodule(Nodule.from_bytes(piece), side_px)
    picture = Image.fromarray(from_piece(piece))
    return ImageOps.pad(picture, (side_px, side_px), Image.Resampling.LANCZOS).convert("RGB")


def _nodule(nodule: Nodule, side_px: int) -> Image.Image:
    """The widest axial section, cut so close that it shows nothing else of the patient."""
    masks = nodule.mask.voxels_zyx
    widest = int(np.argmax(masks.sum(axis=(1, 2))))
    spacing_yx_mm = nodule.mask.spacing_zyx_mm[1:]
    inside_yx = np.argwhere(masks[widest])
    low, high = inside_yx.min(axis=0), inside_yx.max(axis=0)
    field_mm = float(((high - low + 1) * spacing_yx_mm).max()) + 2 * _MARGIN_MM
    step_yx = field_mm / side_px / spacing_yx_mm
    hu = ndimage.affine_transform(
        nodule.image.voxels_zyx[widest].astype(np.float32),
        np.diag(step_yx),
        offset=(low + high) / 2 - step_yx * (side_px - 1) / 2,
        output_shape=(side_px, side_px),
        cval=_LUNG_WINDOW_HU[0],
    )
    grey = np.interp(hu, _LUNG_WINDOW_HU, (0, 255)).astype(np.uint8)
    picture = Image.fromarray(grey).convert("RGB")
    bar = (7, side_px - 12, 7 + SCALE_BAR_MM / field_mm * side_px, side_px - 7)
    ImageDraw.Draw(picture).rectangle(bar, fill="white", outline="black")
    return picture
