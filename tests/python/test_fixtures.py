"""Files of each format, which every later version must open. Never make them again."""

from pathlib import Path

import numpy as np
import pytest

import tenfold

FOLDER = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("format1.tenfold", tenfold.load),
        pytest.param("format2.tenfold", tenfold.load, marks=pytest.mark.gpu),
        ("format4.tenfold", tenfold.load),
        ("format1.json", tenfold.compile),
        ("format1-expanded.json", tenfold.compile),
    ],
)
def test_still_runs(name, opener, request):
    if request.node.get_closest_marker("gpu"):
        request.getfixturevalue("opencl")
    model = opener(FOLDER / name)
    assert [str(spec) for spec in model.inputs] == ["x: float32[batch, 3]", "ids: int64[count]"]
    x = np.random.default_rng(0).integers(-9, 9, (5000, 3)).astype("float32")
    ids = np.array([4999, 0, -2])
    product = np.maximum(x @ np.arange(1, 7, dtype="float32").reshape(3, 2), 0)

    for extra, scale in [({}, 1), ({"scale": np.array([2, -1], "float32")}, [2, -1])]:
        rows, best = model(x, ids, **extra)
        np.testing.assert_array_equal(rows, (product * scale)[ids])
        np.testing.assert_array_equal(best, np.argmax(product * scale, 1))
    with pytest.raises(tenfold.InvalidInput, match="5000"):
        model(x, np.array([5000]))


def test_a_cache_still_runs():
    """It scores each new row against all so far, which it stores transposed."""
    cache = tenfold.load(FOLDER / "format3.tenfold").new_cache()
    assert cache([[1, 2], [3, 4]]).tolist() == [[5, 11], [11, 25]]
    assert cache([[1, 0]]).tolist() == [[1, 3, 1]]
    assert cache.read()["past"].tolist() == [[1, 2], [3, 4], [1, 0]]


def test_a_failed_step_is_still_undone():
    """It writes rows from `starts` on, and gives the row `at`, which it checks only afterwards."""
    cache = tenfold.load(FOLDER / "format4-cache.tenfold").new_cache()
    assert cache([[[1, 2], [3, 4]]], starts=[0], at=1).tolist() == [[3, 4]]
    with pytest.raises(tenfold.InvalidInput, match="index 9"):
        cache([[[5, 6]]], starts=[1], at=9)
    assert cache.read()["past"].tolist() == [[[1, 2], [3, 4], [0, 0]]]
