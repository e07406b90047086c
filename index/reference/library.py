"""The shipped library of LIDC-IDRI nodules: feature vectors, labels and ratings, without pixels.

`python -m training.reference` rebuilds both files, and `CREDITS.md` says whose data they come from.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from index.cases import Case
from index.kinds import Examples
from index.learning.packing import unpack
from index.learning.scaling import Matrix

LIBRARY_FILE = Path(__file__).with_name("nodule-library.msgpack")
MODEL_FILE = Path(__file__).with_name("nodule-model.bin")


@dataclass(frozen=True, eq=False)
class LibraryFile:
    cases: list[Case]
    descriptors: dict[str, Matrix]


@cache
def load_reference() -> Examples:
    library = unpack(LIBRARY_FILE.read_bytes(), LibraryFile)
    return Examples(library.cases, library.descriptors)
