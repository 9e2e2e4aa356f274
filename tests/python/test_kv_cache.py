"""A cache gives what ONNX Runtime does when each step's presents are the next one's pasts."""

import gc
import pathlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache as remembered

import numpy as np
import onnx
import pytest

import small_networks
import tenfold
from bench.accuracy import check_outputs
from bench.published import Published
from onnx_models import assert_close, normal, onnx_runtime, parse
from small_networks import HEADS, WIDTH, WORDS, token_feed
from test_optimized_files import optimized
from test_real_models import download

NETWORKS = {
    "plain": lambda: small_networks.gpt2(stacked=False),
    "optimized": lambda: optimized(small_networks.gpt2(stacked=True), "gpt2"),
    "grouped": small_networks.grouped_decoder,
    "grouped, fixed": lambda: small_networks.grouped_decoder(rows=48),
    "static": lambda: small_networks.static_decoder(rows=48),
}


@remembered
def built(name):
    source = NETWORKS[name]()
    return tenfold.compile(source, kv_cache=True), onnx_runtime(source)


class Sequence:
    """Checks each step of a cache."""

    def __init__(self, name, batch=1, capacity=None):
        self.name, self.batch, self.length = name, batch, 0
        self.model, self.reference = built(name)
        self.cache = self.model.new_cache(capacity)
        self.pasts = {
            x.name: np.zeros([{"batch": batch, "past": 0}.get(size, size) for size in x.shape], x.dtype)
            for x in self.model.cached
        }

    def feed(self, tokens):
        feed = token_feed(self.batch, tokens, self.length) | {"starts": np.full(self.batch, self.length)}
        if self.name.startswith("grouped"):
            feed["mask"][:] = 1
        return {x.name: feed[x.name].astype(x.dtype) for x in self.model.inputs}

    def step(self, *counts):
        for tokens in counts:
            feed = self.feed(tokens)
            expected, *presents = self.reference(feed | self.pasts)
            (actual,) = self.cache.run(feed).values()
            assert_close(actual, expected, atol=2e-5)
            self.pasts, self.length = dict(zip(self.pasts, presents, strict=True)), self.length + tokens

    def assert_holds_the_pasts(self):
        held = self.cache.read()
        assert list(held) == list(self.pasts)
        for name, past in self.pasts.items():
            assert_close(held[name], past, atol=2e-5)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("batch", "steps"), [(1, [5, 1, 1, 30, 1]), (3, [1, 1]), (2, [19, 1])])
def test_steps(name, batch, steps):
    sequence = Sequence(name, batch)
    sequence.step(*steps)
    sequence.assert_holds_the_pasts()
    assert sequence.cache.length == (48 if name in ("grouped, fixed", "static") else sum(steps))
    assert not any(
        x.name.startswith(("past", "present")) for x in sequence.model.inputs + sequence.model.outputs
    )


@pytest.mark.parametrize(("name", "readings"), [("plain", 1), ("optimized", 1), ("grouped", 2)])
def test_no_step_copies_the_past(name, readings):
    """Each query head reads its past once, and has its scores. A copy would add twice the past's size."""

    def moved(past):
        sequence = Sequence(name)
        sequence.step(past)
        size = sum(x.nbytes for x in sequence.pasts.values())
        return np.array([sum(row.bytes for row in sequence.cache.profile(sequence.feed(1))), size])

    more_moved, more_held = moved(120) - moved(20)
    assert readings <= more_moved / more_held < readings + 0.75


@pytest.mark.parametrize("name", ["plain", "grouped"])
def test_a_fixed_capacity_refuses_more_until_it_is_raised(name):
    sequence = Sequence(name, capacity=6)
    sequence.step(5)
    for tokens in (2, 70):
        with pytest.raises(tenfold.InvalidInput, match=f"{5 + tokens} rows, but its capacity is 6"):
            sequence.cache.run(sequence.feed(tokens))
    sequence.step(1)
    with pytest.raises(tenfold.InvalidInput, match="needs 6 rows"):
        sequence.cache.capacity = 5
    sequence.cache.capacity = 8
    sequence.step(2)

    # It grows between steps, and within one that is too long for it.
    sequence.cache.capacity = None
    assert sequence.cache.capacity is None
    sequence.step(1, 100, 1)
    sequence.assert_holds_the_pasts()


