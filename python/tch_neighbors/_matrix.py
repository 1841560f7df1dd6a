"""The list as a matrix, with a row for each atom."""

from torch import Tensor

from ._declared import matrix_layout
from ._guarded import Guarded, Results
from ._status import NeighborStatus


class MatrixOutputs(Results):
    """Each atom's neighbours in `(j, S)` order, then padding, in `K` columns.

    Padding is the atom itself, with a zero shift, `delta = (cutoff, 0, 0)` and no gradient.
    """

    __slots__ = ()

    @staticmethod
    def _layout_of_version_1(results: list[Tensor]) -> list[str]:
        return matrix_layout(shifts=len(results) == 6)

    def __repr__(self) -> str:
        distances = self._unchecked("distances")
        atoms, width = distances.shape
        return f"<{type(self).__name__}: {atoms} atoms, width {width}, on {distances.device}>"

    @property
    def neighbors(self) -> Tensor:
        """`[atoms, K]`: `j`."""
        return self._get("pairs")[1]

    @property
    def deltas(self) -> Tensor:
        """`[atoms, K, 3]`: `r[j] - r[i] + S @ cell`."""
        return self._get("deltas")

    @property
    def distances(self) -> Tensor:
        """`[atoms, K]`: the deltas' lengths."""
        return self._get("distances")

    @property
    def shifts(self) -> Tensor | None:
        """`[atoms, K, 3]` int32: `S`, if asked for."""
        return self._optional("shifts")

    @property
    def counts(self) -> Tensor:
        """`[atoms]` int64: how many columns of each row are neighbours."""
        return self._get("counts")

    @property
    def mask(self) -> Tensor:
        """`[atoms, K]` bool, false at padding. It stays true on a failed search's NaN."""
        return self._mask()


class NeighborMatrix(MatrixOutputs, Guarded):
    """The result of `neighbor_matrix`. The first access checks the status."""

    __slots__ = ()

    def defer_all(self) -> tuple[MatrixOutputs, NeighborStatus]:
        """Every output without waiting, and the status that you must now check."""
        return self._unguarded(MatrixOutputs), self.status
