"""Turns what Python callers pass into what the operators take."""

import operator
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

ArrayLike: TypeAlias = Any
"""A tensor, an array or a nested list."""

NO_MASK = -1

# Two of the library's limits. An infinite cutoff stands for the largest.
LARGEST_CUTOFF = 1e15
MOST_NEIGHBORS = 4096

# Indices that NumPy code often holds, and the operators do not take.
OTHER_INTEGERS = (torch.int8, torch.int16, torch.uint8, torch.uint16, torch.uint32, torch.uint64)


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


def as_positions(name: str, positions: ArrayLike) -> Any:
    """An array as a tensor. Anything else is left for the operator to refuse."""
    if isinstance(positions, Tensor) or not hasattr(positions, "__array__"):
        return positions
    return _host_tensor(name, positions, None)


def beside(positions: Any, name: str, values: ArrayLike) -> Any:
    """An array as a tensor on the device of `positions`. Anything else is left as it is."""
    if values is None or isinstance(values, Tensor) or not hasattr(values, "__array__"):
        return values
    tensor = _widened(_host_tensor(name, values, None))
    if isinstance(positions, Tensor) and not positions.is_cpu:
        return tensor.to(positions.device, non_blocking=True)
    return tensor


def as_cell(cell: ArrayLike) -> Tensor | None:
    if cell is not None and not isinstance(cell, Tensor):
        cell = _host_tensor("cell", cell, torch.float64)
    return cell_vectors(cell)


def cell_vectors(cell: Tensor | None) -> Tensor | None:
    """Three lengths stand for an orthorhombic cell. TorchScript calls this too."""
    if cell is None or cell.dim() != 1:
        return cell
    if len(cell) != 3:
        raise ValueError(f"cell: expected three lengths or 3 x 3 vectors, got [{len(cell)}]")
    return cell.diag_embed()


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
    table = _widened(_host_tensor(name, values, None))
    # An empty list has neither the shape nor the dtype.
    return table if table.numel() else table.new_empty(empty, dtype=torch.int64)


def as_axes(pbc: ArrayLike) -> tuple[Tensor | None, int]:
    """The operators' `pbc` and `pbc_mask`."""
    if not isinstance(pbc, Tensor):
        # A mask is several times cheaper than a tensor.
        axes = pbc.tolist() if hasattr(pbc, "tolist") and not is_dynamo_compiling() else pbc
        if isinstance(axes, int):
            return None, 7 if axes else 0
        if isinstance(axes, (list, tuple)) and len(axes) == 3:
            x, y, z = axes
            if isinstance(x, int) and isinstance(y, int) and isinstance(z, int):
                return None, (1 if x else 0) + (2 if y else 0) + (4 if z else 0)
        pbc = _host_tensor("pbc", pbc, torch.bool)
    return pbc_flags(pbc), NO_MASK


def pbc_flags(pbc: Tensor | None) -> Tensor | None:
    """Integers stand for bools, and one value for all axes. TorchScript calls this too."""
    if pbc is None:
        return None
    if pbc.dtype != torch.bool and not pbc.is_floating_point():
        pbc = pbc != 0
    return pbc.expand(3) if pbc.dim() == 0 else pbc


def _widened(tensor: Tensor) -> Tensor:
    return tensor.long() if tensor.dtype in OTHER_INTEGERS else tensor


def _host_tensor(name: str, values: ArrayLike, dtype: torch.dtype | None) -> Tensor:
    try:
        # The arrays that torch.compile sees are tensors already.
        if is_dynamo_compiling() or not hasattr(values, "__array__"):
            return torch.as_tensor(values, dtype=dtype, device="cpu")
        # A copy: torch cannot view an array that is read-only, reversed or big-endian, and autograd
        # would not notice a later write to it.
        array = values.__array__()
        tensor = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
        return tensor if dtype is None or tensor.dtype is dtype else tensor.to(dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name}: expected a tensor, an array or a list, got {values!r}") from error
