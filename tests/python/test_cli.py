"""The `tenfold` program: each subcommand, and the one line and exit status that each mistake gets."""

import json
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import tenfold
from small_model import check, feed, parse, save

INPUTS = "--input x=x.npy --input shift=shift.npy"


def launch(command):
    program = Path(tenfold.__file__).with_name("tenfold")
    return subprocess.run([program, *command.split()], capture_output=True, text=True, check=False)


def succeed(command):
    result = launch(command)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def check_run(model="model.onnx"):
    succeed(f"run {model} {INPUTS} -o out")
    check({name: np.load(f"out/{name}.npy") for name in "yz"}, feed())


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path)
    for name, x in feed().items():
        np.save(name, x)


def test_runs_onnx_json_and_artifacts():
    succeed("compile model.onnx -o model.tenfold")
    succeed("emit model.onnx --as json -o graph.json")
    for model in ["model.onnx", "graph.json", "model.tenfold"]:
        check_run(model)


def test_run_prints_values_without_a_folder():
    assert succeed(f"run {INPUTS} model.onnx").startswith("y: float32[4, 2] = [")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_reads_each_form_of_npy(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(feed()["x"].astype(">f4")), version)
    check_run()


@pytest.mark.parametrize("name", ["../up", "/root", "..", "a=b", "größe%20"])
def test_names_stay_text(tmp_path, name):
    model = parse("g (float[4, 3] x) => (float[4, 3] y) { y = Neg(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = name
    model.graph.input[0].name = model.graph.node[0].input[0] = "in" + name
    save(tmp_path, model)
    succeed(f"run model.onnx --input in{name}=x.npy -o out")
    (written,) = Path("out").iterdir()
    assert unquote(written.name) == name + ".npy"
    np.testing.assert_array_equal(np.load(written), -feed()["x"])


def test_bench():
    report = json.loads(succeed("bench model.onnx --size batch=9 --threads 1 --seconds 0 --profile --json"))
    assert (report["inputs"], report["threads"]) == ({"x": [9, 3], "shift": [9, 2]}, 1)
    assert sum(step["flops"] for step in report["profile"]) >= 2 * 9 * 3 * 2
    text = succeed("bench model.onnx --input x=x.npy --seconds 0 --profile")
    assert "shift: float32[4, 2]" in text
    assert "GFLOP/s" in text


def test_inspect():
    succeed("compile model.onnx -o model.tenfold")
    for model in ["model.onnx", "model.tenfold"]:
        text = succeed(f"inspect {model}")
        assert all(x in text for x in ["x: float32[batch, 3]", "scale: float32[2] (optional)", "z: float32["])
    assert "x: float32[5, 3]" in succeed("inspect model.onnx --dim batch=5")


def test_inspect_lists_every_unsupported_operator(tmp_path):
    save(tmp_path, parse("g (float x) => (float y) { t = acme.Twist(x) \n y = acme.Shout(t) }"))
    result = launch("inspect model.onnx")
    assert result.returncode == 1
    assert result.stdout.split() == ["unsupported", "acme::Shout", "unsupported", "acme::Twist"]


@pytest.mark.parametrize(
    ("form", "mark"),
    [("graph", "matmul"), ("dot", "digraph"), ("loops", "batch"), ("llvm", "define"), ("asm", "ret")],
)
def test_emit(form, mark):
    assert mark in succeed(f"emit model.onnx --as {form}")


@pytest.mark.parametrize("form", ["dot", "loops-dot"])
def test_graphviz_draws_pictures_without_complaint(form):
    picture = subprocess.run(
        ["dot", "-Tsvg"],
        input=succeed(f"emit model.onnx --as {form}"),
        capture_output=True,
        text=True,
        check=True,
    )
    assert picture.stderr == ""
    assert "matmul" in picture.stdout


def test_check(tmp_path):
    assert "agree" in succeed("check model.onnx --size batch=5")
    save(tmp_path, parse("g (float[n, 3] x) => (float[n, 3] y) { a = Neg(x) \n b = Erf(a) \n y = Neg(b) }"))
    np.save("x.npy", np.asfortranarray(np.linspace(0, 2, 3000, dtype="float32").reshape(-1, 3)))
    assert "agree" in succeed("check model.onnx --input x=x.npy")
    check_refusal("check model.onnx --input x=x.npy --tolerance 0", 1, "(Erf)")


def test_returns_any_named_value():
    assert "product: float32[4, 2] = [" in succeed(f"run --return product model.onnx {INPUTS}")


def check_refusal(command, status, cause):
    result = launch(command)
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("tenfold: ")
    assert cause in line


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect absent.onnx", "cannot read 'absent.onnx': No such file"),
        ("inspect .", "it is a directory"),
        ("inspect x.npy", "ONNX"),
        ("compile model.onnx -o absent/model", "cannot write 'absent/model'"),
        ("compile model.onnx -o m --dim length=1", "length"),
        ("compile model.onnx -o m --target abacus", "abacus"),
        ("run model.onnx --input x=x.npy", "input 'shift' is missing"),
        (f"run model.onnx {INPUTS} --input w=x.npy", "unknown input 'w'"),
        ("run model.onnx --input x=shift.npy", "input 'x' has shape [4, 2]"),
        ("run model.onnx --input x=model.onnx", "cannot read 'model.onnx': it is not a .npy file"),
        (f"run model.onnx {INPUTS} -o x.npy", "cannot make the folder 'x.npy'"),
        ("bench model.onnx --size length=3", "unknown dimension 'length'; the model has 'batch'"),
    ],
)
def test_a_bad_model_or_input_exits_with_1(command, cause):
    check_refusal(command, 1, cause)


@pytest.mark.parametrize(
    ("file", "command"),
    [("model.onnx", "inspect model.onnx"), ("x.npy", f"run model.onnx {INPUTS}"), ("m", "bench m")],
)
def test_a_truncated_file_is_called_so(file, command):
    succeed("compile model.onnx -o m")
    Path(file).write_bytes(Path(file).read_bytes()[:-30])
    check_refusal(command, 1, "truncated")


@pytest.mark.parametrize(
    ("dtype", "cause"), [("f8", "has type float64"), ("U2", "not supported"), ("f4,f4", "records")]
)
def test_an_input_of_another_type_is_refused(dtype, cause):
    np.save("x.npy", np.zeros((4, 3), dtype))
    check_refusal(f"run model.onnx {INPUTS}", 1, cause)


@pytest.mark.parametrize("command", ["compile m -o again", "emit m --as asm", "bench m --dim batch=1"])
def test_an_artifact_is_not_compiled_again(command):
    succeed("compile model.onnx -o m")
    check_refusal(command, 1, "already compiled")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "subcommand"),
        ("frobnicate", "frobnicate"),
        ("compile model.onnx", "--output"),
        ("compile model.onnx -o m --dim batch=two", "expected NAME=SIZE"),
        ("bench model.onnx --size batch=-1", "expected NAME=SIZE"),
        ("bench model.onnx --threads 0", "--threads"),
        ("run model.onnx --input x.npy", "expected NAME=FILE"),
        ("emit model.onnx --as prose", "prose"),
    ],
)
def test_a_bad_command_line_exits_with_2(command, cause):
    check_refusal(command, 2, cause)
