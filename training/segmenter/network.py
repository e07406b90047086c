"""A small U-Net that outlines the nodule at the centre of its window."""

import torch
from torch import Tensor, nn

from index.nodules.segment.view import CHANNELS

_IN_PLANE, _ACROSS, _SOLID = (1, 3, 3), (3, 1, 1), (3, 3, 3)


def _block(
    inputs: int, outputs: int, kernel: tuple[int, ...], stride: tuple[int, ...] | int = 1
) -> nn.Module:
    padding = tuple((size - 1) // 2 for size in kernel)
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


def _up(inputs: int, outputs: int, factor: tuple[int, ...]) -> nn.Module:
    return nn.ConvTranspose3d(inputs, outputs, factor, factor, bias=False)


class Network(nn.Module):
    """Windows to logits. Nearly all the work is done at half the in-plane resolution or less."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _block(CHANNELS, 32, (1, 4, 4), (1, 2, 2)),
            _block(32, 32, _ACROSS),
            _block(32, 32, _IN_PLANE),
        )
        self.middle = nn.Sequential(_block(32, 32, _SOLID, 2), _block(32, 32, _SOLID))
        self.coarse = nn.Sequential(
            _block(32, 64, _SOLID, 2),
            _block(64, 64, _SOLID),
            _block(64, 64, _IN_PLANE),
            _up(64, 32, (2, 2, 2)),
        )
        self.middle_up = nn.Sequential(_block(32, 32, _SOLID), _up(32, 32, (2, 2, 2)))
        self.fine_up = nn.Sequential(_block(32, 32, _IN_PLANE), _block(32, 32, _ACROSS))
        self.head = nn.Conv3d(32, 4, 1)
        nn.init.constant_(self.head.bias, -3.0)

    def forward(self, windows: Tensor) -> Tensor:
        fine = self.fine(windows)
        middle = self.middle(fine)
        middle = self.middle_up(middle + self.coarse(middle))
        quads = self.head(self.fine_up(fine + middle))
        return torch.pixel_shuffle(quads.transpose(1, 2).flatten(1, 2), 2)
