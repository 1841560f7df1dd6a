"""Says how to install a framework that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Goes around an adapter's imports. `extra` is the name of both the adapter and its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        fix = f"pip install 'tch-neighbors[{extra}]'"
        message = f"{error}. {__package__}.{extra} needs it: {fix}"
        raise ModuleNotFoundError(message, name=error.name) from error
