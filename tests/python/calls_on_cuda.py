"""Kernels, tensors, streams and graphs on CUDA. test_cuda.py runs these with the mock for a driver."""

import ctypes
import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same, whole
from gpu_kernels import HAND_PRODUCTS, KERNELS, check_half_product
from mock_cuda import PlainTensor, Tensor, call, calls, driver, new_stream, on_stream, to_numpy
from tenfold import ops, te

WEIGHTS = whole(16, 16)
COPIES_AND_WAITS = [f"cuMemcpy{way}Async_v2" for way in ("HtoD", "DtoH", "DtoD")] + [
    "cuStreamSynchronize",
    "cuCtxSynchronize",
    "cuEventSynchronize",
    "cuMemAlloc_v2",
]


def layers(rows=8, **options):
    """Two kernels, with a buffer between them."""
    x = te.placeholder((rows, 16), "float32", "x")
    graph = tenfold.Graph([x], [ops.matmul(ops.matmul(x, WEIGHTS) % 3, WEIGHTS)])
    return tenfold.compile(graph, **{"target": "cuda"} | options)


def expected(x):
    return (x @ WEIGHTS % 3) @ WEIGHTS


def made_by(action, functions):
    before = list(map(calls, functions))
    return action(), {name: calls(name) - count for name, count in zip(functions, before, strict=True)}


@pytest.fixture(autouse=True)
def _the_callers_context_comes_back():
    yield
    assert driver().mock_context_depth() == 0


@pytest.mark.parametrize("name", KERNELS)
def test_each_kind_of_kernel(name):
    KERNELS[name].check(target="cuda")


@pytest.mark.parametrize(("turned", "buffers"), HAND_PRODUCTS)
def test_tensor_cores_take_factors_that_lie_either_way(turned, buffers):
    check_half_product(turned, buffers)


def test_tensor_cores_of_a_later_generation():
    check_half_product((False, False), 4, target="cuda-sm90", device=2)


@pytest.mark.parametrize("name", ["half_matmul", "half_convolution"])
def test_tensor_cores_of_the_generation_before(name):
    KERNELS[name].check(target="cuda-sm80")


def test_a_fixed_model_is_one_graph_launch_with_no_copy_and_no_wait():
    model = layers()
    arrays = [whole(8, 16) for _ in range(4)]
    with on_stream(new_stream()):
        tensors = list(map(Tensor, arrays))
        list(map(model, tensors))
        watched = [*COPIES_AND_WAITS, "cuLaunchKernel", "cuGraphInstantiateWithFlags", "cuGraphLaunch"]
        results, made = made_by(lambda: list(map(model, tensors)), watched)
        assert made == dict.fromkeys(watched, 0) | {"cuGraphLaunch": 4}
        assert_same(list(map(to_numpy, results)), list(map(expected, arrays)))
    assert (results[0].shape, results[0].dtype) == ((8, 16), np.float32)
    assert repr(results[0]) == "<tenfold.DeviceArray float32[8, 16] on GPU 0>"


def test_a_graph_is_updated_only_where_something_moved():
    model, x = layers(), Tensor(whole(8, 16))
    for _ in range(3):
        model(x)
    update = "cuGraphExecKernelNodeSetParams_v2"
    assert made_by(lambda: model(x).shape, [update])[1] == {update: 0}
    assert made_by(lambda: model(Tensor(whole(8, 16))), [update])[1] == {update: 1}


def test_sizes_change_under_a_graph():
    model = layers("n")
    arrays = [whole(n, 16) for n in (3, 3, 3, 200, 0, 1, 200, 3)]
    results = [model(Tensor(x)) for x in arrays]
    assert_same(list(map(to_numpy, results)), list(map(expected, arrays)))


def test_calls_on_different_streams_share_a_workspace_in_turn():
    model, streams, arrays = layers(), [new_stream(), new_stream(), None], [whole(8, 16) for _ in range(3)]
    results = []
    for stream, x in zip(streams, arrays, strict=True):
        with on_stream(stream):
            result, made = made_by(lambda x=x: model(Tensor(x)), ["cuStreamWaitEvent"])
            assert made["cuStreamWaitEvent"] == (1 if results else 0)
            results.append(result)
    assert_same(model(arrays[0]), expected(arrays[0]))
    with on_stream(new_stream()):
        assert_same(list(map(to_numpy, results)), list(map(expected, arrays)))


