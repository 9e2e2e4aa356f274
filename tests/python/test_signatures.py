"""Each Python signature reaches its operator with the arguments that it was given."""

import math

import ml_dtypes
import numpy as np
import pytest

import tenfold
from formula_runs import assert_same, floats, rng, whole
from tenfold import ops

A, B, IMAGE, FILTER = (
    rng.uniform(0.1, 0.9, (4, 6)).astype("f"),
    floats(4, 6),
    whole(2, 4, 6, 6),
    whole(4, 4, 3, 3),
)
INTS, SMALL = whole(4, 6, dtype="int32"), rng.integers(0, 4, (4, 6)).astype("int32")
V = A[:, 0]

LIKE_NUMPY = [
    (
        "sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh reciprocal",
        A,
    ),
    ("log2 log10", A),
    ("arccosh", A + 1),
    ("negative abs sign square floor ceil round trunc isnan isinf transpose flip tril triu asarray", B * 3),
    ("sum prod max min mean var argmax argmin cumsum cumprod", B, 1),
    ("add subtract multiply divide true_divide floor_divide remainder fmod maximum minimum power", A * 9, B),
    ("equal not_equal less less_equal greater greater_equal true_divide", INTS, SMALL + 1),
    ("bitwise_and bitwise_or bitwise_xor left_shift right_shift", INTS, SMALL),
    ("bitwise_not sqrt", SMALL),
    ("clip", B, -0.5, 0.5),
    ("where", B > 0, B, 2),
    ("reshape", B, (3, -1)),
    ("squeeze", B[None, :, None]),
    ("expand_dims", B, (0, -1)),
    ("swapaxes", IMAGE, 0, -1),
    ("broadcast_to tile", B, (2, 4, 6)),
    ("tile", B, 2),
    ("concatenate stack", [A, B], 1),
    ("matmul", A, B.T),
    ("einsum", "ij,ij->j", A, B),
    ("zeros ones", (2, 3), "int8"),
    ("full", (2, 3), 7),
    ("arange", 9, 2, -3),
    ("arange", np.array(2), np.array(7)),
    ("arange", 0.5, 2, 0.25, "float64"),
    ("eye", 3, 4, 1, "float32"),
    ("meshgrid", V, B[0]),
    ("take take_along_axis", B, SMALL, 1),
    ("argsort", B, 0),
    ("compress", V > 0.5, B, 0),
    ("repeat", B, 2, 1),
    ("astype", B * 3, "int16"),
]


def erf(x):
    return np.vectorize(math.erf)(x).astype("f")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def windows(x):
    return np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.5)


def by_rows(function, *arrays):
    return np.array([function(*rows) for rows in zip(*arrays, strict=True)])


