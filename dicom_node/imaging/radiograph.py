"""From a DICOM image to a radiograph's piece, through the display pipeline of PS3.4 N.2."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from dicom_node.imaging.files import item, number, numbers, text, value
from dicom_node.imaging.pixels import PixelFormat, format_of, read_thinned
from dicom_node.imaging.radiograph_screen import not_a_radiograph
from dicom_node.imaging.radiograph_shutters import open_field
from dicom_node.imaging.structure import EXPLICIT_BIG
from index.errors import InputError
from index.radiographs.picture import check_size, shrink, to_piece

__all__ = ["not_a_radiograph", "radiograph_piece"]

Values = NDArray[np.float32]

_READ_PX = 600  # two or three whole rows for each row of the piece average the noise away
_LEAST_SHOWN = 0.02  # a window or an opening that shows a smaller share of the picture is a mistake
_MAX_PIXEL_ASPECT = 8
_MAX_MEAN_TINT = 0.01  # of the range: lossy compression tints a grey picture a little


def radiograph_piece(path: Path, header: Dataset) -> bytes:
    """The image as a viewer shows it, with padding and all outside the shutters black."""
    form = format_of(header)
    check_size(form.rows, form.columns)
    if form.frames > 1:
        raise InputError("the image has several frames, so it is not a radiograph")
    stored = _grey(read_thinned(path, header, _READ_PX), form)
    extent = (form.rows * _pixel_aspect(header), form.columns)
    small, unpadded = _shrink_without_padding(stored, header, extent)
    shown = unpadded & open_field(header, small.shape)
    if shown.mean() < _LEAST_SHOWN:
        shown[:] = True

    values = _through_modality_lut(small, header, form)
    if text(header, "PresentationIntentType").upper() == "FOR PROCESSING":
        brightness = _attenuation(values, shown, header, form)
    else:
        brightness = _through_voi(values, shown, header, form)
        # MONOCHROME1 and INVERSE are two statements of one inversion (PS3.3 C.8.11.3.1.2).
        if form.photometric == "MONOCHROME1" or text(header, "PresentationLUTShape") == "INVERSE":
            brightness = -brightness
    return to_piece(np.where(shown, brightness, brightness[shown].min()))


def _grey(frame: NDArray[Any], form: PixelFormat) -> NDArray[Any]:
    """A capture may hold a grey picture in three samples."""
    if form.samples == 1 and form.photometric != "PALETTE COLOR":
        return frame
    if form.samples == 3:
        is_luminance = form.photometric.startswith("YBR_FULL")
        sample = frame[::4, ::4].astype(np.float32)
        neutral = 2 ** (form.bits_stored - 1) if is_luminance else sample[..., :1]
        if np.abs(sample[..., 1:] - neutral).mean() < _MAX_MEAN_TINT * 2**form.bits_stored:
            return frame[..., 0]
    raise InputError("the image is in colour, so it is not a radiograph")


def _pixel_aspect(header: Dataset) -> float:
    """A pixel's height over its width."""
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"):
        pair = numbers(header, keyword)
        if len(pair) == 2 and 0 < max(pair) <= _MAX_PIXEL_ASPECT * min(pair):
            return pair[0] / pair[1]
    return 1


def _shrink_without_padding(
    stored: NDArray[Any], header: Dataset, extent: tuple[float, float]
) -> tuple[Values, NDArray[np.bool_]]:
    """Means of the pixels that are not padding, and where those are the majority."""
    limits = numbers(header, "PixelPaddingValue")
    if limits:
        limits += numbers(header, "PixelPaddingRangeLimit")
        # Writers confuse US and SS here, so take the bits as the pixels' own type.
        ends = np.array(limits).astype(np.int64).astype(stored.dtype)
        real = (stored < ends.min()) | (stored > ends.max())
        share = shrink(real, extent)
        if (share > 0.5).mean() >= _LEAST_SHOWN:
            return shrink(stored * real, extent) / share.clip(1e-6), share > 0.5
    small = shrink(stored, extent)
    return small, np.ones(small.shape, bool)


def _through_modality_lut(stored: Values, header: Dataset, form: PixelFormat) -> Values:
    if table := _table(header, "ModalityLUTSequence", form.is_signed):
        return np.interp(stored, *table).astype(np.float32)
    return stored * (number(header, "RescaleSlope") or 1) + number(header, "RescaleIntercept")


def _through_voi(
    values: Values, shown: NDArray[np.bool_], header: Dataset, form: PixelFormat
) -> Values:
    """The first VOI LUT or window (PS3.3 C.11.2), unless it leaves next to nothing to see."""
    centre, width = numbers(header, "WindowCenter"), number(header, "WindowWidth")
    if table := _table(header, "VOILUTSequence", form.is_signed or values.min() < 0):
        inputs, outputs = table
        seen = np.interp(values, inputs, (outputs - outputs.min()) / (np.ptp(outputs) or 1))
    elif not centre or width <= 1e-6:
        return values
    elif text(header, "VOILUTFunction") == "SIGMOID":
        seen = 0.5 + 0.5 * np.tanh(2 * (values - centre[0]) / width)
    else:
        seen = np.clip((values - centre[0]) / width + 0.5, 0, 1)
    is_graded = (seen > 0.001) & (seen < 0.999)
    return seen.astype(np.float32) if is_graded[shown].mean() >= _LEAST_SHOWN else values


def _table(
    header: Dataset, keyword: str, is_signed: bool
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """A lookup table's inputs and outputs (PS3.3 C.11.1.1), if it is there and whole."""
    lut = item(header, keyword)
    descriptor, entries = numbers(lut, "LUTDescriptor"), value(lut, "LUTData")
    if len(descriptor) != 3:
        return None
    count, first = int(descriptor[0]) % 2**16 or 2**16, int(descriptor[1])
    if is_signed and first >= 2**15:
        first -= 2**16
    if isinstance(entries, bytes):
        is_big = text(header.file_meta, "TransferSyntaxUID") == EXPLICIT_BIG
        is_packed = descriptor[2] == 8 and len(entries) < 2 * count
        cell = np.dtype("u1" if is_packed else ">u2" if is_big else "<u2")
        outputs = np.frombuffer(entries, cell, len(entries) // cell.itemsize).astype(float)
    else:
        outputs = np.array(numbers(lut, "LUTData")) % 2**16
    return (first + np.arange(count), outputs[:count]) if len(outputs) >= count else None


def _attenuation(
    values: Values, shown: NDArray[np.bool_], header: Dataset, form: PixelFormat
) -> Values:
    """A raw image as the logarithm of how much the body absorbs (PS3.3 C.8.11.3.1.1)."""
    sign = number(header, "PixelIntensityRelationshipSign")
    rises_with_dose = sign > 0 if sign else form.photometric == "MONOCHROME1"
    if text(header, "PixelIntensityRelationship") != "LIN":
        return -values if rises_with_dose else values
    dose = values if rises_with_dose else 2**form.bits_stored - 1 - values
    # The floor keeps the noise behind lead from taking up most of the range.
    return -np.log(np.maximum(dose, max(dose[shown].max() / 2000, 1e-6)))
