"""Radiographs: the barcode, the way to it from a file, the SVM's decision and the network."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pydicom
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file
from sklearn.svm import SVC

from benchmarks.race import Result, race
from dicom_node.imaging.files import read_header
from dicom_node.imaging.radiograph import radiograph_piece
from index.learning.svm import Svm, fit_duels, rbf_kernel
from index.radiographs import gabor_radon
from index.radiographs.fetch import download_weights, fetch_model
from index.radiographs.graph import build_graph
from index.radiographs.kind import RadiographKind
from index.radiographs.methods import LEARNED, PAPER
from index.radiographs.picture import from_piece, read_picture, resized
from index.radiographs.stage import GAMMA
from index.radiographs.subject import subject
from index.radiographs.training import COST
from index.tables.cases import CaseRow, read_case_table
from tests import plain_barcode

DATA = Path(__file__).parents[2] / "shared/data"


def run() -> Iterator[Result]:
    rows = read_case_table(DATA / "radiographs/cases.csv").rows
    with tempfile.TemporaryDirectory() as folder:
        kind = RadiographKind(Path(folder))
        yield _barcode(read_picture(rows[0].image))
        yield _file_to_barcode(kind, _large_chest(Path(folder) / "chest.dcm"))
        yield from _decisions(kind, rows)
        yield _network(kind, [read_picture(row.image) for row in rows[::500]])


def _bits(features: NDArray[Any]) -> NDArray[np.uint8]:
    return np.unpackbits(gabor_radon.barcodes(features[None]))


def _barcode(piece: bytes) -> Result:
    square = resized(from_piece(piece), gabor_radon.SIDE_PX).copy()
    return race(
        "Gabor-Radon barcode",
        lambda: _bits(gabor_radon.features(square, 4, 5, 32)),
        {"scikit-image": lambda: plain_barcode.bits(square)},
        lambda ours, theirs: np.mean(ours == theirs) > 0.995,
        target=10,
        rounds=31,
    )


def _large_chest(path: Path) -> Path:
    """A real chest at the size of a modern detector, uncompressed."""
    chest = pydicom.dcmread(DATA / "radiograph-dicom/canon_chest_inverse.dcm")
    enlarged = Image.fromarray(chest.pixel_array).resize((2500, 3000), Image.Resampling.BILINEAR)
    chest.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    del chest.PixelData
    chest.set_pixel_data(np.asarray(enlarged), "MONOCHROME1", 12)
    chest.save_as(path)
    return path


def _file_to_barcode(kind: RadiographKind, path: Path) -> Result:
    name = kind.descriptor_of[PAPER]

    def ours() -> NDArray[np.uint8]:
        return _bits(kind.describe(radiograph_piece(path, read_header(path)), [name])[name])

    def theirs() -> NDArray[np.bool_]:
        """It borrows our trimming, without which the two barcodes would show different things."""
        stored = Image.fromarray(pydicom.dcmread(path).pixel_array.astype(np.float32))
        small = -np.asarray(stored.resize((213, 256), Image.Resampling.BILINEAR, reducing_gap=1))
        picture = np.rint(255 * (small - small.min()) / np.ptp(small)).astype(np.uint8)
        return plain_barcode.bits(resized(subject(picture), gabor_radon.SIDE_PX).copy())

    return race(
        "Uncompressed 3000 x 2500 radiograph, file to barcode",
        ours,
        {"pydicom, Pillow and scikit-image": theirs},
        lambda ours, theirs: np.mean(ours == theirs) > 0.95,
        target=5,
        rounds=15,
    )


def _decisions(kind: RadiographKind, rows: list[CaseRow]) -> Iterator[Result]:
    name = kind.descriptor_of[PAPER]
    values = np.array([kind.describe(read_picture(row.image), [name])[name] for row in rows], "f4")
    values = (values - values.mean(axis=0)) / (values.std(axis=0) * values.shape[1] ** 0.5)
    _, classes = np.unique([row.label.name for row in rows if row.label], return_inverse=True)
    is_query = np.arange(len(rows)) % 24 == 0
    known, classes = values[~is_query], classes[~is_query]
    supports, duels = fit_duels(rbf_kernel(known, known, GAMMA), classes, COST)
    ours = Svm(known[supports], GAMMA, duels)
    theirs = SVC(C=COST, gamma=GAMMA).fit(known, classes)
    for count, target in ((1, 2), (100, 10)):
        queries = values[is_query][:count]
        yield race(
            f"SVM decision, {count} {'query' if count == 1 else 'queries'}",
            partial(ours.predict, queries),
            {"scikit-learn": partial(theirs.predict, queries)},
            np.array_equal,
            target,
            rounds=21,
        )


def _network(kind: RadiographKind, pieces: list[bytes]) -> Result:
    """Our side computes all three descriptors from the piece; the peer only runs the network."""
    weights = download_weights()
    fetch_model(kind.model_dir, weights)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = build_graph(load_file(weights), 224, quantised=False)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    squares = [resized(subject(from_piece(piece)), 224) for piece in pieces]

    def agree(ours: list[NDArray[Any]], theirs: list[NDArray[Any]]) -> bool:
        """The sizes differ, so the most to ask is that each vector is nearest its counterpart."""
        tokens = np.array([vectors[0] / np.linalg.norm(vectors[0]) for vectors in theirs])
        likeness = np.array(ours)[:, : tokens.shape[1]] @ tokens.T
        return bool((likeness.argmax(axis=1) == np.arange(len(ours))).all())

    return race(
        f"Describing {len(pieces)} radiographs with the network",
        lambda: [kind.describe(piece)[kind.descriptor_of[LEARNED]] for piece in pieces],
        {"float ONNX at 224 px": lambda: [session.run(None, {"picture": s})[0] for s in squares]},
        agree,
        target=2,
        rounds=5,
    )
