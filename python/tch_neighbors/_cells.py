"""The binning itself, for users who walk it in a kernel of their own."""

from torch import Tensor

from ._arguments import ArrayLike, as_positions, beside
from ._calls import CELL_LIST, search
from ._declared import cells_layout, shared_arguments
from ._guarded import Guarded, Results
from ._status import NeighborStatus


class CellOutputs(Results):
    """Atoms sorted into `M` cells, where `M` is the least power of two not below their number.

    Space is cut into bins at least a cutoff wide. Bin `(x, y, z)` of system `s` goes in cell
    `(x + 19349663 y + 83492791 z + 73856093 s) mod M`. `docs/formats.md` gives the walk that yields
    the pair list.
    """

    __slots__ = ()

    @staticmethod
    def _layout_of_version_1(results: list[Tensor]) -> list[str]:
        return cells_layout()

    def __repr__(self) -> str:
        order = self._unchecked("order")
        return f"<{type(self).__name__}: {len(order)} atoms on {order.device}>"

    @property
    def order(self) -> Tensor:
        """`[atoms]` int64: the atoms in cell order."""
        return self._get("order")

    @property
    def starts(self) -> Tensor:
        """`[M + 1]` int64: cell `c` has the atoms `order[starts[c]:starts[c + 1]]`."""
        return self._get("starts")

    @property
    def bins(self) -> Tensor:
        """`[atoms, 3]` int32: each atom's bin."""
        return self._get("bins")

    @property
    def wraps(self) -> Tensor:
        """`[atoms, 3]` int32: the lattice vectors by which each atom lies beyond its bin."""
        return self._get("wraps")

    @property
    def grids(self) -> Tensor:
        """`[1 or systems, 5, 3]` int32: the axes' bins, their reach, then each one's lap shift."""
        return self._get("grids")


class CellList(CellOutputs, Guarded):
    """The result of `cell_list`. The first access checks the status."""

    __slots__ = ()

    def defer_all(self) -> tuple[CellOutputs, NeighborStatus]:
        """Every output without waiting, and the status that you must now check."""
        return self._unguarded(CellOutputs), self.status


def cell_list(
    positions: ArrayLike,
    cutoff: float,
    *,
    cell: ArrayLike = None,
    pbc: ArrayLike = None,
    batch: ArrayLike = None,
) -> CellList:
    """Bins the atoms. It cannot overflow, never waits, and can be captured.

    Faults in the data come from the first access. The arguments are `neighbor_pairs`' own.
    """
    positions = as_positions("positions", positions)
    batch = beside(positions, "batch", batch)
    results = search(CELL_LIST, positions, cutoff, False, *shared_arguments(cell, pbc, batch))
    return CellList(results, cutoff, False, "", cells_layout())
