"""The operators under `torch.vmap`, and under the older vmap of batched gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor
from torch.library import register_vmap

from . import _calls, _stacks
from ._calls import Operator, ask
from ._declared import cells_layout
from ._library import operators
from ._replicas import Replicas, for_given_pairs
from ._triplets import TRIPLETS_LAYOUT

# It has this place in every format.
STATUS = cells_layout().index("status")


def _rule(*served: Operator) -> Callable[[Callable[[Replicas], Any]], None]:
    """Registers a function whose results have the replicas first, for each operator."""

    def apply(work: Any, operator: Operator, info: Any, dims: Any, *values: Any) -> tuple[Any, int]:
        return _as_returned(operator, work(Replicas(operator, info.batch_size, dims, values))), 0

    def register(work: Callable[[Replicas], Any]) -> None:
        for operator in served:
            register_vmap(operator, functools.partial(apply, work, operator))

    return register


def _as_returned(operator: Operator, results: Any) -> Any:
    return tuple(results) if len(operator._schema.returns) > 1 else results


def _stacked(found: Sequence[Sequence[Tensor]], status: int = STATUS) -> list[Tensor]:
    return [
        _stacks.stack(results) if place == status else torch.stack(results)
        for place, results in enumerate(zip(*found, strict=True))
    ]


@_rule(
    _calls.EXACT_PAIRS,
    _calls.EXACT_CROSS,
    _calls.EXACT_MATRIX,
    _calls.EXACT_WITHIN,
    _calls.EXACT_TRIPLETS,
)
def _exact_search(replicas: Replicas) -> None:
    name = "width" if replicas.operator is _calls.EXACT_MATRIX else "capacity"
    raise ValueError(f"{name}: expected a {name}, since vmap needs one size for all, got none")


@_rule(_calls.PADDED_PAIRS, _calls.PADDED_CROSS, _calls.PADDED_MATRIX, _calls.CELL_LIST)
def _padded_search(replicas: Replicas) -> list[Tensor]:
    return _stacked(replicas.each())


def _each_with_own_status(replicas: Replicas) -> list[Any]:
    """A search's own status tensor lets its failure count as read with that of what follows."""
    if "status" not in replicas.varying:
        return replicas.each()
    own = iter(_stacks.unstack(replicas.given["status"])[-replicas.count :])
    return replicas.each(lambda **given: replicas.operator(**given | {"status": next(own)}))


@_rule(_calls.PADDED_WITHIN)
def _within(replicas: Replicas) -> list[Tensor]:
    return _stacked(_each_with_own_status(replicas))


@_rule(_calls.PADDED_TRIPLETS)
def _triplets(replicas: Replicas) -> list[Tensor]:
    return _stacked(_each_with_own_status(replicas), TRIPLETS_LAYOUT.index("status"))


@_rule(_calls.LIST_PAIRS)
def _list_search(replicas: Replicas) -> list[Tensor]:
    """The first replica settles the capacity, and the list learns from them all."""
    sizes: list[int] = []

    def search(state: object, check: bool, **given: Any) -> Any:
        if not sizes:
            results = _calls.LIST_PAIRS(state=state, check=False, **given)
            sizes.append(results[0].shape[1])
        else:
            results = _calls.PADDED_PAIRS(capacity=sizes[0], check=False, **given)
            ask("_list_follow", state, results[STATUS], len(given["positions"]))
        return results

    found = _stacked(replicas.each(search))
    if replicas.given["check"]:
        _stacks.ask_all("_status_check", found[STATUS])
    return found


@_rule(operators.nnpops_pairs.default, operators.nnpops_search.default)
def _nnpops_search(replicas: Replicas) -> list[Tensor]:
    return [torch.stack(results) for results in zip(*replicas.each(), strict=True)]


@_rule(operators.reverse_pairs.default, _calls.SYSTEM_OFFSETS)
def _of_found_pairs(replicas: Replicas) -> Tensor:
    return torch.stack(replicas.each())


_rule(_calls.PAIR_VECTORS, _calls.PAIR_GRADIENTS, _calls.PAIR_TANGENTS)(for_given_pairs)


@register_vmap(_calls.CHECKED)
def _checked(_: Any, dims: Any, value: Tensor, status: Tensor) -> tuple[Tensor, int | None]:
    if dims[1] is not None:
        # Each check feeds the next, so that no compiler drops one.
        statuses = _stacks.unstack(status, dims[1])
        status = functools.reduce(_calls.CHECKED, statuses, statuses[0])
    return _calls.CHECKED(value, status), dims[0]


def _ask_all(name: str, _: Any, dims: Any, status: Tensor) -> tuple[bool | None, None]:
    answer = _stacks.ask_all(name, status, dims[0])
    return None if name == "_status_reset" else answer, None


for _name in ("_status_check", "_status_poll", "_status_reset"):
    register_vmap(getattr(operators, _name).default, functools.partial(_ask_all, _name))
register_vmap(operators._status_snapshot.default, lambda *_: (None, None))


@register_vmap(operators._list_follow.default)
def _follow(_: Any, dims: Any, state: object, status: Tensor, atoms: int) -> tuple[None, None]:
    for one in _stacks.unstack(status, dims[1]):
        ask("_list_follow", state, one, atoms)
    return None, None


def _innermost_level(tensor: Any) -> tuple[int, int]:
    """Its number and size. Removing a level that a tensor lacks only adds a dimension."""
    level = 0
    while isinstance(tensor, Tensor) and is_legacy_batchedtensor(tensor):
        level += 1
        tensor = torch._remove_batch_dim(tensor, level, 1, 0)
    return level, len(tensor) if level else 0


def _for_batched_gradients(operator: Operator, *values: Any) -> Any:
    levels = [_innermost_level(value) for value in values]
    level, count = max(levels)
    dims = [0 if own == level else None for own, _ in levels]
    plain = [
        value if dim is None else torch._remove_batch_dim(value, level, count, 0)
        for value, dim in zip(values, dims, strict=True)
    ]
    results = for_given_pairs(Replicas(operator, count, dims, plain))
    return _as_returned(operator, [torch._add_batch_dim(result, 0, level) for result in results])


for _operator in (_calls.PAIR_GRADIENTS, _calls.PAIR_TANGENTS):
    torch.library.impl(
        _operator.name(), "Batched", functools.partial(_for_batched_gradients, _operator)
    )
