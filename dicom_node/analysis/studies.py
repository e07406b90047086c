"""A whole CT study: choose what to read, follow the marks, and search for what nobody marked."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from dicom_node import config
from dicom_node.analysis import choice
from dicom_node.analysis.marked import Marked, merged, nodule_at
from dicom_node.analysis.nodules import Found, are_one, holds, segment_in, voxels_mm
from dicom_node.analysis.types import CtStudy, Detection, Note, StudyAnalysis
from dicom_node.findings import Finding
from dicom_node.imaging.ct import GapError, Scan, read_stack
from dicom_node.imaging.marks import Images, Mark, MissingImagesError, Unused, read_marks
from dicom_node.imaging.marks.mark import NotANoduleError, RefusedError
from dicom_node.imaging.slim import slim_header
from dicom_node.imaging.stacks import Stack
from index.errors import InputError
from index.nodules import detect
from index.nodules.detect import Lungs, find_lungs
from index.volume import as_point

COVERED_SHARE = 0.97  # of a stack, or of its lungs, that better ones must show for it to be skipped
_REPEATED = "another reconstruction of this scan was analysed instead"


def analyse_ct_study(study: CtStudy, settings: config.Analysis) -> StudyAnalysis:
    """What goes wrong with one series, slice or mark becomes a note, and the rest goes on."""
    return _Analysis(study, settings).run()


class _Analysis:
    """Stacks are taken best first, and only one is in memory at a time."""

    def __init__(self, study: CtStudy, settings: config.Analysis) -> None:
        self._study, self._settings = study, settings
        self._stacks = choice.ranked(study.slices)
        self._notes = list(study.notes)
        self._analysed: list[Stack] = []
        self._found: list[Found] = []
        self._detections: dict[str, Sequence[Detection]] = {}
        self._open: dict[Mark, InputError | None] = {}  # marks yet to be placed, with any refusal

    def run(self) -> StudyAnalysis:
        study = self._study
        mark_paths = {uid: study.paths[uid] for uid in study.mark_uids if uid in study.paths}
        marks, unused = read_marks(mark_paths, Images(self._stacks, study.paths), study.lidc_xml)
        self._open = dict.fromkeys(marks)
        for stack in self._stacks:
            try:
                if reason := self._examine(stack):
                    self._skip(stack, reason)
            except InputError as error:
                self._notes.append(Note(stack.series_uid, str(error), "failed"))
                self._refuse_marks_on(stack, error)
        for mark, refusal in self._open.items():
            for uid in mark.marked_by or [mark.stack.series_uid]:
                unused.append(Unused(uid, refusal or MissingImagesError()))
        self._notes += map(_note, unused)
        findings = self._findings()
        return StudyAnalysis(
            findings=findings,
            notes=list(dict.fromkeys(self._notes)),
            analysed_series=list(dict.fromkeys(stack.series_uid for stack in self._analysed)),
            detections=self._detections,
            header=findings[0].header if findings else self._any_header(),
            searched=bool(self._detections),
            slice_thickness_mm=max((stack.thickness_mm for stack in self._analysed), default=None),
        )

    def _examine(self, stack: Stack) -> str:
        """Why the stack was not searched, or an empty string."""
        if reason := choice.not_a_volume(stack):
            return reason
        reason = choice.not_for_detection(stack) or self._repeats(stack, _lattice_mm(stack))
        is_marked = any(mark.stack is stack for mark in self._open)
        if reason and not is_marked:
            return reason
        if not self._settings.detect and not self._open:
            return "detection is switched off"
        scan = read_stack(stack, self._study.paths)
        self._notes += [Note(uid, cause, "failed") for uid, cause in scan.unreadable.items()]
        lungs = find_lungs(scan.volume)
        if not reason:
            reason = (
                self._repeats(stack, voxels_mm(lungs.aerated)) if lungs else "it shows no lungs"
            )
        self._follow_marks(scan, lungs, only_its_own=bool(reason))
        if lungs and not reason:
            if self._settings.detect:
                self._search(scan, lungs)
            self._analysed.append(stack)
        return reason

    def _skip(self, stack: Stack, reason: str) -> None:
        is_part = any(other.series_uid == stack.series_uid for other in self._analysed)
        text = f"some of its images are left out: {reason}" if is_part else reason
        self._notes.append(Note(stack.series_uid, text, "skipped"))
        if reason == choice.not_a_volume(stack):
            self._refuse_marks_on(stack, NotANoduleError(f"it is on {reason}"))

    def _refuse_marks_on(self, stack: Stack, error: InputError) -> None:
        for mark, refusal in self._open.items():
            if mark.stack is stack and refusal is None:
                self._open[mark] = error

    def _shown_before(self, stack: Stack, points_mm: NDArray[np.float64]) -> NDArray[np.bool_]:
        shown = np.zeros(len(points_mm), bool)
        for better in self._analysed:
            if choice.in_one_space(better, stack):
                shown |= choice.shown_by(better, points_mm)
        return shown

    def _repeats(self, stack: Stack, points_mm: NDArray[np.float64]) -> str:
        return _REPEATED if self._shown_before(stack, points_mm).mean() >= COVERED_SHARE else ""

    def _follow_marks(self, scan: Scan, lungs: Lungs | None, only_its_own: bool) -> None:
        """A mark that fails on a better stack is tried on its own too: breathing moves nodules."""
        stack, marked = scan.stack, []
        for mark, refusal in list(self._open.items()):
            is_shown = choice.in_one_space(mark.stack, stack) and stack.grid.contains(
                mark.centre_mm
            )
            if mark.stack is stack or (is_shown and not only_its_own):
                try:
                    marked.append(Marked(mark, nodule_at(mark, scan, lungs, self._settings)))
                    del self._open[mark]
                except InputError as error:
                    self._open[mark] = error if mark.stack is stack else refusal or error
        self._found += merged(marked, scan)

    def _search(self, scan: Scan, lungs: Lungs) -> None:
        stack, key = scan.stack, _fingerprint(scan)
        detections = self._study.detections.get(key)
        if detections is None:
            detections = [
                Detection(as_point(one.centre_mm), float(one.diameter_mm), float(one.score))
                for one in detect.detect(scan.volume, lungs)
            ]
        self._detections[key] = detections
        if stack.gaps:
            text = "slices are missing, and nodules there cannot be found"
            self._notes.append(Note(stack.series_uid, text, "skipped"))
        for one in detections:
            known = (it for it in self._found if choice.in_one_space(it.stack, stack))
            if self._shown_before(stack, np.array([one.centre_mm]))[0] or any(
                holds(it.nodule.mask, one.centre_mm)[0] for it in known
            ):
                continue
            try:
                nodule = segment_in(scan, one.centre_mm, self._settings)
                self._found.append(Found.by("detected", nodule, stack, one.score))
            except GapError as error:
                self._notes.append(Note(stack.series_uid, str(error), "failed"))
            except InputError:
                text = "a detection had nothing to outline"
                self._notes.append(Note(stack.series_uid, text, "skipped"))

    def _findings(self) -> list[Finding]:
        findings: list[Finding] = []
        for found in distinct(self._found):
            try:
                findings.append(found.finding(self._study, len(findings) + 1))
            except InputError as error:
                self._notes.append(Note(found.stack.series_uid, str(error), "failed"))
        return findings

    def _any_header(self) -> bytes:
        for stack in [*self._analysed, *self._stacks]:
            for one in stack.slices:
                with suppress(InputError, KeyError):
                    return slim_header(self._study.paths[one.instance_uid], one.plane)
        return b""


def distinct(found: Sequence[Found]) -> list[Found]:
    """Each nodule once, marked ones first and then by size. A mark wins over a detection."""
    kept: list[Found] = []
    for one in sorted(found, key=lambda one: one.case.origin != "mark"):
        for place, other in enumerate(kept):
            if choice.in_one_space(one.stack, other.stack) and are_one(one.nodule, other.nodule):
                kept[place] = replace(other, marked_by=sorted({*other.marked_by, *one.marked_by}))
                break
        else:
            kept.append(one)
    return sorted(kept, key=lambda one: (one.case.origin != "mark", -one.nodule.volume_mm3))


def _note(unused: Unused) -> Note:
    error = unused.error
    if isinstance(error, MissingImagesError):
        return Note(unused.instance_uid, str(error), "waiting")
    return Note(
        unused.instance_uid, str(error), "skipped" if isinstance(error, RefusedError) else "failed"
    )


def _lattice_mm(stack: Stack) -> NDArray[np.float64]:
    """Points all through a stack."""
    counts = zip(stack.grid.voxels_zyx.shape, (100, 12, 12), strict=True)
    axes = [(np.arange(count) + 0.5) * size / count - 0.5 for size, count in counts]
    return stack.grid.to_patient(list(product(*axes)))


def _fingerprint(scan: Scan) -> str:
    """Of the voxels, not of their UIDs, which a corrected resend keeps."""
    digest = hashlib.sha256(detect.VERSION.encode() + scan.volume.affine.tobytes())
    for plane in scan.volume.voxels_zyx:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()[:32]
