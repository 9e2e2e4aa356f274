"""What the GPU planner makes of typical formulas and of real models: its structure, and its answers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpu_kernels
import tenfold
from bench.workloads import Case
from gpu_kernels import KERNELS, normal, rng
from gpus import GPU, needs_nvrtc, needs_opencl, require_oclgrind, spilled_bytes
from tenfold import Graph, ops, te
from test_real_models import exported

gpu = pytest.mark.gpu
each_kernel = pytest.mark.parametrize("name", KERNELS)


def loops(graph):
    return tenfold.emit(graph, "loops", target="cuda-sm90")


@each_kernel
def test_structure(name):
    text = loops(KERNELS[name].graph())
    assert text.count(" launch ") == KERNELS[name].launches
    assert [word for word in KERNELS[name].words.split() if word not in text] == []
    assert not gpu_kernels.has_guarded_barrier(loops(KERNELS[name].graph(symbolic=True)))


@gpu
@needs_opencl
@pytest.mark.parametrize("symbolic", [False, True])
@each_kernel
def test_answers_match_the_cpu(name, symbolic):
    KERNELS[name].check(symbolic)


@gpu
def test_no_races_and_no_access_out_of_bounds():
    require_oclgrind()
    # It is the one platform that the loader finds, and reports on stderr.
    environment = os.environ | {
        "OCL_ICD_VENDORS": str(next(Path("/usr/lib").glob("oclgrind/liboclgrind-rt-icd.so"))),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        "OCLGRIND_INST_COUNTS": "1",
    }
    names = [name for name, kernel in KERNELS.items() if kernel.is_quick_to_simulate]
    result = subprocess.run(
        [sys.executable, gpu_kernels.__file__, *names], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr[:4000]) == (0, "")
    assert result.stdout.count("Instructions executed for kernel") >= len(names)


@gpu
@needs_nvrtc
@each_kernel
def test_nvrtc_compiles_it_with_no_spills(name):
    assert set(spilled_bytes(KERNELS[name].graph()).values()) == {0}


@pytest.mark.parametrize(("size", "blocks", "sums"), [(4096, 1024, 64), (256, 128, 8)])
def test_tiles_shrink_until_the_gpu_is_full(size, blocks, sums):
    a, b = te.placeholder((size, size), name="a"), te.placeholder((size, size), name="b")
    text = loops(Graph([a, b], [a @ b]))
    assert f"with {blocks} tasks" in text
    assert f"total: float32[{sums}] in registers" in text


def test_expansions_are_chosen_for_the_gpu():
    x, c = te.placeholder((1, 64, 56, 56), name="x"), te.placeholder(64, name="c")
    graph = Graph([x, c], [ops.batch_norm(x, c, c, c, c), ops.conv(x, normal(64, 64, 3, 3))])
    on_cpu, on_gpu = str(graph.expand("x86-64-v4")), str(graph.expand("opencl"))
    for word in "batch_norm_gain", "winograd":
        assert word in on_cpu
        assert word not in on_gpu


@gpu
@needs_opencl
@pytest.mark.parametrize("mode", ["update", "add"])
def test_a_scatter_gives_the_bits_of_the_cpu_at_any_size(mode):
    data, count = te.placeholder(("rows", 3), name="data"), te.dim("count")
    indices, updates = te.placeholder((count, 1), "int64", name="i"), te.placeholder((count, 3), name="u")
    graph = Graph([data, indices, updates], [ops.scatter_nd(data, indices, updates, mode=mode)])
    ours, cpu = tenfold.compile(graph, target=GPU), tenfold.compile(graph)
    # On both sides of each size at which the sort takes another path, pass or level.
    for rows, length in [(5, 0), (1, 1), (9, 1024), (1, 1025), (64, 5000), (65, 4097), (300_000, 270_000)]:
        feed = normal(rows, 3), rng.integers(-rows, rows, (length, 1)), normal(length, 3)
        np.testing.assert_array_equal(ours(*feed), cpu(*feed))
    for rows in 0, 7:
        with pytest.raises(tenfold.InvalidInput, match="index 7 is out of range"):
            ours(normal(rows, 3), np.full((2000, 1), 7), normal(2000, 3))


@gpu
@needs_opencl
def test_scatters_of_elements_and_segment_means():
    def build(data, indices, updates, ids):
        return [
            ops.scatter_elements(data, indices, updates, axis=1, mode="mul"),
            ops.sparse_segment_mean(updates, ids % 4, ids),
        ]

    arrays = [normal(5, 7), rng.integers(0, 7, (4, 30)), normal(4, 30), rng.integers(0, 9, 50)]
    gpu_kernels.Kernel(build, arrays, 0, tolerance=0).check()


@gpu
@needs_opencl
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_a_real_model_matches_the_cpu(name):
    case = Case(name)
    path, feed = exported(case), case.load_feed()
    actual = tenfold.compile(path, target=GPU).run(feed)
    for output, expected in tenfold.compile(path).run(feed).items():
        np.testing.assert_allclose(actual[output], expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@gpu
@needs_nvrtc
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "minilm"])
def test_the_benchmark_models_spill_no_registers(name):
    spills = spilled_bytes(exported(Case(name)))
    assert sum("tiles" in kernel for kernel in spills) >= 5
    assert set(spills.values()) == {0}


@gpu
@needs_nvrtc
def test_the_largest_tile_spills_no_registers_and_reads_shared_memory_in_vectors():
    a, b = te.placeholder((4096, 4096), name="a"), te.placeholder((4096, 4096), name="b")
    graph = Graph([a, b], [ops.gelu(a @ b)])
    assert set(spilled_bytes(graph).values()) == {0}
    code = tenfold.emit(graph, "ptx", target="cuda-sm90")
    assert "ld.shared.v4" in code
    assert "ld.shared.f32" not in code


@gpu
def test_failing_calls_and_the_runtimes_own_calls_are_clean_too():
    require_oclgrind()
    tests = [
        Path(__file__).with_name("test_gpu_runtime.py"),
        "-k",
        "fails_that_call_as or more_arrays or strides",
    ]
    command = ["oclgrind", "--data-races", "--check-api", sys.executable, "-m", "pytest", "-qs", *tests]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr[:4000]) == (0, ""), result.stdout
