"""A step that fails leaves a note in its row, and costs only its own figures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..workloads.workload import Unsupported
from .results import Row


class WrongResult(Exception):
    """Fails the run, whoever's result it is."""


@contextmanager
def attempt(row: Row, step: str, essential: bool = True) -> Iterator[None]:
    try:
        yield
    except Unsupported as reason:
        row.notes.append(f"{step}: {reason}")
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        row.notes.append(f"{step} failed: {type(error).__name__}: {first_line}")
        row.failed |= essential or isinstance(error, WrongResult)


def record(row: Row, title: str, measure: Callable[[], float], essential: bool = True) -> None:
    """A title that is recorded again keeps its least figure, which is a peer's best method."""
    with attempt(row, title, essential):
        figure = measure()
        row.figures[title] = min(figure, row.figures.get(title, figure))
