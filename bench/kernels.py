"""The kernels as a user of `tenfold.ops` would write them."""

from collections.abc import Callable

import onnx
from onnx import numpy_helper

from bench.workloads import Case, Feed
from tenfold import Graph, Tensor, ops, te


def batch_norm_relu(case: Case, x: Tensor) -> Tensor:
    """Takes its statistics from the exported file, so that the same answer is expected."""
    graph = onnx.load(case.model_path).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    (norm,) = (node for node in graph.node if node.op_type == "BatchNormalization")
    scale, bias, mean, variance = (stored[name] for name in norm.input[1:])
    return ops.relu(ops.batch_norm(x, scale, bias, mean, variance))


KERNELS: dict[str, Callable[..., Tensor]] = {
    "batch_norm_relu": batch_norm_relu,
    "argmax_rows": lambda _, x: ops.argmax(x, axis=1),
    "argmax_channels": lambda _, x: ops.argmax(x, axis=1),
    "scatter_nd_add": lambda _, data, indices, updates: ops.scatter_nd(data, indices, updates, mode="add"),
    "segment_sum": lambda _, data, indices, ids: ops.sparse_segment_sum(data, indices, ids, 4096),
}


def kernel_graph(case: Case, feed: Feed) -> Graph:
    inputs = [te.placeholder(array.shape, array.dtype, name=name) for name, array in feed.items()]
    return Graph(inputs, [KERNELS[case.name](case, *inputs)])
