"""The exceptions."""

import torch


class NeighborError(RuntimeError):
    """A search failed. Wrong arguments raise `ValueError` or `TypeError` instead."""

    rank: int | None = None
    """Where it failed, when it comes from `tch_neighbors.distributed`."""


class TooManyPairs(NeighborError):
    """The pairs do not fit the capacity."""

    required: int
    capacity: int


class TooManyNeighbors(NeighborError):
    """An atom has more neighbours than the matrix is wide. Every atom fits in `required`."""

    atom: int
    required: int
    width: int


class TooManyTriplets(NeighborError):
    """The triplets do not fit their capacity."""

    required: int
    capacity: int


class NonFinitePosition(NeighborError):
    """A coordinate is NaN or infinite."""

    atom: int


class InvalidCell(NeighborError):
    """The periodic rows of a cell are not finite, or are zero or linearly dependent."""

    system: int


class InvalidBatch(NeighborError):
    """A batch index is negative, below the one before it, or has no row in `cell` or `pbc`."""

    atom: int


class InvalidType(NeighborError):
    """An atom's type has no row in `type_cutoffs`."""

    atom: int


class InvalidTypeCutoffs(NeighborError):
    """An entry of `type_cutoffs` is NaN, negative, too large, or in a half list asymmetric."""

    row: int
    column: int


class InvalidExclusion(NeighborError):
    """A column of `exclusions` names an atom that does not exist."""

    index: int


class InvalidRadius(NeighborError):
    """A radius is negative or not finite."""

    atom: int


class _OfQuery:
    """A fault of `cross_pairs`' first set. Its class for the second set catches it too."""

    query: int

    @property
    def atom(self) -> int:
        return self.query

    @atom.setter
    def atom(self, query: int) -> None:
        self.query = query


class InvalidQueryBatch(_OfQuery, InvalidBatch):
    """An index of `query_batch` is negative, below the one before it, or has no row."""


class NonFiniteQuery(_OfQuery, NonFinitePosition):
    """A coordinate of a query is NaN or infinite."""


class LimitExceeded(NeighborError):
    """The input is past one of the stated limits."""

    limit: str
    system: int | None = None
    atom: int | None = None
    query: int | None = None


class OutOfMemory(NeighborError, torch.OutOfMemoryError):
    """The outputs or the scratch space do not fit in memory."""


class SizeUnknownInCapture(NeighborError):
    """A call without a capacity would have to wait for the GPU, which graph capture forbids."""


class NotReplayed(NeighborError):
    """The call was captured in a graph that has not run yet."""


class CudaUnavailable(NeighborError):
    """The tensors are on a GPU that this build cannot use."""
