"""Calls with PyTorch's tensors on a real CUDA device."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenfold
from formula_runs import whole
from gpu_kernels import HAND_PRODUCTS, check_half_product
from tenfold import ops, te

torch = pytest.importorskip("torch")
NO_GPU = "this processor has no CUDA device beside it"
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_GPU)]

WEIGHTS = whole(16, 16)


@functools.cache
def layers(device=0):
    """Two kernels, so that later calls replay a graph. Whole numbers keep every sum exact."""
    x = te.placeholder(("n", 16), "float32", "x")
    graph = tenfold.Graph([x], [ops.matmul(ops.matmul(x, WEIGHTS) % 3, WEIGHTS)])
    return tenfold.compile(graph, target="cuda", device=device)


@functools.cache
def adder(dtype):
    a, b = te.placeholder((8, 16), dtype), te.placeholder((8, 16), dtype)
    return tenfold.compile(tenfold.Graph([a, b], [a + b]), target="cuda")


def expected(x):
    return (x @ WEIGHTS % 3) @ WEIGHTS


def on_gpu(x):
    return torch.from_numpy(x).cuda()


def check(result, wanted):
    np.testing.assert_array_equal(torch.from_dlpack(result).float().cpu().numpy(), wanted)


def keep_busy():
    """Gives the current stream about 0.1 s of work."""
    torch.cuda._sleep(200_000_000)


def warm_up(model, *tensors):
    """Allocating and loading kernels may wait for the device, which would hide a race."""
    for _ in range(3):
        model(*tensors)
    torch.cuda._sleep(1)
    torch.full((8, 16), 0.0, device="cuda")
    torch.cuda.synchronize()


def test_an_input_is_dropped_and_another_stream_wants_its_memory():
    model, x, side = layers(), whole(8, 16), torch.cuda.Stream()
    with torch.cuda.stream(side):
        warm_up(model, on_gpu(x))
    tensor = on_gpu(x)
    address = tensor.data_ptr()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        keep_busy()
        result = model(tensor)
    del tensor
    others = [torch.full((8, 16), 500.0, device="cuda") for _ in range(16)]
    assert not side.query(), "the call waited"
    assert address not in [other.data_ptr() for other in others]
    with torch.cuda.stream(side):
        check(result, expected(x))


def test_held_inputs_neither_pile_up_nor_linger():
    model, x = layers(), on_gpu(whole(1024, 16))
    warm_up(model, x)
    time.sleep(0.3)
    before = torch.cuda.memory_allocated()
    keep_busy()
    for _ in range(200):
        model(x + 1)
        assert torch.cuda.memory_allocated() <= before + 64 * x.nbytes
    torch.cuda.synchronize()
    time.sleep(0.3)
    assert torch.cuda.memory_allocated() <= before


def test_inputs_are_released_while_a_graph_is_captured():
    model, x = layers(), on_gpu(whole(8, 16))
    warm_up(model, x)
    y, graph = x + 1, torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        model(x)
        graph.capture_begin()
        y.add_(1)
        time.sleep(0.25)
        graph.capture_end()
    graph.replay()
    assert torch.equal(y, x + 2)


def test_a_side_stream_orders_the_call_between_its_other_work():
    model, x = layers(), whole(8, 16)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = on_gpu(x)
        warm_up(model, tensor)
        keep_busy()
        result = model(tensor.add_(1))
        tensor.zero_()
    check(result, expected(x + 1))


def test_an_output_goes_to_another_call_beside_a_tensor_of_another_stream():
    model, add, x = layers(), adder("float32"), whole(8, 16)
    tensor = on_gpu(x)
    warm_up(add, model(tensor), tensor)
    check(model(model(tensor)), expected(expected(x)))
    first = model(tensor)
    with torch.cuda.stream(torch.cuda.Stream()):
        late = on_gpu(x)
        keep_busy()
        late.add_(1)
        results = add(first, late), add(late, first)
    for result in results:
        check(result, expected(x) + x + 1)


@pytest.mark.parametrize(
    "view",
    [
        lambda base: base[:16, :8].T,
        lambda base: base[::3, 3:19],
        lambda base: base.ravel()[1:129].reshape(8, 16),
        lambda base: base[2, :16].expand(8, 16),
        lambda base: base[:0, :16],
        lambda base: torch.complex(base, base).conj().imag[:8, :16],
        lambda base: base[:8, :16].clone().requires_grad_(),
    ],
)
def test_views(view):
    base = whole(20, 20)
    check(layers()(view(on_gpu(base))), expected(view(torch.from_numpy(base)).numpy(force=True)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves(dtype):
    x, y = whole(8, 16), whole(16, 8)
    result = adder(dtype)(on_gpu(x).to(getattr(torch, dtype)), on_gpu(y).to(getattr(torch, dtype)).T)
    assert torch.from_dlpack(result).dtype == getattr(torch, dtype)
    check(result, x + y.T)


def test_tensors_on_the_host_and_those_that_are_refused():
    add, x = adder("float32"), whole(8, 16)
    for on_host in x, torch.from_numpy(x), torch.from_numpy(x).pin_memory():
        check(add(on_host, on_gpu(x)), x + x)
    for bad in on_gpu(x).double(), on_gpu(x).to_sparse(), on_gpu(x).cfloat().conj():
        with pytest.raises(tenfold.InvalidInput):
            add(bad, on_gpu(x))


def test_a_bad_index_fails_its_own_call_only():
    table, ids = te.placeholder((5, 4), "float32", "table"), te.placeholder(("n",), "int64", "ids")
    model = tenfold.compile(tenfold.Graph([table, ids], [ops.take(table, ids, 0)]), target="cuda")
    data = whole(5, 4)
    for _ in range(3):
        with pytest.raises(tenfold.InvalidInput, match="index 5"):
            model(on_gpu(data), on_gpu(np.array([0, 5])))
        check(model(on_gpu(data), on_gpu(np.array([4, 1]))), data[[4, 1]])


def test_calls_from_several_threads():
    model = layers()

    def work(arrays):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [model(on_gpu(x)) for x in arrays]
            for result, x in zip(results, arrays, strict=True):
                check(result, expected(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [[whole(1 + i % 40, 16) for i in range(100)] for _ in range(4)]))


def test_a_device_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("this processor has only one CUDA device beside it")
    x = whole(8, 16)
    check(layers(device=1)(torch.from_numpy(x).to("cuda:1")), expected(x))


@pytest.mark.parametrize(("turned", "buffers"), HAND_PRODUCTS)
def test_tensor_cores_take_factors_that_lie_either_way(turned, buffers):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("this processor has no H100 beside it")
    check_half_product(turned, buffers)
