"""The nodule at one click."""

from dicom_node import config
from dicom_node.analysis.choice import not_a_volume, ranked, shown_by
from dicom_node.analysis.nodules import Found, segment_in
from dicom_node.analysis.types import CtStudy
from dicom_node.findings import Finding
from dicom_node.imaging.ct import read_stack
from dicom_node.imaging.stacks import Stack
from index.errors import InputError
from index.nodules.segment import REACH_MM, USUAL_REACH_MM, needs_full_reach
from index.volume import Point


def analyse_seed(study: CtStudy, seed_mm: Point, settings: config.Analysis) -> Finding:
    """From the best stack that shows the seed, of which only the slab around it is decoded."""
    stack = stack_at(study, seed_mm)
    for reach_mm in (USUAL_REACH_MM + 2 * stack.step_mm, REACH_MM):
        nodule = segment_in(read_stack(stack, study.paths, seed_mm, reach_mm), seed_mm, settings)
        if not needs_full_reach(nodule, seed_mm):
            break
    return Found.by("seed", nodule, stack).finding(study, 1)


def stack_at(study: CtStudy, point_mm: Point, what: str = "seed") -> Stack:
    stacks = ranked(study.slices)
    if not stacks:
        raise InputError("the study has no CT images")
    if reason := not_a_volume(stacks[0]):
        raise InputError(reason)
    around = [
        stack for stack in stacks if not not_a_volume(stack) and stack.grid.contains(point_mm)
    ]
    if not around:
        raise InputError(f"the {what} lies outside the volume")
    return next((stack for stack in around if shown_by(stack, point_mm)), around[0])