APPENDING = parse("""(float[b, p, 3] past, float[b, n, 3] fresh)
    => (float[b, 3] sums, float[b, ?, 3] present)
    <int64[1] one = {1}> { present = Concat<axis=1>(past, fresh)
    sums = ReduceSum<keepdims=0>(present, one) }""")


def test_it_grows_without_losing_a_row():
    cache, rows = tenfold.compile(APPENDING, kv_cache=True).new_cache(), normal(2, 3000, 3)
    for start, end in [*((n, n + 1) for n in range(600)), (600, 600), (600, 2999), (2999, 3000)]:
        assert_close(cache(rows[:, start:end]), rows[:, :end].sum(1, np.float64), atol=1e-3)
    np.testing.assert_array_equal(cache.read()["past"], rows)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_failed_step_changes_nothing(name):
    sequence, other = Sequence(name, batch=2), Sequence(name, batch=3)
    sequence.step(4)
    feed, other.length = sequence.feed(1), 4
    for wrong, message in [
        (feed | {"ids": feed["ids"] + WORDS}, "out of range"),
        (feed | {"ids": feed["ids"].astype(np.float32)}, "has type float32"),
        (feed | sequence.pasts, "unknown input 'past"),
        (other.feed(1), r"the cache has \[.*2, .*but the step needs \[.*3, .*reset it"),
    ]:
        with pytest.raises(tenfold.InvalidInput, match=message):
            sequence.cache.run(wrong)
    sequence.assert_holds_the_pasts()
    sequence.step(1)

    sequence.cache.reset()
    other.cache, other.length = sequence.cache, 0
    other.step(2, 1)
    other.assert_holds_the_pasts()


def test_a_step_that_fails_after_it_has_appended():
    model = parse("""(float[p] past, float[n] fresh, int64 at) => (float found, float[?] present)
        { present = Concat<axis=0>(past, fresh) half = ReduceMax<keepdims=0>(present) whole = Cast<to=7>(half)
          place = Add(whole, at) found = Gather(present, place) }""")
    cache = tenfold.compile(model, kv_cache=True).new_cache()
    assert cache([0.5, 1.0], 0) == 1
    with pytest.raises(tenfold.InvalidInput, match="index 9 is out of range"):
        cache([9.0], 0)
    assert cache([0.25], 1) == 0.25 and cache.length == 3


def failing_late(name):
    """The network, with a last node that fails unless the input `at` is 0."""
    source = NETWORKS[name]()
    ending = parse(
        f"""(int64 at) => (float found) {{ peak = ReduceMax<keepdims=0>({source.graph.output[0].name})
        never = IsNaN(peak) zero = Cast<to=7>(never) place = Add(zero, at) found = Gather(pair, place) }}""",
        pair=np.float32([1, 2]),
    ).graph
    for field in ("node", "input", "output", "initializer"):
        getattr(source.graph, field).extend(getattr(ending, field))
    return source


@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_that_fails_after_it_has_written(name):
    sequence = Sequence(name, batch=2)
    cache = tenfold.compile(failing_late(name), kv_cache=True).new_cache()

    def fail(feed):
        before, length = cache.read(), cache.length
        with pytest.raises(tenfold.InvalidInput, match="index 9 is out of range"):
            cache.run(feed | {"at": 9})
        assert cache.length == length
        for past, held in cache.read().items():
            np.testing.assert_array_equal(held, before[past], strict=True)

    fail(sequence.feed(6))
    cache.run(sequence.feed(6) | {"at": 0})
    sequence.length = 6
    for tokens in (1, 3):
        fail(feed := sequence.feed(tokens))
        # These write over rows that are in use, and others for each sequence.
        if "starts" in feed:
            fail(feed | {"starts": np.array([4, 1])})
        if name.startswith("grouped"):
            feed["mask"][1, 4:] = 0
            fail(feed)


