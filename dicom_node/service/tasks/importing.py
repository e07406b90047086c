"""Adding case tables, lone images and DICOM files to the index."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from dicom_node.archive import catalogue
from dicom_node.archive.spool import SpoolError
from dicom_node.findings import Finding
from dicom_node.service.pipeline import calls
from dicom_node.service.pipeline.mapping import in_order
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.state import audit, jobs
from dicom_node.service.state.aliases import NAMED, is_alias
from dicom_node.service.state.problems import SKIPPED
from dicom_node.service.tasks import inputs
from dicom_node.service.tasks.failures import failures_since
from dicom_node.service.upkeep.removal import remove_case
from index.errors import InputError
from index.files import make_folder, write_whole
from index.store.cases import CASES, put_case
from index.store.database import Transaction
from index.tables.cases import CaseRow

_FILES_AT_ONCE = 64
_COMMIT_SECONDS = 0.5


@dataclass
class Imported:
    rows: int = 0  # of tables, and lone images
    objects: int = 0  # DICOM files
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def import_paths(site: Site, pool: Pool, paths: Sequence[Path], progress: Progress) -> Imported:
    """Returns when the cases are searchable. What fails is listed, and stops nothing else."""
    outcome, rows, dicom = Imported(), [], []
    for path in paths:
        inputs.require(path)
        if inputs.is_table(path):
            table = inputs.read_table(path)
            rows += table.rows
            outcome.failures += [f"line {line}: {message}" for line, message in table.failures]
        elif inputs.is_image(path):
            rows.append(inputs.lone_row(path, str(path.absolute())))
        elif _holds_dicom(path):
            dicom.append(path)
        else:
            rows += [inputs.lone_row(file, str(file.absolute())) for file in _images_in(path)]
    if rows:
        _import_rows(site, pool, rows, outcome, progress)
    if dicom:
        _import_dicom(site, pool, dicom, outcome, progress)
    return outcome


def _holds_dicom(path: Path) -> bool:
    from dicom_node.imaging.files import is_dicom

    return any(is_dicom(file) or _lidc_series(file) for file in inputs.files_under(path))


def _images_in(path: Path) -> list[Path]:
    if not path.is_dir():
        raise InputError(f"{path} is not DICOM, NIfTI, PNG, JPEG or a CSV case table")
    if tables := [file for file in path.iterdir() if file.suffix.lower() == ".csv"]:
        raise InputError(f"{path} holds no DICOM; to import its table, give {min(tables)}")
    if images := [file for file in inputs.files_under(path) if inputs.is_image(file)]:
        return images
    raise InputError(f"{path} holds no DICOM, NIfTI, PNG or JPEG file")


def _import_rows(
    site: Site, pool: Pool, rows: Sequence[CaseRow], outcome: Imported, progress: Progress
) -> None:
    analyse = partial(calls.analyse_row, site.config.analysis, site.models.radiographs)
    batch: list[tuple[CaseRow, list[Finding]]] = []
    committed = time.monotonic()
    for done, (row, found) in enumerate(in_order(pool, analyse, rows), 1):
        if isinstance(found, InputError) or not found:
            cause = found or "no nodule was found in it; give a seed or a mask"
            outcome.failures.append(f"{inputs.row_name(row)}: {cause}")
        else:
            batch.append((row, found))
        if done == len(rows) or time.monotonic() > committed + _COMMIT_SECONDS:
            with site.database.write() as txn:
                for entry in batch:
                    _put_row(site, txn, *entry)
            outcome.rows += len(batch)
            batch, committed = [], time.monotonic()
        progress("Importing", done, len(rows))
    site.audit.record(audit.operator(), "import", rows=outcome.rows)


def _put_row(site: Site, txn: Transaction, row: CaseRow, findings: Sequence[Finding]) -> None:
    """A volume with several detections gives the cases `id`, `id#2`, `id#3`."""
    for number, finding in enumerate(findings, 1):
        case = replace(finding.case, id=row.id if number == 1 else f"{row.id}#{number}")
        put_case(txn, case, finding.piece, finding.descriptors)
        if not is_alias(case.id):
            NAMED.put(txn, site.aliases.case(case), case.id)
        site.aliases.remember(txn, case.patient_id)
    nodules = CASES["nodule"]
    for number in count(max(2, len(findings) + 1)):
        stale = nodules.row_of(txn, f"{row.id}#{number}")
        if stale is None or nodules.case(txn, stale).origin != "detected":
            break
        remove_case(site, txn, nodules.case(txn, stale))


def _import_dicom(
    site: Site, pool: Pool, paths: Iterable[Path], outcome: Imported, progress: Progress
) -> None:
    from dicom_node.imaging.files import is_dicom
    from dicom_node.service.pipeline.intake import IMPORTER, take_arrivals
    from dicom_node.service.pipeline.runner import taking_lane

    began, outlines = time.time(), []
    with taking_lane(site, pool, jobs.IMPORT) as runner:
        for file in (file for path in paths for file in inputs.files_under(path)):
            if series_uid := _lidc_series(file):
                outlines.append((series_uid, file))
            elif file.name.upper() == "DICOMDIR":
                continue
            elif is_dicom(file):
                try:
                    site.spool.add_file(file, IMPORTER)
                    outcome.objects += 1
                except InputError as error:
                    if isinstance(error, SpoolError) and site.is_disk_full():
                        raise
                    outcome.failures.append(f"{file}: {error}")
                if outcome.objects % _FILES_AT_ONCE == 0:
                    take_arrivals(site)
                runner.step()  # radiographs need not wait for the rest
                progress("Reading files", outcome.objects, None)
            elif file.suffix.lower() == ".dcm":
                outcome.failures.append(f"{file}: not a DICOM file")
        take_arrivals(site)
        for series_uid, file in outlines:
            _attach_outlines(site, series_uid, file)
        runner.drain("Analysing", progress)
    outcome.failures += failures_since(site, jobs.IMPORT, began)
    outcome.skipped += failures_since(site, jobs.IMPORT, began, SKIPPED)


def _lidc_series(file: Path) -> str | None:
    if file.suffix.lower() != ".xml":
        return None
    from dicom_node.analysis import lidc_series_uid

    return lidc_series_uid(file)


def _attach_outlines(site: Site, series_uid: str, file: Path) -> None:
    """LIDC-IDRI ships the XML of all its series together, so most may have no images here."""
    content = file.read_bytes()
    with site.database.write() as txn:
        for study in catalogue.studies_with(txn, "SeriesInstanceUID", series_uid):
            name = f"lidc/{hashlib.sha256(study.uid.encode() + content).hexdigest()[:32]}.xml"
            if name not in study.lidc_files:
                make_folder(site.objects / "lidc")
                write_whole(site.objects / name, content)
                catalogue.TRASH.delete(txn, name)
                catalogue.put_study(txn, replace(study, lidc_files=(*study.lidc_files, name)))
                jobs.schedule(txn, "ct", jobs.IMPORT, study.uid)
