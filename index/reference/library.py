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
    """Each nodule is described twice. Models learn from both, so that they serve either kind."""

    descriptor: str
    cases: list[Case]
    from_mask: Matrix  # the readers' consensus outline
    from_seed: Matrix  # the segmenter's

    @property
    def examples(self) -> Examples:
        return Examples(self.cases, {self.descriptor: self.from_mask})


@cache
def read_library() -> LibraryFile:
    return unpack(LIBRARY_FILE.read_bytes(), LibraryFile)


@cache
def load_reference() -> Examples:
    return read_library().examples
