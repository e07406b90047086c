"""One connection, read and written by the thread that uses it (PS3.8 section 9.3 and annex E).

This stands in for pynetdicom's reactor, and is the only part of the protocol below the services
that does. The reactor polls in two threads, holds whole messages in memory and enforces neither
the PDU limit nor a timeout within a PDU. The tests play the same traffic to both.
"""

import socket
import ssl
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from pynetdicom.pdu import A_ABORT_RQ, A_RELEASE_RP, A_RELEASE_RQ

from dicom_node.network import commands
from dicom_node.network.commands import Command
from index.errors import InputError

MAX_PDU_BYTES = 256 << 10
MAX_COMMAND_BYTES = 16 << 10
MAX_IDENTIFIER_BYTES = 1 << 20

ASSOCIATE_RQ, ASSOCIATE_AC, ASSOCIATE_RJ, P_DATA, RELEASE_RQ, RELEASE_RP, ABORT = range(1, 8)

_PDU = struct.Struct(">BxI")
_PDV = struct.Struct(">IBB")
_IS_COMMAND, _IS_LAST = 1, 2
_RELEASE_RQ_PDU, _RELEASE_RP_PDU = A_RELEASE_RQ().encode(), A_RELEASE_RP().encode()
_QUICKACK = getattr(socket, "TCP_QUICKACK", None)  # Linux only


class LinkError(Exception):
    """The association cannot go on. The message names the cause, and quotes nothing received."""


class Lost(LinkError):
    """The connection was closed, broke or fell silent."""


class Released(LinkError):
    """The peer asked for a release, and has had its answer."""


