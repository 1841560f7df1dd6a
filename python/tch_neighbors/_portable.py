"""States a search so that an AOTInductor package can hold it. TorchScript calls these too.

A package misreads a dtype among an operator's arguments, and cannot be loaded with an infinite one.
"""

import math

import torch
from torch import Tensor

from ._arguments import LARGEST_CUTOFF
from ._tracing import may_export


def stated_dtype(index_dtype: torch.dtype) -> torch.dtype | None:
    """`None` stands for int64. A graph that may become a package searches with that."""
    if torch.jit.is_scripting():
        return index_dtype
    else:
        is_default = index_dtype is torch.int64 or (index_dtype is torch.int32 and may_export())
        return None if is_default else index_dtype


def with_indices(results: list[Tensor], index_dtype: torch.dtype) -> list[Tensor]:
    """Makes up for `stated_dtype`."""
    if index_dtype == torch.int32 and results[0].dtype != torch.int32:
        return [results[0].int()] + results[1:]  # noqa: RUF005 (TorchScript)
    return results


def stated_cutoff(cutoff: float, max_neighbors: int | None) -> float:
    if torch.jit.is_scripting():
        return cutoff
    else:
        is_infinite = max_neighbors is not None and isinstance(cutoff, float) and cutoff == math.inf
        return LARGEST_CUTOFF if is_infinite else cutoff
