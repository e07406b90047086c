"""What the node's three AE titles answer."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydicom import Dataset

from dicom_node.archive import query as archive
from dicom_node.archive.catalogue import Study
from dicom_node.findings import Finding
from dicom_node.network.backend import (
    OUT_OF_RESOURCES,
    Caller,
    Outgoing,
    Query,
    Refusal,
    Row,
    Title,
)
from dicom_node.reports.build import build_all
from dicom_node.service.answers import rows
from dicom_node.service.answers.options import Options, parse_options
from dicom_node.service.answers.search import search
from dicom_node.service.answers.subject import Subject, case_by_alias, select
from dicom_node.service.pipeline import calls, results
from dicom_node.service.pipeline.fetching import fetch_purged
from dicom_node.service.pipeline.receiving import Receiving
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.site import Site
from dicom_node.service.state import aliases
from dicom_node.service.studies import ct_study, outgoing, stored_finding
from index.errors import InputError
from index.store.cases import CASES

MAX_ROWS = 100_000
_REMEMBERED_SECONDS = 600
_MAX_REMEMBERED = 10_000


class NodeBackend:
    def __init__(self, site: Site, receiving: Receiving, pool: Pool) -> None:
        self._site, self._receiving, self._pool = site, receiving, pool
        self._remembered: dict[tuple[str, str], tuple[float, Options, str]] = {}
        self._lock = threading.Lock()

    def arrived(self) -> None:
        self._receiving.arrived()

    def denied(self, caller: Caller, what: str) -> None:
        self._site.audit.record(_who(caller), "denied", reason=what)

    def find(self, query: Query) -> list[Row]:
        if query.title is Title.SIMILAR and self._receiving.is_under_push:
            with suppress(Refusal):  # an indexed case need not wait for other studies' headers
                return self._find_similar(query)
        self._receiving.catch_up()
        answer = {
            Title.ARCHIVE: self._find_held,
            Title.SIMILAR: self._find_similar,
            Title.REPORT: self._find_report,
        }[query.title]
        try:
            return answer(query)
        except (InputError, Refusal) as error:
            self._site.audit.record(_who(query.caller), "search", refused=str(error))
            raise

    def retrieve(self, query: Query, destination: str) -> Sequence[Outgoing]:
        self._receiving.catch_up()
        if query.title is Title.REPORT:
            objects, studies = self._retrieve_report(query, destination)
        else:
            objects, studies = self._retrieve_held(query)
        self._site.audit.record(
            _who(query.caller),
            "retrieve",
            patients=sorted({self._site.aliases.patient(study.patient_id) for study in studies}),
            studies=[self._site.aliases.study(study.uid) for study in studies],
            objects=len(objects),
            to=destination,
        )
        return [replace(one, unpack=self._unpack) for one in objects]

    def _unpack(self, path: Path) -> Dataset:
        return self._pool.submit(calls.to_uncompressed, path).result()

    def _find_held(self, query: Query) -> list[Row]:
        with self._site.database.read() as txn:
            found: list[Row] = list(
                islice(archive.find(txn, query.level, query.keys), MAX_ROWS + 1)
            )
        if len(found) > MAX_ROWS:
            raise Refusal(f"more than {MAX_ROWS} matches: narrow the query", OUT_OF_RESOURCES)
        patients = sorted(map(self._site.aliases.patient, {row["PatientID"] for row in found}))
        self._site.audit.record(_who(query.caller), "query", patients=patients)
        return found

    def _find_similar(self, query: Query) -> list[Row]:
        site, options = self._site, parse_options(query.keys.get("StudyDescription", ""))
        with site.database.read() as txn:
            subject = select(txn, query.level, query.keys)
            if not options.seed:
                case = subject.pick(txn, options.finding)
                row = CASES[case.kind].row_of(txn, case.id)
                assert row is not None
                descriptors: Any = CASES[case.kind].descriptors(txn, row)
        if options.seed:
            finding = self._at_seed(subject, options)
            case, descriptors = finding.case, finding.descriptors
        with site.database.read() as txn:
            neighbours = search(site, txn, case, descriptors, options).neighbours
            if not neighbours:
                raise Refusal("no case of another patient to compare with; try scope=all")
            may_identify = "query" in query.caller.rights
            found: list[Row] = [
                rows.neighbour_row(site, txn, neighbour, query.level, may_identify=may_identify)
                for neighbour in neighbours
            ]
        site.audit.record(
            _who(query.caller),
            "search",
            patient=site.aliases.patient(case.patient_id),
            matches=[site.aliases.case(neighbour.case) for neighbour in neighbours],
        )
        return found

    def _find_report(self, query: Query) -> list[Row]:
        site, written = self._site, query.keys.get("StudyDescription", "").strip("* ")
        options = parse_options(written)
        with site.database.read() as txn:
            subject = select(txn, query.level, query.keys)
            study = _study_of(subject)
            if not options.seed:
                subject.pick(txn, options.finding)
            row = rows.report_row(site, txn, study, may_identify="query" in query.caller.rights)
        # A viewer that goes on to list the study's series repeats no options.
        if written or subject.series_uid or query.level == "STUDY":
            self._remember(query.caller, study, options, subject.series_uid)
        site.audit.record(
            _who(query.caller), "query", patients=[site.aliases.patient(study.patient_id)]
        )
        return [row | {"SeriesInstanceUID": subject.series_uid or row["SeriesInstanceUID"]}]

    def _retrieve_held(self, query: Query) -> tuple[list[Outgoing], list[Study]]:
        site = self._site
        level, keys = (
            self._unaliased(query) if query.title is Title.SIMILAR else (query.level, query.keys)
        )
        with site.database.read() as txn:
            studies = archive.studies_named(txn, level, keys)
        if query.title is Title.SIMILAR:
            if not studies:
                raise Refusal("unavailable: the node has no images of this case")
            for study in studies:
                fetch_purged(site, study)
        with site.database.read() as txn:
            named = archive.instances_named(txn, level, keys)
            return [outgoing(site, txn, instance) for instance in named], studies

    def _unaliased(self, query: Query) -> tuple[str, Row]:
        """A caller that was answered with aliases retrieves by them."""
        alias = aliases.from_uid(query.keys.get("StudyInstanceUID", ""))
        with self._site.database.read() as txn:
            case = case_by_alias(txn, alias) if alias else None
        if not (case and case.study_uid and case.source):
            return query.level, query.keys
        return query.level, {
            "StudyInstanceUID": case.study_uid,
            "SeriesInstanceUID": case.source.series_uid,
            "SOPInstanceUID": case.source.instance_uid,
        }

    def _retrieve_report(
        self, query: Query, destination: str
    ) -> tuple[list[Outgoing], list[Study]]:
        site = self._site
        with site.database.read() as txn:
            study = _study_of(select(txn, query.level, query.keys))
            options, series_uid = self._recall(query.caller, study)
            keys = {"StudyInstanceUID": study.uid, "SeriesInstanceUID": series_uid}
            subject = select(
                txn, "SERIES", {**keys, **query.keys} if query.level != "PATIENT" else keys
            )
        seeded = self._at_seed(subject, options) if options.seed else None
        peer = site.config.peer(destination)
        with site.database.read() as txn:
            notes: Sequence[str] = ()
            if seeded:
                findings = [seeded]
            elif options.finding is not None or not subject.cases:
                findings = [stored_finding(txn, subject.pick(txn, options.finding))]
            else:
                findings, notes = results.usual_findings(txn, subject.cases, peer)
            request = (
                ""
                if options == Options() and not subject.series_uid
                else repr((replace(options, sheet=False), subject.series_uid))
            )
            order = results.order(site, txn, study, findings, notes, peer, options, request)
        built = self._pool.submit(build_all, order.wanted).result() if order.wanted else []
        with site.database.write() as txn:
            instances = results.keep(txn, order, built)
            return [outgoing(site, txn, instance) for instance in instances], [study]

    def _at_seed(self, subject: Subject, options: Options) -> Finding:
        site, study = self._site, _study_of(subject)
        with site.database.read() as txn:
            held, _ = ct_study(site, txn, study, subject.series_uid)
        if not held.slices:
            raise Refusal("the node holds no CT images of this study for the seed")
        arguments = held, options.seed, site.config.analysis
        return self._pool.submit(calls.analyse_seed, *arguments).result()

    def _remember(self, caller: Caller, study: Study, options: Options, series_uid: str) -> None:
        with self._lock:
            self._remembered.pop(key := (_who(caller), study.uid), None)
            self._remembered[key] = time.monotonic() + _REMEMBERED_SECONDS, options, series_uid
            if len(self._remembered) > _MAX_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]

    def _recall(self, caller: Caller, study: Study) -> tuple[Options, str]:
        entry = self._remembered.get((_who(caller), study.uid))
        return entry[1:] if entry and entry[0] > time.monotonic() else (Options(), "")


def _who(caller: Caller) -> str:
    return f"{caller.ae_title}@{caller.host}"


def _study_of(subject: Subject) -> Study:
    if subject.study is None:
        raise Refusal("this case came from a table, and has no study")
    return subject.study
