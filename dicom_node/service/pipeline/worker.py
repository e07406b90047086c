"""The program that a worker process runs: it calls the functions that it is sent."""

import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from dicom_node.service.faults import reason_of


def main(channel: Connection, niceness: int) -> None:
    os.nice(niceness)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides when work stops
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("800")  # short of memory, lose a job first
    threading.Thread(target=_die_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    while True:
        try:
            function, arguments = channel.recv()
            channel.send((function(*arguments), None))
        except (EOFError, ConnectionError):
            return
        except Exception as error:  # noqa: BLE001 (the process boundary)
            channel.send((None, (reason_of(error), isinstance(error, OSError | MemoryError))))


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), int(sys.argv[2]))
