"""Turns what Python callers pass into what the operators take."""

import operator
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

ArrayLike: TypeAlias = Any
"""A tensor, an array or a nested list."""

NO_MASK = -1


def number(name: str, value: float) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name}: expected a number, got {value!r}")
    return float(value)


def whole_number(name: str, value: int) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected an integer, got {value!r}") from None


def optional_count(name: str, value: int | None) -> int | None:
    return None if value is None else whole_number(name, value)


def as_cell(cell: ArrayLike) -> Tensor:
    return _host_tensor("cell", cell, torch.float64)


def as_type_cutoffs(type_cutoffs: ArrayLike) -> Tensor | None:
    if type_cutoffs is None or isinstance(type_cutoffs, Tensor):
        return type_cutoffs
    if not hasattr(type_cutoffs, "__array__"):
        return _host_tensor("type_cutoffs", type_cutoffs, torch.float64)
    # The cutoff rounded up to float32 is a valid entry only in a table that is still float32.
    table = _host_tensor("type_cutoffs", type_cutoffs, None)
    return table if table.is_floating_point() else table.double()


def as_exclusions(exclusions: ArrayLike) -> Tensor | None:
    return _index_table("exclusions", exclusions, empty=(2, 0))


def as_exclusion_shifts(exclusion_shifts: ArrayLike) -> Tensor | None:
    return _index_table("exclusion_shifts", exclusion_shifts, empty=(0, 3))


def _index_table(name: str, values: ArrayLike, empty: tuple[int, int]) -> Tensor | None:
    if values is None or isinstance(values, Tensor):
        return values
    table = _host_tensor(name, values, None)
    # An empty list has neither the shape nor the dtype.
    return table if table.numel() else table.new_empty(empty, dtype=torch.int64)


def as_axes(pbc: ArrayLike) -> tuple[Tensor | None, int]:
    """The operators' `pbc` and `pbc_mask`."""
    if isinstance(pbc, Tensor):
        return pbc, NO_MASK
    if isinstance(pbc, bool):
        return None, 7 * pbc
    if isinstance(pbc, list | tuple) and [type(axis) for axis in pbc] == [bool] * 3:
        return None, pbc[0] + 2 * pbc[1] + 4 * pbc[2]
    pbc = _host_tensor("pbc", pbc, torch.bool)
    return pbc.expand(3) if pbc.dim() == 0 else pbc, NO_MASK


def _host_tensor(name: str, values: ArrayLike, dtype: torch.dtype | None) -> Tensor:
    try:
        # A copy, because torch cannot view an array whose strides are negative. The arrays that
        # torch.compile sees are tensors already.
        is_array = hasattr(values, "__array__") and not is_dynamo_compiling()
        plain = values.__array__().copy() if is_array else values
        return torch.as_tensor(plain, dtype=dtype, device="cpu")
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}: expected a tensor, an array or a list, got {values!r}") from error
