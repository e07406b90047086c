"""The two networks. Each gives a nodule's log-odds, offset from the centre, and log size."""

from pathlib import Path

import torch
from torch import Tensor, nn

from index.nodules.detect.network import ANSWERS
from index.nodules.detect.pyramid import FEW, PATCH


class Network(nn.Module):
    def __init__(self, side: int, width: int, *layers: nn.Module) -> None:
        super().__init__()
        self.side = side
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width, 96))
        self.scale = nn.Linear(1, 96)
        self.answer = nn.Linear(96, ANSWERS)

    def forward(self, patch: Tensor, step_mm: Tensor) -> Tensor:
        return self.answer((self.features(patch) + self.scale(step_mm.log())).relu())

    def export(self, path: Path) -> None:
        torch.onnx.export(
            self.eval().to(memory_format=torch.contiguous_format),
            (torch.zeros(2, 1, *[self.side] * 3), torch.ones(2, 1)),
            path,
            input_names=["patch", "step"],
            output_names=["answer"],
            dynamic_axes={name: {0: "batch"} for name in ("patch", "step", "answer")},
            dynamo=False,
        )


def new_sieve() -> Network:
    return Network(
        len(FEW), 48, *_layer(1, 24, 4, stride=2), *_layer(24, 32, 2), *_layer(32, 48, 3)
    )


def new_network() -> Network:
    convolution, *rest = _layer(16, 32, 3)
    return Network(
        PATCH,
        128,
        *_layer(1, 16, 4, stride=2),
        *(convolution, nn.MaxPool3d(2), *rest),
        *_layer(32, 64, 2),
        *_layer(64, 96, 2),
        *_layer(96, 128, 2),
    )


def _layer(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv3d(inputs, outputs, size, stride, bias=False)
    return [convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)]