@pytest.mark.parametrize("starts", ["given", "fixed"])
def test_a_row_that_a_failed_step_wrote_twice_is_restored(starts):
    text = f"""(float[1, 4, 2] past, float[1, 3, 2] fresh, int64[1] given, int64 at)
        => (float[1, 2] row, float[1, 4, 2] present) {{
        first = TensorScatter<mode="circular">(past, fresh, {starts}) negated = Neg(fresh)
        present = TensorScatter<mode="circular">(first, negated, {starts})
        peak = ReduceMax<keepdims=0>(present) never = IsNaN(peak) zero = Cast<to=7>(never)
        place = Add(zero, at) row = Gather<axis=1>(present, place) }}"""
    cache = tenfold.compile(parse(text, opset=24, fixed=np.array([3])), kv_cache=True).new_cache()
    cache.write({"past": (past := normal(1, 4, 2))})
    with pytest.raises(tenfold.InvalidInput, match="index 9 is out of range"):
        cache(np.ones((1, 3, 2), "f"), [3], 9)
    np.testing.assert_array_equal(cache.read()["past"], past)
    assert cache(np.ones((1, 3, 2), "f"), [3], 0).tolist() == [[-1, -1]]


@pytest.mark.parametrize("name", ["plain", "grouped"])
def test_a_mask_that_disagrees_with_the_cache_is_refused(name):
    sequence = Sequence(name)
    prompt = sequence.feed(3)
    sequence.step(3)
    with pytest.raises(tenfold.InvalidInput):
        sequence.cache.run(prompt)
    sequence.step(1)


def test_a_preallocated_cache_refuses_a_step_beyond_its_end():
    for name in ("grouped, fixed", "static"):
        sequence = Sequence(name)
        sequence.step(47)
        with pytest.raises(tenfold.InvalidInput, match="48"):
            sequence.cache.run(sequence.feed(2))
        with pytest.raises(tenfold.InvalidInput, match="always has 48 rows"):
            sequence.cache.truncate(3)
        sequence.step(1)


def test_truncating_copying_and_writing():
    sequence = Sequence("plain", batch=2)
    sequence.step(7)
    pasts, fork = sequence.pasts, sequence.cache.copy()
    sequence.step(3, 1)
    with pytest.raises(tenfold.InvalidInput, match="11 rows to 12"):
        sequence.cache.truncate(12)
    sequence.cache.truncate(7)
    written = sequence.model.new_cache()
    written.write({name: np.asfortranarray(x) for name, x in pasts.items()})
    with pytest.raises(tenfold.InvalidInput, match="dimension 'past' is 7"):
        written.write(pasts | {"past_v1": pasts["past_v1"][:, :, :3]})
    for cache in (sequence.cache, fork, written):
        sequence.cache, sequence.pasts, sequence.length = cache, pasts, 7
        sequence.step(1, 2)
        sequence.assert_holds_the_pasts()


def test_several_sequences_at_once():
    sequences = [Sequence("plain", batch) for batch in (1, 2, 3, 1)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sequence: sequence.step(3, *[1] * 20), sequences))


def test_a_file_with_a_fixed_past_takes_only_that_length():
    sequence = Sequence("plain")
    sequence.step(9)
    model = tenfold.compile(NETWORKS["plain"](), kv_cache=True, dims={"batch": 1, "past": 9, "tokens": 1})
    sequence.cache = model.new_cache()
    with pytest.raises(tenfold.InvalidInput, match="exactly 9 rows, but the cache has 0"):
        sequence.cache.run(sequence.feed(1))
    sequence.cache.write(sequence.pasts)
    sequence.step(1)
    sequence.assert_holds_the_pasts()


