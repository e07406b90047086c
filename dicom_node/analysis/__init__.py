"""From files to findings, as pure functions that run in worker processes.

Each name is loaded when it is first used, so that a radiograph's query waits for no CT code.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dicom_node.analysis.folders import study_from_files
    from dicom_node.analysis.radiographs import analyse_radiograph
    from dicom_node.analysis.rows import analyse_row
    from dicom_node.analysis.seeds import analyse_seed
    from dicom_node.analysis.studies import analyse_ct_study
    from dicom_node.imaging.marks.lidc import lidc_series_uid

__all__ = [
    "analyse_ct_study",
    "analyse_radiograph",
    "analyse_row",
    "analyse_seed",
    "lidc_series_uid",
    "study_from_files",
]

_HOMES = {
    "analyse_ct_study": ".studies",
    "analyse_radiograph": ".radiographs",
    "analyse_row": ".rows",
    "analyse_seed": ".seeds",
    "lidc_series_uid": "..imaging.marks.lidc",
    "study_from_files": ".folders",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name], __name__), name)
