"""A nodule in its scan becomes a finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from pydicom.uid import CTImageStorage

from dicom_node import config
from dicom_node.analysis.types import CtStudy
from dicom_node.findings import Finding
from dicom_node.imaging.ct import Scan
from dicom_node.imaging.slim import slim_header
from dicom_node.imaging.stacks import Stack, affine_of
from index.cases import Case, Origin, Source
from index.errors import InputError
from index.nodules.kind import NoduleKind
from index.nodules.nodule import Nodule
from index.nodules.segment import segment
from index.volume import Point, Volume

SAME_NODULE_SHARE = 0.25  # of the smaller one's volume
NEAR_GAP_MM = 5.0


def voxels_mm(mask: Volume) -> np.ndarray:
    return mask.to_patient(np.argwhere(mask.voxels_zyx))


def holds(mask: Volume, points_mm: np.ndarray | Point) -> np.ndarray:
    """For each point, whether the nearest voxel is set."""
    index = np.rint(mask.to_index(np.atleast_2d(points_mm))).astype(int)
    inside = np.all((index >= 0) & (index < mask.voxels_zyx.shape), axis=1)
    inside[inside] = mask.voxels_zyx[tuple(index[inside].T)]
    return inside


def are_one(one: Nodule, other: Nodule) -> bool:
    small, large = sorted((one, other), key=lambda nodule: nodule.volume_mm3)
    apart_mm = np.linalg.norm(np.subtract(one.centre_mm, other.centre_mm))
    if apart_mm > 2 * (one.diameter_mm + other.diameter_mm):
        return False
    is_near = apart_mm <= large.diameter_mm / 2
    return bool(is_near or holds(large.mask, voxels_mm(small.mask)).mean() >= SAME_NODULE_SHARE)


def segment_in(scan: Scan, seed_mm: Point, settings: config.Analysis) -> Nodule:
    """The nodule at a seed, unless any of it may lie where slices are missing."""
    try:
        nodule = segment(scan.volume, seed_mm, settings.segmenter)
    except InputError:
        scan.refuse_gap_at([seed_mm], NEAR_GAP_MM)
        raise
    scan.refuse_gap_at(np.vstack([voxels_mm(nodule.mask), seed_mm]))
    return nodule


def described(nodule: Nodule, case: Case, header: bytes = b"", by: Sequence[str] = ()) -> Finding:
    piece = nodule.to_bytes()
    case = replace(case, centre_mm=nodule.centre_mm, diameter_mm=nodule.diameter_mm)
    return Finding(case, piece, NoduleKind().describe(piece), header, tuple(by))


@dataclass(frozen=True, eq=False)
class Found:
    """A nodule in a study, before it is described."""

    nodule: Nodule
    stack: Stack
    case: Case  # with no more than its origin, score, label and ratings
    marked_by: Sequence[str] = ()

    @classmethod
    def by(
        cls, origin: Origin, nodule: Nodule, stack: Stack, score: float | None = None
    ) -> "Found":
        return cls(nodule, stack, Case("", "nodule", origin, detection_score=score))

    def finding(self, study: CtStudy, number: int) -> Finding:
        centre_mm = self.nodule.centre_mm
        one = self.stack.nearest(centre_mm)
        if one.instance_uid not in study.paths:
            raise InputError("a slice's file is no longer there")
        header = slim_header(study.paths[one.instance_uid], one.plane)
        _, row, column, _ = np.linalg.solve(affine_of(one.plane), [*centre_mm, 1]).tolist()
        source = Source(
            series_uid=one.series_uid,
            instance_uid=one.instance_uid,
            class_uid=one.class_uid,
            frame=one.frame + 1 if one.class_uid != CTImageStorage else None,
            column_row=(column + 0.5, row + 0.5),
            slice_thickness_mm=self.stack.thickness_mm,
        )
        case = replace(
            self.case,
            id=f"{one.series_uid}#{number}",
            patient_id=study.patient_id,
            study_uid=study.study_uid,
            source=source,
        )
        return described(self.nodule, case, header, self.marked_by)
