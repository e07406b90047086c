"""From the spool into the catalogue, with a job for whatever each object changes."""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import (
    IMAGE_ROLES,
    INSTANCES,
    REJECTED,
    SERIES,
    SLICES,
    STUDIES,
    Instance,
    Series,
    Study,
)
from dicom_node.archive.spool import Arrival
from dicom_node.service.faults import reason_of
from dicom_node.service.pipeline.arrivals import Parsed, parse
from dicom_node.service.site import Site
from dicom_node.service.state import jobs, problems
from dicom_node.service.state.history import PULLS
from dicom_node.service.state.problems import FAILED
from dicom_node.service.upkeep.removal import drop_if_empty, empty_trash, withdraw
from index.files import locked, make_folder, sync
from index.store.database import Transaction

IMPORTER = "\\import"
"""The sender of imported files. No AE title can hold a backslash."""

_BATCH = 256
_BURST_SECONDS = 2  # the marks or views of one study come this close together, and make one report


def take_arrivals(site: Site) -> int:
    """Catalogue all that is in the spool now, and say how many objects that was."""
    with locked(site.lock_file("intake")):
        arrivals = site.spool.arrivals()
        for start in range(0, len(arrivals), _BATCH):
            _take(site, arrivals[start : start + _BATCH])
        if arrivals:
            empty_trash(site)
    return len(arrivals)


def burst_seconds(site: Site) -> float:
    return min(site.config.intake.quiet_seconds, _BURST_SECONDS)


def _take(site: Site, arrivals: list[Arrival]) -> None:
    """An object leaves the spool only once its file and its record are both durable."""
    parsed = [(arrival, _parse(arrival)) for arrival in arrivals]
    with site.database.write() as txn:
        batch = _Batch(site, txn)
        for arrival, outcome in parsed:
            if isinstance(outcome, str):
                batch.set_aside(arrival, outcome)
            else:
                batch.admit(arrival, outcome)
        batch.close()
    for arrival in arrivals:
        site.spool.done(arrival)


def _parse(arrival: Arrival) -> Parsed | str:
    try:
        return parse(arrival)
    except Exception as error:  # noqa: BLE001 (one object must never block those behind it)
        return reason_of(error)


