"""Slices sorted into stacks, by their positions and orientation alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from dicom_node.imaging.slices import Plane, Slice
from index.volume import Volume

SAME_PLACE_MM = 0.05
JITTER = 0.25  # of the step between slices
GAP = 1.5  # times the step between the slices near it
SIDEWAYS_MM = 1.0
_COSINE_TOLERANCE = 2e-3
_SEAM_SLICES = 2  # how far the blocks of a step-and-shoot scan may overlap


def normal_of(plane: Plane) -> NDArray[np.float64]:
    """The unit normal whose largest component is positive, however the image is flipped."""
    normal = np.cross(plane.orientation[:3], plane.orientation[3:])
    return normal / np.linalg.norm(normal) * np.sign(normal[np.argmax(np.abs(normal))])


def affine_of(plane: Plane, step_mm: ArrayLike | None = None) -> NDArray[np.float64]:
    """From (slice, row, column) to the patient. The default step is the plane's thickness."""
    affine = np.eye(4)
    affine[:3, 0] = normal_of(plane) * (plane.thickness_mm or 1) if step_mm is None else step_mm
    affine[:3, 1] = np.multiply(plane.orientation[3:], plane.spacing_mm[0])
    affine[:3, 2] = np.multiply(plane.orientation[:3], plane.spacing_mm[1])
    affine[:3, 3] = plane.position_mm
    return affine


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel slices at distinct positions, in order, and the regular grid that they fill."""

    slices: Sequence[Slice]

    @property
    def series_uid(self) -> str:
        return self.slices[0].series_uid

    @cached_property
    def normal(self) -> NDArray[np.float64]:
        return normal_of(self.slices[0].plane)

    @cached_property
    def _heights_mm(self) -> NDArray[np.float64]:
        heights = _positions(self.slices) @ self.normal
        return heights - heights[0]

    @cached_property
    def places(self) -> NDArray[np.float64]:
        """Each slice's index on the grid: whole numbers unless the spacing is uneven."""
        heights = self._heights_mm
        if len(heights) == 1:
            return heights
        steps = np.diff(heights)
        usual = np.quantile(steps, 0.5, method="lower")
        usual = steps[np.abs(steps - usual) <= 2 * JITTER * usual].mean()
        whole = np.concatenate([[0], np.cumsum(np.maximum(np.rint(steps / usual), 1))])
        if np.abs(heights / heights[-1] * whole[-1] - whole).max() <= JITTER:
            return whole
        finest = max(np.quantile(steps, 0.1, method="lower"), usual / 4)
        return np.round(heights / heights[-1] * np.rint(heights[-1] / finest), 3)

    @cached_property
    def grid(self) -> Volume:
        """The geometry, with no voxels behind it. A tilted gantry gives a sheared grid."""
        first, last, steps = self.slices[0], self.slices[-1], int(self.places[-1])
        span = np.subtract(last.plane.position_mm, first.plane.position_mm)
        shape = (steps + 1, first.format.rows, first.format.columns)
        affine = affine_of(first.plane, span / steps if steps else None)
        return Volume(np.broadcast_to(np.int16(0), shape), affine)

    @property
    def step_mm(self) -> float:
        return float(self.grid.affine[:3, 0] @ self.normal)

    @cached_property
    def thickness_mm(self) -> float:
        """The stated thickness, or the usual distance between slices if that is more."""
        stated = np.median([one.plane.thickness_mm for one in self.slices])
        steps = np.diff(self._heights_mm) if len(self.slices) > 1 else [0]
        return round(float(max(stated, np.median(steps))), 2)

    @cached_property
    def gaps(self) -> list[tuple[float, float]]:
        """The places of the two slices on either side of each stretch that is missing."""
        steps = np.diff(self._heights_mm)
        if len(steps) < 2:
            return []
        # A change of spacing lasts for some slices on one side. A hole does not.
        usual = np.quantile(steps, 0.5, method="lower")
        around = np.median(sliding_window_view(np.pad(steps, 5, constant_values=usual), 5), axis=1)
        nearby = np.maximum(around[: len(steps)], around[6:])
        stated = np.array([one.plane.thickness_mm or np.inf for one in self.slices])
        covered = np.maximum(np.maximum(stated[1:], stated[:-1]), usual)
        holes = np.flatnonzero(steps > GAP * np.minimum(nearby, covered))
        return [(float(self.places[hole]), float(self.places[hole + 1])) for hole in holes]

    def nearest(self, xyz_mm: ArrayLike) -> Slice:
        return self.slices[int(np.argmin(np.abs(self.places - self.grid.to_index(xyz_mm)[0])))]


