"""Turns the keywords of a search into the arguments that the operators share."""

import operator
from typing import Any, TypeAlias, TypedDict

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

ArrayLike: TypeAlias = Any
"""A tensor, an array or a nested list."""


class Options(TypedDict, total=False):
    """The keywords that say which list is wanted, in the operators' order."""

    full: bool
    shifts: bool
    index_dtype: torch.dtype
    sorted: bool
    min_cutoff: float
    self_pairs: bool
    max_neighbors: int | None


DEFAULTS = Options(
    full=False,
    shifts=False,
    index_dtype=torch.int64,
    sorted=False,
    min_cutoff=0.0,
    self_pairs=False,
    max_neighbors=None,
)
DEFAULT_VALUES = tuple(DEFAULTS.values())
# The options up to `index_dtype`, which many calls set. Few set those after them.
COMMON = 3
RARE_DEFAULTS = DEFAULT_VALUES[COMMON:]
NO_MASK = -1


def with_defaults(options: Options) -> Options:
    if unknown := options.keys() - DEFAULTS.keys():
        raise TypeError(f"keywords: expected {', '.join(DEFAULTS)}, got {', '.join(unknown)}")
    return {**DEFAULTS, **options}


def number(name: str, value: float) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name}: expected a number, got {value!r}")
    return float(value)


def whole_number(name: str, value: int) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected an integer, got {value!r}") from None


def cutoff_table(type_cutoffs: ArrayLike) -> Tensor | None:
    if type_cutoffs is None or isinstance(type_cutoffs, Tensor):
        return type_cutoffs
    if not hasattr(type_cutoffs, "__array__"):
        return _host_tensor("type_cutoffs", type_cutoffs, torch.float64)
    # The cutoff rounded up to float32 is a valid entry only in a table that is still float32.
    table = _host_tensor("type_cutoffs", type_cutoffs, None)
    return table if table.is_floating_point() else table.double()


def shared_arguments(
    cell: ArrayLike,
    pbc: ArrayLike,
    batch: Tensor | None,
    options: tuple[object, ...],
    types: Tensor | None,
    type_cutoffs: ArrayLike,
    centers: Tensor | None,
) -> tuple[object, ...]:
    """Leaves trailing defaults off, since the dispatcher takes time to convert each argument."""
    if cell is not None and not isinstance(cell, Tensor):
        cell = _host_tensor("cell", cell, torch.float64)
    if types is not None or type_cutoffs is not None or centers is not None:
        options = (*options, types, cutoff_table(type_cutoffs), centers)
    else:
        try:
            if options == DEFAULT_VALUES:
                if pbc is None and batch is None:
                    return (cell,)
                options = ()
            elif options[COMMON:] == RARE_DEFAULTS:
                options = options[:COMMON]
        except (RuntimeError, ValueError):
            pass  # An array in place of a number, which the dispatcher will refuse by name.
    if pbc is None or isinstance(pbc, Tensor):
        return (cell, pbc, batch, NO_MASK, *options)
    if isinstance(pbc, bool):
        return (cell, None, batch, 7 * pbc, *options)
    if isinstance(pbc, list | tuple) and [type(axis) for axis in pbc] == [bool] * 3:
        return (cell, None, batch, pbc[0] + 2 * pbc[1] + 4 * pbc[2], *options)
    pbc = _host_tensor("pbc", pbc, torch.bool)
    return (cell, pbc.expand(3) if pbc.dim() == 0 else pbc, batch, NO_MASK, *options)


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
