"""CT volumes in Hounsfield units: a whole stack, or only the slab around a point."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dicom_node.imaging.files import is_dicom, read_header
from dicom_node.imaging.pixels import iter_frames
from dicom_node.imaging.roles import role_of
from dicom_node.imaging.slices import Slice, slices_of
from dicom_node.imaging.stacks import Stack, assemble
from index.errors import InputError
from index.volume import Volume

__all__ = ["Scan", "Slice", "Stack", "assemble", "read_folder", "read_stack", "slices_of"]

AIR_HU = -1024
MAX_VOXELS = 2**30
_BONE_HU = 700
_BEYOND_TISSUE_HU = 3071


class GapError(InputError):
    """A nodule lies where slices are missing or unreadable."""


@dataclass(frozen=True)
class Gap:
    """Planes between these two places on a stack's grid are filled in, not measured."""

    below: float
    above: float
    cause: str


@dataclass(frozen=True, eq=False)
class Scan:
    stack: Stack
    volume: Volume  # canonical
    gaps: Sequence[Gap]
    unreadable: Mapping[str, str]  # the cause, by SOP Instance UID

    def refuse_gap_at(self, points_mm: ArrayLike, margin_mm: float = 0) -> None:
        """Raise if the points reach a slice that borders a gap: what they outline may go on."""
        places = self.stack.grid.to_index(points_mm)[..., 0]
        margin = margin_mm / self.stack.step_mm + 0.01
        for gap in self.gaps:
            if places.max() + margin >= gap.below and places.min() - margin <= gap.above:
                raise GapError(f"gap in the series at the nodule: {gap.cause}")


def read_stack(
    stack: Stack,
    paths: Mapping[str, Path],
    around_mm: ArrayLike | None = None,
    reach_mm: float = 0,
) -> Scan:
    """The whole stack, or the planes within `reach_mm` of some points.

    A slice that cannot be read becomes a gap, unless most cannot, which is an InputError.
    """
    grid, places = stack.grid, stack.places
    if around_mm is not None:
        at = grid.to_index(around_mm)[..., 0]
        reach = reach_mm * np.abs(stack.normal).sum() / stack.step_mm
        start, stop = np.floor(at.min() - reach), np.ceil(at.max() + reach) + 1
        grid = grid.crop((start, 0, 0), (stop, *grid.voxels_zyx.shape[1:]))
        places = places - np.rint(stack.grid.to_index(grid.affine[:3, 3])[0])
    if not grid.voxels_zyx.size:
        raise InputError("the point lies outside the volume")
    if grid.voxels_zyx.size > MAX_VOXELS:
        raise InputError(f"the CT volume is too large: over {MAX_VOXELS:,} voxels")
    voxels = np.empty(grid.voxels_zyx.shape, np.int16)
    first = max(int(np.searchsorted(places, 0, "right")) - 1, 0)
    wanted = range(first, min(int(np.searchsorted(places, len(voxels) - 1)) + 1, len(places)))

    planes: dict[int, NDArray[np.int16]] = {}
    causes: dict[int, str] = {}
    for index, plane in _read_planes(stack, wanted, paths):
        if isinstance(plane, str):
            causes[index] = plane
        elif places[index].is_integer() and 0 <= places[index] < len(voxels):
            voxels[int(places[index])] = plane
            planes[index] = voxels[int(places[index])]
        else:
            planes[index] = plane
    if len(causes) > len(planes):
        raise InputError(causes[min(causes)])
    _fill_between(voxels, {float(places[index]): planes[index] for index in sorted(planes)})

    bounds = [-1.0, *stack.places.tolist(), stack.places[-1] + 1]
    gaps = [Gap(bounds[index], bounds[index + 2], cause) for index, cause in causes.items()]
    gaps += [Gap(below, above, "slices are missing") for below, above in stack.gaps]
    unreadable = {stack.slices[index].instance_uid: cause for index, cause in causes.items()}
    return Scan(stack, Volume(voxels, grid.affine).canonical(), gaps, unreadable)


