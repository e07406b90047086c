"""Searching with files as the query. Nothing here writes to the store."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dicom_node.findings import Finding
from dicom_node.service.answers.options import Options
from dicom_node.service.answers.search import Result, answer, search
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.state import audit
from dicom_node.service.tasks.describing import Described, Remark, describe
from index.files import make_folder


@dataclass(frozen=True)
class Searched:
    query: str  # a table's id, a file or a series
    finding: Finding
    result: Result
    files: dict[str, Path] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        case = self.finding.case
        line: dict[str, Any] = {"query": self.query, "kind": case.kind, "origin": case.origin}
        if case.centre_mm and case.diameter_mm:
            line["seed_mm"] = [round(mm, 2) for mm in case.centre_mm]
            line["diameter_mm"] = round(case.diameter_mm, 2)
        if case.detection_score is not None:
            line["score"] = round(case.detection_score, 3)
        line |= {name: str(path) for name, path in self.files.items()}
        line |= {"method": self.result.method, "notes": list(self.result.notes)}
        line["matches"] = [
            {
                "rank": rank,
                "case": match.id,
                "distance": round(distance, 4),
                "label": match.label and match.label.name,
                "basis": match.label and match.label.basis,
                "origin": match.origin,
                "reference": match.is_reference,
            }
            | ({"diameter_mm": round(match.diameter_mm, 1)} if match.diameter_mm else {})
            for rank, distance, match in self.result.neighbours
        ]
        return line


def query(
    site: Site, pool: Pool, path: Path, options: Options, out: Path | None, progress: Progress
) -> Iterator[Searched | Remark]:
    if out:
        make_folder(out)
    for item in describe(site, pool, path, options.seed, progress):
        if isinstance(item, Remark):
            yield item
            continue
        files = _write(site, item, options, out) if out else [{}] * len(item.findings)
        for finding, written in zip(item.findings, files, strict=True):
            case = finding.case
            with site.database.read() as txn:
                result = search(site, txn, case, finding.descriptors, options)
            site.audit.record(
                audit.operator(),
                "search",
                patient=site.aliases.patient(case.patient_id),
                matches=[site.aliases.case(match.case) for match in result.neighbours],
            )
            yield Searched(item.name, finding, result, written)


def _write(site: Site, item: Described, options: Options, out: Path) -> list[dict[str, Path]]:
    """A NIfTI input gets its masks, and a DICOM input its SR and SEG."""
    if item.findings[0].header:
        return _write_dicom(site, item, options, out)
    if item.findings[0].case.kind != "nodule":
        return [{}] * len(item.findings)
    from index import nifti
    from index.nodules.nodule import Nodule

    grid, files = nifti.read_ct(item.source), []
    for number, finding in enumerate(item.findings, 1):
        path = out / f"{_file_stem(item.name)}_mask{number if number > 1 else ''}.nii.gz"
        nifti.write_mask(Nodule.from_bytes(finding.piece).mask, grid, path)
        files.append({"mask": path})
    return files


def _write_dicom(site: Site, item: Described, options: Options, out: Path) -> list[dict[str, Path]]:
    from dicom_node.reports.build import Wanted, build
    from dicom_node.reports.contents import Contents

    def save(wanted: Wanted) -> Path:
        path = out / f"{wanted.what}-{wanted.instance_uid}.dcm"
        path.write_bytes(build(wanted).content)
        return path

    with site.database.read() as txn:
        answers = [answer(site, txn, one, options, pictures=options.sheet) for one in item.findings]
    contents = Contents(item.findings[0].header, answers)
    files = {"report": save(Wanted("sr", contents))}
    if options.sheet:
        files["sheet"] = save(Wanted("sheet", contents))
    masks = {
        uid: {"mask": save(Wanted("seg", contents, series_uid=uid, images=item.series_files(uid)))}
        for uid in contents.nodule_series
    }
    sources = [finding.case.source for finding in item.findings]
    return [files | masks.get(source.series_uid if source else "", {}) for source in sources]


def _file_stem(name: str) -> str:
    """An id is a user's text, so it may neither leave the folder nor collide with another."""
    stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name).lstrip(".")[-100:]
    return stem if stem == name else f"{stem}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
