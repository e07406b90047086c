"""From outlines on single planes to masks on a stack's grid."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from dicom_node.imaging.marks.mark import MAX_MARKS, Mark, NotANoduleError, RefusedError
from dicom_node.imaging.stacks import JITTER, Stack
from index.errors import InputError
from index.volume import Volume, as_point

MAX_ML = 1000.0
MAX_EXTENT_MM = 150.0
MAX_BOX_VOXELS = 2**28
MAX_POLYGON_WORK = 2e8  # pixels times corners
APART_MM = 5.0  # parts of one segment that are nearer than this are one nodule
CRUMB_MM3 = 10.0
TOO_LARGE = "it is far too large"


def cropped(mask: Volume) -> Volume:
    """Cut to the bounding box, in memory of its own."""
    voxels = mask.voxels_zyx
    spans = [np.flatnonzero(voxels.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1))]
    if not len(spans[0]):
        return mask.crop((0, 0, 0), (0, 0, 0))
    box = mask.crop([span[0] for span in spans], [span[-1] + 1 for span in spans])
    return Volume(box.voxels_zyx.copy(), box.affine)


def corners_mm(volume: Volume) -> NDArray[np.float64]:
    return volume.to_patient(list(product(*((-0.5, n - 0.5) for n in volume.voxels_zyx.shape))))


def centre_of(mask: Volume) -> NDArray[np.float64]:
    return mask.to_patient(np.argwhere(mask.voxels_zyx).mean(axis=0))


def covering(grid: Volume, volumes: Iterable[Volume]) -> Volume:
    """The part of a grid whose voxel centres lie in the volumes' common bounding box."""
    index = grid.to_index(np.concatenate([corners_mm(volume) for volume in volumes]))
    return grid.crop(np.ceil(index.min(axis=0) - 1e-3), np.floor(index.max(axis=0) + 1e-3) + 1)


def pixels_within(
    corners_yx: NDArray[np.float64], shape: Sequence[int]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    from skimage.draw import polygon

    if np.prod(np.ptp(corners_yx, axis=0).clip(max=shape)) * len(corners_yx) > MAX_POLYGON_WORK:
        raise NotANoduleError(TOO_LARGE)
    rows, columns = corners_yx.round(3).T
    return polygon(rows, columns, shape)


def section(stack: Stack, place: float, pixels: NDArray[np.bool_]) -> Volume:
    """A mask of one whole plane at this place on the stack's grid."""
    affine = stack.grid.affine.copy()
    affine[:3, 3] = stack.grid.to_patient([place, 0, 0])
    return cropped(Volume(pixels[None], affine))


def filled(stack: Stack, contours_mm: Sequence[NDArray[np.float64]]) -> list[Volume]:
    """Closed contours as sections. One inside another is a hole."""
    shape = stack.grid.voxels_zyx.shape[1:]
    by_place: dict[float, list[NDArray[np.float64]]] = {}
    for points_mm in contours_mm:
        if np.ptp(points_mm, axis=0).max() > MAX_EXTENT_MM:
            raise NotANoduleError(TOO_LARGE)
        if not stack.grid.contains(points_mm.mean(axis=0)):
            continue
        index = stack.grid.to_index(points_mm)
        if np.ptp(index[:, 0]) > 1:
            raise InputError("the mark's contour does not lie in a slice")
        by_place.setdefault(round(float(index[:, 0].mean()), 1), []).append(index[:, 1:])
    sections: list[Volume] = []
    for place, polygons in by_place.items():
        pixels = np.zeros(shape, bool)
        for corners in polygons:
            pixels[pixels_within(corners, shape)] ^= True
        add_section(sections, section(stack, place, pixels))
    return sections


def add_section(sections: list[Volume], new: Volume) -> None:
    """Stop at once on an organ, so that a whole-body segmentation costs little."""
    if new.voxels_zyx.size:
        sections.append(new)
    # The sum is taken at every doubling, to stay linear.
    if len(sections).bit_count() == 1 and _volume_ml(sections) > MAX_ML:
        raise NotANoduleError(TOO_LARGE)


def _volume_ml(masks: Iterable[Volume]) -> float:
    return sum(int(np.count_nonzero(one.voxels_zyx)) * one.voxel_mm3 for one in masks) / 1000


def solid(stack: Stack, sections: Sequence[Volume]) -> Volume:
    """The union of the sections on the stack's grid."""
    if _volume_ml(sections) > MAX_ML:
        raise NotANoduleError(TOO_LARGE)
    sections = _on_slices(stack, sections) or sections
    box = covering(stack.grid, sections)
    if box.voxels_zyx.size > MAX_BOX_VOXELS:
        raise NotANoduleError(TOO_LARGE)
    union = Volume(np.zeros(box.voxels_zyx.shape, bool), box.affine)
    for one in sections:
        part = covering(union, [one])
        if part.voxels_zyx.size:
            part.voxels_zyx[...] |= one.onto(part).voxels_zyx
    return cropped(union)


def _on_slices(stack: Stack, sections: Sequence[Volume]) -> list[Volume]:
    """If each was drawn on a slice, make it reach halfway to the next, whatever it says itself."""
    places, step = stack.places, stack.grid.affine[:3, 0]
    edges = np.concatenate([[-0.5], (places[1:] + places[:-1]) / 2, [places[-1] + 0.5]])
    snapped = []
    for one in sections:
        _, rows, columns = one.voxels_zyx.shape
        at = stack.grid.to_index(one.to_patient([(0, 0, 0), (0, rows, 0), (0, 0, columns)]))[:, 0]
        index = int(np.argmin(np.abs(places - at[0])))
        if np.abs(at - places[index]).max() > JITTER:
            return []
        affine = one.affine.copy()
        affine[:3, 0] = step * (edges[index + 1] - edges[index])
        affine[:3, 3] += step * ((edges[index + 1] + edges[index]) / 2 - at[0])
        snapped.append(Volume(one.voxels_zyx, affine))
    return snapped


def outlined(marked_by: Sequence[str], stack: Stack, sections: Sequence[Volume]) -> list[Mark]:
    """One mark per separate part, since a single segment often holds all of a scan's nodules."""
    from scipy import ndimage

    if not sections:
        raise RefusedError("the mark's outline is empty")
    whole = solid(stack, sections)
    if not whole.voxels_zyx.size:  # so thin that it falls between the slices
        return [Mark(marked_by, stack, as_point(centre_of(sections[len(sections) // 2])))]
    reach = np.rint(APART_MM / 2 / whole.spacing_zyx_mm).astype(int)
    joined = ndimage.maximum_filter(whole.voxels_zyx, size=2 * reach + 1)
    labels, count = ndimage.label(joined, np.ones((3, 3, 3)))
    if count > MAX_MARKS:
        raise NotANoduleError(f"it has over {MAX_MARKS} parts")
    labels *= whole.voxels_zyx
    parts = []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        frame = whole.crop([axis.start for axis in box], [axis.stop for axis in box])
        parts.append(Volume(labels[box] == label, frame.affine))
    parts = [part for part in parts if 1000 * _volume_ml([part]) >= CRUMB_MM3] or parts
    return [Mark(marked_by, stack, as_point(centre_of(part)), mask=part) for part in parts]
