"""Telling radiographs from the other pictures that travel with them."""

import re

import numpy as np
from pydicom.dataset import Dataset

from dicom_node.imaging.files import number, text
from dicom_node.imaging.roles import role_of
from index.radiographs.picture import from_piece

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_NOT_FILM = frozenset({"SD", "DRW"})  # conversion types: a scanned document, a drawing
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
    if _is_called_paperwork(header):
        return "its header calls it a dose sheet, screenshot or document"
    if piece and _looks_drawn(piece):
        return "it shows text or graphics, not anatomy"
    return None


def _is_called_paperwork(header: Dataset) -> bool:
    words = f"{text(header, 'ImageType')} {text(header, 'SeriesDescription')}".upper()
    if _PAPERWORK.search(words):
        return True
    return text(header, "SOPClassUID").startswith(_SECONDARY_CAPTURE) and (
        text(header, "ConversionType") in _NOT_FILM or bool(_CAPTURED_PAPERWORK.search(words))
    )


def _looks_drawn(piece: bytes) -> bool:
    """Anatomy is shaded: brightness drifts one way over several pixels. Text and graphics are
    flat, or jump."""
    picture = from_piece(piece).astype(np.int16)
    shaded = abrupt = 0
    for lines in (picture, picture.T):
        steps = np.diff(lines[::2], axis=0)
        gentle = np.sign(steps) * (np.abs(steps) < 32)
        shaded += np.count_nonzero(
            np.abs(gentle[:-3] + gentle[1:-2] + gentle[2:-1] + gentle[3:]) == 4
        )
        abrupt += np.count_nonzero(np.abs(steps) >= 32)
    return shaded <= abrupt / 4
