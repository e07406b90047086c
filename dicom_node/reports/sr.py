"""The similar-case report: a Comprehensive SR that follows TID 1500."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import dcmread
from pydicom.uid import UID, EnhancedSRStorage

from dicom_node.findings import Answer
from dicom_node.imaging.roles import PRODUCT
from dicom_node.reports import concepts, document, items, wording
from dicom_node.reports.contents import Contents, series_uid_of, tracking_uid
from dicom_node.reports.identity import derived_uid
from dicom_node.reports.matches import similar_cases
from index.cases import Case, Source

_SERIES_NUMBER = 9001
_LEGAL_UID = re.compile(r"(?=.{,64}$)[012](\.(0|[1-9][0-9]*))+")


def build_sr(contents: Contents, *, predecessor: document.Reference | None = None) -> bytes:
    """`predecessor` is the series, class and instance UID of the report that this one replaces."""
    root = sr.ContainerContentItem(concepts.REPORT, is_content_continuous=False, template_id="1500")
    root.ContentSequence = sr.ContentSequence()
    # highdicom copies the tree that it is given and walks it three times, so it gets a bare root.
    report = sr.ComprehensiveSR(
        evidence=[document.blank_image()],
        content=root,
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(concepts.SCHEME, name=PRODUCT)],
        **document.common_arguments(contents.instance_uid(), _SERIES_NUMBER, "Similar cases"),
    )
    del report.ContentSequence, report.CurrentRequestedProcedureEvidenceSequence
    study_uid = contents.identity.StudyInstanceUID
    sources = filter(None, (_source(answer.finding.case) for answer in contents.answers))
    images = list(dict.fromkeys((s.series_uid, s.class_uid, s.instance_uid) for s in sources))
    if images:
        evidence = document.study_references(study_uid, images)
        report.CurrentRequestedProcedureEvidenceSequence = evidence
    if predecessor and predecessor[2] != report.SOPInstanceUID:
        report.PredecessorDocumentsSequence = document.study_references(study_uid, [predecessor])
    tree = items.content_sequence(_tree(contents, images))
    return document.to_bytes(report, contents.identity) + tree


def as_enhanced_sr(comprehensive: bytes) -> bytes:
    """The same tree, which uses nothing that Enhanced SR lacks, under UIDs of its own."""
    report = dcmread(io.BytesIO(comprehensive))
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = EnhancedSRStorage
    uid = UID(enhanced_uid(report.SOPInstanceUID))
    report.SOPInstanceUID = report.file_meta.MediaStorageSOPInstanceUID = uid
    report.SeriesInstanceUID = series_uid_of(uid)
    # A peer that needs this form was sent the predecessor in it too.
    for study in report.get("PredecessorDocumentsSequence", []):
        series = study.ReferencedSeriesSequence[0]
        earlier = enhanced_uid(series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID)
        series.SeriesInstanceUID = series_uid_of(earlier)
        series.ReferencedSOPSequence = [document.sop_reference(EnhancedSRStorage, earlier)]
    stream = io.BytesIO()
    report.save_as(stream)
    return stream.getvalue()


def enhanced_uid(comprehensive_uid: str) -> str:
    return derived_uid("enhanced", str(comprehensive_uid))


def _source(case: Case) -> Source | None:
    """The image to point at, unless that would make the SR invalid: `query` takes any picture."""
    source = case.source
    if source is None or "Image Storage" not in UID(source.class_uid).name:
        return None
    # A viewer can still draw a point on an image whose UIDs break the rules, so that one stays.
    is_legal = all(map(_LEGAL_UID.fullmatch, (source.series_uid, source.instance_uid)))
    return source if is_legal or source.column_row else None


def _tree(contents: Contents, images: Iterable[document.Reference]) -> Iterator[bytes]:
    titled = list(zip(contents.titles, contents.answers, strict=True))
    kinds = {answer.finding.case.kind for answer in contents.answers}
    is_ct = kinds == {"nodule"} or (not kinds and contents.image.get("Modality") == "CT")
    procedure = concepts.CT_PROCEDURE if is_ct else concepts.ANY_PROCEDURE
    yield from _language_and_observer()
    yield items.code(concepts.PROCEDURE_REPORTED, procedure, "HAS CONCEPT MOD")
    yield _image_library(images)
    if titled:
        yield items.container(concepts.IMAGING_MEASUREMENTS, (_group(*each) for each in titled))
    remarks = [items.text(concepts.COMMENT, remark) for remark in contents.remarks]
    yield items.container(concepts.QUALITATIVE_EVALUATIONS, remarks)
    yield from (similar_cases(*each) for each in titled)


@cache
def _language_and_observer() -> tuple[bytes, ...]:
    language = sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE)
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(PRODUCT), name=PRODUCT)
    observer = sr.ObserverContext(sr.CodedConcept.from_code(concepts.DEVICE), device)
    return tuple(map(items.encoded, (*language, *observer)))


def _image_library(images: Iterable[document.Reference]) -> bytes:
    entries = [
        items.encoded(sr.ImageContentItem(concepts.SOURCE, *uids[1:], relationship_type="CONTAINS"))
        for uids in images
    ]
    groups = [items.container(concepts.IMAGE_LIBRARY_GROUP, entries)] if entries else []
    return items.container(concepts.IMAGE_LIBRARY, groups)


def _group(title: str, answer: Answer) -> bytes:
    case = answer.finding.case
    arguments: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(tracking_uid(answer.finding), title),
        "algorithm_id": sr.AlgorithmIdentification(
            f"{PRODUCT} {answer.method}", f"{document.VERSION}, model {answer.model_version}"
        ),
    }
    if case.kind == "nodule":
        arguments["finding_type"] = concepts.NODULE
        arguments["finding_sites"] = [sr.FindingSite(concepts.LUNG)]
        arguments["measurements"] = _measurements(case.diameter_mm) if case.diameter_mm else None
    (group,) = _group_on(_source(case), arguments)
    group.ContinuityOfContent = "SEPARATE"
    evaluations = [items.code(concepts.ORIGIN, concepts.ORIGINS[case.origin])]
    if case.origin == "detected":
        evaluations.append(items.text(concepts.COMMENT, wording.DETECTED_FINDING))
    return items.extended(group, evaluations)


def _group_on(source: Source | None, arguments: dict[str, Any]) -> sr.ContentSequence:
    """TID 1410 for a point on an image, and TID 1501 for a whole image."""
    if source is None:
        return sr.MeasurementsAndQualitativeEvaluations(**arguments)
    image = source.class_uid, source.instance_uid, [source.frame] if source.frame else None
    if source.column_row is None:
        images = [sr.SourceImageForMeasurementGroup(*image)]
        return sr.MeasurementsAndQualitativeEvaluations(source_images=images, **arguments)
    point = sr.ImageRegion("POINT", np.array([source.column_row]), sr.SourceImageForRegion(*image))
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        referenced_region=point, geometric_purpose=concepts.CENTRE, **arguments
    )


def _measurements(diameter_mm: float) -> list[sr.Measurement]:
    diameter, volume = round(float(diameter_mm), 1), round(math.pi / 6 * float(diameter_mm) ** 3, 1)
    return [
        sr.Measurement(
            concepts.DIAMETER, diameter, concepts.MILLIMETRE, method=concepts.EQUAL_SPHERE
        ),
        sr.Measurement(concepts.VOLUME, volume, concepts.CUBIC_MILLIMETRE),
    ]
