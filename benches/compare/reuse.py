"""The lists that reuse a search: `within`, `triplets` and a skin, and a share of the centres."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import tch_neighbors as tn

from ..workloads.workload import Workload
from . import counts, ours, timing
from .results import Row
from .steps import WrongResult, record

SHORTER, SKIN, STEPS, PARTS = 2 / 3, 0.1, 10, 8
# Triplets take a list whose cutoff is this much shorter, as three-body terms do.
THREE_BODY = 0.55


def _sorted(workload: Workload, factor: float = 1.0) -> tuple[Workload, int]:
    """As models call the search on its device, and its pairs."""
    dtype = workload.dtype if workload.positions.is_cuda else torch.float64
    workload = replace(workload, sorted=True, cutoff=factor * workload.cutoff)
    workload = workload.placed(workload.device, dtype)
    return workload, ours.count(workload)


def _time(row: Row, title: str, workload: Workload, count: int, call: timing.Call) -> None:
    def check(found: object) -> None:
        assert isinstance(found, tn.NeighborPairs | tn.Triplets)
        counts.require_same(count, found.count, title)

    record(row, title, lambda: timing.without_host(call, workload.device, check))


def _fill(row: Row, title: str, workload: Workload, size_in_bytes: int) -> None:
    """Into fresh memory, which on a CPU is much of the cost."""

    def call() -> Tensor:
        return torch.ones(max(1, size_in_bytes // 4), device=workload.device)

    record(row, title, lambda: timing.without_host(call, workload.device))


def _bytes_per_pair(workload: Workload) -> int:
    indices = 2 * workload.index_dtype.itemsize + 12 * workload.shifts
    return indices + 4 * workload.dtype.itemsize


def within(row: Row, workload: Workload, with_peers: bool) -> None:
    (longer, _), (shorter, pairs) = _sorted(workload), _sorted(workload, SHORTER)
    found, capacity = ours.search(longer)(longer.positions), ours.capacity_for(pairs)
    row.figures["Pairs"] = pairs
    _fill(row, "Floor", shorter, pairs * _bytes_per_pair(shorter))
    _time(row, "within", shorter, pairs, partial(found.within, shorter.cutoff, capacity))
    _time(row, "Fresh", shorter, pairs, partial(ours.search(shorter, capacity), shorter.positions))


def triplets(row: Row, workload: Workload, with_peers: bool) -> None:
    workload, _ = _sorted(workload, THREE_BODY)
    found = ours.search(workload)(workload.positions)
    assert found.offsets is not None
    lengths = found.offsets.diff()
    row.figures["Triplets"] = count = int((lengths * (lengths - 1)).sum()) // 2
    _fill(row, "Floor", workload, 16 * count)
    _time(row, "triplets", workload, count, partial(found.triplets, ours.capacity_for(count)))


def skin(row: Row, workload: Workload, with_peers: bool) -> None:
    """Atoms fly straight, there and back, so fast that every tenth step needs new candidates."""
    workload, pairs = _sorted(workload)
    width, start = SKIN * workload.cutoff, workload.positions
    generator = torch.Generator().manual_seed(0)
    heading = torch.nn.functional.normalize(torch.randn(start.shape, generator=generator)).to(start)
    stride = heading * (width / 2 / (STEPS - 0.5))
    frames = [start + step * stride for step in (*range(STEPS), *range(STEPS, 0, -1))]
    system = {"cell": workload.cell, "batch": workload.batch}
    row.figures["Pairs"] = pairs

    def per_step(width: float) -> float:
        neighbors = tn.NeighborList(
            workload.cutoff,
            capacity=ours.capacity_for(pairs),
            skin=width,
            full=workload.full,
            sorted=True,
            shifts=workload.shifts,
            index_dtype=workload.index_dtype,
        )
        neighbors.freeze()

        def there_and_back() -> tn.NeighborPairs:
            for frame in frames[:-1]:
                neighbors(frame, **system).defer()
            return neighbors(frames[-1], **system)

        def check(found: tn.NeighborPairs) -> None:
            last = ours.count(replace(workload, positions=frames[-1]))
            counts.require_same(last, found.count, "the last step")

        # The list learns how many candidates there are. It may make room for them at any step, so
        # a jump then makes it start from the first frame again.
        for _ in range(2):
            there_and_back().status.check()
        for frame in (start + 3 * STEPS * stride, start, start):
            neighbors(frame, **system).status.check()
        there_and_back().status.check()
        before = neighbors.rebuilds
        there_and_back()
        if (rebuilds := neighbors.rebuilds - before) != (2 if width else len(frames)):
            raise WrongResult(f"it was rebuilt {rebuilds} times in {len(frames)} steps")
        return timing.without_host(there_and_back, workload.device, check) / len(frames)

    _fill(row, "Floor", workload, pairs * _bytes_per_pair(workload))
    record(row, "Skin", partial(per_step, width))
    record(row, "Fresh", partial(per_step, 0.0))


def share(row: Row, workload: Workload, with_peers: bool) -> None:
    workload, pairs = _sorted(workload)
    divide = partial(tn.partition, workload.positions, PARTS, cell=workload.cell)
    part = replace(workload, centers=divide() == 0)
    row.figures["Pairs"] = own = ours.count(part)
    _fill(row, "Floor", part, own * _bytes_per_pair(part))
    for title, of, count in (("An eighth", part, own), ("All", workload, pairs)):
        call = partial(ours.search(of, ours.capacity_for(count)), of.positions)
        _time(row, title, of, count, call)
    record(row, "partition", lambda: timing.eager(divide, workload.device))


MEASURES = {"within": within, "triplets": triplets, "skin": skin, "share": share}
