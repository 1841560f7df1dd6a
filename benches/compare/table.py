"""The results as Markdown, padded so that it also reads well in a terminal."""

from . import columns
from .results import Results, Row


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def _column(column: str | columns.Derived, rows: list[Row]) -> list[str]:
    if isinstance(column, str):
        return [column, *(_figure(row.first(column)) for row in rows)]
    return [column.title, *(_figure(column.value(row, rows)) for row in rows)]


def _padded(cells: list[str], pad_left: bool) -> list[str]:
    width = max(3, *map(len, cells))
    title, *body = (cell.rjust(width) if pad_left else cell.ljust(width) for cell in cells)
    return [title, "-" * (width - 1) + (":" if pad_left else "-"), *body]


def _section(table: columns.Table, rows: list[Row]) -> list[str]:
    figures = [cells for column in table.columns if any((cells := _column(column, rows))[1:])]
    if not figures:
        return []
    names = _padded(["Workload", *(row.label for row in rows)], pad_left=False)
    lines = zip(names, *(_padded(cells, pad_left=True) for cells in figures), strict=True)
    return [f"## {table.title}", table.legend, "\n".join(f"| {' | '.join(x)} |" for x in lines)]


def _notes(rows: list[Row]) -> list[str]:
    """Each note once, with the workloads that it is about."""
    about: dict[str, dict[str, None]] = {}
    for row in rows:
        for note in row.notes:
            about.setdefault(note, {})[row.workload] = None
    lines = [f"- {note} ({', '.join(workloads)})" for note, workloads in about.items()]
    return ["## Notes", "\n".join(lines)] if lines else []


def progress(row: Row) -> str:
    figures = [f"{title} {_figure(value)}" for title, value in row.figures.items()]
    threads = [f"Threads {row.threads}"] if row.threads else []
    return f"{row.workload}: " + "; ".join([*threads, *figures, *row.notes])


def document(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [f"{results.hardware}; {versions}. Times are microseconds per call."]
    for table in columns.GPU if results.on_gpu else columns.CPU:
        parts += _section(table, results.of_kind(table.kind))
    return "\n\n".join([*parts, *_notes(results.rows)]) + "\n"
