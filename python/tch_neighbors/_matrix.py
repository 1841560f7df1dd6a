"""The list as a matrix, with a row for each atom."""

import torch
from torch import Tensor

from ._arguments import ArrayLike, shared_arguments
from ._errors import typed
from ._guarded import DELTAS, DISTANCES, PAIRS, SHIFTS, Guarded, Results
from ._library import operators
from ._status import NeighborStatus

COUNTS = -1

_exact = operators.neighbor_matrix.default
_padded = operators.neighbor_matrix_padded.default


class MatrixOutputs(Results):
    """Each atom's neighbours in `(j, S)` order, then padding, in `K` columns.

    Padding is the atom itself, with a zero shift, `delta = (cutoff, 0, 0)` and no gradient.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        distances = self._results[DISTANCES]
        atoms, width = distances.shape
        return f"<{type(self).__name__}: {atoms} atoms, width {width}, on {distances.device}>"

    @property
    def neighbors(self) -> Tensor:
        """`[atoms, K]`: `j`."""
        return self._get(PAIRS)[1]

    @property
    def deltas(self) -> Tensor:
        """`[atoms, K, 3]`: `r[j] - r[i] + S @ cell`."""
        return self._get(DELTAS)

    @property
    def distances(self) -> Tensor:
        """`[atoms, K]`: the deltas' lengths."""
        return self._get(DISTANCES)

    @property
    def shifts(self) -> Tensor | None:
        """`[atoms, K, 3]` int32: `S`, if asked for."""
        return self._get(SHIFTS) if len(self._results) > SHIFTS + 1 else None

    @property
    def counts(self) -> Tensor:
        """`[atoms]` int64: how many columns of each row are neighbours."""
        return self._get(COUNTS)

    @property
    def mask(self) -> Tensor:
        """`[atoms, K]` bool, false at padding. It stays true on a failed search's NaN."""
        return self._get(DISTANCES) != self._cutoff


class NeighborMatrix(MatrixOutputs, Guarded):
    """The result of `neighbor_matrix`. The first access checks the status."""

    __slots__ = ()

    def defer_all(self) -> tuple[MatrixOutputs, NeighborStatus]:
        """Every output without waiting, and the status that you must now check."""
        return MatrixOutputs(self._results, self._cutoff, True), self.status


def neighbor_matrix(
    positions: Tensor,
    cutoff: float,
    *,
    cell: ArrayLike = None,
    pbc: ArrayLike = None,
    batch: Tensor | None = None,
    width: int | None = None,
    shifts: bool = False,
    index_dtype: torch.dtype = torch.int64,
    min_cutoff: float = 0.0,
    self_pairs: bool = False,
    max_neighbors: int | None = None,
    types: Tensor | None = None,
    type_cutoffs: ArrayLike = None,
    centers: Tensor | None = None,
) -> NeighborMatrix:
    """The full, sorted list as `[atoms, K]` tensors. The other keywords are `neighbor_pairs`' own.

    With a `width`, `K` is that, the call never waits and can be captured, and an atom with more
    neighbours is `TooManyNeighbors`. Without one the call waits, and finds the least `K`.
    """
    options = (False, shifts, index_dtype, False, min_cutoff, self_pairs, max_neighbors)
    shared = shared_arguments(cell, pbc, batch, options, types, type_cutoffs, centers)
    try:
        if width is None:
            return NeighborMatrix(_exact(positions, cutoff, *shared), cutoff, True)
        return NeighborMatrix(_padded(positions, cutoff, width, False, *shared), cutoff, False)
    except RuntimeError as error:
        raise typed(error) from None
