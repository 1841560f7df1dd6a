"""Whether a search succeeded. The state itself lives in the library."""

from typing import Any

from torch import Tensor

from ._calls import CHECKED, ask
from ._stacks import ask_all
from ._tracing import is_recording, would_lose_a_check


class NeighborStatus:
    """Whether a search succeeded. A failure that nobody reads becomes a warning.

    The status of a call captured in a CUDA graph is sticky: it keeps the first error, and the
    largest `required`, of all replays until `reset`.

    `NeighborStatus(tensor)` watches a status tensor that a scripted or exported model returned,
    or the stack of them that `vmap` returned.
    """

    __slots__ = ("_snapshot", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"tensor: expected a status tensor, got {type(tensor).__name__}")
        self.tensor = tensor
        self._snapshot: Tensor | None = None

    def check(self) -> None:
        """Waits for the search alone, never for later work, and raises its error."""
        if would_lose_a_check():
            raise RuntimeError(
                "a traced or exported model would lose this check: use the result of "
                "status.checked(value), or return status.tensor"
            )
        self._ask("_status_check")

    def checked(self, value: Tensor) -> Tensor:
        """Checks, and returns `value`. Unlike `check`, this survives every compiler."""
        if is_recording() or type(self.tensor) is not Tensor:
            copy: Tensor = CHECKED(value, self.tensor)
            return copy
        self._ask("_status_check")
        return value

    def poll(self) -> bool:
        """Never blocks: false while pending, true when fine, or raises the error."""
        if self.tensor.ndim > 1:
            return ask_all("_status_poll", self.tensor)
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
        self._ask("_status_reset")

    def _ask(self, name: str) -> Any:
        return (ask_all if self.tensor.ndim > 1 else ask)(name, self.tensor)