def test_pasts_whose_dimensions_have_no_names():
    source = NETWORKS["plain"]()
    for x in source.graph.input[3:]:
        for axis in (0, 2):
            x.type.tensor_type.shape.dim[axis].Clear()
    sequence = Sequence("plain", batch=2)
    sequence.cache = tenfold.compile(source, kv_cache=True).new_cache()
    sequence.step(4, 1)


def test_halves_are_read_in_place_too():
    graph = tenfold.Graph.from_onnx(small_networks.static_decoder(rows=48)).astype("float16")
    cache, plain = tenfold.compile(graph, kv_cache=True).new_cache(), tenfold.compile(graph)
    feed = {"ids": np.array([[3, 1, 4]]), "starts": np.array([2])}
    empty = np.zeros((1, HEADS, 48, WIDTH), np.float16)
    assert_close(cache(**feed), plain(**feed, past_k=empty, past_v=empty)[0], atol=2e-3)
    assert not any("pack" in row.name or "cached" in row.name for row in cache.profile(feed))


def test_from_an_artifact_that_outlives_its_model(tmp_path):
    onnx.save(APPENDING, tmp_path / "model.onnx")
    command = [sys.executable, "-m", "tenfold", "compile", "model.onnx", "--kv-cache", "-o", "model.tenfold"]
    subprocess.run(command, cwd=tmp_path, check=True)
    cache = tenfold.load(tmp_path / "model.tenfold").new_cache()
    gc.collect()
    cache([[[1, 2, 3]]])
    assert cache([[[1, 1, 1]]]).tolist() == [[2, 3, 4]]


def test_refusals():
    with pytest.raises(tenfold.InvalidInput, match="runs only through a cache"):
        built("plain")[0].run(token_feed(1, 1))
    with pytest.raises(tenfold.InvalidInput, match="capacity of -1"):
        built("plain")[0].new_cache(-1)
    with pytest.raises(tenfold.InvalidModel, match="compile it with kv_cache"):
        tenfold.compile(APPENDING).new_cache()

    header = "(float[p] past, float[n] fresh) => (float[?] y, float[?] present)"
    for model, message in [
        (parse(header + "{ y = Neg(past) present = Neg(fresh) }"), "has no KV cache"),
        (
            parse(header + "{ y = Neg(past) present = Concat<axis=0>(past, fresh) }"),
            "'past' in place: it is read",
        ),
        (small_networks.static_decoder(rows="rows"), "fix its length rows with dims"),
    ]:
        with pytest.raises(tenfold.Unsupported, match=message):
            tenfold.compile(model, kv_cache=True)


@pytest.mark.real_files
def test_gpt2_streams_text():
    pytest.importorskip("transformers", reason="exporting GPT-2 needs transformers")
    download("openai-community/gpt2", "tokenizer.json")
    command = [sys.executable, "-m", "examples.stream_gpt2", "one, two, three,", "--tokens", "5"]
    root = pathlib.Path(__file__).parents[2]
    assert subprocess.check_output(command, cwd=root, text=True) == "one, two, three, four, five, six\n"


@pytest.mark.real_files
@pytest.mark.parametrize("name", ["gpt2", "whisper_decoder"])
def test_published_decoders_read_their_past_once(name):
    pytest.importorskip("transformers", reason=f"exporting {name} needs transformers")
    case = Published(name)
    model, reference = tenfold.compile(case.model_path, kv_cache=True), onnx_runtime(str(case.model_path))
    cache, moved = model.new_cache(), []
    for past in (20, 400):
        feed = case.workload.feed({"batch": 2, "sequence": 1, "past": past})
        pasts, own = ({x.name: feed[x.name] for x in specs} for specs in (model.cached, model.inputs))
        cache.write(pasts)
        moved.append([sum(row.bytes for row in cache.profile(own)), sum(x.nbytes for x in pasts.values())])
        cache.truncate(past)
        check_outputs([cache(**own), *cache.read().values()], reference(feed))
    more_moved, more_held = np.diff(moved, axis=0)[0]
    assert more_held <= more_moved < 1.1 * more_held
