"""Real radiographs, described once for all the tests that search them."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from index.cases import Case
from index.errors import InputError
from index.kinds import Examples
from index.radiographs.fetch import download_weights, fetch_model
from index.radiographs.kind import RadiographKind
from index.radiographs.picture import read_picture
from index.tables.cases import read_case_table
from tests import needs


@cache
def rows():
    return read_case_table(needs.data("radiographs/cases.csv")).rows


@cache
def weights():
    try:
        return download_weights()
    except (ImportError, InputError):
        return needs.lacking("needs the extra 'learned', and Hugging Face for its model")


@cache
def kind():
    """With the network."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    fetch_model(folder, weights())
    return RadiographKind(folder)


def sample():
    return rows()[::7]


@cache
def examples():
    described = [kind().describe(read_picture(row.image)) for row in sample()]
    return Examples(
        [Case(row.id, "radiograph", "image", label=row.label) for row in sample()],
        {name: np.stack([each[name] for each in described]) for name in described[0]},
    )


@cache
def model():
    return kind().train(examples(), kind().load(None)).model
