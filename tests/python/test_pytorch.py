"""The PyTorch front end against eager mode."""

import copy
import io
import math
from functools import partial

import numpy as np
import pytest

import tenfold
from pytorch_runs import assert_close, compilations, log_lines, torch, whole  # noqa: F401

# ruff: noqa: F811

nn, F = torch.nn, torch.nn.functional


def convolutional():
    layers = [
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8),
    ]
    model = nn.Sequential(*layers, nn.Hardswish(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 5))
    model(torch.randn(4, 3, 14, 14))
    return model.eval()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.qkv = nn.Embedding(20, 16), nn.LayerNorm(16), nn.Linear(16, 48)

    def forward(self, ids):
        x = self.embed(ids)
        q, k, v = self.qkv(self.norm(x)).view(*ids.shape, 3, 2, 8).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, (ids > 4)[:, None, None])
        return x + F.gelu(attended.transpose(1, 2).reshape(x.shape)) / ids.shape[1]


def test_a_convolutional_network_packs_its_weights(compilations):
    model, x = convolutional(), torch.randn(2, 3, 14, 14)
    compiled = whole(model)
    for _ in range(2):
        assert_close(compiled(x), model(x))
    assert [len(graph.inputs) for graph in compilations] == [1]


def test_dynamic_dimensions_compile_once(compilations):
    model = Block().eval()
    compiled = whole(model, dynamic=True)
    for shape in [(3, 7), (5, 2), (2, 33)]:
        ids = torch.randint(20, shape)
        ids[0] = 1  # No key is visible.
        assert_close(compiled(ids), model(ids))
    assert len(compilations) == 1
    with pytest.raises(tenfold.InvalidInput, match=r"index -\d is out of range"):
        compiled(ids - 5)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_the_fused_layers_of_torch_nn(options):
    layer, x = (
        nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **options).eval(),
        torch.randn(2, 5, 16),
    )
    for parameter in layer.parameters():
        parameter.normal_(std=0.3)

    def function(x):
        hidden = torch.arange(5) > torch.tensor([[2], [4]])
        return layer(x), layer(x, src_key_padding_mask=hidden), layer.self_attn(x, x, x, hidden)

    assert_close(whole(function)(x), function(x))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "batch_first": True}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True}),
        (nn.RNN, {"bias": False, "nonlinearity": "relu"}),
    ],
)
def test_recurrent_layers_stay_whole(kind, options, compilations):
    layer, x = kind(4, 6, **options).eval(), torch.randn(3, 5, 4)

    def function(x):
        return layer(x, layer(x)[1])

    assert_close(whole(function)(x), function(x))
    assert kind.__name__.lower() in [node.op for node in compilations[0].nodes]
    exported = tenfold.compile(torch.export.export(layer, (x,)))
    np.testing.assert_allclose(exported(x)[0], layer(x)[0], atol=1e-5)


def memory_of(tensors):
    """For each tensor, the first that shares its storage."""
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [addresses.index(address) for address in addresses]


def views_of_an_input(x):
    return x[1:, ::2], x[2], x.t(), x.detach(), x, x.clone(), x.clone()


def views_of_a_result(x):
    y = x * 2
    return y[1:, ::2], y[2], y.view(-1), y, *y.split(2, 1), (x + 1)[:, 1], (x - 1)[:1].expand(3, -1)


def views_of_a_changed_input(x):
    x[1].zero_()
    x.t()[::2].add_(x.t()[1::2])
    return x[1:, 1:], x.diagonal().neg_(), x.sum()


