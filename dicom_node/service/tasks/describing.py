"""The findings in whatever a user points at: a table, an image or a folder of DICOM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dicom_node import analysis
from dicom_node.findings import Finding
from dicom_node.service.pipeline import calls
from dicom_node.service.pipeline.mapping import in_order
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.tasks import inputs
from index.errors import InputError
from index.volume import Point

if TYPE_CHECKING:
    from dicom_node.analysis.types import CtStudy

NO_FINDING = "no nodule was found. That is not a normal result: the detector can miss nodules"


@dataclass(frozen=True)
class Described:
    name: str
    findings: Sequence[Finding]  # at least one, and all of one study
    source: Path
    study: "CtStudy | None" = None

    def series_files(self, series_uid: str) -> list[Path]:
        studies = [self.study] if self.study else analysis.study_from_files([self.source])
        files = (
            s.paths[i.instance_uid] for s in studies for i in s.slices if i.series_uid == series_uid
        )
        return list(dict.fromkeys(files))


@dataclass(frozen=True)
class Remark:
    text: str
    is_failure: bool = False


def describe(
    site: Site, pool: Pool, path: Path, seed_mm: Point | None, progress: Progress
) -> Iterator[Described | Remark]:
    """One image is described in this process, and its error is raised. A table uses the pool."""
    inputs.require(path)
    if inputs.is_table(path):
        if seed_mm:
            raise InputError("a table gives its seeds in the columns seed_x, seed_y and seed_z")
        yield from _describe_table(site, pool, path, progress)
    elif path.is_dir():
        yield from _describe_folder(site, path, seed_mm, progress)
    else:
        yield _describe_file(site, path, seed_mm)


def _describe_table(
    site: Site, pool: Pool, path: Path, progress: Progress
) -> Iterator[Described | Remark]:
    table = inputs.read_table(path)
    for line, message in table.failures:
        yield Remark(f"line {line}: {message}", is_failure=True)
    analyse = partial(calls.analyse_row, site.config.analysis, site.models.radiographs)
    for done, (row, found) in enumerate(in_order(pool, analyse, table.rows), 1):
        if isinstance(found, InputError):
            yield Remark(f"{inputs.row_name(row)}: {found}", is_failure=True)
        elif found:
            yield Described(row.id, found, row.image)
        else:
            yield Remark(f"{inputs.row_name(row)}: {NO_FINDING}")
        progress("Searching", done, len(table.rows))


def _describe_file(site: Site, path: Path, seed_mm: Point | None) -> Described | Remark:
    if seed_mm and inputs.is_image(path) and inputs.lone_row(path, "").kind == "radiograph":
        raise InputError("a seed needs a CT volume, and this is a picture")
    row = inputs.lone_row(path, str(path), seed_mm)
    findings = calls.analyse_row(site.config.analysis, site.models.radiographs, row)
    return Described(row.id, findings, path) if findings else Remark(f"{path}: {NO_FINDING}")


def _describe_folder(
    site: Site, folder: Path, seed_mm: Point | None, progress: Progress
) -> Iterator[Described | Remark]:
    studies = [study for study in analysis.study_from_files([folder]) if study.slices]
    if seed_mm:
        if len(studies) != 1:
            raise InputError(f"a seed needs one CT study, and {folder} holds {len(studies)}")
        finding = analysis.analyse_seed(studies[0], seed_mm, site.config.analysis)
        yield Described(_series_of(finding), [finding], folder, studies[0])
        return
    for done, study in enumerate(studies):
        progress("Analysing", done, len(studies))
        yield from _describe_study(site, study, folder)
    pictures = list(_pictures(folder, skip={file for s in studies for file in s.paths.values()}))
    if not studies and not pictures:
        raise InputError(f"{folder} holds no CT series and no radiograph")
    for done, file in enumerate(pictures, 1):
        try:
            yield _describe_file(site, file, None)
        except InputError as error:
            yield Remark(f"{file}: {error}", is_failure=True)
        progress("Searching", done, len(pictures))


def _describe_study(site: Site, study: "CtStudy", folder: Path) -> Iterator[Described | Remark]:
    """What a person marked, or else what the detector finds."""
    settings = site.config.analysis
    has_marks = bool(study.mark_uids or study.lidc_xml)
    result = analysis.analyse_ct_study(
        study, replace(settings, detect=settings.detect and not has_marks)
    )
    findings = [finding for finding in result.findings if finding.case.origin == "mark"]
    if has_marks and not findings:
        result = analysis.analyse_ct_study(study, settings)
    for note in result.notes:
        yield Remark(f"{note.level}: {note.text}", is_failure=note.level == "failed")
    if findings := findings or list(result.findings):
        yield Described(_series_of(findings[0]), findings, folder, study)
    else:
        yield Remark(NO_FINDING if result.searched else "no finding: no lungs were searched")


def _pictures(folder: Path, skip: set[Path]) -> Iterator[Path]:
    from dicom_node.imaging.files import is_dicom, read_header
    from dicom_node.imaging.roles import role_of

    for file in inputs.files_under(folder):
        if file in skip:
            continue
        if inputs.is_image(file) and not skip:
            yield file
        elif is_dicom(file):
            try:
                if role_of(read_header(file)) == "radiograph":
                    yield file
            except InputError:
                if not skip:  # beside a CT, the study's notes have named it
                    yield file


def _series_of(finding: Finding) -> str:
    return finding.case.source.series_uid if finding.case.source else ""
