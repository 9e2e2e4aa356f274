"""Exports a case from PyTorch to ONNX, checks the file against PyTorch, and caches it with its inputs."""

import inspect
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.accuracy import check_outputs
from bench.engines import as_tuple, reference_outputs
from bench.weights import build_module
from bench.workloads import Case, Feed, Sizes

OPSET = 18


def export(case: Case) -> None:
    """Raises WrongAnswer, and leaves the case uncached, if the file does not compute what the module does."""
    case.model_path.parent.mkdir(parents=True, exist_ok=True)
    case.feed_path.unlink(missing_ok=True)
    module = build_module(case.workload)
    feed = case.workload.feed(case.sizes)
    example = case.workload.feed(larger(case.sizes)) if case.dynamic else feed

    write_model(case, module, example, case.model_path)
    for inputs in (example, feed) if case.dynamic else (feed,):
        expected = [output.numpy() for output in as_tuple(module(*tensors(inputs)))]
        check_outputs(reference_outputs(case, inputs), expected)

    unfinished = case.feed_path.with_suffix(".partial.npz")
    np.savez(unfinished, allow_pickle=False, **feed)
    unfinished.replace(case.feed_path)


def tensors(feed: Feed) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, feed.values()))


def larger(sizes: Sizes) -> Sizes:
    """Other sizes to trace a dynamic model at: tracing fixes a size of 1, and the check needs two shapes.

    Steps of 32 keep an image divisible by every network's stride.
    """
    return {name: size + (1 if name == "batch" else 32) for name, size in sizes.items()}


def nest_like_arguments(module: nn.Module, values: Iterable[object]) -> tuple[object, ...]:
    """Groups one value for each input as `forward` does, with those that go to `*args` in one tuple."""
    return tuple(inspect.signature(module.forward).bind(*values).arguments.values())


def write_model(case: Case, module: nn.Module, example: Feed, path: Path) -> None:
    arguments = tensors(example)
    open_axes = {
        x.name: {axis: dim for axis, dim in enumerate(x.shape) if isinstance(dim, str)}
        for x in case.workload.inputs
    }
    dynamo = case.exporter == "dynamo"

    # The exporters warn of much that may go wrong; checking the file says whether it did.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            arguments,
            str(path),
            input_names=list(example),
            output_names=[f"output{number}" for number in range(len(as_tuple(module(*arguments))))],
            opset_version=OPSET,
            dynamo=dynamo,
            dynamic_shapes=nest_like_arguments(module, open_axes.values())
            if case.dynamic and dynamo
            else None,
            dynamic_axes=open_axes if case.dynamic and not dynamo else None,
            verbose=False,
        )
