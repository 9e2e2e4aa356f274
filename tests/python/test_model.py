"""The Python API for models: compiling, calling, saving, and what each mistake is told."""

import gc
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest

import tenfold
from small_model import check, expected, feed, parse, save


@pytest.fixture(scope="module")
def model():
    return tenfold.compile(parse())


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def field_of_records(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", "u1")])
    records["value"] = x
    return records["value"]


def test_compiles_each_kind_of_source(tmp_path):
    path = save(tmp_path)
    graph = tenfold.Graph.from_onnx(path)
    (tmp_path / "graph.json").write_text(graph.to_json())
    for source in [path, str(path), path.read_bytes(), parse(), graph, tmp_path / "graph.json"]:
        check(tenfold.compile(source).run(feed()), feed())


def test_describes_itself(model):
    assert model.inputs == [
        tenfold.TensorSpec("x", np.dtype("float32"), ("batch", 3)),
        tenfold.TensorSpec("shift", np.dtype("float32"), ("batch", 2)),
    ]
    assert [str(spec) for spec in model.optional_inputs] == ["scale: float32[2]"]
    assert repr(model).endswith("-> (y: float32[batch, 2], z: float32[batch, 2])>")


@pytest.mark.parametrize("batch", [0, 1, 7, 100_003])
def test_runs_at_any_size(model, batch):
    check(model.run(feed(batch)), feed(batch))


def test_takes_inputs_by_position_name_or_any_mapping(model):
    inputs = feed() | {"scale": np.array([3, 5], "float32")}
    y, z = model(inputs["x"], scale=inputs["scale"], shift=inputs["shift"])
    check({"y": y, "z": z}, inputs)
    check(model.run(MappingProxyType(inputs)), inputs)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(">f4"),
        unaligned,
        lambda x: np.broadcast_to(x, x.shape),  # Read-only.
        field_of_records,
        OnlyDLPack,
        lambda x: OnlyDLPack(np.asfortranarray(x)),
    ],
)
def test_reads_any_layout(model, disguise):
    check(model.run({name: disguise(x) for name, x in feed().items()}), feed())


def test_reads_pytorch_tensors(model):
    torch = pytest.importorskip("torch")
    check(model.run({name: torch.from_numpy(x).T.contiguous().T for name, x in feed().items()}), feed())


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bool", "?"), ("int8", "i1"), ("uint64", "u8"), ("float16", "f2"), ("bfloat16", ml_dtypes.bfloat16)],
)
def test_keeps_each_element_type(name, dtype):
    identity = tenfold.compile(parse(f"g ({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}"))
    x = np.arange(5).astype(dtype)
    np.testing.assert_array_equal(identity(x), x, strict=True)


def test_takes_and_gives_scalars():
    y = tenfold.compile(parse("g (float x) => (float y) { y = Neg(x) }"))(np.float32(2))
    np.testing.assert_array_equal(y, np.array(-2, "float32"), strict=True)


def test_outputs_belong_to_the_caller():
    model = tenfold.compile(parse())
    first = model.run(feed())
    for _ in range(3):
        model.run({name: x + 1 for name, x in feed().items()})["y"][...] = 0
    del model
    gc.collect()
    check(first, feed())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shift": None}, "input 'shift' is missing"),
        ({"bias": np.zeros(2, "float32")}, "unknown input 'bias'; the model takes 'x', 'shift', 'scale'"),
        ({"x": np.zeros((4, 3))}, "input 'x' has type float64, but the model takes float32"),
        ({"x": np.zeros((4, 3), "complex64")}, "input 'x' has the unsupported type complex64"),
        ({"x": np.zeros(3, "float32")}, "the rank is 1, not 2"),
        ({"x": np.zeros((4, 5), "float32")}, "has shape [4, 5], but the model takes [batch, 3]"),
        ({"x": np.zeros((5, 3), "float32")}, "dimension 'batch' is 5 in input 'x' (axis 0) but 4 in"),
        ({"x": "abc"}, "input 'x' must be a NumPy array, a DLPack tensor or a list of numbers, not str"),
        ({0: np.zeros(2, "float32")}, "an input's name must be a str, not 0"),
    ],
)
def test_a_bad_input_gets_one_line_and_the_model_stays_usable(model, change, message):
    with pytest.raises(tenfold.InvalidInput) as caught:
        model.run({name: x for name, x in (feed() | change).items() if x is not None})
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)
    check(model.run(feed()), feed())


def test_a_bad_call_is_refused(model):
    with pytest.raises(tenfold.InvalidInput, match="too many inputs by position"):
        model(*feed().values(), np.zeros(2, "float32"))
    with pytest.raises(tenfold.InvalidInput, match="expected a dict"):
        model.run(feed()["x"])


@pytest.mark.parametrize(
    "source", [None, 3, b"", b"not a model", parse().SerializeToString()[:-30], "absent.onnx"]
)
def test_a_bad_source_is_refused(source):
    with pytest.raises(tenfold.InvalidModel, match=r"\A[^\n]+\Z"):
        tenfold.compile(source)


def test_options():
    model = tenfold.compile(parse(), dims={"batch": 4}, outputs=["product"], threads=1)
    assert (model.inputs[0].shape, model.threads) == ((4, 3), 1)
    np.testing.assert_array_equal(model.run(feed())["product"], expected(feed())["y"] - feed()["shift"])
    with pytest.raises(tenfold.InvalidModel, match="length"):
        tenfold.compile(parse(), dims={"length": 4})


def test_profile_accounts_for_the_arithmetic(model):
    steps = model.profile(feed(100))
    assert sum(step.flops for step in steps) >= 2 * 100 * 3 * 2
    assert any(step.sources and step.bytes > 0 for step in steps)


def test_interprets_and_emits():
    graph = tenfold.Graph.from_onnx(parse())
    check(tenfold.interpret(graph, {name: np.asfortranarray(x) for name, x in feed().items()}), feed())
    assert (graph.symbols, graph.substitute(batch=2).symbols) == (["batch"], [])
    assert "tenfold_main" in tenfold.emit(graph, "llvm")


def test_a_path_may_be_saved_over_while_it_is_loaded(model, tmp_path):
    path = tmp_path / "model.tenfold"
    model.save(path)
    old = tenfold.load(path, threads=1)
    tenfold.compile(parse("g (float x) => (float y) { y = Neg(x) }")).save(path)
    assert tenfold.load(path)(np.float32(2)) == -2
    check(old.run(feed()), feed())
    assert list(tmp_path.iterdir()) == [path]


def test_loading_needs_no_compiler(model, tmp_path):
    model.save(tmp_path / "model.tenfold")
    script = "import sys, tenfold; tenfold.load(sys.argv[1]); print(open('/proc/self/maps').read())"
    maps = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.tenfold"], text=True)
    assert "libtenfold_runtime.so" in maps
    assert "libtenfold.so" not in maps


def test_many_threads_share_a_model(model):
    batches = [1 + 997 * i for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for batch, outputs in zip(batches, pool.map(lambda n: model.run(feed(n)), batches), strict=True):
            check(outputs, feed(batch))


def test_runs_after_fork(model):
    inputs = feed(100_000)
    model.run(inputs)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: check(model.run(inputs), inputs), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
