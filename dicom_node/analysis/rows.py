"""A case table's row, or a lone NIfTI, PNG or JPEG file, becomes findings."""

import os
from dataclasses import replace

from msgspec import structs
from pydicom.dataset import Dataset

from dicom_node import config
from dicom_node.analysis.radiographs import analyse_radiograph
from dicom_node.findings import Finding
from dicom_node.imaging.files import is_dicom, number, read_header
from dicom_node.imaging.roles import role_of
from index.cases import Case
from index.errors import InputError
from index.radiographs.kind import RadiographKind
from index.radiographs.picture import read_picture
from index.tables.cases import CaseRow, kind_of


def analyse_row(
    row: CaseRow, settings: config.Analysis, radiographs: RadiographKind
) -> list[Finding]:
    """One finding, or for a volume with neither mask nor seed, one per nodule found in it.

    Each has the row's id. A label or a rating describes one nodule, so only a lone one gets them.
    """
    for name, path in (("image", row.image), ("mask", row.mask)):
        if path and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
            raise InputError(f"the {name} file does not exist")
    findings = _findings(row, settings, radiographs)
    if len(findings) > 1 and (row.label or row.ratings):
        raise InputError(f"{len(findings)} nodules share the row's label: give a seed or a mask")
    return [replace(finding, case=_as_row(finding.case, row)) for finding in findings]


def _as_row(case: Case, row: CaseRow) -> Case:
    return structs.replace(
        case,
        id=row.id,
        patient_id=row.patient_id or case.patient_id,
        label=row.label or case.label,
        ratings=row.ratings or case.ratings,
    )


def _findings(row: CaseRow, settings: config.Analysis, kind: RadiographKind) -> list[Finding]:
    is_dicom_file = is_dicom(row.image)
    if row.kind == "nodule" or (is_dicom_file and _is_ct_volume(read_header(row.image))):
        # A picture's query should not wait for the libraries that volumes need.
        from dicom_node.analysis.volumes import dicom_findings, nifti_findings

        if is_dicom_file or row.image.is_dir():
            return dicom_findings(row, settings)
        if kind_of(row.image) != "nodule":
            raise InputError("a seed or a mask needs a NIfTI volume or CT slices, not a picture")
        return nifti_findings(row, settings)
    if is_dicom_file:
        found = analyse_radiograph(row.image, kind, any_picture=True)
        return [found] if isinstance(found, Finding) else []
    piece = read_picture(row.image)
    return [Finding(Case(row.id, "radiograph", "image"), piece, kind.describe(piece))]


def _is_ct_volume(header: Dataset) -> bool:
    return role_of(header) == "ct" and number(header, "NumberOfFrames") > 1
