"""Public architectures compile whole under torch.compile, and match eager mode within 1e-4 of its largest.

Depths and inputs are cut down, which leaves each model its operators.
"""

import pytest

import tenfold
from bench.accuracy import check_outputs
from bench.engines import as_tuple
from bench.workloads import MODELS, WORKLOADS
from pytorch_runs import compilations, torch, whole  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.real_files


@pytest.fixture
def architectures():
    return pytest.importorskip("bench.architectures", reason="it needs torchvision, timm and transformers")


def assert_same(module, calls, compilations, **options):
    from bench.weights import randomize_constant_parameters

    randomize_constant_parameters(module.eval())
    compiled = whole(module, **options)
    for args, kwargs in calls:
        actual, expected = (
            [x.numpy() for x in torch.utils._pytree.tree_leaves(run(*args, **kwargs)) if torch.is_tensor(x)]
            for run in (compiled, module)
        )
        assert expected
        check_outputs(actual, expected)
    assert len(compilations) == 1


def shallow(module):
    """With only the first two blocks of each stage: the one that changes the width, and one that does not."""
    for name, child in module.named_children():
        is_list = isinstance(child, torch.nn.Sequential | torch.nn.ModuleList)
        if is_list and (name in ("blocks", "layer", "layers", "h") or name[:-1] == "layer"):
            del child[2:]
        shallow(child)
    return module


def fitted(module, *inputs):
    """With the statistics of its batch norms taken from the inputs, so that no activation vanishes."""
    for norm in module.eval().modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.train().momentum = 1.0
            norm.bias += 0.5
    module(*inputs)
    return module.eval()


SMALL = {"height": 64, "width": 64, "sequence": 9, "edges": 1000, "batch": 2}
TWO_LAYERS = {"bert": {"num_hidden_layers": 2}, "gpt2": {"n_layer": 2}, "whisper": {"decoder_layers": 0}}


@pytest.fixture
def benchmarked(name, architectures, monkeypatch):
    """The module of that name, and inputs for it."""
    build, workload = architectures.transformer, WORKLOADS[name]
    monkeypatch.setattr(
        architectures,
        "transformer",
        lambda family, *head, **config: build(family, *head, **config | TWO_LAYERS[family]),
    )
    inputs = list(map(torch.from_numpy, workload.feed({**workload.sizes, **SMALL}).values()))[:5]
    return fitted(shallow(architectures.ARCHITECTURES[name]()), *inputs), inputs


@pytest.mark.parametrize("name", [workload.name for workload in MODELS])
def test_the_benchmarks_models(benchmarked, compilations):
    module, inputs = benchmarked
    assert_same(module, [(inputs, {})], compilations)


@pytest.mark.parametrize("name", ["unet", "minilm", "lstm", "dlrm"])
def test_exported_for_any_batch(benchmarked, tmp_path):
    module, inputs = benchmarked
    program = torch.export.export(
        module, tuple(inputs), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * len(inputs)
    )
    tenfold.compile(program).save(tmp_path / "model.tenfold")
    model = tenfold.load(tmp_path / "model.tenfold")
    for batch in ([x[:1] for x in inputs], [torch.cat([x, x.flip(0)]) for x in inputs]):
        check_outputs(as_tuple(model(*batch)), [y.numpy() for y in as_tuple(module(*batch))])


VISION = {
    "shufflenet": lambda a: a.models.shufflenet_v2_x0_5(),
    "squeezenet": lambda a: a.models.squeezenet1_1(),
    "densenet": lambda a: a.models.DenseNet(8, (2, 2), 16),
    "swin": lambda a: a.models.SwinTransformer([4, 4], 24, [2, 1], [2, 4], [7, 7]),
    "torchvision_vit": lambda a: a.models.VisionTransformer(64, 16, 2, 2, 32, 64),
    "lraspp": lambda a: a.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
    "mixer": lambda a: a.timm.create_model("mixer_s32_224", img_size=64),
    "poolformer": lambda a: a.timm.create_model("poolformer_s12"),
    "regnety": lambda a: a.timm.create_model("regnety_002"),
}


@pytest.mark.parametrize("name", VISION)
def test_vision(name, architectures, compilations):
    images = torch.randn(2, 3, 64, 64)
    assert_same(fitted(shallow(VISION[name](architectures)), images), [([images], {})], compilations)


WIDTHS = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 100}
TEXT = {
    "llama": {"intermediate_size": 48, "num_key_value_heads": 2},
    "roberta": {"intermediate_size": 48},
    "distilbert": {"hidden_dim": 48},
    "t5": {"d_ff": 48, "d_kv": 8, "num_decoder_layers": 1},
}


@pytest.mark.parametrize("family", TEXT)
def test_text_at_any_size_from_one_compile(family, architectures, compilations):
    calls = []
    for batch, length in [(3, 7), (2, 13)]:
        ids, mask = torch.randint(3, 100, (batch, length)), torch.ones(batch, length, dtype=torch.int64)
        mask[0, -2:] = 0
        extra = {"decoder_input_ids": ids[:, 1:].clone()} if family == "t5" else {}
        calls.append(([ids], {"attention_mask": mask, **extra}))
    module = architectures.transformer(family, use_cache=False, **WIDTHS, **TEXT[family])
    assert_same(module, calls, compilations, dynamic=True)


@pytest.mark.parametrize("tracing", ["fake", "symbolic"])
def test_a_share_of_pytorchs_operator_samples(tracing):
    pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
    from scripts import sweep_pytorch

    operators = sweep_pytorch.operators()
    counts, reasons = sweep_pytorch.sweep(
        operators[::6] if tracing == "fake" else operators[1::24], 1, tracing
    )
    assert not reasons.get("wrong")
    assert counts["right"] > counts.total() / 2
