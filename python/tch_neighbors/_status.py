"""Whether a search succeeded. The state itself lives in the library."""

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from ._calls import ask
from ._library import operators


def is_recording() -> bool:
    """Whether a compiler or tracer is watching, which would drop a check that has no result."""
    return is_compiling() or torch._C._is_tracing()


class NeighborStatus:
    """Whether a search succeeded. A failure that nobody reads becomes a warning.

    The status of a call captured in a CUDA graph is sticky: it keeps the first error, and the
    largest `required`, of all replays until `reset`.

    `NeighborStatus(tensor)` watches a status tensor that a scripted or exported model returned.
    """

    __slots__ = ("_snapshot", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"tensor: expected a status tensor, got {type(tensor).__name__}")
        self.tensor = tensor
        self._snapshot: Tensor | None = None

    def check(self) -> None:
        """Waits for the search alone, never for later work, and raises its error."""
        # Not `is_recording`: after a graph break, torch.compile may compile that on its own.
        if not is_dynamo_compiling() and (is_compiling() or torch._C._is_tracing()):
            raise RuntimeError(
                "a traced or exported model would lose this check: use the result of "
                "status.checked(value), or return status.tensor"
            )
        ask("_status_check", self.tensor)

    def checked(self, value: Tensor) -> Tensor:
        """Checks, and returns `value`. Unlike `check`, this survives every compiler."""
        if is_recording():
            copy: Tensor = operators.checked(value, self.tensor)
            return copy
        ask("_status_check", self.tensor)
        return value

    def poll(self) -> bool:
        """Never blocks: false while pending, true when fine, or raises the error."""
        # A copy of a status is read anew by each call, and so would always be pending.
        snapshot, self._snapshot = self._snapshot, None
        if snapshot is None:
            snapshot = ask("_status_snapshot", self.tensor)
        if ask("_status_poll", self.tensor if snapshot is None else snapshot):
            return True
        self._snapshot = snapshot
        return False

    def reset(self) -> None:
        """Waits for queued replays, then clears a captured status. Any other keeps its outcome."""
        ask("_status_reset", self.tensor)