def views_in_eager_mode(x):
    y = x.exp()
    return y[1:3].as_strided((2, 2), (1, 3), 1) + 1, y[:, ::2].lgamma().t(), y[1]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function", [views_of_an_input, views_of_a_result, views_of_a_changed_input, views_in_eager_mode]
)
def test_results_alias_as_in_eager_mode(function, dynamic):
    compiled = torch.compile(function, backend="tenfold", dynamic=dynamic)
    for cut in (lambda base: base[:4], lambda base: base[1:, ::2]):
        ours = torch.randn(5, 6 if cut(torch.ones(5, 6)).is_contiguous() else 12)
        theirs = ours.clone()
        actual, expected = [ours, *compiled(cut(ours))], [theirs, *function(cut(theirs))]
        assert_close(actual, expected)
        assert memory_of(actual) == memory_of(expected)


def test_arguments_that_overlap():
    def function(a, b):
        a.mul_(2)
        return a[1:] + b

    ours, theirs = torch.arange(5.0), torch.arange(5.0)
    assert_close((whole(function)(ours, ours[1:]), ours), (function(theirs, theirs[1:]), theirs))


def test_channels_last_crosses_as_it_lies(compilations):
    model = convolutional()[:5].to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 14, 10).to(memory_format=torch.channels_last)
    assert_close(whole(model)(x), model(x))
    assert [tensor.shape for tensor in compilations[0].inputs] == [(2, 14, 10, 3)]
    x.resize_(10_000)


def test_training_mode_updates_its_buffers():
    ours, theirs, x = nn.BatchNorm2d(3), nn.BatchNorm2d(3), torch.randn(4, 3, 5, 5)
    compiled = whole(ours)
    for _ in range(2):
        assert_close((compiled(x), ours.state_dict()), (theirs(x), theirs.state_dict()))


def test_arithmetic_on_sizes_compiles_once(compilations):
    def function(x, shift):
        rows, columns = x.shape
        steps = torch.arange(rows)
        return x / math.sqrt(columns) * (rows / columns) + shift, steps < rows - 2, steps + shift, rows * 2

    compiled = whole(function, dynamic=True)
    for shape, shift in [((4, 3), 5), ((9, 7), -2)]:
        x = torch.randn(shape)
        assert_close(compiled(x, shift), function(x, shift))
    assert len(compilations) == 1


def test_mutation_views_strides_and_promotion():
    def function(x, counts):
        x[1:, ::2] += counts[1:, ::2] / 2
        return (
            x.t(),
            x.t() * 2,
            counts * 0.5,
            counts // -2,
            counts + torch.tensor(1),
            x.bfloat16() > 1,
            x.bfloat16(),
            counts.sum(),
            (counts * -7.5).to(torch.uint8),
            (x > 0) * (x < 1) + (counts > 9),
        )

    x, counts = torch.randn(4, 6), torch.arange(48, dtype=torch.int32).view(6, 8).t()[::2]
    ours, theirs = x.clone(), x.clone()
    results = whole(function)(ours, counts)
    assert_close(results, function(theirs, counts))
    assert_close(ours, theirs)
    assert results[0].data_ptr() == ours.data_ptr()


@pytest.mark.parametrize(("scale", "mode"), [(2.0, "nearest"), (0.5, "nearest"), (1.5, "bilinear")])
def test_resizing_compiles_once(scale, mode, compilations):
    def function(x):
        return F.interpolate(x, scale_factor=scale, mode=mode)

    compiled = whole(function, dynamic=True)
    for x in (torch.randn(2, 3, 5, 7), torch.randn(2, 3, 8, 11)):
        assert_close(compiled(x), function(x))
    assert len(compilations) == 1


