"""One node of each operator family, on a small and a large input.

`python -m bench.operators` races them against ONNX Runtime.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.against_onnxruntime import main
from bench.workloads import Array, Case, Feed, Sizes, cache_directory

# A matrix is [m, n], and an image [1, c, h, h].
SIZES = {"small": {"m": 8, "n": 64, "c": 16, "h": 8}, "large": {"m": 1024, "n": 1024, "c": 64, "h": 112}}

X, IMAGE = "float[m, n] x", "float[1, c, h, h] x"
HEADS = "float[1, 4, m, 64]"
CHANNELS = "float[c] W_a, float[c] W_b"
WINDOW = "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]"
DOUBLED = "s = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()"
ONE = "k = Constant <value_ints = [1]> ()"
GRID = "s = Constant <value_float = 0.0625> () z = Constant <value = uint8 {128}> ()"

# The inputs and the nodes. An input whose name starts with W becomes a weight.
FAMILIES = {
    "add": (f"{X}, float[n] b", "y = Add(x, b)"),
    "relu": (X, "y = Relu(x)"),
    "sigmoid": (X, "y = Sigmoid(x)"),
    "gelu": (X, "y = Gelu(x)"),
    "sin": (X, "y = Sin(x)"),
    "pow": (f"{X}, float[m, n] e", "a = Abs(x) y = Pow(a, e)"),
    "where": (f"bool[m, n] c, {X}, float[m, n] b", "y = Where(c, x, b)"),
    "cast": (X, "y = Cast <to = 10> (x)"),
    "quantize": (X, f"{GRID} y = QuantizeLinear(x, s, z)"),
    "dequantize": ("uint8[m, n] x", f"{GRID} y = DequantizeLinear(x, s, z)"),
    "dynamic_quantize": (X, "y, s, z = DynamicQuantizeLinear(x)"),
    "sum_of_rows": (X, f"{ONE} y = ReduceSum(x, k)"),
    "max_of_columns": (X, "k = Constant <value_ints = [0]> () y = ReduceMax(x, k)"),
    "argmax": (X, "y = ArgMax <axis = 1> (x)"),
    "cumsum_of_rows": (X, "k = Constant <value_int = 1> () y = CumSum(x, k)"),
    "cumsum_of_columns": (X, "k = Constant <value_int = 0> () y = CumSum(x, k)"),
    "softmax": (X, "y = Softmax(x)"),
    "log_softmax": (X, "y = LogSoftmax(x)"),
    "layer_norm": (f"{X}, float[n] W_a, float[n] W_b", "y = LayerNormalization(x, W_a, W_b)"),
    "rms_norm": (f"{X}, float[n] W_a", "y = RMSNormalization(x, W_a)"),
    "instance_norm": (f"{IMAGE}, {CHANNELS}", "y = InstanceNormalization(x, W_a, W_b)"),
    "lrn": (IMAGE, "y = LRN <size = 5> (x)"),
    "cross_entropy": (f"{X}, int64[m] i", "y = SoftmaxCrossEntropyLoss(x, i)"),
    "transpose": (X, "y = Transpose(x)"),
    "concat": (f"{X}, float[m, n] b", "y = Concat <axis = 1> (x, b)"),
    "slice": (X, f"{ONE} e = Constant <value_ints = [-1]> () y = Slice(x, k, e, k)"),
    "pad": (X, 'p = Constant <value_ints = [2, 2, 2, 2]> () y = Pad <mode = "reflect"> (x, p)'),
    "tile": (X, "r = Constant <value_ints = [2, 2]> () y = Tile(x, r)"),
    "depth_to_space": (IMAGE, "y = DepthToSpace <blocksize = 2> (x)"),
    "gather": (f"{X}, int64[m] i", "y = Gather(x, i)"),
    "gather_elements": (f"{X}, int64[m, n] i", "y = GatherElements <axis = 1> (x, i)"),
    "scatter_elements": (
        f"{X}, int64[m, n] i, float[m, n] u",
        'y = ScatterElements <axis = 1, reduction = "add"> (x, i, u)',
    ),
    "top_k": (X, "k = Constant <value_ints = [5]> () v, y = TopK(x, k)"),
    "sort": (X, "k = Shape <start = 1> (x) y, i = TopK(x, k)"),
    "nonzero": ("bool[m, n] x", "y = NonZero(x)"),
    "compress": (f"{X}, bool[m] c", "y = Compress <axis = 0> (x, c)"),
    "matmul": (f"{X}, float[n, n] W", "y = MatMul(x, W)"),
    "matmul_integer": ("uint8[m, n] x, uint8[n, n] W", "y = MatMulInteger(x, W)"),
    "einsum": ("float[c, h, h] a, float[c, h, h] b", 'y = Einsum <equation = "bij,bkj->bik"> (a, b)'),
    "attention": (f"{HEADS} q, {HEADS} k, {HEADS} v", "y = Attention <is_causal = 1> (q, k, v)"),
    "rotary_embedding": (
        f"{HEADS} x, float[m, 32] W_a, float[m, 32] W_b, int64[1, m] i",
        "y = RotaryEmbedding(x, W_a, W_b, i)",
    ),
    "lstm": (
        "float[h, 1, c] x, float[1, 256, c] W_a, float[1, 256, 64] W_b",
        "y = LSTM <hidden_size = 64> (x, W_a, W_b)",
    ),
    "conv": (f"{IMAGE}, float[c, c, 3, 3] W", "y = Conv <pads = [1, 1, 1, 1]> (x, W)"),
    "conv_1d": ("float[1, c, n] x, float[c, c, 5] W", "y = Conv <pads = [2, 2]> (x, W)"),
    "conv_3d": ("float[1, 16, 8, h, h] x, float[16, 16, 3, 3, 3] W", "y = Conv(x, W)"),
    "conv_integer": ("uint8[1, c, h, h] x, uint8[c, c, 3, 3] W", "y = ConvInteger(x, W)"),
    "conv_transpose": (
        f"{IMAGE}, float[c, c, 4, 4] W",
        "y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (x, W)",
    ),
    "conv_transpose_odd": (
        f"{IMAGE}, float[c, c, 3, 3] W",
        "y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]> (x, W)",
    ),
    "max_pool": (IMAGE, f"y = MaxPool <{WINDOW}> (x)"),
    "average_pool": (IMAGE, f"y = AveragePool <{WINDOW}> (x)"),
    "global_pool": (IMAGE, "y = GlobalAveragePool(x)"),
    "resize_nearest": (IMAGE, f'{DOUBLED} y = Resize(x, "", s)'),
    "resize_linear": (IMAGE, f'{DOUBLED} y = Resize <mode = "linear"> (x, "", s)'),
    "resize_cubic": (IMAGE, f'{DOUBLED} y = Resize <mode = "cubic"> (x, "", s)'),
    "grid_sample": (f"{IMAGE}, float[1, h, h, 2] g", "y = GridSample(x, g)"),
    "roi_align": (
        f"{IMAGE}, float[h, 4] r, int64[h] first",
        "y = RoiAlign <output_height = 7, output_width = 7, sampling_ratio = 2> (x, r, first)",
    ),
    "random": (X, "r = RandomNormalLike(x) z = Sub(r, r) y = Add(x, z)"),
    "dft": ("float[m, n, 1] x", "y = DFT(x)"),
    "stft": ("float[m, n, 1] x, float[32] W", "k = Constant <value_int = 16> () y = STFT(x, k, W)"),
    "unique": ("int64[m, c] x", "y = Unique(x)"),
    "non_max_suppression": (
        "float[1, n, 4] b, float[1, c, n] s",
        "k = Constant <value_ints = [50]> () t = Constant <value_floats = [0.5]> ()"
        " y = NonMaxSuppression(b, s, k, t, t)",
    ),
}


def random_array(name: str, dtype: np.dtype[np.generic], shape: list[int], limit: int) -> Array:
    rng = np.random.default_rng(list(name.encode()))
    if dtype.kind == "f":
        return (rng.standard_normal(shape) * (0.1 if name.startswith("W") else 1)).astype(dtype)
    high = 1 if name == "first" else {"b": 2, "u": 256, "i": limit}[dtype.kind]
    return rng.integers(high, size=shape).astype(dtype)


@dataclass(frozen=True)
class Operator(Case):
    """Named FAMILY-SIZE."""

    @property
    def sizes(self) -> Sizes:
        return SIZES[self.name.partition("-")[2]]

    def build(self) -> tuple[onnx.ModelProto, Feed]:
        inputs, nodes = FAMILIES[self.name.partition("-")[0]]
        opset = 23 if any(name in nodes for name in ("Attention", "Rotary", "RMS")) else 21
        header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => (y) {{ {nodes} }}")
        feed = {}
        for x in list(model.graph.input):
            dims = x.type.tensor_type.shape.dim
            for dim in dims:
                dim.dim_value = dim.dim_value or self.sizes[dim.dim_param]
            dtype = helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
            feed[x.name] = random_array(x.name, dtype, [dim.dim_value for dim in dims], self.sizes["m"])
            if x.name.startswith("W"):
                model.graph.initializer.append(numpy_helper.from_array(feed.pop(x.name), x.name))
                model.graph.input.remove(x)
        return model, feed

    @property
    def model_path(self) -> Path:
        path = cache_directory() / "operators" / f"{self.name}.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(self.build()[0], path)
        return path

    def load_feed(self) -> Feed:
        return self.build()[1]


CASES = [Operator(f"{family}-{size}") for family in FAMILIES for size in SIZES]

if __name__ == "__main__":
    sys.exit(main("bench.operators", "Races one node of each operator family.", CASES))
