"""Typed tables, ordered by keys of several parts."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from index.store.database import Transaction

Part = str | int
Key = Part | tuple[Part, ...]
V = TypeVar("V")

_LONGEST_PART = 160  # three fit in LMDB's 511 bytes


def _encode(key: Key) -> bytes:
    """Numbers sort by size and text by its bytes. Empty, long or odd text is a key too."""
    encoded = b""
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, int):
            encoded += part.to_bytes(8)
        elif len(text := part.encode("utf-8", "surrogatepass")) > _LONGEST_PART or "\0" in part:
            encoded += b"\xff" + hashlib.sha256(text).hexdigest().encode() + b"\0"
        else:
            encoded += text + b"\0"
    return encoded


class Table(Generic[V]):
    """Values are MessagePack. A table whose keys end in its values serves as a one-to-many link."""

    def __init__(self, name: str, value_type: Any) -> None:
        self.name = name
        self._decode = msgspec.msgpack.Decoder(value_type).decode

    def get(self, txn: Transaction, key: Key) -> V | None:
        value = txn.raw.get(_encode(key), db=txn.tables[self.name])
        return None if value is None else self._decode(value)

    def need(self, txn: Transaction, key: Key) -> V:
        """A value that another record points to, so that its absence is a fault."""
        if (value := self.get(txn, key)) is None:
            raise LookupError(f"the table {self.name} lacks a record that is referred to")
        return value

    def numbered(self, txn: Transaction, prefix: Key, numbers: Iterable[int]) -> list[V | None]:
        """`get` for many keys that differ only in a last, numeric part."""
        start, get, table = _encode(prefix), txn.raw.get, txn.tables[self.name]
        values = [get(start + number.to_bytes(8), None, table) for number in numbers]
        return [None if value is None else self._decode(value) for value in values]

    def put(self, txn: Transaction, key: Key, value: V) -> None:
        txn.raw.put(_encode(key), msgspec.msgpack.encode(value), db=txn.tables[self.name])

    def delete(self, txn: Transaction, key: Key) -> bool:
        return txn.raw.delete(_encode(key), db=txn.tables[self.name])

    def count(self, txn: Transaction) -> int:
        return txn.raw.stat(txn.tables[self.name])["entries"]

    def scan(self, txn: Transaction, prefix: Key = (), start: Key = ()) -> Iterator[V]:
        """In key order, the values whose keys begin with `prefix`, from the parts `start` on."""
        encoded = _encode(prefix)
        first = encoded + _encode(start)
        cursor = txn.raw.cursor(txn.tables[self.name])
        if cursor.set_range(first) if first else cursor.first():
            for key, value in cursor:
                if key[: len(encoded)] != encoded:
                    return
                yield self._decode(value)

    def first(self, txn: Transaction, prefix: Key = ()) -> V | None:
        return next(self.scan(txn, prefix), None)

    def backwards(self, txn: Transaction) -> Iterator[V]:
        return map(self._decode, txn.raw.cursor(txn.tables[self.name]).iterprev(keys=False))


class Counters(Table[int]):
    def __init__(self, name: str) -> None:
        super().__init__(name, int)

    def value(self, txn: Transaction, key: Key) -> int:
        return self.get(txn, key) or 0

    def add(self, txn: Transaction, key: Key, amount: int = 1) -> int:
        total = self.value(txn, key) + amount
        self.put(txn, key, total)
        return total