def test_assertions_are_kept():
    compiled = whole(lambda ids: F.one_hot(ids, 3))
    assert compiled(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(tenfold.InvalidInput, match="smaller than num_classes"):
        compiled(torch.tensor([3, 0]))


def test_python_numbers(compilations):
    def function(x, scale, count):
        return x[:count] * scale > 300

    compiled, x = whole(function, dynamic=True), torch.arange(9.0)
    for scale, count in [(100.0, 5), (70.5, 7)]:
        assert_close(compiled(x, scale, count), function(x, scale, count))
    assert len(compilations) == 1
    small = torch.tensor([1, 100], dtype=torch.uint8)
    assert_close(torch.compile(lambda x: x > 300, backend="tenfold")(small), small > 300)


def test_an_unsupported_operator_runs_in_eager_mode(compilations, caplog):
    def function(x):
        values, places = torch.cummax(torch.lgamma(x.exp()), 1)
        return values + places * x

    x = torch.randn(3, 4)
    assert_close(torch.compile(function, backend="tenfold", dynamic=True)(x), function(x))
    assert log_lines(caplog) == ["tenfold: running in eager mode: aten.lgamma.default, aten.cummax.default"]
    assert len(compilations) == 2
    torch.compiler.reset()
    with pytest.raises(Exception, match=r"not supported: aten\.lgamma"):
        whole(function)(x)


def test_random_numbers_come_from_eager_mode_in_order():
    def function(x):
        return F.dropout(x + torch.rand(4, 3).exp()) * torch.randn(3)

    results = []
    for run in (torch.compile(function, backend="tenfold"), function):
        torch.manual_seed(1)
        results.append(run(torch.ones(4, 3)))
    assert_close(*results)


def test_gradients_come_from_eager_mode(caplog, compilations):
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    compiled = torch.compile(model, backend="tenfold")
    compiled(x)
    with torch.enable_grad():
        compiled(x).sum().backward()
        assert_close(model.weight.grad, x.sum(0).expand(3, 4).contiguous())
        assert len(log_lines(caplog)) == 1 and "needs gradients" in log_lines(caplog)[0]
        assert_close(whole(torch.no_grad()(lambda x: model(x) + 1))(x), model(x).detach() + 1)
        with pytest.raises(Exception, match="gradients are not supported"):
            whole(lambda x: model(x) * 2)(x)
    assert len(compilations) == 2


def test_gradients_of_a_write_and_of_an_inner_block():
    def write(out, weight):
        out += weight * 3

    def inner(weight):
        with torch.enable_grad():
            return (weight * weight).sum()

    weight, out = torch.ones(2, requires_grad=True), torch.zeros(2)
    torch.compile(inner, backend="tenfold")(weight).backward()
    with torch.enable_grad():
        torch.compile(write, backend="tenfold")(out, weight)
        out.sum().backward()
    assert weight.grad.tolist() == [5, 5]


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="no option 'freezing': choose from fallback"):
        torch.compile(torch.sin, backend="tenfold", options={"freezing": True})(torch.ones(2))


