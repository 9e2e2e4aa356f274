"""Builds a workload's module with seeded weights under which a wrong answer shows."""

import torch
from torch import nn

from bench.architectures import ARCHITECTURES
from bench.workloads import TRAINED, Workload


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
        norm.momentum = 1.0
        norm.train()
    feed = workload.feed({**workload.sizes, "batch": 4}, seed=1)
    module(*map(torch.from_numpy, feed.values()))
    module.eval()