SQUARES = np.pad(IMAGE**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
BLOCKS = IMAGE.reshape(2, 1, 2, 2, 6, 6).transpose(0, 1, 4, 2, 5, 3).reshape(2, 1, 12, 12)
BOXES, STEP, ONES = np.array([[0, 0, 2, 2]] * 2, "f"), np.full((1, 1, 1), 0.5, "f"), np.ones((4, 1), "f")
CELL = sigmoid(STEP) * np.tanh(STEP)
SEGMENTS = (A, [3, 3, 0], [1, 1, 0])
OTHERS = [
    ("rsqrt", (A,), 1 / np.sqrt(A)),
    ("erf", (B,), erf(B)),
    ("view", (B, "int32"), B.view("int32")),
    ("relu", (B,), np.maximum(B, 0)),
    ("leaky_relu", (B, 0.5), np.maximum(B, B / 2)),
    ("prelu", (B, A), np.maximum(B, B * A)),
    ("thresholded_relu", (B, 0.5), B * (B > 0.5)),
    ("elu", (B, 2), np.where(B > 0, B, 2 * np.expm1(B))),
    ("selu", (B, 2, 3), 3 * np.where(B > 0, B, 2 * np.expm1(B))),
    ("celu", (B, 2), np.where(B > 0, B, 2 * np.expm1(B / 2))),
    ("sigmoid", (B,), sigmoid(B)),
    ("hard_sigmoid", (B, 0.3, 0.4), np.clip(0.3 * B + 0.4, 0, 1)),
    ("swish", (B, 2), B * sigmoid(2 * B)),
    ("hard_swish", (B,), B * np.clip(B / 6 + 0.5, 0, 1)),
    ("gelu", (B,), B * (1 + erf(B / 2**0.5)) / 2),
    ("gelu", (B, "tanh"), B * (1 + np.tanh((2 / np.pi) ** 0.5 * (B + 0.044715 * B**3))) / 2),
    ("softplus", (B,), np.logaddexp(B, 0)),
    ("softsign", (B,), B / (1 + abs(B))),
    ("mish", (B,), B * np.tanh(np.logaddexp(B, 0))),
    ("shrink", (B, 0.5, 0.25), (B - np.sign(B) / 4) * (abs(B) > 0.5)),
    ("logsumexp", (B, 0), np.logaddexp.reduce(B)),
    ("cumsum", (B, 0, True, True), B[::-1].cumsum(0)[::-1] - B),
    ("softmax", (B, 0), np.exp(B) / np.exp(B).sum(0)),
    ("log_softmax", (B, 0), B - np.logaddexp.reduce(B)),
    ("batch_norm", (B.T, V, 2 * V, 3 * V, 4 * V, 0.5), (B.T - 3 * V) / np.sqrt(4 * V + 0.5) * V + 2 * V),
    ("layer_norm", (B, None, A, 0.5, 0), standardized(B, (0, 1)) + A),
    ("rms_norm", (B, A, 0.5), B / np.sqrt((B * B).mean(1, keepdims=True) + 0.5) * A),
    ("group_norm", (B.T, 2, V, -V, 0.5), standardized(B.T.reshape(6, 2, 2), 2).reshape(6, 4) * V - V),
    (
        "local_response_norm",
        (IMAGE, 3, 0.3, 0.5, 2),
        IMAGE / np.sqrt(2 + (SQUARES[:, :-2] + SQUARES[:, 1:-1] + SQUARES[:, 2:]) / 10),
    ),
    ("quantize", (B, 0.5, np.int8(3)), (np.round(B * 2) + 3).astype("int8")),
    ("dequantize", (INTS, 0.5, np.int32(3)), (INTS.astype("f") - 3) / 2),
    ("matmul", (A, B.T, V), A @ B.T + V),
    ("integer_matmul", (np.uint8([[200, 1]]), np.int8([[-3], [5]]), np.uint8(2)), np.int32([[-599]])),
    ("integer_conv", (np.uint8([[[200, 1]]]), np.int8([[[-3, 5]]]), None, np.int8(1)), np.int32([[[-796]]])),
    ("block_matmul", (np.float32([1, 2]), np.uint8([[[0xA7]]]), np.float32([[0.5]])), np.float32([1.5])),
    (
        "conv",
        (IMAGE, FILTER, V, 2, 1),
        np.einsum("nchwyx,ocyx->nohw", windows(IMAGE), FILTER)[..., ::2, ::2] + V[:, None, None],
    ),
    (
        "conv_transpose",
        (IMAGE, FILTER, None, 1, 1),
        np.einsum("nchwyx,coyx->nohw", windows(IMAGE), FILTER[..., ::-1, ::-1]),
    ),
    ("max_pool", (IMAGE, 3, (1, 2)), windows(IMAGE).max((4, 5))[..., 1:-1, 1:-1:2]),
    ("sum_pool", (IMAGE, (3, 3), None, 1), windows(IMAGE).sum((4, 5))),
    ("average_pool", (IMAGE, 3, 1, 1, 1, False, True), windows(IMAGE).mean((4, 5))),
    ("resize", (B, (8, 6)), B.repeat(2, 0)),
    ("split", (B, [1, 5], 1), np.split(B, [1], 1)),
    ("slice", (B, [1], [-1], [1], [2]), B[:, 1:-1:2]),
    ("pick", (B, -2, 1), B[:, -2]),
    ("getitem", (ops.asarray(B), 1), B[1]),
    ("pad", (B, [1, 0], [0, 2], "constant", 3), np.pad(B, [(1, 0), (0, 2)], constant_values=3)),
    ("pad", (B, [1, 0], [0, 2], "wrap"), np.pad(B, [(1, 0), (0, 2)], "wrap")),
    ("depth_to_space", (IMAGE, 2), BLOCKS),
    ("space_to_depth", (BLOCKS, 2), IMAGE),
    ("gather_elements", (B, SMALL[:2], 1), np.take_along_axis(B[:2], SMALL[:2], 1)),
    ("gather_nd", (B, SMALL[:, :1], 1), B[range(4), SMALL[:, 0]]),
    ("advanced_index", (B, [None, SMALL]), B[:, SMALL]),
    ("one_hot", (SMALL, 5), np.eye(5, dtype=bool)[SMALL]),
    ("scatter_nd", (V, [[1], [1]], V[2:], "max"), np.array([V[0], V[1:].max(), V[2], V[3]])),
    (
        "scatter_elements",
        (B, SMALL, A, 1, "add"),
        B + by_rows(lambda places, values: np.bincount(places, values, 6), SMALL, A).astype("f"),
    ),
    ("segment_sum", (A, [0, 2, 0, 2]), np.array([A[0] + A[2], 0 * A[0], A[1] + A[3]])),
    ("sparse_segment_sum", SEGMENTS, np.array([A[0], 2 * A[3]])),
    ("sparse_segment_mean", SEGMENTS, np.array([A[0], A[3]])),
    ("logcumsumexp", (B, 0), np.logaddexp.accumulate(B)),
    ("argtopk", (B, 2, 0), np.argsort(-B, 0)[:2]),
    ("nonzero", (SMALL,), np.array(SMALL.nonzero())),
    ("unique", (SMALL.ravel(),), np.unique(SMALL.ravel(), True, True, True)),
    ("non_max_suppression", (BOXES[None], V[None, None, :2], 5, 0.5), np.array([[0, 0, V[:2].argmax()]])),
    ("det", (B[:, :4],), np.linalg.det(B[:, :4])),
    ("grouped_matmul", (A, np.stack([B.T, A.T]), [[1]] * 4), (A @ A.T)[:, None]),
    ("narrow", (INTS * np.float32(0.5), "float8_e4m3fn"), (INTS / 2).astype(ml_dtypes.float8_e4m3fn)),
    ("pack_codes", (np.array([1, 2, 3], "uint8"), 16), np.array([0x21, 3], "uint8")),
    ("unpack_codes", (np.array([0x21, 3], "uint8"), 3, 16), np.array([1, 2, 3], "uint8")),
    ("reverse_prefixes", (B, [6] * 4, 1, 0), B[:, ::-1]),
    ("argmax_pool", (B[None, None], (4, 6)), B.argmax().reshape(1, 1, 1, 1)),
    ("fold_windows", (B[None], [4, 6], [4, 1]), B[None, None]),
    ("grid_sample", (IMAGE, np.ones((2, 1, 1, 2), "f"), "nearest", "zeros", True), IMAGE[..., -1:, -1:]),
    ("affine_grid", (np.eye(2, 3, dtype="f")[None], [1, 2]), np.array([[[[-0.5, 0], [0.5, 0]]]], "f")),
    ("roi_align", (IMAGE, BOXES[:1], [1], [2, 2], 1, 1), IMAGE[1:, :, :2, :2]),
    ("roi_max_pool", (IMAGE, BOXES[:1], [1], [3, 3]), IMAGE[1:, :, :3, :3]),
    (
        "deform_conv",
        (IMAGE, FILTER, np.zeros((2, 18, 6, 6), "f"), None, None, (), [1] * 4),
        np.einsum("nchwyx,ocyx->nohw", windows(IMAGE), FILTER),
    ),
    ("dft", (B[..., None], 1), np.fft.fft(B).view("f").reshape(4, 6, 2)),
    ("frames", (B, 3, 3), B.reshape(4, 2, 3)),
    ("cosine_window", (5, 4, [0.5, -0.5]), np.hanning(5).astype("f")),
    ("random_categorical", (np.eye(2, dtype="f") * 999, 3, 7), np.array([[0] * 3, [1] * 3])),
    ("rnn", (STEP, ONES[:1], ONES[:1]), [np.tanh(STEP), np.tanh(STEP[0])]),
    (
        "gru",
        (STEP, ONES[:3], ONES[:3]),
        [sigmoid(-STEP) * np.tanh(STEP), (sigmoid(-STEP) * np.tanh(STEP))[0]],
    ),
    (
        "lstm",
        (STEP, ONES, ONES),
        [sigmoid(STEP) * np.tanh(CELL), (sigmoid(STEP) * np.tanh(CELL))[0], CELL[0]],
    ),
    (
        "rotary_embedding",
        (IMAGE, 0 * IMAGE[:, 0, :, :3], 1 + 0 * IMAGE[:, 0, :, :3]),
        np.concatenate([-IMAGE[..., 3:], IMAGE[..., :3]], -1),
    ),
    ("update_cache", (B, A[:, :2], [1] * 4, 1), np.c_[B[:, :1], A[:, :2], B[:, 3:]]),
    (
        "linear_attention",
        (STEP[None, None], STEP[None], STEP[None], STEP[None]),
        [STEP[None, None] * 0.75, STEP[None] * 1.5],
    ),
    ("sparse_segment_sqrtn", SEGMENTS, np.array([A[0], 2**0.5 * A[3]])),
]
CASES = OTHERS + [
    (name, arguments, getattr(np, name)(*arguments))
    for names, *arguments in LIKE_NUMPY
    for name in names.split()
]


@pytest.mark.parametrize(("name", "arguments", "expected"), CASES, ids=[case[0] for case in CASES])
def test_signature(name, arguments, expected):
    graph = tenfold.Graph.from_json(tenfold.Graph([], getattr(ops, name)(*arguments)).to_json())
    results = tuple(tenfold.interpret(graph, {}).values())
    assert_same(results if isinstance(expected, tuple | list) else results[0], expected, 1e-5)


def test_random_numbers():
    graph = tenfold.Graph([], [ops.random_uniform(10_000, 1), ops.random_normal(10_000, 1, "float64")])
    uniform, normal = tenfold.interpret(graph, {}).values()
    assert (uniform.dtype, normal.dtype) == ("float32", "float64")
    assert_same(
        np.array([uniform.mean(), uniform.var(), normal.mean(), normal.var()]),
        np.array([0.5, 1 / 12, 0, 1]),
        0.05,
    )


def test_every_function_has_a_case():
    assert {case[0] for case in CASES} | {"random_uniform", "random_normal"} == set(ops.__all__)