def test_an_exported_program_refuses_sizes_that_it_was_not_traced_for():
    class Branching(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] > 4 else x

    program = torch.export.export(
        Branching(), (torch.ones(6),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    model = tenfold.compile(program)
    assert model(torch.ones(5)).tolist() == [2] * 5
    with pytest.raises(tenfold.InvalidInput, match="sizes at least 5 on axis 0, not 4"):
        model(torch.ones(4))


def test_an_exported_program_becomes_an_artifact(tmp_path):
    model, dynamic = Block().eval(), torch.export.Dim.DYNAMIC
    program = torch.export.export(
        model, (torch.randint(20, (3, 7)),), dynamic_shapes=[{0: dynamic, 1: dynamic}]
    )
    tenfold.compile(program).save(tmp_path / "block.tenfold")
    loaded = tenfold.load(tmp_path / "block.tenfold")
    for shape in [(2, 9), (1, 1)]:
        ids = torch.randint(20, shape)
        np.testing.assert_allclose(loaded(ids=ids), model(ids), atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_an_exported_program_resizes(mode):
    layer, x = nn.Upsample(scale_factor=1.5, mode=mode), torch.randn(1, 2, 5, 6)
    np.testing.assert_allclose(tenfold.compile(torch.export.export(layer, (x,)))(x), layer(x), atol=1e-5)


def test_an_exported_program_lists_all_that_is_missing():
    class Odd(nn.Module):
        def forward(self, x):
            return x.lgamma() + x.digamma()

    with pytest.raises(tenfold.Unsupported, match=r"aten\.lgamma\.default, aten\.digamma\.default"):
        tenfold.compile(torch.export.export(Odd(), (torch.ones(2),)))


class Function(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def saved_and_loaded(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue()))


Dim = torch.export.Dim
HALF = Dim("half")


@pytest.mark.parametrize("way", ["plain", "strict", "loaded"])
@pytest.mark.parametrize(
    ("function", "dims", "good", "bad"),
    [
        (lambda x, y: x * 2 if x.numel() % 4 else x, [Dim.AUTO] * 2, (7, 3), (12, 3)),
        (
            lambda x, y: x * 2 if x.numel() > y.numel() or y.numel() == 9 else x,
            [Dim.AUTO] * 2,
            (4, 3),
            (3, 4),
        ),
        (lambda x, y: x * 2 if x.numel() / y.numel() > 1.5 else x, [Dim.AUTO] * 2, (8, 5), (6, 4)),
        (lambda x, y: x * 2 if y.numel() < 8 else x, [Dim.AUTO] * 2, (3, 7), (3, 8)),
        (lambda x, y: x * 2 if x.numel() == y.numel() + 4 else x, [Dim.AUTO] * 2, (7, 3), (8, 3)),
        (lambda x, y: x * 2 if x.numel() % 2 == 0 else x, [2 * HALF, Dim.AUTO], (6, 4), (7, 4)),
        (
            lambda x, y: x * 2 if torch.sym_max(x.numel(), y.numel()) % 2 == 0 else x,
            [Dim.AUTO] * 2,
            (3, 4),
            (4, 5),
        ),
        (lambda x, y: x * 2, [HALF + 4, HALF], (14, 10), (14, 9)),
    ],
)
def test_an_exported_program_checks_its_guards(function, dims, good, bad, way):
    examples, shapes = (torch.ones(10), torch.ones(6)), [{0: dim} for dim in dims]
    program = torch.export.export(Function(function), examples, dynamic_shapes=shapes, strict=way == "strict")
    model = tenfold.compile(saved_and_loaded(program) if way == "loaded" else program)
    assert model(*map(torch.ones, good)).tolist() == [2] * good[0]
    with pytest.raises(tenfold.InvalidInput, match="it was exported for sizes"):
        model(*map(torch.ones, bad))


def test_guards_on_nested_and_named_inputs():
    def function(pair, *more, named):
        return pair["x"][1] * (2 if pair["x"][1].numel() > more[0].numel() > named.numel() else 3)

    args, kwargs = ({"x": [4, torch.ones(9)]}, torch.ones(7)), {"named": torch.ones(5)}
    shapes = torch.export.ShapesCollection()
    for tensor in (args[0]["x"][1], args[1], kwargs["named"]):
        shapes[tensor] = {0: Dim.AUTO}
    program = torch.export.export(Function(function), args, kwargs, dynamic_shapes=shapes)
    model = tenfold.compile(tenfold.Graph.from_json(tenfold.Graph.from_onnx(program).to_json()))
    assert model(*map(torch.ones, (6, 5, 4))).tolist() == [2] * 6
    for sizes in [(6, 6, 4), (6, 5, 5)]:
        with pytest.raises(tenfold.InvalidInput, match="it was exported for sizes"):
            model(*map(torch.ones, sizes))


def test_an_offset_of_as_strided_counts_from_the_storage():
    def function(x):
        return x[1:].as_strided((2, 2), (1, 2), 4) * 2, x.as_strided((2,), (3,)) + x.exp().as_strided(
            (2,), (2,), 1
        )

    compiled, base = torch.compile(function, backend="tenfold"), torch.arange(20.0)
    for x in (base[:10], base[2:12]):
        assert_close(compiled(x), function(x))
    with pytest.raises(tenfold.Unsupported, match="an offset into the storage of an input"):
        tenfold.compile(torch.export.export(Function(function), (base,)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_lstm_under_autocast_gives_bfloat16(dtype):
    """Eager mode can run this only on processors that have bfloat16."""
    layer, x = nn.LSTM(8, 4), torch.randn(3, 2, 8, dtype=dtype)
    expected = layer(x.float())[0].bfloat16()
    with torch.autocast("cpu"):
        torch.testing.assert_close(whole(lambda x: layer(x))(x)[0], expected)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_recurrent_layers_under_autocast(kind, dtype, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    layer, x = kind(8, 4), torch.randn(3, 2, 8, dtype=dtype)
    with torch.autocast("cpu"):
        torch.testing.assert_close(whole(lambda x: layer(x))(x), layer(x), atol=0.03, rtol=0.03)


def test_data_that_is_assigned_in_forward():
    class Shrinking(nn.Linear):
        def forward(self, x):
            self.weight.data = self.weight.data / 2
            return super().forward(x.mul_(3))

    theirs, x = Shrinking(8, 8), torch.randn(3, 8)
    ours, y = copy.deepcopy(theirs), x.clone()
    compiled = torch.compile(ours, backend="tenfold")
    for _ in range(3):
        assert_close((compiled(y), y, ours.weight), (theirs(x), x, theirs.weight))


@pytest.mark.parametrize(
    ("mode", "shape", "scale", "layout"),
    [
        ("linear", (1, 2, 4), 1.2, None),
        ("bilinear", (1, 2, 4, 5), (1.2, 1.5), None),
        ("trilinear", (1, 2, 4, 5, 3), (1.5, 1.1, 2.2), None),
        ("bicubic", (1, 2, 4, 5), (1.2, 1.5), None),
        ("nearest", (1, 2, 4, 4), (1.2, 2.2), None),
        ("nearest", (1, 2, 4, 100), (1.2, 1.5), None),
        ("nearest", (1, 4, 4, 100), (1.2, 1.5), torch.channels_last),
        ("nearest", (1, 4, 4, 4, 4), (1.2, 1.5, 2.2), torch.channels_last_3d),
        ("nearest-exact", (1, 2, 4, 5), (1.2, 1.5), None),
    ],
)
def test_a_scale_that_leaves_an_axis_its_size(mode, shape, scale, layout):
    layer, x = nn.Upsample(scale_factor=scale, mode=mode), torch.randn(shape).to(memory_format=layout)
    assert_close(whole(layer)(x), layer(x))
    np.testing.assert_allclose(tenfold.compile(torch.export.export(layer, (x,)))(x), layer(x), atol=1e-5)


@pytest.mark.parametrize(
    "divide", [torch.floor_divide, torch.remainder, torch.fmod, partial(torch.div, rounding_mode="trunc")]
)
def test_integer_division_by_zero_fails_the_call(divide):
    compiled, a, b = whole(lambda a, b: divide(a, b)), torch.tensor([7, -7]), torch.tensor([2, 0])
    for operands in [(a, b + 1), (a.float(), b), (a[:0], b[1:])]:
        assert_close(compiled(*operands), divide(*operands))
    for zero in (b, 0):
        with pytest.raises(tenfold.InvalidInput, match="integer division by zero"):
            compiled(a, zero)


def test_a_python_number_divided_by_zero_fails_the_call():
    compiled = whole(lambda x, n: x + 7 // n, dynamic=True)
    assert compiled(torch.ones(2), 3).tolist() == [3, 3]
    with pytest.raises(tenfold.InvalidInput, match="division by zero"):
        compiled(torch.ones(2), 0)


def test_logarithms_are_exact_at_powers():
    powers = torch.arange(16, dtype=torch.float64)
    assert whole(lambda x: x.log10())(10**powers).equal(powers)
    assert whole(lambda x: x.log2())(2 ** powers.float()).equal(powers.float())