def _read_planes(
    stack: Stack, wanted: range, paths: Mapping[str, Path]
) -> Iterator[tuple[int, NDArray[np.int16] | str]]:
    """Each slice's Hounsfield units, or why there are none. A file is opened once."""
    by_instance = defaultdict(list)
    for index in sorted(wanted, key=lambda index: stack.slices[index].frame):
        by_instance[stack.slices[index].instance_uid].append(index)
    for uid, indices in by_instance.items():
        done = 0
        try:
            if uid not in paths:
                raise InputError("a slice's file is no longer there")
            slices = [stack.slices[index] for index in indices]
            frames = iter_frames(paths[uid], slices[0].format, [one.frame for one in slices])
            for stored, one in zip(frames, slices, strict=True):
                yield indices[done], _hounsfield(stored, one)
                done += 1
        except InputError as error:
            yield from ((index, str(error)) for index in indices[done:])


def _hounsfield(stored: NDArray[Any], one: Slice) -> NDArray[np.int16]:
    """Padding, and all else below air, becomes air: vendors differ in what they store there."""
    low, high = AIR_HU - one.intercept, 32767 - one.intercept
    limits = np.iinfo(stored.dtype)
    if (
        one.slope == 1
        and one.intercept.is_integer()
        and stored.itemsize == 2
        and low < 32768 > -high
    ):
        clipped = stored.clip(int(max(low, limits.min)), int(min(high, limits.max)))
        # Sums wrap round in 16 bits, and the clip has made sure that the true one fits.
        hu = (clipped.view(np.uint16) + np.uint16(int(one.intercept) % 65536)).view(np.int16)
    else:
        hu = np.rint(stored * one.slope + one.intercept).clip(AIR_HU, 32767).astype(np.int16)
    if one.padding is not None:
        padding = np.array(one.padding).astype(stored.dtype)
        if int(padding) * one.slope + one.intercept >= _BEYOND_TISSUE_HU:
            hu[stored == padding] = AIR_HU
    if _is_implausible(hu[::8, ::8], stored[::8, ::8] * one.slope + one.intercept):
        raise InputError("implausible Hounsfield units: the sign or the rescale is wrong")
    return hu


def _is_implausible(hu: NDArray[np.int16], unclipped: NDArray[np.float64]) -> bool:
    """A wrong sign turns air to metal, and a lost intercept air to water and water to bone."""
    has_air = np.any((hu > AIR_HU) & (hu < -200))
    if np.mean(hu > _BONE_HU) > (0.3 if has_air else 0.1):
        return True
    is_padding = unclipped == unclipped.min()
    return bool(np.mean((unclipped < 1.5 * AIR_HU) & ~is_padding) > 0.25)


def _fill_between(voxels: NDArray[np.int16], planes: Mapping[float, NDArray[np.int16]]) -> None:
    places = list(planes)
    for index in range(len(voxels)):
        if index not in planes:
            after = int(np.searchsorted(places, index))
            below, above = places[max(after - 1, 0)], places[min(after, len(places) - 1)]
            weight = np.float32((index - below) / (above - below) if above > below else 0)
            voxels[index] = np.rint((1 - weight) * planes[below] + weight * planes[above])


def read_folder(folder: Path) -> Volume:
    """The longest CT stack under a folder. Every slice of it must be readable."""
    slices, paths = [], {}
    for path in filter(is_dicom, sorted(Path(folder).rglob("*"))):
        header = read_header(path)
        if role_of(header) == "ct":
            slices += slices_of(header)
            paths[slices[-1].instance_uid] = path
    if not slices:
        raise InputError("the folder holds no CT image")
    scan = read_stack(assemble(slices)[0], paths)
    for cause in scan.unreadable.values():
        raise InputError(cause)
    return Volume(np.ascontiguousarray(scan.volume.voxels_zyx), scan.volume.affine)
