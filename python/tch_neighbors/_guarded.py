"""What every format's result shares: an operator's tensors, behind their status."""

from torch import Tensor

from ._status import NeighborStatus, control, is_recording

# Places in the operators' results.
PAIRS, DELTAS, DISTANCES, STATUS, SHIFTS = range(5)
# The answer to a check whose outcome can no longer change.
FINE_FOR_GOOD = 2


class Results:
    """An operator's results. Each access checks their status, until it is known to be `fine`."""

    __slots__ = ("_cutoff", "_fine", "_no_reverse", "_results")

    def __init__(
        self, results: list[Tensor], cutoff: float, fine: bool, no_reverse: str = ""
    ) -> None:
        self._results = results
        self._cutoff = cutoff
        self._fine = fine
        self._no_reverse = no_reverse

    def _get(self, place: int) -> Tensor:
        if not self._fine:
            if is_recording():
                return NeighborStatus(self._results[STATUS]).checked(self._results[place])
            self._fine = control("check", self._results[STATUS]) == FINE_FOR_GOOD
        return self._results[place]

    def __reduce__(self) -> tuple[type["Results"], tuple[list[Tensor], float, bool, str]]:
        self._get(STATUS)
        return type(self), (self._results, self._cutoff, True, self._no_reverse)


class Guarded(Results):
    """Results that have not been deferred, and so still offer their status."""

    __slots__ = ()

    @property
    def status(self) -> NeighborStatus:
        """The status, without checking it."""
        return NeighborStatus(self._results[STATUS])
