"""One operator's call on all of vmap's replicas: in turn, or joined into one large system."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._calls import PAIR_GRADIENTS, PAIR_VECTORS, Operator, by_name

# Joining saves launches and costs a copy of the list for each replica, which a long list does not
# repay. The other limit is below the library's on atoms.
MAX_JOINED_PAIRS = 100_000
MAX_JOINED_ROWS = 50_000_000

_CELLS = ("cell", "tangent_cells")
_INDICES = ("pairs", "batch", "status")


class Replicas:
    """The arguments by name. Those in `varying` have the replicas as their first dimension."""

    def __init__(
        self, operator: Operator, count: int, dims: Sequence[int | None], values: Sequence[Any]
    ) -> None:
        self.operator, self.count = operator, count
        self.given = by_name(operator, values)
        self.varying = set()
        for name, dim in zip(self.given, dims, strict=False):
            if dim is not None:
                self.given[name] = self.given[name].movedim(dim, 0) if dim else self.given[name]
                self.varying.add(name)

    def of(self, replica: int) -> dict[str, Any]:
        return self.given | {name: self.given[name][replica] for name in self.varying}

    def each(self, call: Callable[..., Any] | None = None) -> list[Any]:
        if self.count == 0:
            raise ValueError("vmap: expected at least one replica, got none")
        return [(call or self.operator)(**self.of(replica)) for replica in range(self.count)]

    def shape(self, name: str) -> Sequence[int]:
        """In one replica."""
        shape: Sequence[int] = self.given[name].shape[name in self.varying :]
        return shape

    def flat(self, name: str) -> Tensor:
        """The rows of every replica, one replica after another."""
        rows, *rest = shape = self.shape(name)
        tensor: Tensor = self.given[name].expand(self.count, *shape)
        return tensor.reshape(self.count * rows, *rest)


def for_given_pairs(replicas: Replicas) -> list[Tensor]:
    """The results of `pair_vectors` or of a derivative, with the replicas first."""
    if not _can_join(replicas):
        return [torch.stack(results) for results in zip(*replicas.each(), strict=True)]
    given, count = replicas.given, replicas.count
    atoms, cells, slots = _atoms(replicas), _cells(replicas), given["pairs"].shape[1]
    joined = given | {
        name: replicas.flat(name)
        for name, value in given.items()
        if isinstance(value, Tensor) and name not in _INDICES + _CELLS
    }
    joined["pairs"] = _repeated(given["pairs"], atoms, count)
    if "status" in given:
        joined["atoms"] = count * atoms
        # Padding is no longer last, so every slot counts. It adds nothing.
        status = given["status"]
        joined["status"] = torch.cat([status[:3], torch.full_like(status[3:], count * slots)])
    joined |= _joined_cells(replicas, atoms, cells)
    results = replicas.operator(**joined)
    rows = [atoms, cells] if replicas.operator is PAIR_GRADIENTS else [slots] * len(results)
    return [result.unflatten(0, (count, size)) for result, size in zip(results, rows, strict=True)]


def _can_join(replicas: Replicas) -> bool:
    """Whatever is malformed goes to the operator as it is, to be refused there."""
    given = replicas.given
    tensors = [name for name, value in given.items() if isinstance(value, Tensor)]
    if replicas.varying.intersection(_INDICES) or not all(map(replicas.shape, tensors)):
        return False
    pairs, batch = given["pairs"], given["batch"]
    indices = [pairs] if batch is None else [pairs, batch]
    if any(tensor.dtype not in (torch.int32, torch.int64) for tensor in indices):
        return False
    if pairs.dim() != 2 or (batch is None and _cells(replicas) > 1):
        return False
    rows = replicas.count * (_atoms(replicas) + _cells(replicas))
    return _holds(pairs.shape[1] <= MAX_JOINED_PAIRS) and _holds(rows <= MAX_JOINED_ROWS)


def _holds(condition: bool | torch.SymBool) -> bool:
    """A tracer may not know the size, and joining is right for any."""
    return condition if isinstance(condition, bool) else True


def _atoms(replicas: Replicas) -> int:
    is_vectors = replicas.operator is PAIR_VECTORS
    return replicas.shape("positions")[0] if is_vectors else replicas.given["atoms"]


def _table(replicas: Replicas) -> str | None:
    return next((name for name in _CELLS if replicas.given.get(name) is not None), None)


def _cells(replicas: Replicas) -> int:
    if (name := _table(replicas)) is None:
        cells: int = replicas.given.get("cells", 0)
        return cells
    return replicas.shape(name)[0] if len(replicas.shape(name)) == 3 else 1


def _joined_cells(replicas: Replicas, atoms: int, cells: int) -> dict[str, Any]:
    """Gives each replica cells of its own, unless one serves them all."""
    count, name, batch = replicas.count, _table(replicas), replicas.given["batch"]
    is_single = name is not None and len(replicas.shape(name)) != 3
    if cells == 0 or (is_single and name not in replicas.varying):
        return {"batch": None}
    if batch is None or is_single:
        batch = replicas.given["pairs"].new_zeros(atoms)
    batch = _repeated(batch, cells, count)
    if name is None:
        return {"batch": batch, "cells": count * cells}
    return {"batch": batch, name: replicas.given[name] if is_single else replicas.flat(name)}


def _repeated(indices: Tensor, end: int, count: int) -> Tensor:
    """Along the last dimension, each time `end` further on. An index out of range stays so."""
    starts = torch.arange(count, device=indices.device).unsqueeze(1) * end
    indices = indices.unsqueeze(-2)
    return torch.where((indices >= 0) & (indices < end), indices + starts, -1).flatten(-2)
