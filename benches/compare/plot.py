"""The plot: a line for each workload, with a mark for each call on a log scale of time."""

import math
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..workloads.groups import HEADLINE
from .results import Results, Row

BLUE, LIGHT_BLUE, GREY, ORANGE, GREEN = "#0b62c4", "#7db3ee", "#666666", "#d9660b", "#2e8b57"
# Text stays text, and the same results give the same bytes.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "compare"}


@dataclass(frozen=True)
class Mark:
    label: str
    # The first of these that a row has.
    figures: tuple[str, ...]
    color: str
    marker: str
    annotated: bool = False


_FLOOR = Mark("floor: writing the output", ("Floor",), GREY, "|")
GPU_MARKS = {
    "model": [
        _FLOOR,
        Mark("tch-neighbors, replayed", ("Plain",), BLUE, "o", annotated=True),
        Mark("sorted, replayed", ("Sorted",), LIGHT_BLUE, "D"),
        Mark("exact size, eager", ("Exact",), BLUE, "x"),
        Mark("vesin, eager", ("vesin",), ORANGE, "s", annotated=True),
        Mark("nvalchemi, eager", ("nvalchemi",), GREEN, "^"),
    ],
    "search": [
        _FLOOR,
        Mark("tch-neighbors", ("Graph", "Eager"), BLUE, "o", annotated=True),
        Mark("vesin, kernel time only", ("vesin kernels",), ORANGE, "s", annotated=True),
        Mark("NNPOps, kernel time only", ("NNPOps kernels",), GREEN, "^"),
    ],
}
CPU_MARKS = [
    Mark("tch-neighbors", ("Plain", "Eager"), BLUE, "o", annotated=True),
    Mark("sorted", ("Sorted",), LIGHT_BLUE, "D"),
    Mark("vesin", ("vesin", "vesin eager"), ORANGE, "s", annotated=True),
]
TITLES = {"model": "The calls that models make", "search": "Half lists, and their variants"}


def _duration(microseconds: float, _position: object = None) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} µs"


def _label(row: Row, shared_changes: list[str]) -> str:
    words = [word for word in row.label.split("+") if word not in shared_changes]
    if row.threads:
        words.append("1 thread" if row.threads == 1 else f"{row.threads} threads")
    return ", ".join(words)


def _shared_changes(rows: list[Row]) -> list[str]:
    first, *others = (row.label.split("+")[1:] for row in rows)
    return [change for change in first if all(change in other for other in others)]


def _panel(axes: Axes, title: str, rows: list[Row], marks: list[Mark]) -> None:
    for mark in marks:
        times = [row.first(*mark.figures) for row in rows]
        if any(times):
            shown = [time or math.nan for time in times]
            axes.plot(shown, range(len(rows)), mark.marker, c=mark.color, label=mark.label, ms=7)
        for place, time in enumerate(times):
            if time and mark.annotated:
                text = _duration(time)
                axes.text(time, place - 0.25, text, color=mark.color, fontsize=8, ha="center")

    shared = _shared_changes(rows)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_duration)
    axes.tick_params(which="minor", labelbottom=False)
    axes.tick_params(axis="y", length=0)
    axes.set_yticks(range(len(rows)), [_label(row, shared) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.8)
    axes.grid(color="#e6e6e6")
    axes.spines[["left", "right", "top"]].set_visible(False)
    heading = ", ".join([title, *shared])
    axes.legend(title=heading, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


def _shown(results: Results, kind: str) -> list[Row]:
    timed = [row for row in results.of_kind(kind) if row.first("Plain", "Graph", "Eager")]
    return [row for row in timed if results.on_gpu and row.workload in HEADLINE] or timed


def figure(results: Results) -> Figure:
    panels = {kind: rows for kind in TITLES if (rows := _shown(results, kind))}
    if not panels:
        raise ValueError("nothing that it shows was timed")
    heights = [0.36 * len(rows) + 0.1 for rows in panels.values()]
    canvas = Figure(figsize=(8, sum(heights) + 1.2 * len(panels) + 0.3), layout="constrained")
    grid = canvas.subplots(len(panels), squeeze=False, height_ratios=heights)
    for [axes], (kind, rows) in zip(grid, panels.items(), strict=True):
        _panel(axes, TITLES[kind], rows, GPU_MARKS[kind] if results.on_gpu else CPU_MARKS)
    axes.set_xlabel(f"Time per call on {results.hardware}")
    return canvas


def draw(results: Results, file: Path) -> None:
    with matplotlib.rc_context(SVG_SETTINGS):
        figure(results).savefig(file, metadata={"Date": None})