def assemble(slices: Iterable[Slice]) -> list[Stack]:
    """Every slice in exactly one stack, the longest first. The order given does not matter."""
    unique = {(one.instance_uid, one.frame): one for one in slices}
    ordered = sorted(unique.values(), key=lambda s: (s.instance_number, s.instance_uid, s.frame))
    stacks: list[Stack] = []
    for alike in _split(ordered, _kind):
        for parallel in _clusters(alike, _shapes(alike), _COSINE_TOLERANCE):
            normal = normal_of(parallel[0].plane)
            for run in _runs(parallel, normal):
                for layer in _layers(run, normal):
                    stacks += map(Stack, _in_line(layer, normal))
    return sorted(stacks, key=lambda stack: (-len(stack.slices), stack.series_uid))


def _kind(one: Slice) -> Hashable:
    size = one.format.rows, one.format.columns
    return one.series_uid, one.frame_of_reference_uid, size, "LOCALIZER" in one.image_type


def _positions(slices: Sequence[Slice]) -> NDArray[np.float64]:
    return np.array([one.plane.position_mm for one in slices])


def _shapes(slices: Sequence[Slice]) -> NDArray[np.float64]:
    return np.array([one.plane.orientation + one.plane.spacing_mm for one in slices])


def _split(slices: Iterable[Slice], key: Callable[[Slice], Hashable]) -> list[list[Slice]]:
    groups = defaultdict(list)
    for one in slices:
        groups[key(one)].append(one)
    return list(groups.values())


def _clusters(
    slices: Sequence[Slice], values: NDArray[np.float64], tolerance: float
) -> list[list[Slice]]:
    clusters, left = [], np.arange(len(slices))
    while len(left):
        near = np.abs(values[left] - values[left[0]]).max(axis=1) <= tolerance
        clusters.append([slices[index] for index in left[near]])
        left = left[~near]
    return clusters


def _layers(slices: Sequence[Slice], normal: NDArray[np.float64]) -> list[list[Slice]]:
    """The first slice at each position in order of height, then the second, and so on."""
    heights = _positions(slices) @ normal
    order = np.argsort(heights, kind="stable")
    firsts = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1
    if len(firsts) == len(slices) - 1:
        return [[slices[index] for index in order]]
    layers: dict[int, list[Slice]] = defaultdict(list)
    for repeats in np.split(order, firsts):
        for rank, index in enumerate(sorted(repeats.tolist())):
            layers[rank].append(slices[index])
    return list(layers.values())


def _sweeps(slices: list[Slice], normal: NDArray[np.float64]) -> list[list[Slice]]:
    """Where positions repeat, cut wherever the numbering turns back, if it does so seldom."""
    repeats = len(_layers(slices, normal))
    if repeats == 1:
        return [slices]
    cuts, direction = [0], 0.0
    for index, step in enumerate(np.diff(_positions(slices) @ normal), start=1):
        if abs(step) <= SAME_PLACE_MM or step * direction < 0:
            cuts.append(index)
            direction = 0.0
        else:
            direction = step
    if len(cuts) > repeats:
        return [slices]
    return [slices[start:stop] for start, stop in pairwise([*cuts, len(slices)])]


def _runs(slices: list[Slice], normal: NDArray[np.float64]) -> list[list[Slice]]:
    """Join the acquisitions that follow one another, and keep apart those that overlap."""
    acquisitions = _split(slices, lambda one: (one.acquisition, one.kernel))
    parts = [sweep for part in acquisitions for sweep in _sweeps(part, normal)]
    heights = [_positions(part) @ normal for part in parts]
    runs: list[list[Slice]] = []
    tops: list[float] = []
    for index in sorted(range(len(parts)), key=lambda index: round(heights[index].min(), 1)):
        allowed = min(_SEAM_SLICES, len(parts[index]) // 2)
        for place, top in enumerate(tops):
            if np.count_nonzero(heights[index] <= top + SAME_PLACE_MM) <= allowed:
                runs[place] += parts[index]
                tops[place] = heights[index].max()
                break
        else:
            runs.append(list(parts[index]))
            tops.append(heights[index].max())
    return runs


def _in_line(slices: list[Slice], normal: NDArray[np.float64]) -> list[list[Slice]]:
    """Split off slices whose corner leaves the line, straight or tilted, that the others follow."""
    if len(slices) < 3:
        return [slices]
    positions = _positions(slices)
    heights = positions @ normal
    lag = max(len(slices) // 8, 1)  # far enough apart for jitter not to look like tilt
    rises = (heights[lag:] - heights[:-lag])[:, None]
    direction = np.median((positions[lag:] - positions[:-lag]) / rises, axis=0)
    return _clusters(slices, positions - heights[:, None] * direction, SIDEWAYS_MM)
