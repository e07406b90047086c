"""What workers are sent. Naming one of these imports nothing; the worker imports what it needs."""

from pathlib import Path
from typing import TYPE_CHECKING

from dicom_node import analysis

if TYPE_CHECKING:
    from pydicom import Dataset

    from dicom_node.analysis.types import CtStudy, Note, StudyAnalysis
    from dicom_node.config import Analysis
    from dicom_node.findings import Finding
    from index.radiographs.kind import RadiographKind
    from index.tables.cases import CaseRow
    from index.volume import Point


def analyse_ct_study(study: "CtStudy", settings: "Analysis") -> "StudyAnalysis":
    return analysis.analyse_ct_study(study, settings)


def analyse_seed(study: "CtStudy", seed_mm: "Point", settings: "Analysis") -> "Finding":
    return analysis.analyse_seed(study, seed_mm, settings)


def analyse_radiograph(path: Path, kind: "RadiographKind") -> "Finding | Note":
    return analysis.analyse_radiograph(path, kind)


def analyse_row(settings: "Analysis", kind: "RadiographKind", row: "CaseRow") -> "list[Finding]":
    return analysis.analyse_row(row, settings, kind)


def to_uncompressed(path: Path) -> "Dataset":
    from dicom_node.imaging import pixels

    return pixels.to_uncompressed(path)


def warm_up(settings: "Analysis") -> None:
    """Take a synthetic seed all the way to a report, which loads and compiles all on that way."""
    import tempfile

    from dicom_node import synthetic
    from dicom_node.findings import Answer
    from dicom_node.reports.build import Wanted, build
    from dicom_node.reports.contents import Contents

    nodule = synthetic.SyntheticNodule((-68, 0, 0), 8)
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(synthetic.ct_study("WARM-UP", [nodule], slices=12)):
            image.save_as(Path(folder, str(number)), enforce_file_format=True)
        [study] = analysis.study_from_files([Path(folder)])
        finding = analysis.analyse_seed(study, nodule.centre_mm, settings)
    build(Wanted("sr", Contents(finding.header, [Answer(finding, [], "none", "none")])))
