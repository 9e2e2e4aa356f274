"""Builds a workload's module with seeded weights under which a wrong answer shows."""

import torch
from torch import nn

from bench.architectures import ARCHITECTURES
from bench.workloads import TRAINED, Workload

# Centered batch norms make a deep random network chaotic: rounding alone moves ResNet-50's output by 1e-5
# of its largest value. With this shift it moves by under 1e-6, as it does with trained weights.
BATCH_NORM_SHIFT = 0.5


def build_module(workload: Workload) -> nn.Module:
    """Returns the module in inference mode, with the same weights on every call."""
    torch.manual_seed(0)
    module = ARCHITECTURES[workload.name]().eval().requires_grad_(False)
    if workload not in TRAINED:
        randomize_constant_parameters(module)
        fit_batch_norms(module, workload)
    return module


def randomize_constant_parameters(module: nn.Module) -> None:
    """Perturbs biases and scales, which start as zeros and ones that an exporter would drop or share."""
    for parameter in module.parameters():
        first = parameter.flatten()[0]
        if not (parameter == first).all():
            continue
        if first == 0:
            parameter.normal_(std=0.1)
        else:
            parameter.uniform_(0.5, 1.0)


def fit_batch_norms(module: nn.Module, workload: Workload) -> None:
    """Takes the statistics from a random batch. With the default ones, activations vanish or explode."""
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.bias += BATCH_NORM_SHIFT
        norm.momentum = 1.0
        norm.train()
    feed = workload.feed({**workload.sizes, "batch": 4}, seed=1)
    module(*map(torch.from_numpy, feed.values()))
    module.eval()
