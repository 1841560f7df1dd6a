"""What a search returns."""

import math
from collections.abc import Iterator
from typing import cast

from torch import Tensor

from ._arguments import LARGEST_CUTOFF, number
from ._calls import (
    EXACT_TRIPLETS,
    EXACT_WITHIN,
    PADDED_TRIPLETS,
    PADDED_WITHIN,
    SYSTEM_OFFSETS,
    search,
)
from ._declared import pairs_layout
from ._guarded import Guarded, Results
from ._reverse import reverse_slots
from ._status import NeighborStatus
from ._triplets import TRIPLETS_LAYOUT, Triplets


class Outputs(Results):
    """Every output of a search, over `P` slots: first the pairs, then any padding.

    It unpacks into `pairs, deltas, distances`.
    """

    __slots__ = ()

    @staticmethod
    def _layout_of_version_1(results: list[Tensor]) -> list[str]:
        optional = [result.dim() for result in results[4:]]
        return pairs_layout(shifts=2 in optional, sorted=1 in optional)

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self._get("pairs"), self._get("deltas"), self._get("distances")))

    def __repr__(self) -> str:
        distances = self._unchecked("distances")
        return f"<{type(self).__name__}: {len(distances)} slots on {distances.device}>"

    @property
    def pairs(self) -> Tensor:
        """`[2, P]`: the rows are `i` and `j`."""
        return self._get("pairs")

    @property
    def deltas(self) -> Tensor:
        """`[P, 3]`: `r[j] - r[i] + S @ cell`."""
        return self._get("deltas")

    @property
    def distances(self) -> Tensor:
        """`[P]`: the deltas' lengths."""
        return self._get("distances")

    @property
    def shifts(self) -> Tensor | None:
        """`[P, 3]` int32: each pair's `S`, if asked for."""
        return self._optional("shifts")

    @property
    def offsets(self) -> Tensor | None:
        """`[atoms + 1]` int64, if `sorted`: atom `i` has the slots `offsets[i]:offsets[i + 1]`."""
        return self._optional("offsets")

    @property
    def reverse(self) -> Tensor:
        """`[P]` int64: the slot of each pair's mirror image. A padding slot is its own.

        Each access computes it. It needs a full, sorted list that has every mirror image.
        """
        pairs, status = self._get("pairs"), self._unchecked("status")
        return reverse_slots(pairs, status, self._no_reverse, self._type_cutoffs)

    def system_offsets(self, systems: int) -> Tensor:
        """`[systems + 1]` int64: system `s` has the slots `offsets[s]:offsets[s + 1]`.

        The last entry is the count, so padding is in no system, and systems past `systems` join
        the last. The search's `batch` is read again, and must not have been changed in place.
        """
        if self._no_groups:
            expected = "a list that is grouped by system"
            raise ValueError(f"system_offsets: expected {expected}, got {self._no_groups}")
        pairs, status = self._unchecked("pairs"), self._get("status")
        return cast(Tensor, search(SYSTEM_OFFSETS, pairs, status, self._batch, systems))

    def within(self, cutoff: float, capacity: int | None = None) -> "NeighborPairs":
        """The list for a shorter cutoff, in the same order, without another search.

        Gradients flow through it to this list's deltas and distances. With a capacity it never
        waits, not even for this list's status: a failed list gives a result with the same error.
        """
        cutoff = cutoff if type(cutoff) is float else number("cutoff", cutoff)
        cutoff = LARGEST_CUTOFF if cutoff == math.inf else cutoff
        if cutoff > self._cutoff:
            expected = f"at most the list's cutoff, {self._cutoff}"
            raise ValueError(f"cutoff: expected {expected}, got {cutoff}")
        given = dict(zip(self._layout, self._results, strict=True))
        shifts, offsets, atoms = given.get("shifts"), given.get("offsets"), self._atoms
        if atoms is None:
            # An earlier release pickled it. Padding can still name atom 0, if there is one.
            atoms = min(len(given["distances"]), 1) if offsets is None else len(offsets) - 1
        # The operator reads only their lengths.
        sets = [
            None if n is None else given["pairs"].new_empty((n, 0)) for n in (atoms, self._points)
        ]
        longer = (*self._results[:4], shifts, offsets, *sets)
        if capacity is None:
            results = search(EXACT_WITHIN, *longer, cutoff)
        else:
            results = search(PADDED_WITHIN, *longer, cutoff, capacity, False)
        return NeighborPairs(results, cutoff, capacity is None, *self._description())

    def triplets(self, capacity: int | None = None) -> Triplets:
        """Each two slots `a < b` of a full, sorted list that share their `i`.

        It waits and fails as `within` does, but its own overflow is `TooManyTriplets`.
        """
        is_half = self._no_reverse == "a half list"
        if is_half or "offsets" not in self._layout:
            got = self._no_reverse if is_half else "an unsorted list"
            raise ValueError(f"triplets: expected a full, sorted list, got {got}")
        rows = [self._unchecked(name) for name in ("pairs", "status", "offsets")]
        if capacity is None:
            results = search(EXACT_TRIPLETS, *rows)
        else:
            results = search(PADDED_TRIPLETS, *rows, capacity, False)
        return Triplets(results, self._cutoff, capacity is None, "", TRIPLETS_LAYOUT)

    @property
    def count(self) -> Tensor:
        """The number of pairs, as a new 0-d int64 tensor on the input's device."""
        return self._count()

    @property
    def mask(self) -> Tensor:
        """`[P]` bool, false at padding. It stays true on a failed search's NaN."""
        return self._mask()


class NeighborPairs(Outputs, Guarded):
    """The result of a search. The first access checks the status, and every one raises a failure.

    Only `defer` and `defer_all` go past the check.
    """

    __slots__ = ()

    def defer(self) -> tuple[tuple[Tensor, Tensor, Tensor], NeighborStatus]:
        """`(pairs, deltas, distances)` without waiting, and the status that you must now check."""
        pairs, deltas, distances, status = self._results[:4]
        return (pairs, deltas, distances), NeighborStatus(status)

    def defer_all(self) -> tuple[Outputs, NeighborStatus]:
        """Every output without waiting, and the status that you must now check."""
        return self._unguarded(Outputs), self.status
