"""DINOv2-small as an ONNX graph, written straight from its weights and so without PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from PIL import Image

from index.radiographs.network import SIDE_PX

Weights = Mapping[str, NDArray[np.float32]]
Value = str | NDArray[Any]

WIDTH, HEADS, PATCH_PX, LAYERS = 384, 6, 14, 12
_POOLED_DEPTHS = (7, 11)
# On perfectly flat film the network makes much of the faintest smudge. A fixed grain hides those.
_GRAIN = 0.025
_RGB_MEAN = np.array([0.485, 0.456, 0.406])
_RGB_SPREAD = np.array([0.229, 0.224, 0.225])
# Without VNNI, x86 adds pairs of 8-bit products in 16 bits. Weights of 7 bits cannot overflow that.
_LARGEST_WEIGHT = 63


def build_graph(weights: Weights, side_px: int = SIDE_PX, *, quantised: bool = True) -> ModelProto:
    """From `picture`, a grey square of values between 0 and 1, to `descriptor`: the last class
    token, then the patches' mean at two depths, in which empty film counts for nothing."""
    graph = _Graph(weights)
    grid = side_px // PATCH_PX
    patches = graph.patches("picture", grid)
    tokens, detail = graph.tokens(patches, grid), graph.detail(patches)
    means = []
    for number in range(LAYERS):
        layer = f"encoder.layer.{number}"
        if number in _POOLED_DEPTHS:
            plain = graph.add("LayerNormalization", tokens, np.ones(WIDTH))
            means.append(graph.add("MatMul", detail, plain))
        # Rounding in the first layer alone does twice the harm of that in all the others.
        graph.quantised = quantised and number > 0
        tokens = graph.attention(tokens, layer)
        if number == LAYERS - 1:
            tokens = graph.add("Gather", tokens, np.array([0]))
        tokens = graph.perceptron(tokens, layer)
    vectors = [graph.norm(tokens, "layernorm"), *means]
    graph.nodes.append(helper.make_node("Concat", vectors, ["descriptor"], axis=0))
    picture = helper.make_tensor_value_info("picture", TensorProto.FLOAT, [side_px, side_px])
    descriptor = helper.make_tensor_value_info(
        "descriptor", TensorProto.FLOAT, [len(vectors), WIDTH]
    )
    proto = helper.make_graph(graph.nodes, "dinov2", [picture], [descriptor], graph.constants)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(proto, opset_imports=opsets, ir_version=9)


class _Graph:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.quantised = False  # whether the linear layers that are added next multiply in 8 bits
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def _pair(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def patches(self, picture: str, grid: int) -> str:
        patches = self.add("Reshape", picture, np.array([grid, PATCH_PX, grid, PATCH_PX]))
        patches = self.add("Transpose", patches, perm=[0, 2, 1, 3])
        return self.add("Reshape", patches, np.array([grid * grid, -1]))

    def detail(self, patches: str) -> str:
        """A row with a weight for each token: its patch's contrast, and 0 for the class token."""
        across = np.array([1])
        centred = self.add("Sub", patches, self.add("ReduceMean", patches, across))
        contrast = self.add("Add", self.add("ReduceL2", centred, across), np.array(1e-3))
        return self.add("Concat", np.zeros((1, 1)), self.add("Transpose", contrast), axis=1)

    def tokens(self, patches: str, grid: int) -> str:
        """The class token and one for each patch. The colour normalisation is folded in."""
        kernels, bias = self._pair("embeddings.patch_embeddings.projection")
        kernels = kernels.reshape(WIDTH, 3, -1) / _RGB_SPREAD[:, None]
        bias = bias - kernels.sum(axis=2) @ _RGB_MEAN
        first, places = np.split(self.weights["embeddings.position_embeddings"][0], [1])
        grey_kernels = kernels.sum(axis=1).T
        grain = np.random.RandomState(0).normal(0, _GRAIN, (grid * grid, PATCH_PX**2))
        constant = _regridded(places, grid) + bias + grain @ grey_kernels
        tokens = self.add("Add", self.add("MatMul", patches, grey_kernels), constant)
        return self.add("Concat", self.weights["embeddings.cls_token"][0] + first, tokens, axis=0)

    def attention(self, tokens: str, layer: str) -> str:
        head_width = WIDTH // HEADS
        names = (f"{layer}.attention.attention.{part}" for part in ("query", "key", "value"))
        weight, bias = map(np.concatenate, zip(*map(self._pair, names), strict=True))
        scale = np.repeat([head_width**-0.5, 1, 1], WIDTH)
        normed = self.norm(tokens, f"{layer}.norm1")
        parts = self.linear(normed, weight * scale[:, None], bias * scale)
        parts = self.add("Reshape", parts, np.array([-1, 3, HEADS, head_width]))
        parts = self.add("Transpose", parts, perm=[1, 2, 0, 3])
        query, key, value = (self.add("Gather", parts, np.array(part)) for part in range(3))
        key = self.add("Transpose", key, perm=[0, 2, 1])
        mixed = self.add("MatMul", self.add("Softmax", self.add("MatMul", query, key)), value)
        mixed = self.add("Transpose", mixed, perm=[1, 0, 2])
        mixed = self.add("Reshape", mixed, np.array([-1, WIDTH]))
        return self._residual(
            tokens, mixed, f"{layer}.attention.output.dense", f"{layer}.layer_scale1"
        )

    def perceptron(self, tokens: str, layer: str) -> str:
        normed = self.norm(tokens, f"{layer}.norm2")
        hidden = self.add("Gelu", self.linear(normed, *self._pair(f"{layer}.mlp.fc1")))
        return self._residual(tokens, hidden, f"{layer}.mlp.fc2", f"{layer}.layer_scale2")

    def _residual(self, tokens: str, branch: str, dense: str, layer_scale: str) -> str:
        weight, bias = self._pair(dense)
        scale = self.weights[f"{layer_scale}.lambda1"]
        return self.add("Add", tokens, self.linear(branch, weight * scale[:, None], bias * scale))

    def norm(self, tokens: str, name: str) -> str:
        return self.add("LayerNormalization", tokens, *self._pair(name), epsilon=1e-6)

    def linear(self, tokens: str, weight: NDArray[Any], bias: NDArray[Any]) -> str:
        if not self.quantised:
            return self.add("Add", self.add("MatMul", tokens, weight.T), bias)
        step = np.maximum(np.abs(weight).max(axis=1), 1e-20) / _LARGEST_WEIGHT
        whole = np.rint(weight.T / step).astype(np.int8)
        return self.add(
            "DynamicQuantizeMatMul", tokens, whole, step, "", bias, domain="com.microsoft"
        )


def _regridded(places: NDArray[np.float32], grid: int) -> NDArray[np.float32]:
    """Position embeddings for a grid of another size than the one that they were trained on."""
    side = round(len(places) ** 0.5)
    planes = np.ascontiguousarray(places.T).reshape(WIDTH, side, side)
    images = (Image.fromarray(plane) for plane in planes)
    regridded = [
        np.asarray(image.resize((grid, grid), Image.Resampling.BICUBIC)) for image in images
    ]
    return np.reshape(regridded, (WIDTH, -1)).T
