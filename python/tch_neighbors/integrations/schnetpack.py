"""A neighbour-list transform for SchNetPack."""

from typing import cast

from torch import Tensor

from .._search import neighbor_pairs
from ._extras import needs

with needs("schnetpack"):
    from schnetpack.transform import NeighborListTransform

__all__ = ["NeighborList"]


class NeighborList(NeighborListTransform):  # type: ignore[misc]
    """`NeighborList(cutoff)` stands wherever `MatScipyNeighborList(cutoff)` does."""

    def _build_neighbor_list(
        self, Z: Tensor, positions: Tensor, cell: Tensor, pbc: Tensor, cutoff: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        found = neighbor_pairs(
            positions.detach(),
            cutoff,
            cell=cell.detach(),
            pbc=pbc,
            full=True,
            shifts=True,
            # Triples and counts are read off runs of equal `i`, with no check.
            sorted=True,
        )
        i, j = found.pairs.unbind()
        return i, j, cast(Tensor, found.shifts).to(cell.dtype) @ cell
