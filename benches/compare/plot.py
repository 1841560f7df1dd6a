"""The plot: a line for each workload, with a mark for each library on a log scale of time."""

import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ..workloads.groups import HEADLINE
from .results import Results, Row

OURS, FLOOR, PEERS = "#0b62c4", "#666666", ["#d9660b", "#2e8b57"]
# Text stays text, and the same results give the same bytes.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "compare"}


def _duration(microseconds: float, _position: object = None) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} µs"


def _label(row: Row, rows: list[Row]) -> str:
    """Leaves out the changes that all rows share."""
    base, *changes = row.workload.split("+")
    words = [base, *(change for change in changes if change not in _shared_changes(rows))]
    if row.threads:
        words.append("1 thread" if row.threads == 1 else f"{row.threads} threads")
    return ", ".join(words)


def _shared_changes(rows: list[Row]) -> list[str]:
    first, *others = (row.workload.split("+")[1:] for row in rows)
    return [change for change in first if all(change in other for other in others)]


def figure(results: Results) -> Figure:
    timed = [row for row in results.rows if row.time]
    rows = [row for row in timed if results.on_gpu and row.workload in HEADLINE] or timed
    if not rows:
        raise ValueError("nothing was timed")
    canvas = Figure(figsize=(8, 1.4 + 0.36 * len(rows)), layout="constrained")
    axes = canvas.subplots()

    def mark(label: str, times: list[float | None], color: str, marker: str) -> None:
        if any(times):
            shown = [time or math.nan for time in times]
            axes.plot(shown, range(len(rows)), marker, color=color, label=label, ms=8, mew=1.5)

    def write(text: str, time: float, place: int, color: str) -> None:
        axes.text(time, place - 0.25, text, color=color, fontsize=8, ha="center")

    mark("floor: writing the output", [row.floor for row in rows], FLOOR, "|")
    mark("tch-neighbors", [row.time for row in rows], OURS, "o")
    for peer, color in zip(results.peers, PEERS, strict=False):
        label = f"{peer}, kernel time only" if results.on_gpu else peer
        mark(label, [row.peer_time(peer) for row in rows], color, "s")
        for place, row in enumerate(rows):
            if time := row.peer_time(peer):
                write(f"{row.speedup(peer):.1f}\N{MULTIPLICATION SIGN}", time, place, color)
    for place, row in enumerate(rows):
        if row.time:
            write(_duration(row.time), row.time, place, OURS)

    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_duration)
    axes.tick_params(which="minor", labelbottom=False)
    axes.tick_params(axis="y", length=0)
    axes.set_yticks(range(len(rows)), [_label(row, rows) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.8)
    axes.set_xlabel(", ".join([f"Time per call on {results.hardware}", *_shared_changes(rows)]))
    axes.grid(color="#e6e6e6")
    axes.spines[["left", "right", "top"]].set_visible(False)
    canvas.legend(loc="outside upper center", ncols=4, frameon=False)
    return canvas


def draw(results: Results, file: Path) -> None:
    with matplotlib.rc_context(SVG_SETTINGS):
        figure(results).savefig(file, metadata={"Date": None})
