"""The radiograph methods by name. `status` reads this module, so it imports nothing heavy."""

from pathlib import Path

PAPER = "gabor-radon"
NO_DOWNLOAD = "edges"
LEARNED = "learned"
METHODS = (LEARNED, NO_DOWNLOAD, PAPER)  # best first

NETWORK = "dinov2-small-3"  # the number rises with any change to the graph or to its input


def network_path(model_dir: Path) -> Path:
    return model_dir / f"{NETWORK}.onnx"


def has_network(model_dir: Path) -> bool:
    return network_path(model_dir).is_file()
