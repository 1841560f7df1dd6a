"""The exceptions, and how an operator's plain `RuntimeError` becomes one of them."""

import torch

from ._library import operators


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
    """An entry of `type_cutoffs` is NaN, negative, above the cutoff or unlike its mirror image."""

    row: int
    column: int


class LimitExceeded(NeighborError):
    """The input is past one of the stated limits."""

    limit: str
    system: int | None = None
    atom: int | None = None


class OutOfMemory(NeighborError, torch.OutOfMemoryError):
    """The outputs or the scratch space do not fit in memory."""


class SizeUnknownInCapture(NeighborError):
    """A call without a capacity would have to wait for the GPU, which graph capture forbids."""


class NotReplayed(NeighborError):
    """The call was captured in a graph that has not run yet."""


class CudaUnavailable(NeighborError):
    """The tensors are on a GPU that this build cannot use."""


_BY_NAME = {kind.__name__: kind for kind in NeighborError.__subclasses__()}


def typed(error: RuntimeError) -> Exception:
    """What to raise in place of the error that an operator has just raised on this thread."""
    text = str(error)
    head, _, message = operators._control("last_error")[0].partition("\n")
    if message and message in text:
        name, *fields = head.split()
        result = _BY_NAME[name](message)
        for field, _, value in (entry.partition("=") for entry in fields):
            setattr(result, field, int(value) if value.isdigit() else value)
        return result
    # The dispatcher refuses these before the call reaches the library.
    if "Expected a value of type" in text:
        return TypeError(text.partition("\n")[0])
    if text.startswith("There were no tensor arguments"):
        return TypeError("positions: expected a tensor, got None")
    if isinstance(error, NotImplementedError) and text.startswith("Could not run"):
        return ValueError(f"tensors: expected dense CPU or CUDA ones. {text.partition('. ')[0]}")
    return error
