"""The statuses of vmap's replicas, which travel as one tensor with a row for each."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._calls import ask
from ._errors import NeighborError

_SOURCES = "_tch_neighbors_statuses"


def stack(statuses: Sequence[Tensor]) -> Tensor:
    """Keeps the searches' own tensors: checking a copy waits longer, and leaves them unread."""
    stacked = torch.stack(tuple(statuses))
    setattr(stacked, _SOURCES, (statuses, _writes(stacked)))
    return stacked


def unstack(stacked: Tensor, dim: int = 0) -> list[Tensor]:
    statuses, writes = getattr(stacked, _SOURCES, ((), None))
    if writes is not None and writes == _writes(stacked):
        return list(statuses)
    return [*statuses, *stacked.unbind(dim)]


def _writes(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def ask_all(name: str, stacked: Tensor, dim: int = 0) -> bool:
    """Whether all answer yes. It raises the first error, once every status has been read."""
    answer, errors = True, []
    for status in unstack(stacked, dim):
        try:
            answer &= bool(ask_all(name, status) if status.dim() > 1 else ask(name, status))
        except NeighborError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return answer
