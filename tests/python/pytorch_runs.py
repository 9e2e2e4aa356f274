"""What the tests of the PyTorch front end share."""

import pytest

import tenfold

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    """The graphs that the back end compiles, without gradients and with no memory of other tests."""
    from tenfold.pytorch import compiled

    graphs = []
    monkeypatch.setattr(
        compiled,
        "compile",
        lambda graph, **options: graphs.append(graph) or tenfold.compile(graph, **options),
    )
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield graphs


def whole(function, **options):
    return torch.compile(function, backend="tenfold", fullgraph=True, options={"fallback": False}, **options)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_stride=True, equal_nan=True)


def log_lines(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "tenfold"]
