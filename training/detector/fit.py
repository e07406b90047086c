"""The training loop. The sieve learns from the same batches as the network."""

import logging

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from index.nodules.detect.pyramid import FEW
from training.detector.examples import NEGATIVES, POSITIVES, Examples
from training.detector.network import Network, new_network, new_sieve

_log = logging.getLogger(__name__)


def fit(examples: Examples, steps: int) -> tuple[Network, Network]:
    """The sieve and the network."""
    sieve, network = new_sieve(), new_network()
    both = nn.ModuleList([sieve, network]).to(memory_format=torch.channels_last_3d)
    kernels = [weight for weight in both.parameters() if weight.ndim == 5 and weight.shape[1] > 1]
    others = [weight for weight in both.parameters() if weight.ndim < 5 or weight.shape[1] == 1]
    # Muon takes matrices, and needs far fewer steps than AdamW. These share the kernels' memory.
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    optimisers = [
        torch.optim.Muon(matrices, lr=0.01, weight_decay=0.05, ns_steps=4),
        torch.optim.AdamW(others, lr=0.003, weight_decay=0.01, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min((step + 1) / 50, 1 - step / steps))
        for one in optimisers
    ]
    running = 0.0
    for step in range(1, steps + 1):
        batch = examples.batch()
        steps_mm, fits = torch.from_numpy(batch.steps_mm), torch.from_numpy(batch.fits)
        with torch.autocast("cpu", torch.bfloat16):
            answers = network(_as_input(batch.patches), steps_mm).float()
            few = batch.patches[:, :, FEW][:, :, :, FEW][..., FEW]
            sifted = sieve(_as_input(few), steps_mm).float()
        loss = _loss(answers, fits)
        both.zero_grad()
        (loss + _loss(sifted, fits)).backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for each in (*optimisers, *schedules):
            each.step()
        examples.remember(batch.negatives, answers[-NEGATIVES:, 0].detach().sigmoid().numpy())
        running += 0.01 * (loss.item() - running)
        if step % 500 == 0:
            _log.info("step %d of %d: loss %.3f", step, steps, running)
    return sieve, network


def _loss(answers: Tensor, fits: Tensor) -> Tensor:
    # Some outlined nodules are doubtful, and some negatives are nodules that nobody marked.
    labels = torch.where(torch.arange(len(answers)) < POSITIVES, 0.995, 0.003)
    misfit = functional.smooth_l1_loss(answers[:POSITIVES, 1:], fits, beta=0.1)
    return functional.binary_cross_entropy_with_logits(answers[:, 0], labels) + misfit


def _as_input(patches: np.ndarray) -> Tensor:
    return torch.from_numpy(patches).to(torch.bfloat16, memory_format=torch.channels_last_3d)


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)
