"""What was read from a file stays as it was, and saving respects the file that it replaces."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenfold
from onnx_models import parse
from tenfold import ort

ROW = np.array([3])


def table(value, rows=5000):
    return parse("(int64[1] i) => (float[1, 64] y) { y = Gather(w, i) }", w=np.full((rows, 64), value, "f"))


def save(model, path, external=False):
    """Writes into the files that are there."""
    if external:
        (weight,) = model.graph.initializer
        path.with_name("weights").write_bytes(weight.raw_data)
        onnx.external_data_helper.set_external_data(weight, "weights")
        weight.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("rows", [5000, 4])
def test_a_graph_does_not_follow_its_file(tmp_path, rows, external):
    graph = tenfold.Graph.from_onnx(save(table(1), tmp_path / "model.onnx", external))
    save(table(2, rows), tmp_path / "model.onnx", external)
    assert (tenfold.compile(graph)(ROW) == 1).all()
    assert (tenfold.interpret(graph, {"i": ROW})["y"] == 1).all()


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("opener", [tenfold.compile, lambda path: ort.InferenceSession(path).model])
def test_a_model_that_compiles_on_first_use_keeps_its_files(tmp_path, opener, external):
    def summing(factor):
        text = "(float[2] x, int64[1] axes) => (float[1] y) { s = ReduceSum(x, axes) y = Mul(s, w) }"
        return save(parse(text, w=np.float32([factor])), tmp_path / "model.onnx", external)

    model = opener(summing(1))
    summing(5)
    assert model([1, 1], [0]) == 2
    shutil.rmtree(tmp_path)
    assert model([1, 1], [-1]) == 2


@pytest.mark.parametrize("rows", [5000, 4])
def test_copying_over_an_artifact_leaves_its_models_alone(tmp_path, rows):
    tenfold.compile(table(1)).save(tmp_path / "served")
    tenfold.compile(table(2, rows)).save(tmp_path / "new")
    model = tenfold.load(tmp_path / "served")
    shutil.copyfile(tmp_path / "new", tmp_path / "served")
    assert (model([4999]) == 1).all()


@pytest.mark.parametrize("mmap", [False, True])
def test_an_artifact_is_mapped_only_on_request(tmp_path, mmap):
    tenfold.compile(table(1)).save(tmp_path / "served")
    model = tenfold.load(tmp_path / "served", mmap=mmap)
    assert (str(tmp_path / "served") in Path("/proc/self/maps").read_text()) == mmap
    tenfold.compile(table(2)).save(tmp_path / "served")
    assert (model(ROW) == 1).all()


@pytest.mark.parametrize("mmap", [False, True])
def test_any_flipped_bit_is_noticed(tmp_path, mmap):
    path = tmp_path / "model.tenfold"
    tenfold.compile(table(1, 300)).save(path)
    intact = path.read_bytes()
    for place in [*range(0, len(intact), 997), len(intact) - 1]:
        damaged = bytearray(intact)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        with pytest.raises(tenfold.InvalidModel, match=r"damaged|not a Tenfold artifact"):
            tenfold.load(path, mmap=mmap)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_keeps_permissions(tmp_path, mode):
    path = tmp_path / "model.tenfold"
    path.touch()
    path.chmod(mode)
    tenfold.compile(table(1)).save(path)
    assert path.stat().st_mode & 0o777 == mode


def test_saving_follows_links(tmp_path):
    (tmp_path / "versions").mkdir()
    (tmp_path / "current").symlink_to("versions/latest")
    (tmp_path / "versions/latest").symlink_to("2")
    for value in (1, 2):  # The first time, the links lead nowhere.
        tenfold.compile(table(value)).save(tmp_path / "current")
        assert (tenfold.load(tmp_path / "versions/2")(ROW) == value).all()
    assert os.readlink(tmp_path / "current") == "versions/latest"

    (tmp_path / "circle").symlink_to("circle")
    with pytest.raises(tenfold.InvalidModel, match="cannot write"):
        tenfold.compile(table(1)).save(tmp_path / "circle")
