"""Checks the pair counts, then times the search beside the floor and beside other libraries."""

import argparse
import sys
from pathlib import Path

from ..workloads.groups import groups
from . import table
from .results import Results


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(prog="compare", description=__doc__)
    add = result.add_argument
    add(
        "workloads",
        nargs="*",
        help=f"such as liquid-1M+full or model:dhfr, or a group: {', '.join(groups(True))}",
    )
    add("--device", choices=["cuda", "cpu"], help="default: cuda, if there is a GPU")
    add("--data", type=Path, metavar="DIR", help="has the real structures")
    add("--quick", action="store_true", help="leaves out other libraries and the profiler")
    add("--threads", type=int, help="on the CPU, beside one thread (default: all cores)")
    add("--out", type=Path, metavar="DIR", help="receives results.json, .md and .svg")
    add("--plot", type=Path, metavar="JSON", help="redraws saved results, beside them or in --out")
    return result


def save(results: Results, out: Path | None) -> None:
    if out:
        out.mkdir(parents=True, exist_ok=True)
        results.save(out / "results.json")
        (out / "results.md").write_text(table.document(results))


def draw(results: Results, out: Path) -> bool:
    try:
        from . import plot

        plot.draw(results, out / "results.svg")
    except (ImportError, ValueError) as error:
        print(f"No plot: {error}", file=sys.stderr)
        return False
    return True


def redraw(file: Path, out: Path) -> bool:
    try:
        results = Results.load(file)
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"{file} does not hold this benchmark's results: {error!r}")
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.md").write_text(table.document(results))
    return draw(results, out)


def main() -> bool:
    arguments = parser().parse_intermixed_args()
    out = arguments.out
    if arguments.plot:
        return redraw(arguments.plot, out or arguments.plot.parent)

    # Only measuring needs torch.
    from .run import Settings, run

    settings = Settings(arguments.device, arguments.data, arguments.threads, arguments.quick)
    results = run(arguments.workloads, settings, lambda r: save(r, out))
    print("\n" + table.document(results), end="", flush=True)
    if out:
        draw(results, out)
    return not any(row.failed for row in results.rows)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except OSError as error:
        sys.exit(f"compare: {error}")
