"""The comparison as a picture."""

import math
from pathlib import Path

import matplotlib.figure

from targets import ROWS, Figure, advantage

_WINS, _LOSES = "#1a7f64", "#c4472b"


def draw(figures: dict[str, Figure], path: Path) -> None:
    ratios = {
        ROWS[n].title.rpartition(",")[0]: advantage(n, f)
        for n, f in figures.items()
        if ROWS[n].target and not math.isnan(advantage(n, f))
    }
    chart = matplotlib.figure.Figure((9, 0.38 * len(ratios) + 1.2), layout="constrained")
    axes = chart.subplots()
    colours = [_WINS if ratio >= 1 else _LOSES for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    labels = [f"{r:.1f}x better" if r >= 1 else f"{1 / r:.1f}x worse" for r in ratios.values()]
    labels = ["level" if label.startswith("1.0x") else label for label in labels]
    axes.bar_label(bars, labels, padding=4)
    axes.set(xscale="log", xlim=(min(1, *ratios.values()) / 8, 8 * max(1, *ratios.values())))
    axes.set_title("Raftcast against the better of etcd and NATS (log scale)", loc="left")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.xaxis.set_visible(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    chart.savefig(path, dpi=110)
