"""The search as Python callers meet it."""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._arguments import ArrayLike, shared_arguments
from ._errors import typed
from ._library import operators
from ._result import NeighborPairs
from ._reverse import obstacle_to_reverse

_exact = operators.neighbor_pairs.default
_padded = operators.neighbor_pairs_padded.default
# One Python frame less, but opaque to torch.compile.
_padded_directly = _padded._op


def neighbor_pairs(
    positions: Tensor,
    cutoff: float,
    *,
    cell: ArrayLike = None,
    pbc: ArrayLike = None,
    batch: Tensor | None = None,
    capacity: int | None = None,
    full: bool = False,
    shifts: bool = False,
    index_dtype: torch.dtype = torch.int64,
    sorted: bool = False,
    min_cutoff: float = 0.0,
    self_pairs: bool = False,
    max_neighbors: int | None = None,
    types: Tensor | None = None,
    type_cutoffs: ArrayLike = None,
    centers: Tensor | None = None,
) -> NeighborPairs:
    """Finds every pair `(i, j, S)` whose `delta = r[j] - r[i] + S @ cell` is below the cutoff.

    Deltas and distances are differentiable, any number of times, in the positions and the cell.

    Args:
        positions: `[atoms, 3]`, anywhere in space.
        cutoff: Pairs at exactly this distance are left out.
        cell: `[3, 3]` or `[systems, 3, 3]`, whose rows are the lattice vectors.
        pbc: One bool, `[3]` or `[systems, 3]`. All axes by default, when there is a cell.
        batch: `[atoms]`, the non-decreasing index of each atom's system.
        capacity: Gives the outputs this many slots, pairs first and harmless padding after them.
            The call then never waits for the GPU, and faults come from the first access.
        full: Lists `(j, i, -S)` beside each `(i, j, S)`.
        shifts: Also returns each pair's `S`.
        index_dtype: `torch.int64` or `torch.int32`.
        sorted: Orders the pairs by `(i, j, S)`, the same on every run, and returns `offsets`.
        min_cutoff: Leaves out the pairs below this distance.
        self_pairs: Lists `(i, i, 0)` once for each atom, whatever `min_cutoff` is.
        max_neighbors: Keeps only so many of each atom's nearest neighbours. Needs `full`.
        types: `[atoms]`, each atom's row in `type_cutoffs`.
        type_cutoffs: `[types, types]`, symmetric, with no entry above `cutoff`.
        centers: `[atoms]` bool, the atoms that may be a pair's `i`. Needs `full`.
    """
    options = (full, shifts, index_dtype, sorted, min_cutoff, self_pairs, max_neighbors)
    shared = shared_arguments(cell, pbc, batch, options, types, type_cutoffs, centers)
    no_reverse = obstacle_to_reverse(full, sorted, max_neighbors, centers)
    try:
        if capacity is None:
            return NeighborPairs(_exact(positions, cutoff, *shared), cutoff, True, no_reverse)
        search = _padded if is_dynamo_compiling() else _padded_directly
        results = search(positions, cutoff, capacity, False, *shared)
        return NeighborPairs(results, cutoff, False, no_reverse)
    except RuntimeError as error:
        raise typed(error) from None
