"""The part of the SR that is about other patients.

Every concept name here is private and no container is a Measurement Group, so that no viewer lists
a match among this patient's findings.
"""

from collections.abc import Iterator

from dicom_node.findings import Answer, Match
from dicom_node.reports import concepts, items, wording
from dicom_node.reports.diagnoses import UNKNOWN, diagnosis_of, radiograph_class
from index.cases import KindName


def similar_cases(title: str, answer: Answer) -> bytes:
    kind = answer.finding.case.kind
    notes = [*filter(str.strip, answer.notes), *([] if answer.matches else [wording.NO_MATCH])]
    return items.container(
        concepts.SIMILAR_CASES,
        [
            items.text(concepts.SIMILAR_TO, title),
            *(items.text(concepts.COMMENT, note) for note in notes),
            *(items.container(concepts.MATCH, _match(kind, match)) for match in answer.matches),
        ],
    )


def _match(kind: KindName, match: Match) -> Iterator[bytes]:
    distance = round(float(match.distance), wording.DISTANCE_DIGITS)
    yield items.number(concepts.RANK, match.rank, concepts.NO_UNITS)
    yield items.number(concepts.DISTANCE, distance, concepts.NO_UNITS)
    yield items.text(concepts.REFERENCE_CASE if match.is_reference else concepts.ALIAS, match.alias)
    if match.diameter_mm is not None:
        yield items.number(concepts.MATCH_DIAMETER, round(match.diameter_mm), concepts.MILLIMETRE)
    yield _label(kind, match)
    if match.label:
        yield items.code(concepts.BASIS, concepts.basis_code(match.basis))
    if match.is_detected:
        yield items.text(concepts.COMMENT, wording.DETECTED_MATCH)


def _label(kind: KindName, match: Match) -> bytes:
    is_opinion = match.basis == "opinion"
    if kind == "radiograph":
        if name := radiograph_class(match.label):
            return items.text(concepts.SUSPICION if is_opinion else concepts.CLASS, name)
        return items.code(concepts.CLASS, concepts.diagnosis_code(UNKNOWN))
    diagnosis = diagnosis_of(match.label)
    if is_opinion:
        return items.code(concepts.SUSPICION, concepts.suspicion_code(diagnosis))
    return items.code(concepts.DIAGNOSIS, concepts.diagnosis_code(diagnosis))