def explain(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"TLS: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS: {(error.reason or 'handshake failed').replace('_', ' ').lower()}"
    return (error.strerror or "connection lost").lower()


class Link:
    def __init__(self, connection: socket.socket, timeout_s: float) -> None:
        self.waiting_since: float | None = time.monotonic()  # None while the turn is ours
        self.peer_max_pdu_bytes = 0
        self.context_id = 0  # of the latest command received
        self._socket = connection
        self._buffer = memoryview(bytearray(4096))
        self._start = self._end = 0
        self._values = self._buffer[:0]  # the unread items of the latest P-DATA
        self._data_follows = False
        self.set_timeout(timeout_s)
        with suppress(OSError):  # a connection that is already reset fails at its first read
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def set_timeout(self, seconds: float) -> None:
        self._timeout_s = seconds
        self._socket.settimeout(seconds)

    def read_pdu(self) -> tuple[int, memoryview]:
        """The type and all the bytes of the next PDU, which the next read overwrites."""
        self.waiting_since = time.monotonic()
        deadline = self.waiting_since + self._timeout_s
        self._fill(_PDU.size, deadline)
        kind, length = _PDU.unpack_from(self._buffer, self._start)
        if not ASSOCIATE_RQ <= kind <= ABORT:
            raise LinkError("received something that is not DICOM; is TLS on at one end only?")
        if length > MAX_PDU_BYTES:
            raise LinkError(f"a PDU of {length} bytes is over the limit of {MAX_PDU_BYTES}")
        self._fill(_PDU.size + length, deadline)
        self.waiting_since = None
        if kind == ABORT:
            raise LinkError("the peer aborted the association")
        start, self._start = self._start, self._start + _PDU.size + length
        return kind, self._buffer[start : self._start]

    def receive(self) -> Command:
        """The next command. Its data set, if it has one, must be read next."""
        self._data_follows = False
        data = _join(self._fragments(_IS_COMMAND), MAX_COMMAND_BYTES, "a command")
        try:
            command = commands.decode(data)
        except InputError as error:
            raise LinkError(str(error)) from None
        self._data_follows = command.has_data
        return command

    def data(self) -> Iterator[memoryview]:
        """What is left of the latest command's data set. Each piece overwrites the one before."""
        return self._fragments(0) if self._data_follows else iter(())

    def identifier(self) -> bytes:
        return _join(self.data(), MAX_IDENTIFIER_BYTES, "an identifier")

    def has_input(self) -> bool:
        if self._values or self._start < self._end:
            return True
        self._socket.settimeout(0)
        try:
            self._start, self._end = 0, self._socket.recv_into(self._buffer)
        except (BlockingIOError, ssl.SSLWantReadError):
            return False
        except OSError as error:
            raise Lost(explain(error)) from None
        finally:
            self._socket.settimeout(self._timeout_s)
        return True

    def write(self, pdus: bytes) -> None:
        self.waiting_since = time.monotonic()
        try:
            self._socket.sendall(pdus)
        except OSError as error:
            raise Lost(explain(error)) from None
        self.waiting_since = None

    def pack_command(self, context_id: int, command: Command) -> bytes:
        return self._pack(context_id, command.encode(), _IS_COMMAND | _IS_LAST)

    def pack_data(self, context_id: int, data: bytes) -> bytes:
        return self._pack(context_id, data, _IS_LAST)

    def send(self, context_id: int, command: Command, data: bytes = b"") -> None:
        pdus = self.pack_command(context_id, command)
        self.write(pdus + self.pack_data(context_id, data) if command.has_data else pdus)

    def stream(self, context_id: int, command: Command, file: BinaryIO) -> None:
        """Send a command, and the rest of the file as its data set."""
        self.write(self.pack_command(context_id, command))
        step = self._fragment_bytes()
        block_bytes = MAX_PDU_BYTES // step * step
        try:
            block = file.read(block_bytes)
            while following := file.read(block_bytes):
                self.write(self._pack(context_id, block, 0))
                block = following
        except OSError as error:
            raise LinkError(f"cannot read the object: {error.strerror}") from None
        # A deflated data set may end on an odd byte, and a fragment may not.
        self.write(self.pack_data(context_id, block + bytes(len(block) % 2)))

    def release(self) -> None:
        """The work is done by now, so a peer that mishandles the release spoils nothing."""
        with suppress(LinkError):
            self.write(_RELEASE_RQ_PDU)
            self.read_pdu()

    def abort(self) -> None:
        pdu = A_ABORT_RQ()
        pdu.source = pdu.reason_diagnostic = 0
        with suppress(OSError):
            self._socket.settimeout(0)
            self._socket.send(pdu.encode())

    def cut(self) -> None:
        """Wake the owning thread with an error. Any thread may call this."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # below TLS, which is not ours

    def _fill(self, count: int, deadline: float) -> None:
        while self._end - self._start < count:
            if self._start == self._end or self._end == len(self._buffer):
                unread = self._buffer[self._start : self._end]
                if unread and 2 * count > len(self._buffer):  # grows by what comes, not by claims
                    self._buffer = memoryview(bytearray(4 * len(self._buffer)))
                self._buffer[: len(unread)] = unread
                self._start, self._end = 0, len(unread)
            if time.monotonic() > deadline:
                raise Lost("timed out")
            try:
                if _QUICKACK:  # or a sender that uses Nagle's algorithm waits 40 ms per object
                    self._socket.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
                received = self._socket.recv_into(self._buffer[self._end :])
            except OSError as error:
                raise Lost(explain(error)) from None
            if not received:
                raise Lost("the connection was closed")
            self._end += received

    def _fragments(self, wanted: int) -> Iterator[memoryview]:
        control = 0
        while not control & _IS_LAST:
            if not self._values:
                self._values = self._read_values()
            values = self._values
            length, context_id, control = _PDV.unpack_from(values) if len(values) > 5 else (0, 0, 0)
            if not 2 <= length <= len(values) - 4:
                raise LinkError("a P-DATA item has a wrong length")
            if control & _IS_COMMAND != wanted or (not wanted and context_id != self.context_id):
                raise LinkError("the fragments of a message are out of order")
            self.context_id, self._values = context_id, values[4 + length :]
            self._data_follows = not control & _IS_LAST
            yield values[_PDV.size : 4 + length]

    def _read_values(self) -> memoryview:
        kind, pdu = self.read_pdu()
        if kind == RELEASE_RQ:
            self.write(_RELEASE_RP_PDU)
            raise Released("the peer released the association")
        if kind != P_DATA:
            raise LinkError(f"a PDU of type {kind} is out of place")
        return pdu[_PDU.size :]

    def _fragment_bytes(self) -> int:
        limit = min(self.peer_max_pdu_bytes or MAX_PDU_BYTES, MAX_PDU_BYTES)
        if limit < 64:
            raise LinkError(f"the peer's PDU limit of {limit} bytes is too small")
        return (limit - _PDV.size) & ~1

    def _pack(self, context_id: int, data: bytes, control: int) -> bytes:
        step, view = self._fragment_bytes(), memoryview(data)
        parts: list[bytes | memoryview] = []
        for start in range(0, len(data) or 1, step):
            piece = view[start : start + step]
            flags = control if start + step >= len(data) else control & ~_IS_LAST
            head = _PDU.pack(P_DATA, _PDV.size + len(piece))
            parts += head, _PDV.pack(2 + len(piece), context_id, flags), piece
        return b"".join(parts)


def _join(fragments: Iterator[memoryview], limit: int, what: str) -> bytes:
    joined = bytearray()
    for count, fragment in enumerate(fragments):
        joined += fragment
        if max(len(joined), count) > limit:
            raise LinkError(f"{what} is over the limit of {limit} bytes")
    return bytes(joined)
