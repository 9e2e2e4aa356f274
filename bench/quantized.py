"""Races files made by ONNX Runtime's own quantizers: `python -m bench.quantized [NAME]...`"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench import report
from bench.accuracy import WrongAnswer
from bench.cache import export_cases
from bench.engines import ENGINES, Settings, reference_outputs
from bench.race import Race, race
from bench.workloads import Array, Case, cache_directory

CALIBRATION_INPUTS = 8
# Rounding is chaotic: two right engines are equally far from float32, but in different directions.
ERROR_MARGIN = 1.5


def preprocessed(case: Case, folder: str) -> Path:
    """The step that ONNX Runtime's manual asks for before quantizing. Fixed shapes need no symbols."""
    from onnxruntime.quantization import quant_pre_process

    whole, path = Path(folder, "whole.onnx"), Path(folder, "model.onnx")
    onnx.save(onnx.load(case.model_path), whole)  # it loses track of external data
    quant_pre_process(whole, path, skip_symbolic_shape=True)
    return path


def dynamic_int8(case: Case, path: Path) -> None:
    """The defaults: int8 weights with one scale each, and uint8 activations scaled in each call."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(preprocessed(case, folder), path)


def static_qdq(case: Case, path: Path) -> None:
    """int8 weights for each channel, and uint8 activations, which ONNX Runtime runs fastest on x86."""
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    feeds = (case.workload.feed(case.sizes, seed) for seed in range(1, 1 + CALIBRATION_INPUTS))

    class Reader(CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> object:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        model = preprocessed(case, folder)
        quantize_static(model, path, Reader(), per_channel=True, activation_type=QuantType.QUInt8)


def with_plain_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """Leaves each weight as the second input of a MatMul, since the 4-bit quantizer skips any other.

    A Gemm becomes a MatMul and an Add. The output projection, which is the embedding transposed, gets a
    weight of its own, as it has in published files.
    """
    weights = {weight.name: weight for weight in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        attributes = {x.name: helper.get_attribute_value(x) for x in node.attribute}
        if node.op_type == "Gemm" and attributes == {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}:
            product = f"{node.output[0]}_product"
            nodes.append(helper.make_node("MatMul", node.input[:2], [product], product))
            nodes.append(helper.make_node("Add", [product, node.input[2]], node.output, node.name))
        elif node.op_type == "Transpose" and node.input[0] in weights:
            weight = numpy_helper.to_array(weights[node.input[0]]).transpose(attributes["perm"])
            model.graph.initializer.append(numpy_helper.from_array(weight, node.output[0]))
        else:
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def weights_int4(case: Case, path: Path) -> None:
    """Symmetric blocks of 32, with int8 activations: what ONNX Runtime's model builder gives a CPU."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = with_plain_products(onnx.load(case.model_path))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


QUANTIZERS: dict[str, tuple[str, Callable[[Case, Path], None]]] = {
    "minilm": ("int8", dynamic_int8),
    "bert_base": ("int8", dynamic_int8),
    "resnet50": ("qdq", static_qdq),
    "mobilenet_v2": ("qdq", static_qdq),
    "gpt2_decode": ("int4", weights_int4),
}


@dataclass(frozen=True)
class QuantizedCase(Case):
    @property
    def model_path(self) -> Path:
        return cache_directory() / f"{self.name}-{QUANTIZERS[self.name][0]}.onnx"

    @property
    def original(self) -> Case:
        return Case(self.name)

    def quantize(self) -> None:
        print(f"quantizing {self.model_path.name}", file=sys.stderr)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        self.feed_path.unlink(missing_ok=True)
        QUANTIZERS[self.name][1](self.original, self.model_path)
        shutil.copyfile(self.original.feed_path, self.feed_path)


def distance(actual: Sequence[Array], exact: Sequence[Array]) -> float:
    """The norm of an output's error over that of the output, for the worst of them."""
    if [(x.dtype, x.shape) for x in actual] != [(x.dtype, x.shape) for x in exact]:
        raise WrongAnswer("the outputs' types or shapes differ from the float32 model's")
    shares = [np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in zip(actual, exact, strict=True)]
    return float(np.max(shares))


