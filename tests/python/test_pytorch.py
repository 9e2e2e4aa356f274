"""The PyTorch front end against eager mode."""

import numpy as np
import pytest

import tenfold

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    """The graphs that the back end compiles, in inference mode and with no memory of other tests."""
    from tenfold.pytorch import backend

    graphs = []
    monkeypatch.setattr(backend, "compile", lambda graph: graphs.append(graph) or tenfold.compile(graph))
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield graphs


def whole(function, **options):
    return torch.compile(function, backend="tenfold", fullgraph=True, options={"fallback": False}, **options)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_stride=True)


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
    with pytest.raises(tenfold.InvalidInput, match="out of range"):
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
        return layer(x), layer.self_attn(x, x, x, need_weights=False)[0]

    assert_close(whole(function)(x), function(x))


def test_changed_weights_are_never_stale(compilations):
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    compiled, optimizer = whole(model), torch.optim.Adam(model.parameters(), lr=0.5, fused=True)
    model.weight.grad = torch.ones(3, 4)
    changes = [lambda: None, optimizer.step, lambda: model.weight.data.mul_(2)]
    changes += [lambda: model.load_state_dict(nn.Linear(4, 3).state_dict())] * 3
    for change in changes:
        change()
        assert_close(compiled(x), model(x))
    assert [len(graph.inputs) for graph in compilations] == [1, 1, 1, 3]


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
        )

    x, counts = torch.randn(4, 6), torch.arange(48, dtype=torch.int32).view(6, 8).t()[::2]
    ours, theirs = x.clone(), x.clone()
    results = whole(function)(ours, counts)
    assert_close(results, function(theirs, counts))
    assert_close(ours, theirs)
    assert results[0].data_ptr() == ours.data_ptr()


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
    lines = [record.getMessage() for record in caplog.records if record.name == "tenfold"]
    assert lines == ["tenfold: running in eager mode: aten.lgamma.default, aten.cummax.default"]
    assert len(compilations) == 2
    torch.compiler.reset()
    with pytest.raises(Exception, match=r"not supported: aten\.lgamma"):
        whole(function)(x)


def test_gradients_come_from_eager_mode():
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    with torch.enable_grad():
        torch.compile(model, backend="tenfold")(x).sum().backward()
    assert_close(model.weight.grad, x.sum(0).expand(3, 4).contiguous())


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


def test_an_exported_program_lists_all_that_is_missing():
    class Odd(nn.Module):
        def forward(self, x):
            return x.lgamma() + x.digamma()

    with pytest.raises(tenfold.Unsupported, match=r"aten\.lgamma\.default, aten\.digamma\.default"):
        tenfold.compile(torch.export.export(Odd(), (torch.ones(2),)))
