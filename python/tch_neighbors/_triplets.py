"""The pairs of pairs that make the angles at each atom."""

import torch
from torch import Tensor

from ._guarded import Guarded, Results
from ._status import NeighborStatus

TRIPLETS_LAYOUT = ["slots", "status"]


class TripletOutputs(Results):
    """Each two slots `a < b` of a list that share their `i`, in order, and then any padding."""

    __slots__ = ()

    def __repr__(self) -> str:
        slots = self._unchecked("slots")
        return f"<{type(self).__name__}: {slots.shape[1]} slots on {slots.device}>"

    @property
    def slots(self) -> Tensor:
        """`[2, T]` int64: the rows are `a` and `b`.

        Padding has `a == b`, among the list's own padding if it has any.
        """
        return self._get("slots")

    @property
    def count(self) -> Tensor:
        """The number of triplets, as a new 0-d int64 tensor on the list's device."""
        return self._count()

    @property
    def mask(self) -> Tensor:
        """`[T]` bool, false at padding. After a failure it is true throughout."""
        slots = self._unchecked("slots")
        return torch.arange(slots.shape[1], device=slots.device) < self._count()


class Triplets(TripletOutputs, Guarded):
    """The result of `triplets`. The first access checks the status, as a list's does."""

    __slots__ = ()

    def defer(self) -> tuple[Tensor, NeighborStatus]:
        """`slots` without waiting, and the status that you must now check."""
        return self._unchecked("slots"), self.status

    def defer_all(self) -> tuple[TripletOutputs, NeighborStatus]:
        """Every output without waiting, and the status that you must now check."""
        return self._unguarded(TripletOutputs), self.status