def check_distance(actual: Sequence[Array], reference: Sequence[Array], exact: Sequence[Array]) -> float:
    error, usual = distance(actual, exact), distance(reference, exact)
    if not error <= ERROR_MARGIN * usual:  # written so that a NaN fails
        raise WrongAnswer(f"it is {error:.1e} from the float32 model, and ONNX Runtime is {usual:.1e}")
    return error


def weight_bytes(case: Case) -> int:
    """What a step must read: the packed weights and their scales."""
    graph = onnx.load(case.model_path).graph
    names = {name for node in graph.node if node.op_type == "MatMulNBits" for name in node.input[1:]}
    return sum(numpy_helper.to_array(x).nbytes for x in graph.initializer if x.name in names)


def weight_rates(case: Case, threads: int, size: int) -> str:
    """Beside the bandwidth of memory, which drifts, and so is measured by the same `tenfold bench`."""
    command = [sys.executable, "-m", "tenfold", "bench", str(case.model_path), "--profile", "--json"]
    run = json.loads(subprocess.check_output([*command, "--threads", str(threads), "--seconds", "1"]))
    reading = sum(x["seconds"] for x in run["profile"] if any("MatMulNBits" in name for name in x["sources"]))
    limit = run["limits"]["bytes_per_second"]
    return (
        f"{size / reading / limit:.0%} of the memory's {limit / 1e9:.1f} GB/s in the kernels of MatMulNBits, "
        f"and {size / run['median_seconds'] / limit:.0%} over the whole step"
    )


def details(each: Race) -> list[str]:
    """Each engine's distance from float32 or its failure, and the rate at which a step reads its weights."""
    cells = [
        f"{ENGINES[engine].title} {result.failure or format(result.error, '.2e')}"
        for engine, result in each.results.items()
    ]
    lines = [f"- {each.case.model_path.stem}, distance from float32: {', '.join(cells)}"]
    ours = each.results.get("tenfold")
    if ours and ours.seconds and (size := weight_bytes(each.case)):
        rates = weight_rates(each.case, each.settings.threads, size)
        lines.append(f"- {each.case.model_path.stem} reads {size / 1e6:.1f} MB of weights at {rates}")
    return lines


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized", description=__doc__)
    peers = ["tenfold", "onnxruntime", "openvino"]
    add = parser.add_argument
    add("names", nargs="*", help=f"any of {', '.join(QUANTIZERS)} (default: all)")
    add("--threads", type=int, default=2, metavar="N", help="default: 2")
    add("--target", default="host", metavar="T", help="Tenfold's target (default: host)")
    add("--engines", nargs="+", choices=peers, default=peers, metavar="ENGINE", help="default: all three")
    add("--rounds", type=int, default=21, metavar="N", help="turns that each engine takes (default: 21)")
    add("--export-only", action="store_true", help="print the paths of the ONNX files, and race nothing")
    add("--refresh", action="store_true", help="quantize again, even what is cached")
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if unknown := set(args.names) - set(QUANTIZERS):
        parser.error(f"unknown name '{min(unknown)}'; choose from {', '.join(QUANTIZERS)}")
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be positive")
    cases = [QuantizedCase(name) for name in args.names or QUANTIZERS]
    if export_cases([case.original for case in cases if not case.original.is_cached()]):
        return 1
    for case in cases:
        if args.refresh or not case.is_cached():
            case.quantize()
    if args.export_only:
        print(*(case.model_path for case in cases), sep="\n")
        return 0

    races = []
    for case in cases:
        check = partial(check_distance, exact=reference_outputs(case.original, case.load_feed()))
        races.append(race(case, args.engines, Settings(args.threads, args.target), args.rounds, check))
        print(report.progress_line(races[-1]), file=sys.stderr)
    print(f"{report.hardware()}.\nMilliseconds a call on {args.threads} threads.\n\n{report.table(races)}\n")
    print(*(line for each in races for line in details(each)), sep="\n")
    return int(any(each.results["tenfold"].failure for each in races if "tenfold" in each.results))


if __name__ == "__main__":
    sys.exit(main())
