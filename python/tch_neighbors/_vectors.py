"""The vectors of a list that was made earlier, or elsewhere."""

from torch import Tensor

from ._arguments import ArrayLike, as_cell
from ._calls import PAIR_VECTORS, search


def pair_vectors(
    positions: Tensor,
    pairs: Tensor,
    shifts: Tensor | None = None,
    cell: ArrayLike = None,
    batch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns `deltas, distances`: `r[j] - r[i] + S @ cell`, rounded as the search rounds it.

    Both are differentiable as the search's are. The call never waits, so a slot with an index out
    of range, or with a shift but no cell, gets NaN.

    Args:
        positions: `[atoms, 3]`.
        pairs: `[2, P]`, int64 or int32: the rows are `i` and `j`.
        shifts: `[P, 3]`, integers or floats. They get no gradient. A cell needs them.
        cell: `[3, 3]` or `[systems, 3, 3]`, on the host or beside the positions.
        batch: `[atoms]`: each atom's system, in any order. A pair has the cell of its `i`.
    """
    if cell is not None and not isinstance(cell, Tensor):
        cell = as_cell(cell)
    deltas, distances = search(PAIR_VECTORS, positions, pairs, shifts, cell, batch)
    return deltas, distances