def test_an_output_is_not_reused_while_another_stream_may_read_it():
    model, x, y = layers(), whole(8, 16), whole(8, 16)
    other = layers()
    with on_stream(new_stream()):
        first = model(Tensor(x))
    with on_stream(new_stream()):
        assert_same(to_numpy(first), expected(x))
    frees = calls("cuMemFree_v2")
    del first
    assert calls("cuMemFree_v2") == frees + 1
    with on_stream(new_stream()):
        assert_same(to_numpy(other(model(Tensor(y)))), expected(expected(y)))


def test_other_threads_go_on_while_a_shared_output_is_freed():
    model, x, finished = layers(), Tensor(whole(8, 16)), []
    with on_stream(new_stream()):
        shared = model(x)
    to_numpy(shared)

    @ctypes.CFUNCTYPE(None)
    def call_from_another_thread():
        (thread := threading.Thread(target=model, args=[x])).start()
        thread.join(5)
        finished.append(not thread.is_alive())

    driver().mock_before_waiting_for_context(call_from_another_thread)
    del shared
    driver().mock_before_waiting_for_context(None)
    assert finished == [True]


def test_compiling_needs_no_context():
    program = "import calls_on_cuda as c; c.layers(); assert c.calls('cuDevicePrimaryCtxRetain') == 0"
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent, check=True)


@pytest.mark.parametrize("kind", [Tensor, PlainTensor])
def test_an_input_is_held_until_it_has_been_read_and_no_longer(kind):
    x = whole(8, 16)
    model, tensor = layers(), kind(x, temporary=True)
    call("cuStreamSynchronize", None)
    result = model(tensor)
    time.sleep(0.25)
    assert tensor.exports == 1
    assert_same(to_numpy(result), expected(x))
    deadline = time.monotonic() + 10
    while tensor.exports and time.monotonic() < deadline:
        time.sleep(0.01)
    assert tensor.exports == 0


def test_the_next_call_releases_inputs_and_reuses_their_event():
    model, x = layers(), Tensor(whole(8, 16))

    def loop():
        for _ in range(5):
            to_numpy(model(x))
            assert x.exports <= 1

    loop()
    assert made_by(loop, ["cuEventCreate"])[1] == {"cuEventCreate": 0}


def test_held_inputs_do_not_pile_up():
    model, other, x = layers(), layers(), whole(8, 16)
    model(x)  # Opening a device waits for all streams.
    with on_stream(new_stream()):
        other(elsewhere := Tensor(x))
    with on_stream(new_stream()):
        tensor = Tensor(x)
        for _ in range(100):
            model(tensor)
    assert (tensor.exports, elsewhere.exports) == (64, 1)


def test_large_inputs_are_held_for_two_calls():
    x, y = te.placeholder((2**28,), "float32"), te.placeholder((8,), "float32")
    model = tenfold.compile(tenfold.Graph([x, y], [-y]), target="cuda")
    with on_stream(new_stream()):
        large = Tensor(whole(1))
        large.view = np.lib.stride_tricks.as_strided(large.base, (2**28,), (4,))  # Nothing reads it.
        for _ in range(5):
            model(large, Tensor(whole(8)))
    assert large.exports == 2


def test_threads_hold_inputs_together():
    model, arrays = layers(), [whole(8, 16) for _ in range(200)]
    tensors = [Tensor(x, temporary=True) for x in arrays]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, tensors))
    assert_same(list(map(to_numpy, results)), list(map(expected, arrays)))


def test_a_call_waits_for_the_stream_of_each_input():
    a, b = te.placeholder((8, 16), "float32"), te.placeholder((8, 16), "float32")
    add, x = tenfold.compile(tenfold.Graph([a, b], [a + b]), target="cuda"), whole(8, 16)
    with on_stream(new_stream()):
        first = layers()(Tensor(x))
    with on_stream(new_stream()):
        result = add(first, Tensor(x))
    assert_same(to_numpy(result), expected(x) + x)


