"""Wording for errors that may reach a log, a peer or `status`."""

import traceback
from pathlib import Path

import lmdb

from index.errors import InputError


def reason_of(error: BaseException) -> str:
    """One line. A library's message may quote a header, so only its type and place are given."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, lmdb.Error):
        return f"the store failed: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if {"dicom_node", "index"} & set(Path(frame.filename).parts)]
    place = f" at {Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
    return f"internal error: {type(error).__name__}{place}"
