"""Presents races as Markdown and as JSON. A ratio is a peer's time over Tenfold's: above 1, Tenfold wins."""

import json
import os
import platform
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path

from bench.engines import ENGINES, PEERS
from bench.race import Race, Result
from bench.workloads import GROUPS

# Its ratio can be large enough to carry a mean by itself, so means are also given without it.
OUTLIER = "graphsage"


def speedup(race: Race, peers: Sequence[str]) -> float | None:
    """The ratio to the fastest of `peers` that gave the right answer."""
    times = {engine: result.seconds for engine, result in race.results.items() if result.seconds}
    fastest = min((times[peer] for peer in peers if peer in times), default=None)
    return fastest / times["tenfold"] if fastest and "tenfold" in times else None


RATIOS: dict[str, Callable[[Race], float | None]] = {
    "vs ONNX Runtime": lambda race: speedup(race, ["onnxruntime"]),
    "vs fastest peer": lambda race: speedup(race, PEERS),
}


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = fields.get("flags", fields.get("Features", "")).split()
    vectors = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    details = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    details += [name for flag, name in vectors.items() if flag in flags][:1]
    details.append(f"{os.cpu_count()} logical cores")
    return f"{fields.get('model name', platform.machine())} ({', '.join(details)}), {platform.system()}"


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(version unknown)"


def versions(race: Race) -> dict[str, str]:
    engines = {ENGINES[engine].title: version(ENGINES[engine].package) for engine in race.results}
    return engines | {"Python": platform.python_version()}


def format_time(result: Result) -> str:
    if result.seconds is None:
        return "failed"
    milliseconds = result.seconds * 1e3
    return f"{milliseconds:.0f}" if milliseconds >= 100 else f"{milliseconds:#.3g}"


def format_ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def progress_line(race: Race) -> str:
    times = ", ".join(f"{engine} {format_time(result)}" for engine, result in race.results.items())
    return f"{race.case.name}, threads {race.settings.threads}, ms: {times}"


def race_row(race: Race) -> dict[str, str]:
    row = {"name": race.case.name, "sizes": ", ".join(f"{dim} {n}" for dim, n in race.case.sizes.items())}
    row |= {ENGINES[engine].title: format_time(result) for engine, result in race.results.items()}
    if ours := race.results.get("tenfold"):
        row |= {title: format_ratio(ratio(race)) for title, ratio in RATIOS.items()}
        row["compile, s"] = "" if ours.compile_seconds is None else f"{ours.compile_seconds:.2f}"
    return row


def mean_row(
    name: str, races: Sequence[Race], columns: Mapping[str, Callable[[Race], float | None]] = RATIOS
) -> dict[str, str]:
    """A mean that leaves out failed races says so, lest a failure pass for a gain."""
    row = {"name": name}
    for title, ratio in columns.items():
        if ratios := [value for value in map(ratio, races) if value is not None]:
            coverage = f" ({len(ratios)} of {len(races)})" if len(ratios) < len(races) else ""
            row[title] = format_ratio(statistics.geometric_mean(ratios)) + coverage
    return row


def table(races: Sequence[Race]) -> str:
    rows = [race_row(race) for race in races]
    if len(races) > 1 and "tenfold" in races[0].results:
        rows.append(mean_row("geometric mean", races))
        others = [race for race in races if race.case.name != OUTLIER]
        if len(others) < len(races):
            rows.append(mean_row(f"without {OUTLIER}", others))
    return aligned(rows)


def pytorch_table(races: Sequence[Race]) -> str:
    """Tenfold under `torch.compile`, beside its own ONNX path and Inductor. Each starts with no cache."""

    def ratio(race: Race, other: str, figure: str) -> float | None:
        theirs, ours = (getattr(race.results.get(name), figure, None) for name in (other, "tenfold-torch"))
        return theirs / ours if theirs and ours else None

    ratios = {
        "vs ONNX path": partial(ratio, other="tenfold", figure="seconds"),
        "vs Inductor": partial(ratio, other="inductor", figure="seconds"),
        "first call vs Inductor": partial(ratio, other="inductor", figure="compile_seconds"),
    }
    rows = []
    for race in races:
        rows.append(
            {"name": race.case.name} | {title: format_ratio(each(race)) for title, each in ratios.items()}
        )
        for engine, title in (("tenfold-torch", "first call, s"), ("inductor", "Inductor's, s")):
            seconds = race.results.get(engine, Result()).compile_seconds
            rows[-1][title] = "" if seconds is None else f"{seconds:.1f}"
    return aligned([*rows, mean_row("geometric mean", races, ratios)])


def aligned(rows: Sequence[Mapping[str, str]]) -> str:
    """A Markdown table with the columns of the first row."""
    columns = []
    for title in rows[0]:
        cells = [title, *(row.get(title, "") for row in rows)]
        width = max(map(len, cells))
        is_text = title in ("name", "sizes")
        column = [cell.ljust(width) if is_text else cell.rjust(width) for cell in cells]
        column.insert(1, "-" * width if is_text else ":".rjust(width, "-"))
        columns.append(column)
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def markdown(races: Sequence[Race], rounds: int) -> str:
    """One table for each group of workloads and thread count, then the failures."""
    first = races[0]
    software = ", ".join(f"{name} {number}" for name, number in versions(first).items())
    heading = (
        f"{hardware()}.\n{software}.\n"
        f"Milliseconds a call, the median of {rounds} rounds; float32, {first.case.exporter} exporter, "
        f"{'dynamic' if first.case.dynamic else 'fixed'} shapes, target {first.settings.target}."
    )
    blocks = [heading]
    for group, members in GROUPS.items():
        in_group = [race for race in races if race.case.workload in members]
        for threads in sorted({race.settings.threads for race in in_group}):
            blocks.append(f"### {group.capitalize()}, {threads} thread{'s' if threads > 1 else ''}")
            alike = [race for race in in_group if race.settings.threads == threads]
            blocks.append(table(alike))
            if "tenfold-torch" in first.results:
                blocks += ["Under `torch.compile`:", pytorch_table(alike)]

    failures = [
        f"- {race.case.name}, threads {race.settings.threads}, {ENGINES[engine].title}: {result.failure}"
        for race in races
        for engine, result in race.results.items()
        if result.failure is not None
    ]
    if failures:
        blocks += ["### Failures", "\n".join(failures)]
    return "\n\n".join(blocks)


def to_json(races: Sequence[Race]) -> str:
    records = [
        {
            **asdict(race.case),
            **asdict(race.settings),
            "sizes": race.case.sizes,
            "ratios": {title: ratio(race) for title, ratio in RATIOS.items()},
            "engines": {
                engine: {"seconds": result.seconds, **asdict(result)}
                for engine, result in race.results.items()
            },
        }
        for race in races
    ]
    return json.dumps({"hardware": hardware(), "versions": versions(races[0]), "races": records}, indent=1)
