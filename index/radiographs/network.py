"""The learned descriptor: what a pretrained vision transformer sees in a radiograph."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.errors import InputError
from index.learning.inference import open_network
from index.radiographs.methods import network_path
from index.radiographs.picture import resized

SIDE_PX = 168  # 145 tokens, where the usual 224 px makes 257


def embed(picture: NDArray[np.float32], model_dir: Path) -> NDArray[np.float32]:
    """Three vectors of length 1, end to end, from a picture of values between 0 and 1."""
    (vectors,) = _session(network_path(model_dir)).run(None, {"picture": resized(picture, SIDE_PX)})
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).ravel()


@cache
def _session(path: Path) -> Any:
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    try:
        return open_network(path)
    except (errors.NoSuchFile, errors.InvalidProtobuf, errors.InvalidArgument, errors.Fail):
        raise InputError(f"the network is missing or damaged: run fetch-model ({path})") from None
