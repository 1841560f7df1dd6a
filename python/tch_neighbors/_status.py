"""Whether a search succeeded. The state itself lives in the library."""

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.compiler import is_compiling, is_dynamo_compiling

from ._errors import typed
from ._library import operators

_control = operators._control.default._op


def control(action: str, status: Tensor | None = None, handle: int = 0, value: float = 0) -> int:
    """Asks the library about a status or a list. Waiting releases the GIL."""
    if is_dynamo_compiling():
        return int(_control_at_graph_break(action, status, handle, value))
    try:
        number: int = _control(action, status, handle, value)[1]
    except RuntimeError as error:
        raise typed(error) from None
    return number


_control_at_graph_break = _disable_dynamo(control)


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
        control("check", self.tensor)

    def checked(self, value: Tensor) -> Tensor:
        """Checks, and returns `value`. Unlike `check`, this survives every compiler."""
        if is_recording():
            copy: Tensor = operators.checked(value, self.tensor)
            return copy
        control("check", self.tensor)
        return value

    def poll(self) -> bool:
        """Never blocks: false while pending, true when fine, or raises the error."""
        if self._snapshot is None and not control("is_bound", self.tensor):
            # A copy of a status is read anew by each call, and so would always be pending.
            self._snapshot = self.tensor.clone()
            control("bind", self._snapshot)
        snapshot, self._snapshot = self._snapshot, None
        if control("poll", self.tensor if snapshot is None else snapshot):
            return True
        self._snapshot = snapshot
        return False

    def reset(self) -> None:
        """Waits for queued replays, then clears a captured status. Any other keeps its outcome."""
        control("reset", self.tensor)
