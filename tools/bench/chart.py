"""Draws the races as bars."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from tools.bench.race import Race


def draw(panels: dict[str, Sequence[Race]], path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gesso"})
    figure = Figure(figsize=(4.4 * len(panels), 2.2), layout="constrained")
    for axes, (title, races) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        times = {race.peer: race.ratio for race in sorted(races, key=lambda race: race.ratio)}
        bars = axes.barh(["gesso", *times], [1, *times.values()], color=["#d9482b"] + ["#9aa5b1"] * len(times))
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set_title(f"{title}: time, with gesso's as 1", loc="left", fontsize=10)
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
