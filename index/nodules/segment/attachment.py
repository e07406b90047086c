"""Whether a nodule stands free in the lung."""

import numpy as np
from scipy import ndimage

from index.nodules.nodule import Nodule

_LAYER_MM = (1.0, 3.0)
_TISSUE_HU = -300
_ATTACHED_SHARE = 0.1


def is_attached(nodule: Nodule) -> bool:
    """Whether pleura or a large vessel fills a tenth of the layer 1 to 3 mm around the mask."""
    gap_mm = ndimage.distance_transform_edt(~nodule.mask.voxels_zyx, nodule.mask.spacing_zyx_mm)
    layer = nodule.image.voxels_zyx[(gap_mm > _LAYER_MM[0]) & (gap_mm <= _LAYER_MM[1])]
    return bool(np.count_nonzero(layer > _TISSUE_HU) > _ATTACHED_SHARE * layer.size)
