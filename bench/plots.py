"""Draws a report's charts side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Bars(NamedTuple):
    title: str
    unit: str
    series: Mapping[str, Mapping[str, float]]  # Each has a value for the same groups.


class Lines(NamedTuple):
    title: str
    x: str
    y: str
    series: Mapping[str, Sequence[tuple[float, float]]]
    log: bool = False


def draw(title: str, charts: Sequence[Bars | Lines], path: Path) -> None:
    from matplotlib.figure import Figure  # A second to import, so not before there is something to draw.

    columns = min(2, len(charts))
    rows = -(-len(charts) // columns)
    figure = Figure(figsize=(7 * columns, 4.6 * rows), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    for place, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, place)
        if isinstance(chart, Bars):
            _bars(axes, chart)
        else:
            _lines(axes, chart)
        axes.set_title(chart.title)
        axes.spines[["top", "right"]].set_visible(False)
        if len(chart.series) > 1:
            axes.legend(frameon=False, ncols=3, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.14))
    figure.savefig(path, dpi=100)


def _bars(axes: Any, chart: Bars) -> None:
    groups = list(next(iter(chart.series.values())))
    width = 0.8 / len(chart.series)
    for index, (name, values) in enumerate(chart.series.items()):
        places = [place - 0.4 + (index + 0.5) * width for place in range(len(groups))]
        bars = axes.bar(places, [values[group] for group in groups], width, label=name)
        axes.bar_label(bars, fmt=lambda value: f"{value:,.0f}" if value >= 10 else f"{value:.2g}", fontsize=8)
    axes.set_xticks(range(len(groups)), groups)
    axes.set_ylabel(chart.unit)


def _lines(axes: Any, chart: Lines) -> None:
    for name, points in chart.series.items():
        axes.plot([x for x, _ in points], [y for _, y in points], label=name, marker="o" if len(points) < 8 else "")
    axes.set(xlabel=chart.x, ylabel=chart.y)
    axes.grid(alpha=0.3)
    if chart.log and any(chart.series.values()):
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter(lambda value, _: f"{value:,g}" if f"{value:e}"[0] in "25" else "")
    else:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
