"""The vectors of a list that was made earlier, or elsewhere."""

from torch import Tensor

from ._arguments import ArrayLike, as_cell, as_positions, beside
from ._calls import PAIR_VECTORS, search


def pair_vectors(
    positions: ArrayLike,
    pairs: ArrayLike,
    shifts: ArrayLike = None,
    cell: ArrayLike = None,
    batch: ArrayLike = None,
) -> tuple[Tensor, Tensor]:
    """Returns `deltas, distances`: `r[j] - r[i] + S @ cell`, rounded as the search rounds it.

    Both are differentiable as the search's are. The call never waits, so a slot with an index out
    of range, or with a shift but no cell, gets NaN.

    Args:
        positions: `[atoms, 3]`.
        pairs: `[2, P]`, int64 or int32: the rows are `i` and `j`.
        shifts: `[P, 3]`, integers or floats. They get no gradient. A cell needs them.
        cell: Three lengths, `[3, 3]` or `[systems, 3, 3]`, on the host or beside the positions.
        batch: `[atoms]`: each atom's system, in any order. A pair has the cell of its `i`.
    """
    positions, cell = as_positions("positions", positions), as_cell(cell)
    pairs, shifts = beside(positions, "pairs", pairs), beside(positions, "shifts", shifts)
    batch = beside(positions, "batch", batch)
    deltas, distances = search(PAIR_VECTORS, positions, pairs, shifts, cell, batch)
    return deltas, distances
