"""Presents races as Markdown and as JSON. A ratio is a peer's time over Tenfold's: above 1, Tenfold wins."""

import json
import os
import platform
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from bench.engines import ENGINES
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
    "vs fastest peer": lambda race: speedup(race, [engine for engine in ENGINES if engine != "tenfold"]),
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


def mean_row(name: str, races: Sequence[Race]) -> dict[str, str]:
    """A mean that leaves out failed races says so, lest a failure pass for a gain."""
    row = {"name": name}
    for title, ratio in RATIOS.items():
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
            blocks.append(table([race for race in in_group if race.settings.threads == threads]))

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
