"""The shapes and types of the operators' results, for torch.compile and torch.export."""

from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake

from . import _library as _library

STATUS_WORDS = 4


def _unknown_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _results(
    positions: Tensor,
    slots: tuple[Any, ...],
    cell: Tensor | None = None,
    pbc: Tensor | None = None,
    batch: Tensor | None = None,
    pbc_mask: int = -1,
    full: bool = False,
    shifts: bool = False,
    index_dtype: torch.dtype | None = None,
    sorted: bool = False,
    *selection: Any,
) -> list[Tensor]:
    """`slots` is `(P,)` for a list and `(atoms, K)` for a matrix."""
    real = torch.promote_types(positions.dtype, torch.float32)
    results = [
        positions.new_empty((2, *slots), dtype=index_dtype or torch.int64),
        positions.new_empty((*slots, 3), dtype=real),
        positions.new_empty(slots, dtype=real),
        positions.new_empty((STATUS_WORDS,), dtype=torch.int64),
    ]
    if shifts:
        results.append(positions.new_empty((*slots, 3), dtype=torch.int32))
    if len(slots) == 2:
        results.append(positions.new_empty(slots[:1], dtype=torch.int64))
    elif sorted:
        results.append(positions.new_empty((positions.shape[0] + 1,), dtype=torch.int64))
    return results


@register_fake("tch_neighbors::neighbor_pairs")
def _exact(positions: Tensor, cutoff: float, *shared: Any) -> list[Tensor]:
    return _results(positions, (_unknown_size(),), *shared)


@register_fake("tch_neighbors::neighbor_pairs_padded")
def _padded(
    positions: Tensor, cutoff: float, capacity: int, check: bool = True, *shared: Any
) -> list[Tensor]:
    # Compilers specialise on a size of zero, so a symbolic size is not zero.
    atoms = positions.shape[0]
    slots = 0 if isinstance(atoms, int) and atoms == 0 else capacity
    return _results(positions, (slots,), *shared)


@register_fake("tch_neighbors::neighbor_matrix")
def _exact_matrix(positions: Tensor, cutoff: float, *shared: Any) -> list[Tensor]:
    return _results(positions, (positions.shape[0], _unknown_size()), *shared)


@register_fake("tch_neighbors::neighbor_matrix_padded")
def _padded_matrix(
    positions: Tensor, cutoff: float, width: int, check: bool = True, *shared: Any
) -> list[Tensor]:
    return _results(positions, (positions.shape[0], width), *shared)


@register_fake("tch_neighbors::cell_list")
def _cell_list(
    positions: Tensor,
    cutoff: float,
    check: bool = True,
    cell: Tensor | None = None,
    pbc: Tensor | None = None,
    batch: Tensor | None = None,
    pbc_mask: int = -1,
) -> list[Tensor]:
    atoms: Any = positions.shape[0]
    # Symbolic sizes cannot express the next power of two.
    starts = 2 ** max(atoms - 1, 0).bit_length() + 1 if isinstance(atoms, int) else _unknown_size()
    systems = 1
    if cell is not None and cell.dim() == 3:
        systems = cell.shape[0]
    elif pbc is not None and pbc.dim() == 2:
        systems = pbc.shape[0]
    return [
        positions.new_empty((atoms,), dtype=torch.int64),
        positions.new_empty((starts,), dtype=torch.int64),
        positions.new_empty((atoms, 3), dtype=torch.int32),
        positions.new_empty((STATUS_WORDS,), dtype=torch.int64),
        positions.new_empty((atoms, 3), dtype=torch.int32),
        positions.new_empty((systems, 5, 3), dtype=torch.int32),
    ]


@register_fake("tch_neighbors::reverse_pairs")
def _reverse_pairs(pairs: Tensor, status: Tensor) -> Tensor:
    return pairs.new_empty(pairs.shape[1:], dtype=torch.int64)


@register_fake("tch_neighbors::checked")
def _checked(value: Tensor, status: Tensor) -> Tensor:
    return value.clone()


@register_fake("tch_neighbors::pair_gradients")
def _pair_gradients(
    grad_deltas: Tensor | None,
    grad_distances: Tensor | None,
    pairs: Tensor,
    deltas: Tensor,
    distances: Tensor,
    status: Tensor,
    shifts: Tensor | None,
    batch: Tensor | None,
    atoms: int,
    cells: int,
) -> tuple[Tensor, Tensor]:
    return distances.new_empty((atoms, 3)), distances.new_empty((cells, 3, 3))
