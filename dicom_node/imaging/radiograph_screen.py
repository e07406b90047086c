"""Telling radiographs from the other pictures that travel with them."""

import re

import numpy as np
from pydicom.dataset import Dataset

from dicom_node.imaging.files import number, text
from dicom_node.imaging.roles import role_of
from index.radiographs.picture import from_piece

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_NOT_FILM = frozenset({"SD", "DRW"})  # conversion types: a scanned document, a drawing
_JUMP_LEVELS = 16
_FEW_GREYS = 20
_PAPERWORK = re.compile(
    r"SCREEN.?(SAVE|SHOT|CAPTURE)|CONTACT.?SHEET|(EXAM|PATIENT).?PROTOCOL|REQUISITION"
    r"|DOSE.?(REPORT|SHEET|INFO|SUMMARY|RECORD|PAGE|SCREEN)|DOSISBERICHT"
)
# On a capture, single words suffice. On a CR or DX, "low dose" or "no report" describes a film.
_CAPTURED_PAPERWORK = re.compile(r"(?<!LOW.)\bDOSE\b|\b(REPORT|DOCUMENT|CONSENT|PAPERWORK)\b")


def not_a_radiograph(header: Dataset, piece: bytes | None = None) -> str | None:
    """Why the object stays out of the index: by its header and, once that is decoded, its piece."""
    role = role_of(header)
    photometric = text(header, "PhotometricInterpretation")
    if role == "own":
        return "it was made by this node"
    if number(header, "NumberOfFrames") > 1:
        return "it has several frames"
    if role != "radiograph":
        return "it is not an X-ray picture"
    if number(header, "SamplesPerPixel") > 1 or photometric == "PALETTE COLOR":
        return "it is in colour"
    is_capture = text(header, "SOPClassUID").startswith(_SECONDARY_CAPTURE)
    if _is_called_paperwork(header, is_capture):
        return "its header calls it a dose sheet, screenshot or document"
    if is_capture and piece and _looks_drawn(piece):
        return "it shows text or graphics, not anatomy"
    return None


def _is_called_paperwork(header: Dataset, is_capture: bool) -> bool:
    words = f"{text(header, 'ImageType')} {text(header, 'SeriesDescription')}".upper()
    if _PAPERWORK.search(words):
        return True
    return is_capture and (
        text(header, "ConversionType") in _NOT_FILM or bool(_CAPTURED_PAPERWORK.search(words))
    )


def _looks_drawn(piece: bytes) -> bool:
    """Anatomy is shaded through many greys. Text and graphics have a few, and jump between them."""
    picture = from_piece(piece)
    rows, columns = picture.shape
    around = [picture[y : rows - 2 + y, x : columns - 2 + x] for y, x in np.ndindex(3, 3)]
    contrast = np.ptp(around, axis=0)
    is_calm = contrast <= _JUMP_LEVELS
    greys = np.count_nonzero(np.bincount(picture[1:-1, 1:-1][is_calm]) > picture.size / 4000)
    flat, jumping = np.mean(contrast <= 2), np.mean(~is_calm)
    return bool(greys < _FEW_GREYS and flat > 0.25 and 1 - flat - jumping < 0.3 * jumping)
