"""The contact sheet: each finding beside its matches, for viewers that show little of an SR."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from highdicom.sc import SCImage
from PIL import Image, ImageDraw, ImageFont

from dicom_node.findings import Answer, Finding, Match
from dicom_node.reports import concepts, document, wording
from dicom_node.reports.contents import Contents
from dicom_node.reports.diagnoses import shown_label
from dicom_node.reports.tiles import SCALE_BAR_MM, tile
from index.cases import KindName

MAX_FINDINGS = 8
MAX_MATCHES = 10

_SERIES_NUMBER = 9003
_MATCH_COLUMNS = 5
_TILE_PX, _BANNER_PX, _LINE_PX, _GAP_PX = 200, 24, 19, 14
_CAPTION_LINES = 4
_CARD_PX = _BANNER_PX + _TILE_PX + _CAPTION_LINES * _LINE_PX + _GAP_PX
_QUERY_COLUMN_PX = _TILE_PX + 4 * _GAP_PX
_WIDTH_PX = _QUERY_COLUMN_PX + _MATCH_COLUMNS * (_TILE_PX + _GAP_PX)
_PARAGRAPH_CHARACTERS = 165
# The two banners differ in brightness too, for grey monitors.
_THIS_PATIENT, _OTHER_PATIENT = ("#0b4f8a", "white"), ("#ffc233", "black")
_INK, _SOFT_INK, _PLACEHOLDER = "#f2f2f2", "#b8bec6", "#23272d"


class _Card(NamedTuple):
    banner: str
    colours: tuple[str, str]
    picture: Image.Image
    caption: Sequence[str]


def build_contact_sheet(contents: Contents) -> bytes:
    """A Secondary Capture. A match is drawn only if it comes with its piece."""
    sheet = SCImage(
        pixel_array=np.asarray(draw_contact_sheet(contents)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid="2.25.0",
        **document.common_arguments(
            contents.instance_uid("sheet"), _SERIES_NUMBER, "Similar cases: shows other patients"
        ),
    )
    # A sheet has neither, and the IOD wants both present.
    sheet.add_new("PatientOrientation", "CS", None)
    sheet.add_new("Laterality", "CS", None)
    sheet.ConversionType = "SYN"
    own_text = any(_may_show_text(answer.finding) for answer in contents.answers)
    sheet.BurnedInAnnotation = "YES" if own_text else "NO"
    return document.to_bytes(sheet, contents.identity)


def draw_contact_sheet(contents: Contents) -> Image.Image:
    titled = list(zip(contents.titles, contents.answers, strict=True))
    blocks = [_paragraphs(["Similar cases from other patients"], size=24, ink=_INK)]
    for title, answer in titled[:MAX_FINDINGS]:
        blocks.append(_cards(title, answer))
        blocks.append(_paragraphs([f"{title}: {note}" for note in _notes(answer)]))
    blocks.append(_paragraphs([*_legend(contents.answers), *contents.remarks]))
    sheet = Image.new("RGB", (_WIDTH_PX, sum(block.height for block in blocks) + _GAP_PX))
    top = _GAP_PX
    for block in blocks:
        sheet.paste(block, (0, top))
        top += block.height
    return sheet


def _may_show_text(finding: Finding) -> bool:
    source = finding.case.source
    return finding.case.kind == "radiograph" and not (source and source.free_of_burned_in_text)


def _notes(answer: Answer) -> Iterator[str]:
    if not answer.matches:
        yield wording.NO_MATCH
    if len(answer.matches) > MAX_MATCHES:
        yield f"The best {MAX_MATCHES} of {len(answer.matches)} matches. The report lists them all."
    yield from answer.notes


def _legend(answers: Sequence[Answer]) -> Iterator[str]:
    if len(answers) > MAX_FINDINGS:
        yield f"The first {MAX_FINDINGS} of {len(answers)} findings. The report lists them all."
    if any(answer.finding.case.kind == "nodule" for answer in answers):
        yield f"Nodules: the widest axial section, in a lung window. Each bar is {SCALE_BAR_MM} mm."


def _cards(title: str, answer: Answer) -> Image.Image:
    matches, kind = answer.matches[:MAX_MATCHES], answer.finding.case.kind
    rows = max(1, math.ceil(len(matches) / _MATCH_COLUMNS))
    block = Image.new("RGB", (_WIDTH_PX, rows * _CARD_PX + _GAP_PX))
    ImageDraw.Draw(block).line((_GAP_PX, 0, _WIDTH_PX - _GAP_PX, 0), fill="#4a5058")
    block.paste(_draw(_query_card(title, answer.finding)), (_GAP_PX, _GAP_PX))
    for place, match in enumerate(matches):
        row, column = divmod(place, _MATCH_COLUMNS)
        corner = (_QUERY_COLUMN_PX + column * (_TILE_PX + _GAP_PX), _GAP_PX + row * _CARD_PX)
        block.paste(_draw(_match_card(kind, match)), corner)
    return block


def _query_card(title: str, finding: Finding) -> _Card:
    case = finding.case
    heading = f"{title}, {case.diameter_mm:.1f} mm" if case.diameter_mm else title
    caption = [heading, *textwrap.wrap(concepts.ORIGINS[case.origin].meaning, 27)]
    return _Card("THIS PATIENT", _THIS_PATIENT, tile(case.kind, finding.piece, _TILE_PX), caption)


def _match_card(kind: KindName, match: Match) -> _Card:
    if match.piece is not None:
        picture = tile(kind, match.piece, _TILE_PX)
    elif match.is_reference:
        picture = _placeholder("Reference case:\nthe library holds\nno pixels")
    elif kind == "radiograph":
        picture = _placeholder("Picture withheld:\nit may carry\nburned-in text")
    else:
        picture = _placeholder("No picture is held\nfor this case")
    label = shown_label(kind, match.label)
    if match.basis == "opinion" and label not in ("unknown", "indeterminate"):
        label = f"suspected {label}"
    size = "" if match.diameter_mm is None else f"{match.diameter_mm:.0f} mm, "
    caption = [label, f"{size}distance {match.distance:.{wording.DISTANCE_DIGITS}f}"]
    if match.label:
        caption.insert(1, f"basis: {wording.basis_name(match.basis).lower()}")
    if match.is_detected:
        caption.insert(-1, "machine-detected, unconfirmed")
    banner = f"#{match.rank}  ANOTHER PATIENT"
    return _Card(banner, _OTHER_PATIENT, picture, [*caption, match.alias][:_CAPTION_LINES])


def _placeholder(reason: str) -> Image.Image:
    picture = Image.new("RGB", (_TILE_PX, _TILE_PX), _PLACEHOLDER)
    ImageDraw.Draw(picture).multiline_text(
        (_TILE_PX / 2, _TILE_PX / 2), reason, _SOFT_INK, _font(15), anchor="mm", align="center"
    )
    return picture


def _draw(card: _Card) -> Image.Image:
    image = Image.new("RGB", (_TILE_PX, _CARD_PX - _GAP_PX))
    image.paste(card.picture, (0, _BANNER_PX))
    pen, (ground, ink) = ImageDraw.Draw(image), card.colours
    pen.rectangle((0, 0, _TILE_PX, _BANNER_PX - 1), fill=ground)
    pen.rectangle((0, 0, _TILE_PX - 1, _BANNER_PX + _TILE_PX - 1), outline=ground, width=2)
    pen.text((7, _BANNER_PX / 2), card.banner, ink, _font(15), anchor="lm")
    for number, line in enumerate(card.caption):
        top = _BANNER_PX + _TILE_PX + 3 + number * _LINE_PX
        size = 13 if number else 16
        # A long diagnosis must show in full: cut short, it could read as another.
        size = min(size, int(size * (_TILE_PX - 4) / max(_font(size).getlength(line), 1)))
        pen.text((1, top), line, _SOFT_INK if number else _INK, _font(max(size, 7)))
    return image


def _paragraphs(texts: Sequence[str], size: int = 15, ink: str = _SOFT_INK) -> Image.Image:
    lines = [line for text in texts for line in textwrap.wrap(text, _PARAGRAPH_CHARACTERS)]
    block = Image.new("RGB", (_WIDTH_PX, len(lines) * (size + 6) + (_GAP_PX if lines else 0)))
    for number, line in enumerate(lines):
        ImageDraw.Draw(block).text((_GAP_PX, number * (size + 6)), line, ink, _font(size))
    return block


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
