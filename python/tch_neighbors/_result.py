"""What a search returns."""

from collections.abc import Iterator

from torch import Tensor

from ._guarded import DELTAS, DISTANCES, PAIRS, SHIFTS, STATUS, Guarded, Results
from ._reverse import reverse_slots
from ._status import NeighborStatus

OFFSETS = -1
# A place in the status tensor.
COUNT_WORD = 3


class Outputs(Results):
    """Every output of a search, over `P` slots: first the pairs, then any padding.

    It unpacks into `pairs, deltas, distances`.
    """

    __slots__ = ()

    def _optional(self, place: int, dimensions: int) -> Tensor | None:
        """Shifts and offsets follow the status only if asked for, and differ in their shape."""
        is_there = len(self._results) > SHIFTS and self._results[place].dim() == dimensions
        return self._get(place) if is_there else None

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self._get(PAIRS), self._get(DELTAS), self._get(DISTANCES)))

    def __repr__(self) -> str:
        distances = self._results[DISTANCES]
        return f"<{type(self).__name__}: {len(distances)} slots on {distances.device}>"

    @property
    def pairs(self) -> Tensor:
        """`[2, P]`: the rows are `i` and `j`."""
        return self._get(PAIRS)

    @property
    def deltas(self) -> Tensor:
        """`[P, 3]`: `r[j] - r[i] + S @ cell`."""
        return self._get(DELTAS)

    @property
    def distances(self) -> Tensor:
        """`[P]`: the deltas' lengths."""
        return self._get(DISTANCES)

    @property
    def shifts(self) -> Tensor | None:
        """`[P, 3]` int32: each pair's `S`, if asked for."""
        return self._optional(SHIFTS, 2)

    @property
    def offsets(self) -> Tensor | None:
        """`[atoms + 1]` int64, if `sorted`: atom `i` has the slots `offsets[i]:offsets[i + 1]`."""
        return self._optional(OFFSETS, 1)

    @property
    def reverse(self) -> Tensor:
        """`[P]` int64: the slot of each pair's mirror image. A padding slot is its own.

        Each access computes it. It needs a full, sorted list without `max_neighbors` or `centers`.
        """
        return reverse_slots(self._get(PAIRS), self._results[STATUS], self._no_reverse)

    @property
    def count(self) -> Tensor:
        """The number of pairs, as a 0-d int64 tensor on the input's device."""
        return self._get(STATUS)[COUNT_WORD]

    @property
    def mask(self) -> Tensor:
        """`[P]` bool, false at padding. It stays true on a failed search's NaN."""
        return self._get(DISTANCES) != self._cutoff


class NeighborPairs(Outputs, Guarded):
    """The result of a search. The first access checks the status, and every one raises a failure.

    Only `defer` and `defer_all` go past the check.
    """

    __slots__ = ()

    def defer(self) -> tuple[tuple[Tensor, Tensor, Tensor], NeighborStatus]:
        """`(pairs, deltas, distances)` without waiting, and the status that you must now check."""
        results = self._results
        return (results[PAIRS], results[DELTAS], results[DISTANCES]), NeighborStatus(
            results[STATUS]
        )

    def defer_all(self) -> tuple[Outputs, NeighborStatus]:
        """Every output without waiting, and the status that you must now check."""
        return Outputs(self._results, self._cutoff, True, self._no_reverse), self.status
