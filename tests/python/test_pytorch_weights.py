"""Under torch.compile, weights are packed once and are never stale.

Each write changes the last element alone.
"""

import copy
import ctypes
import gc
import io
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pytorch_runs import assert_close, compilations, log_lines, torch, whole  # noqa: F401

# ruff: noqa: F811

nn = torch.nn


@pytest.fixture
def model():
    return nn.Linear(32, 3)


@pytest.fixture
def hashed(monkeypatch):
    """The size of each weight that is read to see whether it has changed."""
    from tenfold import _compiler

    sizes, digest = [], _compiler.digest
    monkeypatch.setattr(_compiler, "digest", lambda data: sizes.append(data.size) or digest(data))
    return sizes


X = torch.ones(2, 32)


def bump(array):
    array[-1, -1] += 1


def bumped(weight):
    result = weight.detach().clone()
    bump(result)
    return result


def step(model, **options):
    model.weight.grad = bumped(torch.zeros(3, 32))
    torch.optim.Adam([model.weight], lr=0.5, **options).step()


def through_a_pointer(model):
    (ctypes.c_float * 96).from_address(model.weight.data_ptr())[-1] += 1


def after_sharing(model):
    model.share_memory()
    bump(model.weight.data)


WRITES = {
    "in place": lambda m: bump(m.weight),
    "data": lambda m: bump(m.weight.data),
    "numpy": lambda m: bump(m.weight.detach().numpy()),
    "dlpack": lambda m: bump(np.from_dlpack(m.weight.detach())),
    "pointer": through_a_pointer,
    "storage": lambda m: m.weight.untyped_storage().copy_(bumped(m.weight).untyped_storage()),
    "out": lambda m: torch.mul(bumped(m.weight), 1, out=m.weight.data),
    "new data": lambda m: setattr(m.weight, "data", bumped(m.weight)),
    "set": lambda m: m.weight.set_(bumped(m.weight)),
    "new parameter": lambda m: setattr(m, "weight", nn.Parameter(bumped(m.weight))),
    "load": lambda m: m.load_state_dict({"weight": bumped(m.weight)}, strict=False),
    "assign": lambda m: m.load_state_dict({"weight": bumped(m.weight)}, strict=False, assign=True),
    "optimizer": step,
    "foreach optimizer": lambda m: step(m, foreach=True),
    "fused optimizer": lambda m: step(m, fused=True),
    "shared memory": after_sharing,
}


def assert_follows(model, compiled, write, times=2):
    for _ in range(times):
        before = [compiled(X) for _ in range(3)][-1]
        write()
        assert not torch.allclose(before, model(X))
        assert_close(compiled(X), model(X))


@pytest.mark.parametrize("way", WRITES)
def test_a_write_is_seen(model, way, compilations):
    assert_follows(model, whole(model), lambda: WRITES[way](model))
    assert len(compilations[0].inputs) == 1


HANDLES = {
    "data": lambda w: w.data,
    "view": lambda w: w[1:],
    "numpy": lambda w: w.numpy(),
    "dlpack": np.from_dlpack,
    "dlpack of data": lambda w: np.from_dlpack(w.data),
    "tensor of an array": lambda w: torch.from_numpy(w.numpy()),
}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("kind", HANDLES)
def test_a_write_through_an_earlier_handle_is_seen(model, kind, is_first, hashed):
    compiled = whole(model.requires_grad_(False))
    if not is_first:
        compiled(X)
    handles = [HANDLES[kind](model.weight)]
    assert_follows(model, compiled, lambda: bump(handles[0]))
    handles.clear()
    compiled(X)
    hashed.clear()
    compiled(X)
    assert not hashed


@pytest.mark.parametrize("kind", ["array", "file"])
def test_memory_that_pytorch_does_not_own_is_an_input(model, kind, tmp_path, compilations):
    array = np.ones((3, 32), "f") if kind == "array" else np.memmap(tmp_path / "w", "f", "w+", shape=(3, 32))
    model.weight = nn.Parameter(torch.from_numpy(array))
    assert_follows(model, whole(model), lambda: bump(array))
    assert [len(graph.inputs) for graph in compilations] == [2]


