"""Compiles a ResNet-18 with Tenfold, checks its answer against ONNX Runtime and prints both times.

The network is built here with seeded random weights, so nothing is downloaded.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import tenfold

IMAGE_SHAPE = (1, 3, 224, 224)
CLASSES = 1000
TOLERANCE = 1e-4  # of the largest output
ROUNDS = 11
ROUND_SECONDS = 0.08


class Network:
    """An ONNX graph under construction. Each method adds a layer and returns the name of its result."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(self, *shape: int, mean: float = 0.0, deviation: float = 0.1) -> str:
        name = f"weight{len(self.weights)}"
        values = self.rng.normal(mean, deviation, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def conv_batch_norm(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        # This deviation keeps activations near 1 at every depth, so that an error anywhere shows.
        kernel = self.weight(outputs, inputs, size, size, deviation=(inputs * size * size) ** -0.5)
        x = self.node("Conv", x, kernel, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)
        scale, bias, mean, variance = (self.weight(outputs, mean=center) for center in (1, 0, 0, 1))
        return self.node("BatchNormalization", x, scale, bias, mean, variance)

    def residual_block(self, x: str, inputs: int, outputs: int) -> str:
        """A block that widens its input also halves the image."""
        stride = 1 if inputs == outputs else 2
        y = self.node("Relu", self.conv_batch_norm(x, inputs, outputs, 3, stride))
        y = self.conv_batch_norm(y, outputs, outputs, 3, 1)
        shortcut = x if inputs == outputs else self.conv_batch_norm(x, inputs, outputs, 1, stride)
        return self.node("Relu", self.node("Add", y, shortcut))


def resnet18() -> onnx.ModelProto:
    net = Network()
    channels = 64
    x = net.node("Relu", net.conv_batch_norm("image", 3, channels, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        x = net.residual_block(x, channels, width)
        channels = width
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    logits = net.node("Gemm", x, net.weight(CLASSES, channels), net.weight(CLASSES), transB=1)

    inputs = [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, IMAGE_SHAPE)]
    outputs = [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, (IMAGE_SHAPE[0], CLASSES))]
    graph = helper.make_graph(net.nodes, "resnet18", inputs, outputs, net.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def load_onnx_runtime(model: bytes, threads: int) -> Callable[[NDArray[np.float32]], Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda image: session.run(None, {"image": image})[0]


def wait_until_idle() -> None:
    """An idle thread pool spins for a while, and would take cores from the engine that runs next."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def median_seconds(*calls: Callable[[], object]) -> list[float]:
    """Times the calls in turns, so that a change in the machine's load falls on all of them."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, samples, strict=True):
            wait_until_idle()
            call()
            deadline = time.perf_counter() + ROUND_SECONDS
            while (start := time.perf_counter()) < deadline:
                call()
                times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]


def main() -> int:
    threads = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    network = resnet18().SerializeToString()
    image = np.random.default_rng(1).standard_normal(IMAGE_SHAPE, dtype=np.float32)
    print(f"ResNet-18, input {list(IMAGE_SHAPE)}, float32, {threads} thread{'s' if threads > 1 else ''}")

    start = time.perf_counter()
    model = tenfold.compile(network, threads=threads)
    print(f"compiled in   {time.perf_counter() - start:6.2f} s")

    peer = load_onnx_runtime(network, threads)
    actual, expected = np.asarray(model(image)), peer(image)
    if actual.shape != expected.shape:
        print(f"wrong answer: the shape is {actual.shape}, expected {expected.shape}", file=sys.stderr)
        return 1
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCE:  # written so that a NaN fails
        print(f"wrong answer: off by {error:.1e} of the largest output", file=sys.stderr)
        return 1
    print(f"the answer matches ONNX Runtime's, within {error:.1e} of the largest output")

    ours, theirs = median_seconds(lambda: model(image), lambda: peer(image))
    print(f"ONNX Runtime  {theirs * 1e3:6.2f} ms")
    print(f"Tenfold       {ours * 1e3:6.2f} ms  ({theirs / ours:.2f}x the speed)")
    return 0


if __name__ == "__main__":
    # An empty compile cache makes the printed compile time a real one.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENFOLD_CACHE_DIR"] = cache
        sys.exit(main())
