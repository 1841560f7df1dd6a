"""The calls of this package that are timed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import tch_neighbors as tn

from ..workloads.workload import Unsupported, Workload
from . import timing


def _search(workload: Workload, capacity: int | None) -> Callable[..., tn.NeighborPairs]:
    if workload.algorithm:
        raise Unsupported("only Rust can choose the algorithm")
    flags: dict[str, Any] = {
        flag: True for flag in ("full", "sorted", "shifts") if getattr(workload, flag)
    }
    return partial(
        tn.neighbor_pairs,
        cutoff=workload.cutoff,
        cell=workload.cell,
        batch=workload.batch,
        capacity=capacity,
        index_dtype=workload.index_dtype,
        max_neighbors=workload.max_neighbors,
        **flags,
    )


def capacity_for(pairs: int) -> int:
    return max(1, pairs + pairs // 20)


def count(workload: Workload, capacity: int | None = None) -> int:
    return int(_search(workload, capacity)(workload.positions).count)


def counts_within_rounding(workload: Workload) -> range:
    """The counts that differ only by pairs within float32 rounding of the cutoff."""
    # The median, so that one stray atom does not excuse the others.
    extent = 2 * float(workload.positions[:10_000].abs().median()) + workload.cutoff
    slack = 2 * torch.finfo(torch.float32).eps * extent
    precise = replace(workload.placed(workload.positions.device, torch.float64), sorted=False)
    fewest, most = (count(replace(precise, cutoff=workload.cutoff + s)) for s in (-slack, slack))
    return range(fewest, most + 1)


def whole_call(workload: Workload, pairs: int) -> Callable[[], tn.NeighborPairs]:
    """The search with its status deferred, and its backward if the workload has one."""
    capacity = None if workload.exact else capacity_for(pairs)
    search = _search(workload, capacity)
    if not workload.backward:
        return partial(search, workload.positions)
    weights = workload.positions.new_ones(capacity or pairs)

    def with_backward() -> tn.NeighborPairs:
        # A new leaf, since an old one would tie a capture to the stream of its first use.
        positions = workload.positions.detach().requires_grad_()
        found = search(positions)
        (_, _, distances), _ = found.defer()
        torch.autograd.grad(distances, positions, weights)
        return found

    return with_backward


def output_bytes(found: tn.NeighborPairs) -> int:
    return sum(tensor.nbytes for tensor in (*found, found.shifts) if tensor is not None)


def host_costs(workload: Workload) -> dict[str, float]:
    """The host's time for one small `fill_`, which comes first, and for each way to check."""
    positions, cutoff, capacity = workload.positions, workload.cutoff, capacity_for(count(workload))
    small = positions.new_empty(1)

    def search() -> tn.NeighborPairs:
        return tn.neighbor_pairs(positions, cutoff, capacity=capacity, index_dtype=torch.int32)

    calls: dict[str, timing.Call] = {
        "one small fill_": lambda: small.fill_(1.0),
        "status deferred": lambda: search().defer(),
        "checked at once": lambda: tuple(search()),
        "count read with .item()": lambda: search().defer_all()[0].count.item(),
    }
    return {name: timing.on_host(call, torch.cuda.synchronize) for name, call in calls.items()}