def test_a_convolution_in_such_memory_is_packed_and_compared(compilations):
    array, model = np.ones((3, 2, 5), "f"), nn.Conv1d(2, 3, 5)
    model.weight = nn.Parameter(torch.from_numpy(array))
    assert_follows(model, whole(model), lambda: bump(array))
    assert [len(graph.inputs) for graph in compilations] == [1, 1, 1]


def test_threads_share_one_packing(model, compilations):
    def run(x):
        with torch.no_grad():
            return [compiled(x) for _ in range(20)][-1]

    compiled, batches = whole(model), list(torch.randn(8, 2, 32))
    run(batches[0])
    bump(model.weight.data)
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, batches)), list(map(model, batches)))
    assert len(compilations) == 2


def test_inference_tensors():
    with torch.inference_mode():
        model = nn.Linear(32, 3)
        assert_follows(model, whole(model), lambda: bump(model.weight))


def test_weights_that_are_views_of_one_tensor(model, hashed):
    flat = torch.randn(33, 3)
    model.weight, model.bias = nn.Parameter(flat[1:].t()), nn.Parameter(flat[0])
    del flat
    compiled = whole(model)
    assert_follows(model, compiled, lambda: bump(model.weight.data))
    hashed.clear()
    compiled(X)
    assert not hashed


def test_two_graphs_that_share_a_weight(model):
    first, second = whole(lambda x: model(x) + 1), whole(lambda x: model(x) * 2)
    for _ in range(2):
        for _ in range(2):
            assert_close((first(X), second(X)), (model(X) + 1, model(X) * 2))
        bump(model.weight.data)


def test_reading_weights_packs_nothing_again(model, compilations, hashed):
    compiled, address = whole(model), model.weight.data_ptr()
    for read in (lambda: torch.save(model.state_dict(), io.BytesIO()), model.weight.detach().numpy, list):
        read()
        assert_close(compiled(X), model(X))
    del read
    compiled(X)
    hashed.clear()
    compiled(X)
    assert (len(compilations), hashed, model.weight.data_ptr()) == (1, [], address)


def test_modules_of_one_class_have_a_packing_each(model, compilations):
    models = [copy.deepcopy(model) for _ in range(5)]
    for place, each in enumerate(models):
        each.weight += place
    run = whole(lambda module, x: module(x))
    for each in models * 2:
        assert_close(run(each, X), each(X))
    assert [len(graph.inputs) for graph in compilations] == [1] * 5
    storage = weakref.ref(models.pop(2).weight.untyped_storage())
    gc.collect()
    assert storage() is None


@pytest.mark.parametrize(("way", "inputs"), [("data", 2), ("new parameter", 3)])
def test_a_weight_that_keeps_changing_becomes_an_input(model, way, inputs, compilations):
    assert_follows(model, whole(model), lambda: WRITES[way](model), times=7)
    assert len(compilations) <= 5 and len(compilations[-1].inputs) == inputs


def test_a_weight_that_changes_seldom_stays_packed(model, compilations):
    compiled = whole(model)
    for _ in range(5):
        bump(model.weight.data)
        assert_close([compiled(X) for _ in range(100)][-1], model(X))
    assert [len(graph.inputs) for graph in compilations] == [1] * 5


def test_a_slow_case_is_logged(caplog):
    model = nn.Sequential(nn.Linear(32, 10_000), nn.Linear(10_000, 32))
    model[0].weight.data = torch.from_numpy(np.ones((10_000, 32), "f") / 1000)
    held, compiled = model[1].state_dict(), whole(model)
    for _ in range(2):
        assert_close(compiled(X), model(X))
    foreign, shared = log_lines(caplog)
    assert "1 weights lie in memory that PyTorch does not own" in foreign
    assert f"{len(held)} weights are also held" in shared
