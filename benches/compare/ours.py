"""The calls of this package that are timed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tch_neighbors as tn

from ..workloads.workload import Unsupported, Workload
from . import derivatives, indexing


def _keywords(workload: Workload, *optional: str) -> dict[str, Any]:
    """Only those in use, since each costs the host some time."""
    if workload.algorithm:
        raise Unsupported("only Rust can choose the algorithm")
    names = ("cell", "batch", "centers", "shifts", "max_neighbors", "index_dtype", *optional)
    values = {name: getattr(workload, name) for name in names}
    used = {name: v for name, v in values.items() if v is not None and v is not False}
    return {"cutoff": workload.cutoff, **used, **workload.selection}


def search(workload: Workload, capacity: int | None = None) -> Callable[..., tn.NeighborPairs]:
    """`neighbor_pairs`, or `cross_pairs`, with all but the positions filled in."""
    if workload.queries is not None:
        keywords = _keywords(workload, "sorted")
        return partial(tn.cross_pairs, workload.queries, capacity=capacity, **keywords)
    keywords = _keywords(workload, "full", "sorted")
    return partial(tn.neighbor_pairs, capacity=capacity, **keywords)


def capacity_for(pairs: int) -> int:
    return max(1, pairs + pairs // 20)


def count(workload: Workload, capacity: int | None = None) -> int:
    return int(search(workload, capacity)(workload.positions).count)


def whole_call(workload: Workload, pairs: int) -> Callable[[], tn.NeighborPairs]:
    """The search with its status deferred, and its backward if the workload has one."""
    capacity = None if workload.exact else capacity_for(pairs)
    find = search(workload, capacity)
    if not workload.backward:
        return partial(find, workload.positions)
    weights = workload.positions.new_ones(capacity or pairs)

    def with_backward() -> tn.NeighborPairs:
        # A new leaf, since an old one would tie a capture to the stream of its first use.
        positions = workload.positions.detach().requires_grad_()
        found = find(positions)
        (_, _, distances), _ = found.defer()
        torch.autograd.grad(distances, positions, weights)
        return found

    return with_backward


def matrix_call(workload: Workload) -> Callable[[], tn.NeighborMatrix]:
    """With the least width that fits."""
    call = partial(tn.neighbor_matrix, workload.positions, **_keywords(workload))
    return partial(call, width=call().neighbors.shape[1])


def derivative_call(
    workload: Workload, pairs: int, training: bool
) -> Callable[[], tn.NeighborPairs]:
    capacity = capacity_for(pairs)
    find = search(workload, capacity)

    def forward(positions: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor, tn.NeighborPairs]:
        found = find(positions, cell=cell)
        (_, deltas, distances), _ = found.defer()
        return deltas, distances, found

    return derivatives.step(workload, capacity, forward, training)


def derivative_call_by_indexing(
    workload: Workload, pairs: int, training: bool
) -> Callable[[], tn.NeighborPairs]:
    """The same search, but only for its indices: plain torch does the rest."""
    capacity = capacity_for(pairs)
    find = search(workload, capacity)

    def forward(positions: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor, tn.NeighborPairs]:
        found = find(workload.positions)
        listed, _ = found.defer_all()
        vectors = indexing.pair_vectors(
            positions, listed.pairs, listed.shifts, cell, workload.batch
        )
        return *vectors, found

    return derivatives.step(workload, capacity, forward, training)


def pair_vectors(*arguments: Tensor | None) -> tuple[Tensor, Tensor]:
    """Looked up late, so that older builds can still be timed for comparison."""
    function = getattr(tn, "pair_vectors", None)
    if function is None:
        raise Unsupported("this build has none")
    deltas, distances = function(*arguments)
    return deltas, distances


def output_bytes(found: tn.NeighborPairs) -> int:
    return sum(tensor.nbytes for tensor in (*found, found.shifts) if tensor is not None)


def ways_to_check(workload: Workload) -> dict[str, Callable[[], object]]:
    positions, cutoff, capacity = workload.positions, workload.cutoff, capacity_for(count(workload))

    def find() -> tn.NeighborPairs:
        return tn.neighbor_pairs(positions, cutoff, capacity=capacity, index_dtype=torch.int32)

    return {
        "Status deferred": lambda: find().defer(),
        "Checked at once": lambda: tuple(find()),
        "Count read with .item()": lambda: find().defer_all()[0].count.item(),
    }
