"""Models that compile on first use."""

import numpy as np
import pytest

import tenfold
from onnx_models import assert_close, normal, parse
from tenfold import specialize

SUM = "(float[n, 3] x, int64[k] axes) => (y) { y = ReduceSum <keepdims = 0> (x, axes) }"


@pytest.fixture
def compiles(monkeypatch):
    made = []
    native = tenfold.compiler._compiler.compile
    monkeypatch.setattr(tenfold.compiler._compiler, "compile", lambda *args: made.append(1) or native(*args))
    return made


def test_each_value_of_an_axis_compiles_once_in_a_bounded_cache(compiles, monkeypatch):
    monkeypatch.setattr(specialize, "MOST_VARIANTS", 2)
    model = tenfold.compile(parse(SUM))
    assert [str(spec) for spec in model.inputs] == ["x: float32[n, 3]", "axes: int64[k]"]
    counts = []
    for rows, axes in enumerate([(0,), (0,), (1, 0), (0,), (1,), (0,), (1, 0)], 1):
        assert_close(model(normal(rows, 3), np.array(axes)), np.asarray(normal(rows, 3).sum(axes)))
        counts.append(len(compiles))
    assert counts == [1, 1, 2, 2, 3, 3, 4]


def test_an_input_without_a_rank_compiles_once_for_each(compiles):
    model = tenfold.compile(parse("(float[] x) => (y) { y = Transpose (x) }"))
    for shape in [(2, 3), (4, 5), (2, 3, 4), ()]:
        assert_close(model.run({"x": normal(*shape)})["y"], normal(*shape).T)
    assert len(compiles) == 3


def test_sequences_are_lists_and_empty_optionals_none():
    model = tenfold.compile(
        parse("""(seq(float[]) list, optional(float[2]) extra) => (longer, same) {
            present = OptionalHasElement (extra)
            same = Identity (extra)
            longer = If (present) <
                then_branch = a () => (t) { x = OptionalGetElement (extra) t = SequenceInsert (list, x) },
                else_branch = b () => (e) { e = Identity (list) }
            >
        }""")
    )
    longer, same = model([normal(3), normal(1, 1)], normal(2))
    assert [x.tolist() for x in (*longer, same)] == [normal(*s).tolist() for s in [(3,), (1, 1), (2,), (2,)]]
    assert model([], None) == model([]) == ([], None)
    with pytest.raises(tenfold.InvalidInput, match="input 'list' must be a list of arrays"):
        model(normal(3))


def test_errors_name_the_input(tmp_path):
    model = tenfold.compile(parse(SUM))
    with pytest.raises(tenfold.Unsupported, match="depends on the value of input 'axes'"):
        model.save(tmp_path / "model.tenfold")
    with pytest.raises(tenfold.Unsupported, match="input 'axes' depends on data"):
        tenfold.Graph.from_onnx(parse(SUM))
    with pytest.raises(tenfold.InvalidInput, match="input 'axes' is missing"):
        model(normal(2, 3))
    with pytest.raises(tenfold.InvalidInput, match="input 'axes' must be int64, not float32"):
        model(normal(2, 3), normal(1))
    with pytest.raises(tenfold.Error, match="axis 5 is out of range"):
        model(normal(2, 3), np.array([5]))


def test_an_axis_from_large_data_is_refused():
    model = parse("""(float[n, 3] x) => (y) {
        columns = ArgMax <axis = 1, keepdims = 0> (x)
        axes = ReduceMax (columns)
        y = ReduceSum (x, axes)
    }""")
    with pytest.raises(tenfold.Unsupported, match="input 'axes' depends on data"):
        tenfold.compile(model)
