"""Running trained networks."""

from pathlib import Path
from typing import Any


def open_network(path: Path) -> Any:
    """An ONNX Runtime session on one thread, since the node runs one process for each core."""
    import onnxruntime  # slow to import, and most commands run no network

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
