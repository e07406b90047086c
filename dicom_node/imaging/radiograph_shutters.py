"""The part of an image that its display shutters and its collimator leave open."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydicom.dataset import Dataset

from dicom_node.imaging.files import number, numbers, text

_EDGES = ("UpperHorizontalEdge", "LowerHorizontalEdge", "LeftVerticalEdge", "RightVerticalEdge")
_MAX_VERTICES = 4096


def open_field(header: Dataset, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A mask of `shape` laid over the whole image (PS3.3 C.7.6.11 and C.8.7.3).

    Both modules count rows and columns from 1. A shape with a missing part hides nothing.
    """
    step = np.array([number(header, "Rows"), number(header, "Columns")]) / shape
    row = ((np.arange(shape[0]) + 0.5) * step[0] + 0.5)[:, None]
    column = (np.arange(shape[1]) + 0.5) * step[1] + 0.5
    field = np.ones(shape, bool)
    for device in ("Shutter", "Collimator"):
        shapes = text(header, f"{device}Shape")
        edges = [edge for name in _EDGES for edge in numbers(header, device + name)]
        if "RECTANGULAR" in shapes and len(edges) == 4:
            top, bottom, left, right = edges
            field &= (top <= row) & (row <= bottom) & (left <= column) & (column <= right)
        centre = numbers(header, f"CenterOfCircular{device}")
        radius = number(header, f"RadiusOfCircular{device}")
        if "CIRCULAR" in shapes and len(centre) == 2 and radius > 0:
            field &= np.hypot(row - centre[0], column - centre[1]) <= radius
        vertices = numbers(header, f"VerticesOfThePolygonal{device}")
        if "POLYGONAL" in shapes and len(vertices) in range(6, 2 * _MAX_VERTICES + 1, 2):
            corners = np.clip((np.reshape(vertices, (-1, 2)) - 0.5) / step, -1e4, 1e4)
            inside = Image.new("1", (shape[1], shape[0]))
            ImageDraw.Draw(inside).polygon(corners[:, ::-1].ravel().tolist(), fill=1)
            field &= np.asarray(inside)
    return field
