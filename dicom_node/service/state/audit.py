"""Who stored, searched, retrieved or resolved what: JSON lines, in one file a month."""

import logging
import os
import pwd
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from index.files import make_folder

log = logging.getLogger(__name__)


def operator() -> str:
    """The person who runs a command."""
    with suppress(KeyError):
        return "user " + (os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name)
    return f"user {os.getuid()}"


class Audit:
    def __init__(self, folder: Path) -> None:
        self._folder = make_folder(folder)

    def record(self, who: str, action: str, **what: object) -> None:
        """`what` names patients, studies and cases by alias only."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        line = msgspec.json.encode({"at": now, "who": who, "action": action, **what}) + b"\n"
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        try:
            descriptor = os.open(f"{self._folder}/{now[:7]}.jsonl", flags, 0o600)
            try:
                os.write(descriptor, line)
            finally:
                os.close(descriptor)
        except OSError as error:
            log.error("audit file not written (%s): %s", error.strerror, line.decode().strip())
