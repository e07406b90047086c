"""Getting the pretrained network, and preparing it for serving."""

import hashlib
import importlib.util
from pathlib import Path

from index.errors import InputError
from index.files import locked, make_folder, write_whole
from index.radiographs.methods import network_path

REPOSITORY = "facebook/dinov2-small"
WEIGHTS_FILE = "model.safetensors"
# Descriptors of other weights could not be compared with those that a site has stored.
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"

_EXTRA = ("huggingface_hub", "onnx", "safetensors")


def fetch_model(model_dir: Path, source: Path | None = None) -> None:
    """Prepare the network in `model_dir`, from Hugging Face or from a copy of its repository."""
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise InputError("fetch-model needs an extra: pip install '.[learned]'")
    from safetensors.numpy import load_file

    from index.radiographs.graph import build_graph

    try:
        weights = _verified(_find(source) if source else download_weights())
        graph = build_graph(load_file(weights)).SerializeToString()
        with locked(make_folder(model_dir) / ".lock"):
            write_whole(network_path(model_dir), graph)
    except OSError as error:
        raise InputError(f"cannot prepare the model: {error.strerror}: {error.filename}") from None


def download_weights() -> Path:
    """The file in Hugging Face's cache, which a later call finds without a connection."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HTTPError  # of whichever HTTP library this version uses

    try:
        return Path(hf_hub_download(REPOSITORY, WEIGHTS_FILE))
    except (OSError, HTTPError) as error:
        raise InputError(
            f"cannot download {REPOSITORY} ({type(error).__name__}): "
            f"copy its {WEIGHTS_FILE} to a folder and use --from"
        ) from None


def _find(source: Path) -> Path:
    """The weights in a copy of the repository, or in Hugging Face's cache of it."""
    cached = source.glob(f"snapshots/*/{WEIGHTS_FILE}")
    if found := next(filter(Path.is_file, [source, source / WEIGHTS_FILE, *cached]), None):
        return found
    raise InputError(f"no {WEIGHTS_FILE} of {REPOSITORY} in {source}")


def _verified(weights: Path) -> Path:
    with weights.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != WEIGHTS_SHA256:
            raise InputError(f"the weights are damaged or not those of {REPOSITORY}: {weights}")
    return weights