@dataclass
class _Batch:
    site: Site
    txn: Transaction

    def __post_init__(self) -> None:
        self._folders: set[str] = set()
        self._stored: Counter[tuple[str, str, str]] = Counter()

    def admit(self, arrival: Arrival, parsed: Parsed) -> None:
        txn, new = self.txn, parsed.instance
        held = INSTANCES.get(txn, new.uid)
        if "own" in (new.role, held and held.role) or REJECTED.get(txn, (new.study_uid, new.uid)):
            return
        if held and parsed.is_truncated and held.crc32 != new.crc32:
            self.set_aside(arrival, "the resent object is truncated, so the earlier copy is kept")
            return
        self._stored[arrival.sender, new.patient_id, new.study_uid] += 1
        self._drop_unreadable(new.uid)
        lane = self._lane(arrival, new)
        if held and (held.crc32 == new.crc32 or held.received_at > new.received_at):
            self._resent(arrival, held, lane)
            return
        if held and (held.study_uid, held.series_uid) != (new.study_uid, new.series_uid):
            withdraw(self.site, txn, held.study_uid, held.uid)
            self._schedule(held, lane)
        elif held:
            catalogue.remove_instance(txn, held)
        self._file(arrival, parsed, lane)
        if new.role == "rejection":
            self._reject(parsed, lane)
        else:
            self._schedule(new, lane)
        if held:
            drop_if_empty(self.site, txn, held.study_uid)

    def set_aside(self, arrival: Arrival, reason: str) -> None:
        """Keep what cannot be read, under no study, and show it as failed."""
        uid = arrival.instance_uid or arrival.path.name
        self._drop_unreadable(uid)
        instance = Instance(
            f"unreadable {uid}", "", "", "", "", "unreadable", arrival.received_at, arrival.size
        )
        instance = replace(instance, crc32=arrival.crc32, file=self._link(arrival))
        series = SERIES.get(self.txn, ("", "")) or Series("", {}, "unreadable")
        study = STUDIES.get(self.txn, "") or Study("", {}, 0)
        catalogue.add_instance(
            self.txn, instance, series, replace(study, received_at=arrival.received_at)
        )
        lane = jobs.IMPORT if arrival.sender == IMPORTER else jobs.LIVE
        FAILED.add(self.txn, jobs.Job("read", lane, "", instance.uid), reason)
        self._stored[arrival.sender, "", ""] += 1

    def close(self) -> None:
        for folder in self._folders:
            sync(self.site.objects / folder)
        aliases = self.site.aliases
        for (sender, patient_id, study_uid), count in self._stored.items():
            aliases.remember(self.txn, patient_id, study_uid)
            self.site.audit.record(
                sender.lstrip("\\"),
                "store",
                patient=aliases.patient(patient_id),
                study=aliases.study(study_uid),
                objects=count,
            )

    def _lane(self, arrival: Arrival, instance: Instance) -> str:
        if arrival.sender == IMPORTER:
            return jobs.IMPORT
        pull = PULLS.get(self.txn, instance.study_uid) if instance.role in IMAGE_ROLES else None
        return pull.lane if pull and arrival.received_at <= pull.until else jobs.LIVE

    def _link(self, arrival: Arrival) -> str:
        folder = time.strftime("%Y%m%d-%H", time.gmtime(arrival.received_at))
        if folder not in self._folders:
            make_folder(self.site.objects / folder)
            self._folders.add(folder)
        with suppress(FileExistsError):  # a crash came between this link and its commit
            os.link(arrival.path, self.site.objects / folder / arrival.path.name)
        return f"{folder}/{arrival.path.name}"

    def _file(self, arrival: Arrival, parsed: Parsed, lane: str) -> None:
        txn, instance = self.txn, replace(parsed.instance, file=self._link(arrival))
        study = STUDIES.get(txn, instance.study_uid) or Study(instance.study_uid, parsed.study, 0)
        study = replace(study, received_at=arrival.received_at)
        if instance.role in IMAGE_ROLES:  # the latest image says whose study it is
            source = study.source if arrival.sender == IMPORTER else arrival.sender
            study = replace(study, attributes=parsed.study, source=source)
        if lane == jobs.LIVE:
            study = replace(study, senders=study.senders | {arrival.sender})
        series = SERIES.get(txn, (study.uid, instance.series_uid))
        series = series or Series(instance.series_uid, {}, instance.role)
        role = series.role if instance.role == "other" else instance.role
        series = replace(series, attributes=parsed.series, role=role)
        catalogue.add_instance(txn, instance, series, study)
        if instance.role == "ct":
            SLICES.put(txn, instance.uid, msgspec.msgpack.encode(parsed.slices))

    def _resent(self, arrival: Arrival, held: Instance, lane: str) -> None:
        """The same object changes nothing, but it gives failed work another try."""
        study = STUDIES.need(self.txn, held.study_uid)
        is_new_sender = lane == jobs.LIVE and arrival.sender not in study.senders
        if is_new_sender:
            catalogue.put_study(self.txn, replace(study, senders=study.senders | {arrival.sender}))
            jobs.schedule(self.txn, "report", lane, study.uid, delay=burst_seconds(self.site))
        for problem in FAILED.about(self.txn, study.uid):
            job = problem.job
            if job.task != "radiograph" or job.subject == held.uid:
                FAILED.clear(self.txn, *job.key)
                delay = self.site.config.intake.quiet_seconds if job.task == "ct" else 0
                again = lane if job.task in jobs.ANALYSES else job.lane
                jobs.schedule(self.txn, job.task, again, study.uid, job.subject, delay=delay)

    def _reject(self, note: Parsed, lane: str) -> None:
        study_uid = note.instance.study_uid
        for uid in note.instance.references:
            if not note.allows_resend:
                REJECTED.put(self.txn, (study_uid, uid), uid)
            if rejected := withdraw(self.site, self.txn, study_uid, uid):
                self._schedule(rejected, lane, is_gone=True)

    def _schedule(self, instance: Instance, lane: str, is_gone: bool = False) -> None:
        txn, study_uid = self.txn, instance.study_uid
        quiet = self.site.config.intake.quiet_seconds
        if instance.role in ("ct", "mark"):
            FAILED.clear(txn, study_uid, "ct")
            delay = quiet if instance.role == "ct" else burst_seconds(self.site)
            jobs.schedule(txn, "ct", lane, study_uid, delay=delay)
        elif instance.role == "radiograph" and not is_gone:
            FAILED.clear(txn, study_uid, "radiograph", instance.uid)
            jobs.schedule(txn, "radiograph", lane, study_uid, instance.uid)
        elif instance.role in ("radiograph", "request") and lane == jobs.LIVE:
            jobs.schedule(txn, "report", lane, study_uid, delay=burst_seconds(self.site))

    def _drop_unreadable(self, uid: str) -> None:
        if earlier := INSTANCES.get(self.txn, f"unreadable {uid}"):
            catalogue.remove_instance(self.txn, earlier)
            problems.clear(self.txn, "", "read", earlier.uid)