def test_pytorchs_tensors_on_the_host():
    model, x = layers(), whole(8, 16)
    torch = pytest.importorskip("torch")  # Only now, since it loads the real NVRTC.
    negated = torch.complex(torch.tensor(x), torch.tensor(-x)).conj().imag
    for tensor in torch.tensor(x), torch.tensor(x, requires_grad=True), negated:
        assert_same(model(tensor), expected(x))
    for tensor in torch.tensor(x).to_sparse(), torch.tensor(x, dtype=torch.cfloat).conj():
        with pytest.raises(tenfold.InvalidInput):
            model(tensor)


def test_a_library_that_names_no_stream_gets_the_default_one():
    x = whole(8, 16)
    with on_stream(new_stream()):
        result = layers()(PlainTensor(x))
    result, made = made_by(lambda: to_numpy(result), ["cuStreamWaitEvent"])
    assert made == {"cuStreamWaitEvent": 0}
    assert_same(result, expected(x))


@pytest.mark.parametrize(
    "view",
    [
        lambda base: base[:16, :8].T,
        lambda base: base[14::-2, 3:19],
        lambda base: base.ravel()[1:129].reshape(8, 16),
        lambda base: np.broadcast_to(base[2, :16], (8, 16)),
    ],
)
def test_strided_and_unaligned_inputs(view):
    base = whole(20, 20)
    assert_same(to_numpy(layers()(Tensor(base, view))), expected(view(base)))


def test_inputs_on_the_host_beside_those_on_the_device_and_a_bad_index():
    table, ids = te.placeholder((5, 4), "float32", "table"), te.placeholder(("n",), "int64", "ids")
    model = tenfold.compile(tenfold.Graph([table, ids], [ops.take(table, ids, 0)]), target="cuda")
    data = whole(5, 4)
    for make in np.array, lambda values: Tensor(np.array(values)):
        with pytest.raises(tenfold.InvalidInput, match="index 5"):
            model(Tensor(data), make([0, 5]))
        assert_same(
            to_numpy(model.run({"ids": make([4, 1]), "table": Tensor(data)})["output0"]), data[[4, 1]]
        )


def test_devices():
    x = whole(8, 16)
    result = layers(device=1)(Tensor(x, device=1))
    assert result.__dlpack_device__() == (2, 1)
    assert_same(to_numpy(result), expected(x))
    with pytest.raises(tenfold.InvalidInput, match="an input is on GPU 1, but the model is on GPU 0"):
        layers()(Tensor(x, device=1))
    with pytest.raises(tenfold.InvalidInput, match="has type float64"):
        layers()(Tensor(x.astype("float64")))
    with pytest.raises(BufferError):
        result.__dlpack__(copy=True)


def test_an_older_generation_runs_from_its_ptx_and_a_newer_one_is_refused():
    x = whole(8, 16)
    assert_same(layers(target="cuda-sm80")(x), expected(x))
    with pytest.raises(tenfold.Unsupported, match=r"no kernel image.*compile for cuda-sm90"):
        layers(target="cuda-sm100")(x)


def test_shared_memory_beyond_48_kb_is_asked_for(monkeypatch):
    check_half_product((False, False), 4)
    monkeypatch.setenv("MOCK_CUDA_SHARED_BYTES", str(64 << 10))
    with pytest.raises(tenfold.Unsupported, match=r"needs 81920 bytes of shared memory.* 65536"):
        check_half_product((False, False), 4)


def test_unloading_frees_everything_but_waits_for_work_in_flight():
    def use():
        model = layers()
        return [model(tensor) for _ in range(3)][-1]

    x = whole(8, 16)
    tensor = Tensor(x)
    use()
    gc.collect()
    before = driver().mock_objects()
    assert_same(to_numpy(use()), expected(x))
    assert driver().mock_objects() == before


def test_kept_outputs_make_room(monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_BYTES", str(3 << 20))
    x = te.placeholder(("n", 0), "float32")
    model = tenfold.compile(tenfold.Graph([x], [ops.sum(x, 1)]), target="cuda")
    for megabytes in 1, 1.25, 1.5:
        count = int(megabytes * 2**18)
        assert model(Tensor(np.empty((count, 0), "float32"))).shape == (count,)
