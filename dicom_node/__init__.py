"""A headless DICOM node that answers: show me cases like this one.

`from dicom_node import Node` gives the Python API, which `docs/python.md` describes.
"""

from dicom_node.api import Node
from index.errors import InputError

__all__ = ["InputError", "Node"]
