"""Deltas and distances for a given list, as a model would write them in plain torch."""

from torch import Tensor


def pair_vectors(
    positions: Tensor,
    pairs: Tensor,
    shifts: Tensor | None,
    cell: Tensor | None,
    batch: Tensor | None,
) -> tuple[Tensor, Tensor]:
    i, j = pairs
    # The backward of `positions[i]` sorts, which is slower than that of `index_select`.
    deltas = positions.index_select(0, j) - positions.index_select(0, i)
    if shifts is not None and cell is not None:
        steps = shifts.to(cell.dtype)
        if batch is None or cell.dim() == 2:
            deltas = deltas + steps @ cell
        else:
            cells = cell.index_select(0, batch.index_select(0, i))
            deltas = deltas + (steps.unsqueeze(2) * cells).sum(1)
    return deltas, deltas.norm(dim=1)
