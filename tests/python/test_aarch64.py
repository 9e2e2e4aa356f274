"""Artifacts that are compiled here for AArch64 run under qemu-user, on the runtime built alone."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenfold
from onnx_models import assert_close, normal, onnx_runtime, parse

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

IMAGES = parse(
    """(float[n, 16, 13, 13] x) => (float[n, 10] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1)
        b = Relu(a)
        c = Conv<group = 16, strides = [2, 2]>(b, w2)
        d = MaxPool<kernel_shape = [2, 2]>(c)
        e = GlobalAveragePool(d)
        f = Flatten(e)
        y = MatMul(f, w3)
    }""",
    w1=normal(16, 16, 3, 3) / 12,
    w2=normal(16, 1, 3, 3) / 3,
    w3=normal(16, 10) / 4,
)
SEQUENCES = parse(
    """(float[n, 37] x) => (float[n, 37] y, float[n] best) {
        q = MatMul(x, w)
        k = Transpose(x)
        scores = MatMul(q, k)
        weights = Softmax(scores)
        mixed = MatMul(weights, x)
        normed = LayerNormalization(mixed, gain)
        y = Erf(normed)
        half = Cast<to = 10>(x)
        rounded = Cast<to = 1>(half)
        place = ArgMax<axis = 1, keepdims = 0>(rounded)
        best = Cast<to = 1>(place)
    }""",
    w=normal(37, 37) / 37,
    gain=normal(37),
)


BYTES = np.random.default_rng(0).integers(256, size=(40, 2, 32), dtype="uint8")
QUANTIZED = parse(
    """(float[n, 64] x) => (float[n, 40] a, float[n, 40] b, float[n, 40] c) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero)
        a = Cast<to = 1>(sums)
        b = com.microsoft.MatMulNBits<K=64, N=40, bits=4, block_size=32, accuracy_level=4>(x, nibbles, s)
        c = com.microsoft.MatMulNBits<K=64, N=40, bits=8, block_size=32, accuracy_level=4>(x, bytes, s)
    }""",
    w=BYTES.reshape(64, 40),
    nibbles=BYTES[..., :16],
    bytes=BYTES,
    s=normal(40, 2) / 64,
)
QUANTIZED.opset_import.add(domain="com.microsoft", version=1)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        pytest.skip("needs the packages g++-aarch64-linux-gnu and qemu-user")
    build = tmp_path_factory.mktemp("aarch64")
    settings = [
        "TENFOLD_COMPILER=OFF",
        "CMAKE_SYSTEM_NAME=Linux",
        "CMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        "CMAKE_BUILD_TYPE=None",
    ]
    for command in [
        ["cmake", "-G", "Ninja", ROOT, *(f"-D{setting}" for setting in settings)],
        ["ninja"],
        [
            "aarch64-linux-gnu-gcc",
            f"-I{ROOT}/include",
            HERE / "run_artifact.c",
            build / "libtenfold_runtime.so",
            "-Wl,-rpath,$ORIGIN",
        ],
    ]:
        subprocess.run(command, cwd=build, check=True)
    return ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu", build / "a.out"]


def compile_for(target, model, folder):
    onnx.save(model, folder / "model.onnx")
    program = Path(tenfold.__file__).with_name("tenfold")
    subprocess.run(
        [program, "compile", "model.onnx", "-o", "model.tenfold", "--target", target], cwd=folder, check=True
    )
    return folder / "model.tenfold"


@pytest.mark.parametrize(
    ("model", "shape", "target"),
    [
        (IMAGES, (16, 13, 13), "neoverse-n1"),
        (SEQUENCES, (37,), "neoverse-n1"),
        (QUANTIZED, (64,), "neoverse-n1"),
        (QUANTIZED, (64,), "cortex-a72"),
    ],
    ids=["images", "sequences", "quantized", "quantized without dot products"],
)
def test_gives_the_right_answers(runner, tmp_path, model, shape, target):
    artifact = compile_for(f"x86-64-v2,{target},neoverse-v2", model, tmp_path)
    for size in [1, 11]:
        x = normal(size, *shape)
        actual = np.frombuffer(
            subprocess.check_output([*runner, artifact, str(size)], input=x.tobytes()), "float32"
        )
        assert_close(actual, np.concatenate([y.ravel() for y in onnx_runtime(model)({"x": x})]), 1e-4, 1e-4)


def test_instructions_that_the_processor_lacks_are_refused(runner, tmp_path):
    artifact = compile_for("neoverse-v2", SEQUENCES, tmp_path)
    result = subprocess.run([*runner, artifact, "1"], capture_output=True, text=True, check=False)
    assert "which this machine lacks" in result.stderr
