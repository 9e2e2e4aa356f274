"""The command line of the races that are against ONNX Runtime alone."""

import argparse
import sys
from collections.abc import Sequence
from fnmatch import fnmatch

from bench import report
from bench.engines import Settings
from bench.race import race
from bench.workloads import Case


def main(module: str, description: str, cases: Sequence[Case]) -> int:
    """Prints a Markdown table. Gives 1 if an engine fails or gives a wrong answer."""
    parser = argparse.ArgumentParser(
        f"python -m {module}", description=description, epilog=f"Names: {' '.join(x.name for x in cases)}"
    )
    parser.add_argument("names", nargs="*", default=["*"], help="names, in which * stands for anything")
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="(default: 2)")
    parser.add_argument("--rounds", type=int, default=21, metavar="N", help="(default: 21)")
    args = parser.parse_args()
    chosen = [case for case in cases if any(fnmatch(case.name, name) for name in args.names)]
    if not chosen:
        parser.error(f"nothing is named {' or '.join(args.names)}")

    races = []
    for case in chosen:
        races.append(race(case, ["tenfold", "onnxruntime"], Settings(args.threads), args.rounds))
        print(report.progress_line(races[-1]), file=sys.stderr)
    print(f"{report.hardware()}.\nMilliseconds a call, threads {args.threads}.\n\n{report.table(races)}")
    failures = [
        (each.case.name, *entry) for each in races for entry in each.results.items() if entry[1].failure
    ]
    for name, engine, result in failures:
        print(f"- {name}, {engine}: {result.failure}")
    return 1 if failures else 0
