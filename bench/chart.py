"""Draws how many times faster Tenfold is than the fastest peer, with a bar for each race."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.race import Race
from bench.report import RATIOS, format_ratio, hardware

WIN, LOSS = "#2a6f97", "#c1121f"


def draw(races: Sequence[Race], path: Path) -> None:
    """Bars start at 1 on a logarithmic scale, so a loss is as long as a win by the same factor."""
    several = len({race.settings.threads for race in races}) > 1
    ratios = {
        race.case.name + (f" ({race.settings.threads})" if several else ""): ratio
        for race in races
        if (ratio := RATIOS["vs fastest peer"](race))
    }
    figure = Figure(figsize=(8, 1.2 + 0.28 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    values = list(ratios.values())
    bars = axes.barh(
        list(ratios), [x - 1 for x in values], left=1, color=[WIN if x >= 1 else LOSS for x in values]
    )
    axes.bar_label(bars, [format_ratio(x) for x in values], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.5, *values) / 1.2, max(2, *values) * 1.5)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("the fastest peer's time over Tenfold's")
    axes.set_title(hardware(), fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenfold"}):
        figure.savefig(path)
