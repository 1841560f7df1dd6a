"""The results as Markdown, padded so that it also reads well in a terminal."""

from .results import Results, Row

GPU_LEGEND = """\
Microseconds per call. Floor: a replayed `fill_` of 24 bytes a pair. Graph: a replay of one whole
call, status included. Kernels: the summed times of a call's kernels, copies and memsets. Scratch:
peak memory less the outputs. Other libraries use their best method. Speed-up: their kernels over
our graph, or over our eager time at exact size."""
CPU_LEGEND = "Microseconds per call, with fresh outputs. Other libraries use their best method."


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.1f}" if isinstance(value, float) and value < 100 else f"{value:,.0f}"


def _cells(results: Results, row: Row) -> dict[str, float | None]:
    cells: dict[str, float | None] = {"Pairs": row.pairs}
    if results.on_gpu:
        cells |= {
            "Floor": row.floor,
            "Graph": row.graph,
            "Eager": row.eager,
            "Kernels": row.kernels,
            "Launches": row.launches,
            "Peak MB": row.peak_bytes and row.peak_bytes / 1e6,
            "Scratch B/atom": row.scratch_bytes_per_atom,
        }
    else:
        cells |= {"Threads": row.threads, "tch-neighbors": row.eager}
    for peer in results.peers:
        if results.on_gpu:
            cells[f"{peer} kernels"] = row.peer_kernels(peer)
        cells[f"{peer} eager" if results.on_gpu else f"{peer} time"] = row.peer_eager(peer)
        cells[f"Speed-up on {peer}"] = row.speedup(peer)
    return cells


def _line(results: Results, first: str, others: list[str], fill: str = " ") -> str:
    titles = _cells(results, Row(""))
    widths = [max(len(title), 11 if title == "Pairs" else 7) for title in titles]
    padded = (text.rjust(width, fill) for text, width in zip(others, widths, strict=True))
    return "| " + " | ".join([first.ljust(23 if results.on_gpu else 43, fill), *padded]) + " |"


def header(results: Results) -> str:
    titles = list(_cells(results, Row("")))
    rule = _line(results, "-", [":"] * len(titles), fill="-")
    return _line(results, "Workload", titles) + "\n" + rule


def line(results: Results, row: Row) -> str:
    return _line(results, row.workload, [_figure(cell) for cell in _cells(results, row).values()])


def host_costs(costs: dict[str, float]) -> str:
    fill = next(iter(costs.values()))
    lines = [f"| {name:<24} | {time:>6.1f} | {time / fill:>5.1f} |" for name, time in costs.items()]
    return "\n".join(["| Host cost on molecule-64 |   Time | Fills |", "|---|--:|--:|", *lines])


def document(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [f"{results.hardware}; {versions}.", GPU_LEGEND if results.on_gpu else CPU_LEGEND]
    parts.append("\n".join([header(results), *(line(results, row) for row in results.rows)]))
    if results.replayed_small_fill:
        parts.append(f"A graph of one small `fill_` replays in {results.replayed_small_fill:.1f}.")
    if results.host_costs:
        parts.append(host_costs(results.host_costs))
    if notes := [f"- {row.workload}: {note}" for row in results.rows for note in row.notes]:
        parts.append("\n".join(dict.fromkeys(notes)))
    return "\n\n".join(parts) + "\n"
