"""One system in several parts: for several ranks, or for a list too large to hold."""

from typing import cast

from torch import Tensor

from ._arguments import ArrayLike, as_positions
from ._calls import PARTITION, search
from ._declared import shared_arguments


def partition(
    positions: ArrayLike, parts: int, *, cell: ArrayLike = None, pbc: ArrayLike = None
) -> Tensor:
    """`[atoms]` int64: each atom's part, of compact regions whose sizes differ by at most one.

    With each part as the `centers` in turn, the lists make up the full list. Every device gives
    the same answer. A cell or pbc on a GPU is read, which waits.
    """
    return owners(positions, parts, None, cell, pbc)


def owners(
    positions: ArrayLike, parts: int, only: int | None, cell: ArrayLike, pbc: ArrayLike
) -> Tensor:
    """With `only`, the atoms of the other parts get -1, which is less work."""
    positions, system = as_positions("positions", positions), shared_arguments(cell, pbc)
    return cast(Tensor, search(PARTITION, positions, parts, only, *system))
