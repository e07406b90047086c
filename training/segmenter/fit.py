"""The training loop, and the export to ONNX."""

import io
import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from index.nodules.segment import view
from training.segmenter.examples import Examples
from training.segmenter.network import Network

BATCH = 12
_log = logging.getLogger(__name__)


def fit(examples: Examples, steps: int) -> Network:
    """Muon on the hidden kernels, which needs far fewer steps than AdamW alone."""
    network = Network().to(memory_format=torch.channels_last_3d)
    kernels = [p for p in network.parameters() if p.ndim > 1 and p is not network.head.weight]
    others = [p for p in network.parameters() if p.ndim == 1 or p is network.head.weight]
    # torch's Muon takes matrices only, so it is given flat views of the kernels.
    matrices = [_flat(kernel.detach()) for kernel in kernels]
    optimisers = [
        torch.optim.Muon(matrices, lr=8e-3, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, lr=8e-3, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / 30, 1 - step / steps)
        )
        for optimiser in optimisers
    ]
    losses = []
    for step in range(1, steps + 1):
        windows, target, weight = map(torch.from_numpy, examples.batch(BATCH))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(windows.to(torch.bfloat16, memory_format=torch.channels_last_3d))
        loss = _loss(logits.float(), target, weight)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = _flat(kernel.grad)
        for stepper in (*optimisers, *schedules):
            stepper.step()
        losses.append(loss.item())
        if step % 250 == 0:
            _log.info("step %d of %d: loss %.4f", step, steps, np.mean(losses[-250:]))
    return network.eval()


def export(network: Network, path: Path) -> None:
    """Weights are stored in half precision, and widened once when the model is loaded."""
    buffer = io.BytesIO()
    example = torch.zeros(1, view.CHANNELS, *view.SHAPE)
    torch.onnx.export(network, (example,), buffer, input_names=["window"], dynamo=False)
    model = onnx.load_from_string(buffer.getvalue())
    for tensor in model.graph.initializer:
        name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
        widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, widen)
    onnx.save(model, path)


def _flat(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 4, 1).view(len(kernel), -1)


def _loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Dice per window, so that small nodules count as much as large ones, and cross-entropy."""
    share, axes = logits.sigmoid() * weight, (1, 2, 3)
    target = target * weight
    dice = (2 * (share * target).sum(axes) + 2) / ((share + target).sum(axes) + 2)
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, target, weight, reduction="none"
    )
    return (1 - dice + 0.5 * entropy.sum(axes) / (target.sum(axes) + 100)).mean()
