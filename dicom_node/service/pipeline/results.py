"""Which objects a result consists of, and keeping them once they are built."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import CONTENTS, INSTANCES, STUDIES, Instance, Series, Study
from dicom_node.config import Peer
from dicom_node.findings import Finding
from dicom_node.reports.build import Built, Wanted
from dicom_node.reports.contents import Contents
from dicom_node.service.answers.options import Options
from dicom_node.service.answers.search import answer
from dicom_node.service.site import Site
from dicom_node.service.state.history import REPORTED, SURVEYS, Reported
from dicom_node.service.studies import stored_finding
from index.cases import Case
from index.errors import InputError
from index.store.database import Transaction

MAX_FINDINGS = 50


@dataclass(frozen=True)
class Order:
    study_uid: str
    reported: Reported
    instance_uids: Sequence[str]  # the SR first
    wanted: Sequence[Wanted]  # those that the node does not hold yet


def usual_findings(
    txn: Transaction, cases: Sequence[Case], peer: Peer | None
) -> tuple[list[Finding], list[str]]:
    """What a person marked, if anything, unless the peer takes every finding."""
    wants_all = peer is not None and peer.send_reports == "all"
    has_marks = any(case.origin == "mark" for case in cases)
    shown = [case for case in cases if wants_all or not has_marks or case.origin != "detected"]
    shown = shown[:MAX_FINDINGS]
    notes = []
    if len(shown) < len(cases):
        notes.append(
            f"This report leaves out {len(cases) - len(shown)} more of the study's findings, "
            "such as machine detections that no person marked. Ask for one with finding=N."
        )
    return [stored_finding(txn, case) for case in shown], notes


def order(
    site: Site,
    txn: Transaction,
    study: Study,
    findings: Sequence[Finding],
    notes: Sequence[str],
    peer: Peer | None,
    options: Options,
    request: str = "",
) -> Order:
    """Search for each finding. Reports to one peer on one `request` form a line of succession."""
    title = peer.ae_title if peer else ""
    with_sheet = bool(findings) and (options.sheet or bool(peer and peer.send_contact_sheet))
    answers = [answer(site, txn, finding, options, pictures=with_sheet) for finding in findings]
    survey = SURVEYS.get(txn, study.uid)
    header = findings[0].header if findings else survey.header if survey else b""
    notes = [*notes, *(f"Not analysed: {note}." for note in (survey.notes if survey else ()))]
    contents = Contents(header, answers, notes)

    last = REPORTED.get(txn, (study.uid, title, request)) or Reported(title, request, b"", "", ())
    said = contents.instance_uid()
    history = last.contents if last.contents[-1:] == (said,) else (*last.contents, said)
    if history.count(said) > 1:  # the same UID again could not succeed the report in between
        again = f"Revision {len(history)}: the result is again that of an earlier report."
        contents = Contents(header, answers, [*notes, again])

    predecessor = last.instance_uid if last.instance_uid != contents.instance_uid() else ""
    wanted = [Wanted("sr", contents, predecessor_uid=predecessor)]
    for series_uid in contents.nodule_series if peer and peer.send_seg else ():
        if images := catalogue.instances_of(txn, study.uid, series_uid):
            paths = [site.objects / image.file for image in images if image.role == "ct"]
            wanted.append(Wanted("seg", contents, series_uid=series_uid, images=paths))
    if with_sheet:
        wanted.append(Wanted("sheet", contents))
    uids = [one.instance_uid for one in wanted]
    reported = Reported(title, request, last.findings_digest, uids[0], history)
    missing = [one for one in wanted if INSTANCES.get(txn, one.instance_uid) is None]
    return Order(study.uid, reported, uids, missing)


def keep(txn: Transaction, placed: Order, built: Sequence[Built]) -> list[Instance]:
    for one in built:
        keep_object(txn, placed.study_uid, one)
    reported = placed.reported
    instances = [INSTANCES.get(txn, uid) for uid in placed.instance_uids]
    if not all(instances):
        raise InputError("the study was purged while its report was being made")
    REPORTED.put(txn, (placed.study_uid, reported.peer, reported.request), reported)
    return [instance for instance in instances if instance]


def keep_object(txn: Transaction, study_uid: str, built: Built) -> None:
    """The node's own objects lie in the store, so that they commit with their outbox entries."""
    study = STUDIES.get(txn, study_uid)
    if study is None or INSTANCES.get(txn, built.instance_uid):
        return
    instance = Instance(
        built.instance_uid,
        built.class_uid,
        built.transfer_syntax_uid,
        study.uid,
        built.series_uid,
        "own",
        time.time(),
        len(built.content),
        number="1",
        patient_id=study.patient_id,
    )
    catalogue.add_instance(txn, instance, Series(built.series_uid, built.series, "own"), study)
    CONTENTS.put(txn, instance.uid, built.content)
