"""Reading ONNX files as they are found, and saying in one line what is wrong with the others."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tenfold
from onnx_models import assert_close, normal, one_node, parse

X, WEIGHT = normal(2, 3), normal(3, 4)


def linear():
    return parse("(float[batch,3] x) => (y) { h = MatMul(x, w) y = Relu(h) }", w=WEIGHT)


def assert_is_linear(source):
    assert_close(tenfold.compile(source)(X), np.maximum(X @ WEIGHT, 0))


def refusal(source, kind=tenfold.InvalidModel, **options):
    with pytest.raises(kind) as caught:
        tenfold.compile(source, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def save_external(path, location, **fields):
    """Saves the linear model with its weight at `location`, which the caller fills."""
    model = linear()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        weight.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"hello, this is text\n", "is not an ONNX model"),
        (b"PK\x03\x04" + bytes(range(200)), "is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
    ],
)
def test_other_files(tmp_path, content, cause):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    assert f"'{path}' {cause}" in refusal(path)


def test_every_truncation_says_so():
    whole = linear().SerializeToString()
    for length in range(1, len(whole)):
        assert "truncated" in refusal(whole[:length])


def test_a_changed_byte_never_crashes_the_reader():
    whole = linear().SerializeToString()
    refused = 0
    for position in range(len(whole)):
        for byte in (0, 1, 0x7F, 0xFF):
            try:
                tenfold.Graph.from_onnx(whole[:position] + bytes([byte]) + whole[position + 1 :])
            except (tenfold.InvalidModel, tenfold.Unsupported):
                refused += 1
    assert refused > len(whole)


def test_all_unsupported_operators_are_listed_once():
    model = parse("(float[2] x) => (y) { a = Zap(x) b = acme.Blur(a) c = Zap(b) y = Gelu(c) }")
    assert refusal(model, tenfold.Unsupported).endswith("not supported: Gelu, Zap, acme::Blur")


@pytest.mark.parametrize("opset", [6, 30])
def test_unknown_opset(opset):
    assert f"opset {opset} is not supported" in refusal(
        one_node("Relu", {"x": X}, opset=opset), tenfold.Unsupported
    )


@pytest.mark.parametrize(
    ("model", "kind", "message"),
    [
        (one_node("Relu", {"x": X}, slope=2.0), tenfold.Unsupported, "attribute 'slope' is not supported"),
        (one_node("Relu", {"x": X}, X), tenfold.Unsupported, "input 1, 'constant0', is not supported"),
        (one_node("ReduceSum", {"x": X}, axes=[0]), tenfold.Unsupported, "attribute 'axes' is not supported"),
        (
            one_node("Pad", {"x": X}, [0] * 4, mode="mirror"),
            tenfold.Unsupported,
            "mode 'mirror' is not supported",
        ),
        (one_node("Cast", {"x": X}, to=8), tenfold.Unsupported, "the element type string is not supported"),
        (
            one_node("Reshape", {"x": X, "to": np.ones(65, np.int64)}),
            tenfold.Unsupported,
            "input 'to' depends on data",
        ),
        (
            one_node("Softmax", {"x": X}, axis=1.0),
            tenfold.InvalidModel,
            "attribute 'axis' has the wrong type",
        ),
        (one_node("Concat", {"x": X}), tenfold.InvalidModel, "attribute 'axis' is missing"),
        (one_node("Transpose", {"x": X}, perm=[1, 1]), tenfold.InvalidModel, "axis 1 is named twice"),
    ],
)
def test_a_bad_node_is_named_once(model, kind, message):
    assert refusal(model, kind).startswith(f"node 'only' ({model.graph.node[0].op_type}): {message}")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, z)", "node 'y' (Add): no value is named 'z'"),
        ("a = Add(x, y) y = Neg(a)", "node 'y' (Neg): it depends on its own output 'y'"),
        ("y = Neg(x) y = Abs(x)", "node 'y' (Abs): the value 'y' is defined twice"),
        ("z = Neg(x)", "no value is named 'y'"),
    ],
)
def test_a_malformed_graph(nodes, message):
    assert refusal(parse(f"(float[2] x) => (y) {{ {nodes} }}")) == message


def test_unsorted_nodes_and_stale_shapes():
    model = linear()
    model.graph.node.reverse()
    model.graph.value_info.append(helper.make_tensor_value_info("h", onnx.TensorProto.INT8, [9, 9, 9]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 1]))
    assert_is_linear(model)


@pytest.mark.parametrize("spelling", [None, -1, "?"])
def test_dimensions_without_a_name_are_unrelated(spelling):
    model = parse("(float[1,1] x) => (y) { y = Transpose(x) }")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [spelling] * 2))
    assert_close(tenfold.compile(model)(X), X.T)


def test_fixed_dimensions_and_extra_outputs():
    model = tenfold.compile(linear(), dims={"batch": 2}, outputs=["h"])
    assert [(y.name, tuple(y.shape)) for y in model.outputs] == [("y", (2, 4)), ("h", (2, 4))]
    assert_close(model(X)[1], X @ WEIGHT)
    assert refusal(linear(), dims={"n": 2}) == "no dimension is named 'n'; the dimensions are [batch]"


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "float32",
        "float64",
    ],
)
def test_tensors_in_typed_fields(dtype):
    values = np.array([0, 1, -1, 100, -128]).astype(dtype)
    model = parse("() => (y) { y = Identity(w) }")
    model.graph.initializer.append(
        helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [5], values)
    )
    assert not model.graph.initializer[0].raw_data
    np.testing.assert_array_equal(tenfold.compile(model)(), values, strict=True)


def test_a_tensor_with_too_little_data():
    model = linear()
    model.graph.initializer[0].raw_data = bytes(40)
    assert refusal(model).endswith("tensor 'w': its shape and type need 48 bytes, but it has 40")


def test_initializers_among_the_inputs():
    model = parse(
        "(float[2,3] x, float k = {2}, int64[1] to = {6}) => (y) { h = Mul(x, k) y = Reshape(h, to) }"
    )
    with_default = tenfold.compile(model)
    assert [x.name for x in with_default.optional_inputs] == [
        "k"
    ]  # `to` decides a shape, and stays constant.
    assert_close(with_default(X), 2 * X.ravel())
    assert_close(with_default.run({"x": X, "k": np.array(3, np.float32)})["y"], 3 * X.ravel())
    model.ir_version = 3
    assert not tenfold.compile(model).optional_inputs


def test_external_data_at_an_unaligned_offset(tmp_path):
    path = save_external(tmp_path / "model.onnx", "data/weights.bin", offset=3, length=WEIGHT.nbytes)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/weights.bin").write_bytes(b"abc" + WEIGHT.tobytes())
    assert_is_linear(path)
    assert "must be loaded by its path" in refusal(path.read_bytes())


def test_external_data_over_two_gigabytes(tmp_path):
    """In a sparse file, the interpreter reads a table of 3 GB, and compiled code a weight past that."""
    rows, row = 3 << 18, np.arange(1024, dtype="float32")
    with open(tmp_path / "weights.bin", "wb") as file:
        file.seek((rows - 1) * row.nbytes)
        file.write(row.tobytes() + WEIGHT.tobytes())
    path = save_external(
        tmp_path / "model.onnx", "weights.bin", offset=rows * row.nbytes, length=WEIGHT.nbytes
    )
    assert_is_linear(path)

    model = parse("(int64[n] i) => (y) { y = Gather(table, i) }")
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, 1024])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights.bin")
    table.external_data.add(key="length", value=str(rows * row.nbytes))
    path.write_bytes(model.SerializeToString())
    np.testing.assert_array_equal(tenfold.interpret(path, {"i": np.array([-1, 0])})["y"], [row, 0 * row])


def test_external_data_through_the_links_of_a_model_cache(tmp_path):
    save_external(tmp_path / "blobs/1234", "model.onnx_data")
    (tmp_path / "blobs/5678").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1234")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/5678")
    assert_is_linear(snapshot / "model.onnx")


@pytest.mark.parametrize("store", ["models--a--b/blobs", "blobs/56", "elsewhere"])
def test_external_data_in_the_blobs_that_a_cache_shares(tmp_path, store):
    model = save_external(tmp_path / "blobs/12/1234", "model.onnx_data")
    (tmp_path / store).mkdir(parents=True)
    (tmp_path / store / "5678").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "models--a--b/snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(model)
    (snapshot / "model.onnx_data").symlink_to(tmp_path / store / "5678")
    if store == "elsewhere":
        assert refusal(snapshot / "model.onnx").endswith("lies outside the model's folder")
    else:
        assert_is_linear(snapshot / "model.onnx")


@pytest.mark.parametrize(
    "location", ["../weights.bin", "a/../../weights.bin", "{tmp_path}/weights.bin", "link"]
)
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    (tmp_path / "weights.bin").write_bytes(WEIGHT.tobytes())
    path = save_external(tmp_path / "model/model.onnx", location.format(tmp_path=tmp_path))
    (tmp_path / "model/link").symlink_to("../weights.bin")
    assert refusal(path).endswith("lies outside the model's folder")


def test_external_data_that_is_missing_or_short(tmp_path):
    path = save_external(tmp_path / "model.onnx", "weights.bin")
    assert "weights.bin': No such file" in refusal(path)
    (tmp_path / "weights.bin").write_bytes(WEIGHT.tobytes()[:-1])
    assert "'weights.bin' is truncated" in refusal(path)
