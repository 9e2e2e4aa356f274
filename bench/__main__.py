"""The command line: exports what is not cached, runs the races and prints the report."""

import argparse
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

from bench import report
from bench.cache import export_cases
from bench.engines import ENGINES, PEERS, Settings
from bench.race import race
from bench.workloads import EXPORTERS, GROUPS, WORKLOADS, Case, cache_directory


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    groups = "\n".join(
        textwrap.fill(f"{group + ':':9} {' '.join(x.name for x in members)}", 100, subsequent_indent=" " * 10)
        for group, members in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Races Tenfold against other engines, and prints Markdown tables.\n"
        "Exits with 1 if an export fails, or if Tenfold fails or gives a wrong answer.",
        epilog=f"{groups}\n\nExported files are kept in {cache_directory()}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", default=["models"], help="workloads or groups, listed below (default: models)")
    add("--threads", nargs="+", type=positive, default=[2], metavar="N", help="a race for each (default: 2)")
    add("--batch", type=positive, metavar="N", help="the batch size of every workload that has one")
    add("--dynamic", action="store_true", help="leave batch, sequence and image sizes open in the files")
    add("--target", default="host", metavar="T", help="Tenfold's target (default: host)")
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=["tenfold", "onnxruntime", "openvino"],
        metavar="ENGINE",
        help=f"any of {', '.join(ENGINES)} (default: those that read ONNX)",
    )
    add(
        "--by-name", action="store_true", help="build the kernels from tenfold.ops, not from their ONNX files"
    )
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios in FILE, such as chart.svg")
    add("--rounds", type=positive, default=21, metavar="N", help="turns that each engine takes (default: 21)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to FILE")
    add("--exporter", choices=EXPORTERS, default="dynamo", help="PyTorch's ONNX exporter (default: dynamo)")
    add("--export-only", action="store_true", help="print the paths of the ONNX files, and race nothing")
    add("--refresh", action="store_true", help="export again, even what is cached")
    return parser


def expand_names(names: list[str], parser: argparse.ArgumentParser) -> list[str]:
    expanded = []
    for name in names:
        if name not in GROUPS and name not in WORKLOADS:
            parser.error(f"unknown name '{name}'; choose from {', '.join([*GROUPS, *WORKLOADS])}")
        expanded += [member.name for member in GROUPS[name]] if name in GROUPS else [name]
    return list(dict.fromkeys(expanded))


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    cases = [Case(name, args.exporter, args.batch, args.dynamic) for name in expand_names(args.names, parser)]
    engines = list(dict.fromkeys(args.engines))
    for engine in ["onnxruntime"] if args.export_only else ["onnxruntime", *engines]:
        if find_spec(ENGINES[engine].package) is None:
            parser.error(f"the Python package '{ENGINES[engine].package}' is not installed")
    for path in filter(None, [args.json, args.chart]):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")
    if args.by_name and any(case.workload not in GROUPS["kernels"] for case in cases):
        parser.error("--by-name is for the kernels alone")

    unexported = export_cases([case for case in cases if args.refresh or not case.is_cached()])
    cases = [case for case in cases if case not in unexported]
    if args.export_only or not cases:
        for case in cases:
            print(case.model_path)
        return 1 if unexported else 0

    races = []
    for case in cases:
        for threads in dict.fromkeys(args.threads):
            races.append(race(case, engines, Settings(threads, args.target, args.by_name), args.rounds))
            print(report.progress_line(races[-1]), file=sys.stderr)
    print(report.markdown(races, args.rounds))
    if args.json:
        args.json.write_text(report.to_json(races) + "\n")
    if args.chart:
        from bench.chart import draw

        draw(races, args.chart)
    failed = any(each.results[engine].failure for each in races for engine in engines if engine not in PEERS)
    return 1 if failed or unexported else 0


if __name__ == "__main__":
    sys.exit(main())
