"""An order for one of the node's objects, and the finished object with its catalogue entry."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import ComprehensiveSRStorage

from dicom_node.archive.catalogue import SERIES_KEYWORDS
from dicom_node.imaging.files import read_header, text
from dicom_node.reports.contents import Contents, What, series_uid_of


@dataclass(frozen=True)
class Wanted:
    what: What
    contents: Contents
    predecessor_uid: str = ""  # of an SR
    series_uid: str | None = None  # that a SEG outlines
    images: Sequence[Path] = ()  # of that series

    @property
    def instance_uid(self) -> str:
        return self.contents.instance_uid(self.what, self.series_uid)


@dataclass(frozen=True)
class Built:
    class_uid: str
    instance_uid: str
    transfer_syntax_uid: str
    series_uid: str
    series: dict[str, str]
    content: bytes


def build(wanted: Wanted) -> Built:
    # highdicom is slow to import, and only the process that builds needs it.
    if wanted.what == "sheet":
        from dicom_node.reports.sheet import build_contact_sheet

        return _described(build_contact_sheet(wanted.contents))
    if wanted.what == "seg":
        from dicom_node.reports.seg import build_seg

        seg = build_seg(wanted.contents, [read_header(path) for path in wanted.images])
        assert seg is not None
        return _described(seg)
    from dicom_node.reports.sr import build_sr

    uid = wanted.predecessor_uid
    predecessor = (series_uid_of(uid), ComprehensiveSRStorage, uid) if uid else None
    return _described(build_sr(wanted.contents, predecessor=predecessor))


def build_all(orders: Sequence[Wanted]) -> list[Built]:
    return [build(wanted) for wanted in orders]


def build_enhanced(comprehensive: bytes) -> Built:
    from dicom_node.reports.sr import as_enhanced_sr

    return _described(as_enhanced_sr(comprehensive))


def _described(content: bytes) -> Built:
    header = dcmread(io.BytesIO(content), stop_before_pixels=True)
    return Built(
        str(header.SOPClassUID),
        str(header.SOPInstanceUID),
        str(header.file_meta.TransferSyntaxUID),
        str(header.SeriesInstanceUID),
        {keyword: text(header, keyword) for keyword in SERIES_KEYWORDS},
        content,
    )
