"""The shapes and types of the operators' results, for torch.compile and torch.export."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake

from ._calls import (
    CELL_LIST,
    EXACT_CROSS,
    EXACT_MATRIX,
    EXACT_PAIRS,
    EXACT_TRIPLETS,
    EXACT_WITHIN,
    PADDED_CROSS,
    PADDED_MATRIX,
    PADDED_PAIRS,
    PADDED_TRIPLETS,
    PADDED_WITHIN,
    PAIR_GRADIENTS,
    PAIR_TANGENTS,
    PAIR_VECTORS,
    PARTITION,
    Operator,
    by_name,
)
from ._declared import cells_layout, matrix_layout, pairs_layout
from ._inductor import protect_status
from ._triplets import TRIPLETS_LAYOUT

STATUS_WORDS = 4


def _unknown_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _slots(given: dict[str, Any], *padded_with: Any) -> Any:
    """Padding needs something to point at, so a size of zero leaves no slots.

    Compilers specialise on an input's being empty, but not on a size that depends on the data.
    """
    if "capacity" not in given:
        return _unknown_size()
    # It is slow to import.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    doubtful = (size for size in padded_with if not statically_known_true(size > 0))
    return math.prod((torch.sym_min(size, 1) for size in doubtful), start=given["capacity"])


def _require_values(first: Tensor, **others: Any) -> None:
    """One meta tensor sends a call here, where real ones would get uninitialised results."""
    for name, value in others.items():
        if isinstance(value, Tensor) and value.is_meta and not first.is_meta:
            raise ValueError(f"{name}: expected a tensor on {first.device}, got a meta one")


def _list_results(given: dict[str, Any], slots: tuple[Any, ...]) -> dict[str, Any]:
    """`slots` is `(P,)` for a list and `(atoms, K)` for a matrix."""
    atoms = given["positions"].shape[0]
    real = torch.promote_types(given["positions"].dtype, torch.float32)
    return {
        "pairs": ((2, *slots), given["index_dtype"] or torch.int64),
        "deltas": ((*slots, 3), real),
        "distances": (slots, real),
        "shifts": ((*slots, 3), torch.int32),
        "offsets": ((atoms + 1,), torch.int64),
        "counts": ((atoms,), torch.int64),
    }


def _cell_results(given: dict[str, Any]) -> dict[str, Any]:
    atoms, cell, pbc = given["positions"].shape[0], given["cell"], given["pbc"]
    # Symbolic sizes cannot express the next power of two.
    starts = 2 ** max(atoms - 1, 0).bit_length() + 1 if isinstance(atoms, int) else _unknown_size()
    systems = 1
    if cell is not None and cell.dim() == 3:
        systems = cell.shape[0]
    elif pbc is not None and pbc.dim() == 2:
        systems = pbc.shape[0]
    return {
        "order": ((atoms,), torch.int64),
        "starts": ((starts,), torch.int64),
        "bins": ((atoms, 3), torch.int32),
        "wraps": ((atoms, 3), torch.int32),
        "grids": ((systems, 5, 3), torch.int32),
    }


def _search(operator: Operator, *values: Any) -> list[Tensor]:
    protect_status(operator)
    given = by_name(operator, values)
    # The rows of a search between two sets are the queries'.
    positions = given.setdefault("positions", given.get("queries"))
    _require_values(positions, **given)
    atoms = positions.shape[0]
    if operator is CELL_LIST:
        layout, results = cells_layout(), _cell_results(given)
    elif operator in (EXACT_MATRIX, PADDED_MATRIX):
        width = _unknown_size() if operator is EXACT_MATRIX else given["width"]
        layout, results = matrix_layout(given["shifts"]), _list_results(given, (atoms, width))
    else:
        slots = _slots(given, atoms, given.get("points", positions).shape[0])
        layout = pairs_layout(given["shifts"], given["sorted"])
        results = _list_results(given, (slots,))
    results["status"] = ((STATUS_WORDS,), torch.int64)
    return [positions.new_empty(results[name][0], dtype=results[name][1]) for name in layout]


for _operator in (
    EXACT_PAIRS,
    PADDED_PAIRS,
    EXACT_CROSS,
    PADDED_CROSS,
    EXACT_MATRIX,
    PADDED_MATRIX,
    CELL_LIST,
):
    register_fake(_operator, functools.partial(_search, _operator))


def _derived_slots(given: dict[str, Any], *padded_with: Any) -> Any:
    _require_values(given["pairs"], **given)
    return _slots(given, *padded_with)


def _within(operator: Operator, *values: Any) -> list[Tensor]:
    protect_status(operator)
    given = by_name(operator, values)
    sets = [given[name].shape[0] for name in ("positions", "points") if given[name] is not None]
    pairs, slots = given["pairs"], _derived_slots(given, *sets)
    real = torch.promote_types(given["distances"].dtype, torch.float32)
    results = [((2, slots), pairs.dtype), ((slots, 3), real), ((slots,), real)]
    results.append(((STATUS_WORDS,), torch.int64))
    if given["shifts"] is not None:
        results.append(((slots, 3), torch.int32))
    if given["offsets"] is not None:
        results.append((given["offsets"].shape, torch.int64))
    if given["origins"]:
        results.append(((slots,), torch.int64))
    return [pairs.new_empty(shape, dtype=dtype) for shape, dtype in results]


def _triplets(operator: Operator, *values: Any) -> list[Tensor]:
    protect_status(operator, TRIPLETS_LAYOUT.index("status"))
    given = by_name(operator, values)
    shapes = [(2, _derived_slots(given, given["pairs"].shape[-1])), (STATUS_WORDS,)]
    return [given["pairs"].new_empty(shape, dtype=torch.int64) for shape in shapes]


for _operator in (EXACT_WITHIN, PADDED_WITHIN):
    register_fake(_operator, functools.partial(_within, _operator))
for _operator in (EXACT_TRIPLETS, PADDED_TRIPLETS):
    register_fake(_operator, functools.partial(_triplets, _operator))


@register_fake("tch_neighbors::reverse_pairs")
def _reverse_pairs(pairs: Tensor, status: Tensor, type_cutoffs: Tensor | None = None) -> Tensor:
    _require_values(pairs, status=status, type_cutoffs=type_cutoffs)
    return pairs.new_empty(pairs.shape[1:], dtype=torch.int64)


@register_fake("tch_neighbors::system_offsets")
def _system_offsets(pairs: Tensor, status: Tensor, batch: Tensor | None, systems: int) -> Tensor:
    _require_values(pairs, status=status, batch=batch)
    if isinstance(systems, int) and systems < 0:
        raise ValueError(f"systems: expected zero or more, got {systems}")
    return pairs.new_empty((systems + 1,), dtype=torch.int64)


@register_fake(PARTITION)
def _partition(*values: Any) -> Tensor:
    given = by_name(PARTITION, values)
    positions: Tensor = given["positions"]
    _require_values(positions, **given)
    return positions.new_empty(positions.shape[:1], dtype=torch.int64)


@register_fake("tch_neighbors::checked")
def _checked(value: Tensor, status: Tensor) -> Tensor:
    _require_values(value, status=status)
    return value.clone()


def _floats(operator: Operator, values: Any, like: str) -> tuple[dict[str, Any], Any]:
    """The arguments, and a maker of results on the device and in the float type of one."""
    given = by_name(operator, values)
    _require_values(given[like], **given)
    real = torch.promote_types(given[like].dtype, torch.float32)
    return given, functools.partial(given[like].new_empty, dtype=real)


@register_fake(PAIR_VECTORS)
def _pair_vectors(*values: Any) -> tuple[Tensor, Tensor]:
    given, empty = _floats(PAIR_VECTORS, values, "positions")
    slots = given["pairs"].shape[-1]
    return empty((slots, 3)), empty((slots,))


@register_fake(PAIR_GRADIENTS)
def _pair_gradients(*values: Any) -> tuple[Tensor, Tensor]:
    given, empty = _floats(PAIR_GRADIENTS, values, "distances")
    return empty((given["atoms"], 3)), empty((given["cells"], 3, 3))


@register_fake(PAIR_TANGENTS)
def _pair_tangents(*values: Any) -> list[Tensor]:
    given, empty = _floats(PAIR_TANGENTS, values, "distances")
    slots = given["distances"].shape[0]
    shapes = [(slots, 3), (slots,)] * 2
    return [empty(shape) for place, shape in enumerate(shapes) if given["wanted"] >> place & 1]
