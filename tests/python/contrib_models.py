"""Models of one of ONNX Runtime's own operators."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Fed:
    """An input of the model, with the names or sizes of its dimensions."""

    def __init__(self, name, *shape, dtype=np.float32):
        self.name = name
        self.info = helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )


def contrib(op, *inputs, outputs=1, domain="com.microsoft", opset=21, **attributes):
    """Each input is `Fed`, a constant, or None to leave it out. `outputs` is a count, or a list of names."""
    names = [x.name if isinstance(x, Fed) else "" if x is None else f"c{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="only", domain=domain, **attributes)],
        "g",
        [x.info for x in inputs if isinstance(x, Fed)],
        [onnx.ValueInfoProto(name=name) for name in results if name],
        [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in zip(names, inputs, strict=True)
            if name and not isinstance(x, Fed)
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def codes(*shape, dtype=np.uint8, seed=0, limit=None):
    """Random integers over the whole range of `dtype`, or of at most the magnitude `limit`."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if limit is not None:
        low, high = max(low, -limit), min(high, limit)
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True)


def int32(*values):
    return np.array(values, np.int32)
