"""Dataclasses that hold arrays, to MessagePack and back. Unlike a pickle, it cannot run code."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def pack(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_from_array)


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(packed, type=kind, dec_hook=_to_array)


def _from_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(_: type, parts: tuple[str, list[int], bytes]) -> np.ndarray:
    dtype, shape, data = parts
    return np.frombuffer(data, dtype).reshape(shape)
