import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from index.errors import InputError
from index.radiographs.fetch import WEIGHTS_FILE, fetch_model
from index.radiographs.kind import RadiographKind
from index.radiographs.methods import LEARNED, has_network, network_path
from index.radiographs.network import SIDE_PX, embed
from index.radiographs.picture import from_piece, read_picture, resized
from index.radiographs.subject import subject
from tests import films


def test_a_running_kind_notices_a_model_fetched_from_a_folder(tmp_path):
    kind, piece = RadiographKind(tmp_path / "models"), read_picture(films.rows()[0].image)
    assert kind.descriptor_of[LEARNED] not in kind.describe(piece)
    fetch_model(tmp_path / "models", films.weights().parent)
    assert kind.descriptor_of[LEARNED] in kind.describe(piece)


def test_missing_or_foreign_weights_leave_no_model(tmp_path):
    films.weights()
    with pytest.raises(InputError, match=f"no {WEIGHTS_FILE}"):
        fetch_model(tmp_path / "models", tmp_path)
    (tmp_path / WEIGHTS_FILE).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="damaged or not those"):
        fetch_model(tmp_path / "models", tmp_path)
    assert not has_network(tmp_path / "models")


def test_without_the_extra_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"pip install .*\[learned\]"):
        fetch_model(tmp_path)


def test_without_a_connection_the_message_points_to_a_folder(tmp_path, monkeypatch):
    films.weights()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="--from"):
        fetch_model(tmp_path)


def test_a_damaged_network_is_an_input_error(tmp_path):
    network_path(tmp_path).write_bytes(b"half a file")
    with pytest.raises(InputError, match="run fetch-model"):
        embed(np.zeros((9, 9), np.float32), tmp_path)


def test_eight_bits_stay_near_the_float_network_and_cannot_overflow():
    model_dir = films.kind().model_dir
    import onnx
    from safetensors.numpy import load_file

    from index.radiographs.graph import build_graph

    graph = build_graph(load_file(films.weights()), quantised=False)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for row in films.rows()[::500]:
        anatomy = subject(from_piece(read_picture(row.image)))
        (exact,) = session.run(None, {"picture": resized(anatomy, SIDE_PX)})
        cosines = (embed(anatomy, model_dir).reshape(3, -1) * exact).sum(axis=1)
        assert (cosines / np.linalg.norm(exact, axis=1) > 0.98).all()

    constants = map(
        onnx.numpy_helper.to_array, onnx.load(network_path(model_dir)).graph.initializer
    )
    largest = max(int(np.abs(array).max()) for array in constants if array.dtype == np.int8)
    assert 2 * 255 * largest < 2**15


def test_status_can_read_the_methods_without_numpy():
    check = "import sys, index.radiographs.methods; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
