"""A `neighbor_list_fn` for torch-sim's models. It has no need to import torch-sim."""

from typing import cast

from torch import Tensor

from .._search import neighbor_pairs

__all__ = ["neighbor_list"]


def neighbor_list(
    positions: Tensor,
    cell: Tensor,
    pbc: Tensor,
    cutoff: float,
    system_idx: Tensor,
    self_interaction: bool = False,
    max_neighbors: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The full list in `(i, j, S)` order: the pairs, each one's system, and the shifts as floats.

    `cell` has the lattice vectors as rows, like `state.row_vector_cell`. `max_neighbors` is
    ignored: in torch-sim it sizes a buffer, and never selects.
    """
    found = neighbor_pairs(
        positions.detach(),
        cutoff,
        cell=cell.detach(),
        pbc=pbc,
        batch=system_idx,
        full=True,
        shifts=True,
        sorted=True,
        self_pairs=self_interaction,
    )
    pairs, shifts = found.pairs, cast(Tensor, found.shifts)
    return pairs, system_idx.index_select(0, pairs[0]), shifts.to(cell.dtype)
