"""Fills a row, in the way that its kind asks for."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import tch_neighbors as tn

from ..workloads import slow
from ..workloads.names import KNOWN_PAIRS
from ..workloads.workload import Unsupported, Workload
from . import counts, indexing, ours, peers, selections, timing, trees
from .results import Row
from .steps import WrongResult, attempt, record

# Two int32 indices, and a float32 delta and distance.
BYTES_PER_PAIR = 24
# Two int64 indices, a float32 delta and distance, and an int32 shift.
BYTES_PER_MODEL_PAIR = 44


def _count(row: Row, workload: Workload) -> int:
    pairs = counts.checked(workload)
    counts.require_close(workload, pairs, KNOWN_PAIRS.get(row.workload, pairs), "there are")
    row.figures |= {"Atoms": len(workload.positions), "Pairs": pairs}
    return pairs


def _without_host(workload: Workload, pairs: int, call: Callable[[], tn.NeighborPairs]) -> float:
    return timing.without_host(
        call, workload.device, lambda found: counts.require_same(pairs, found.count, "a replay")
    )


def _whole_call(workload: Workload, pairs: int) -> float:
    call = ours.whole_call(workload, pairs)
    if workload.exact:
        return timing.eager(call, workload.device)
    return _without_host(workload, pairs, call)


def _exact_call(workload: Workload) -> float:
    find = ours.search(workload)
    return timing.eager(lambda: find(workload.positions).pairs, workload.device)


def _peer(row: Row, workload: Workload, pairs: int, title: str, adapter: peers.Adapter) -> None:
    def time(method: peers.Method) -> float:
        counts.require_close(workload, pairs, int(torch.as_tensor(method()).sum()), "theirs")
        return timing.eager(method, workload.device)

    if workload.positions.is_cuda:
        # Other libraries may allocate outside torch's cache.
        torch.cuda.empty_cache()
    with attempt(row, title, essential=False):
        for method in adapter(workload, ours.capacity_for(pairs)):
            record(row, title, partial(time, method), essential=False)


def search(row: Row, workload: Workload, with_peers: bool) -> None:
    pairs = _count(row, workload)
    call = ours.whole_call(workload, pairs)
    record(row, "Eager", lambda: timing.eager(call, workload.device))
    if workload.positions.is_cuda:
        with attempt(row, "memory"):
            peak, found = timing.peak_bytes(call)
            scratch = (peak - ours.output_bytes(found)) / len(workload.positions)
            row.figures |= {"Peak MB": peak / 1e6, "Scratch B/atom": scratch}
            del found
        record(row, "Floor", lambda: timing.fill(pairs * BYTES_PER_PAIR, workload.device))
        if not workload.exact:
            record(row, "Graph", lambda: _without_host(workload, pairs, call))
    if with_peers:
        for name, adapter in peers.of_searches().items():
            _peer(row, workload, pairs, f"{name} eager", adapter)


def profile(row: Row, workload: Workload) -> None:
    """Adds the kernels' times to a row that `search` has filled."""
    pairs = int(row.figures["Pairs"])
    with attempt(row, "profiling", essential=False):
        kernels, launches = timing.profiled(ours.whole_call(workload, pairs))
        row.figures |= {"Kernels": kernels, "Launches": launches}
    torch.cuda.empty_cache()
    for name, adapter in peers.of_searches().items():
        if f"{name} eager" in row.figures:
            for method in adapter(workload, ours.capacity_for(pairs)):
                time = partial(timing.kernel_time, method)
                record(row, f"{name} kernels", time, essential=False)


def model_on_gpu(row: Row, workload: Workload, with_peers: bool) -> None:
    workload = replace(workload, exact=False, backward=False)
    pairs = _count(row, workload)

    def matrix() -> float:
        def check(found: tn.NeighborMatrix) -> None:
            counts.require_same(pairs, found.counts.sum(), "the matrix")

        return timing.without_host(ours.matrix_call(workload), workload.device, check)

    def derivative(training: bool) -> float:
        return _without_host(workload, pairs, ours.derivative_call(workload, pairs, training))

    record(row, "Floor", lambda: timing.fill(pairs * BYTES_PER_MODEL_PAIR, workload.device))
    record(row, "Plain", lambda: _whole_call(workload, pairs))
    record(row, "Sorted", lambda: _whole_call(replace(workload, sorted=True), pairs))
    record(row, "Matrix", matrix)
    record(row, "Exact", lambda: _exact_call(workload))
    record(row, "Backward", lambda: derivative(training=False))
    record(row, "Training", lambda: derivative(training=True))
    if with_peers:
        for name, adapter in peers.of_models().items():
            _peer(row, workload, pairs, name, adapter)
        _derivatives_of_peers(row, workload, pairs)


def _derivatives_of_peers(row: Row, workload: Workload, pairs: int) -> None:
    def by_indexing(training: bool) -> float:
        call = ours.derivative_call_by_indexing(workload, pairs, training)
        return _without_host(workload, pairs, call)

    for step, training in (("backward", False), ("training", True)):
        record(row, f"torch {step}", partial(by_indexing, training), essential=False)
        adapter = partial(peers.vesin_derivatives, training=training)
        _peer(row, workload, pairs, f"vesin {step}", adapter)


def model_on_cpu(row: Row, workload: Workload, with_peers: bool) -> None:
    workload = workload.placed(workload.device, torch.float64)
    pairs = _count(row, workload)
    record(row, "Plain", lambda: _exact_call(workload))
    record(row, "Sorted", lambda: _exact_call(replace(workload, sorted=True)))
    if with_peers:
        _peer(row, workload, pairs, "vesin", peers.vesin_by_system)


def vectors(row: Row, workload: Workload, with_peers: bool) -> None:
    _count(row, workload)
    found = ours.search(workload)(workload.positions)
    inputs = [workload.positions, found.pairs, None, None, None]
    if workload.cell is not None:
        inputs[2:] = [found.shifts, workload.cell, workload.batch]
    moved = sum(x.nbytes for x in (*inputs, found.deltas, found.distances) if x is not None)

    def check(results: tuple[Tensor, Tensor]) -> None:
        # Far above rounding, and far below what a wrong index or shift would cause.
        tolerance = 1e-3 * workload.cutoff
        for got, expected in zip(results, (found.deltas, found.distances), strict=True):
            if not torch.allclose(got, expected, rtol=0, atol=tolerance):
                raise WrongResult("its vectors are not those of the search")

    def time(function: Callable[..., tuple[Tensor, Tensor]]) -> float:
        return timing.without_host(partial(function, *inputs), workload.device, check)

    record(row, "Copy", lambda: timing.copy(moved, workload.device))
    record(row, "pair_vectors", lambda: time(ours.pair_vectors))
    if with_peers:
        record(row, "torch", lambda: time(indexing.pair_vectors), essential=False)


def reverse(row: Row, workload: Workload, with_peers: bool) -> None:
    workload = replace(workload, sorted=True)
    _count(row, workload)
    found = ours.search(workload)(workload.positions)
    j = found.pairs[1]
    record(row, "reverse", lambda: timing.eager(lambda: found.reverse, workload.device))
    record(row, "argsort", lambda: timing.eager(lambda: j.argsort(stable=True), workload.device))


def slow_input(row: Row, workload: Workload, with_peers: bool) -> None:
    pairs = _count(row, workload)
    record(row, "Time", lambda: _whole_call(workload, pairs))
    twin = slow.ordinary(workload, pairs)
    twin_pairs = counts.checked(twin)
    row.figures |= {"Ordinary atoms": len(twin.positions), "Ordinary pairs": twin_pairs}
    record(row, "Ordinary time", lambda: _whole_call(twin, twin_pairs))


def _as_timed(workload: Workload) -> Workload:
    """A GPU replays a call with a capacity, and a CPU makes a float64 list of exact size."""
    if workload.positions.is_cuda:
        return workload
    return replace(workload.placed(workload.device, torch.float64), exact=True)


def _counted_call(workload: Workload) -> float:
    return _whole_call(workload, counts.checked(workload))


def nearest(row: Row, workload: Workload, with_peers: bool) -> None:
    workload = _as_timed(workload)
    pairs, unbounded = _count(row, workload), replace(workload, cutoff=math.inf)
    if workload.positions.is_cuda:
        record(row, "Floor", lambda: timing.fill(pairs * BYTES_PER_MODEL_PAIR, workload.device))
    record(row, "Cutoff", lambda: _whole_call(workload, pairs))
    record(row, "Infinite", lambda: _counted_call(unbounded))
    record(
        row, "Union", lambda: _counted_call(replace(workload, selection={"symmetrize": "union"}))
    )
    if workload.positions.is_cuda:
        with attempt(row, "memory"):
            peak, found = timing.peak_bytes(ours.whole_call(unbounded, pairs))
            row.figures["Scratch B/atom"] = (peak - ours.output_bytes(found)) / len(
                workload.positions
            )
    if with_peers:
        _peer(row, workload, pairs, "k-d tree", trees.nearest)


def cross(row: Row, workload: Workload, with_peers: bool) -> None:
    workload = _as_timed(workload)
    pairs = _count(row, workload)
    row.figures["Queries"] = 0 if workload.queries is None else len(workload.queries)
    record(row, "Time", lambda: _whole_call(workload, pairs))
    if with_peers:
        _peer(row, workload, pairs, "k-d tree", trees.between_sets)


def select(row: Row, workload: Workload, with_peers: bool) -> None:
    workload = _as_timed(workload)
    pairs = _count(row, workload)
    record(row, "Plain", lambda: _whole_call(workload, pairs))
    for title, keywords in selections.of(workload).items():
        record(row, title, partial(_counted_call, replace(workload, selection=keywords)))
    eighth = selections.one_eighth(workload)
    for title, centers in (("All centres", torch.ones_like(eighth)), ("An eighth", eighth)):
        record(row, title, partial(_counted_call, replace(workload, centers=centers)))


def host(row: Row, workload: Workload, with_peers: bool) -> None:
    if not workload.positions.is_cuda:
        raise Unsupported("needs a GPU")
    small = workload.positions.new_empty(1)
    calls = {"One small fill_": lambda: small.fill_(1.0), **ours.ways_to_check(workload)}
    for title, call in calls.items():
        record(row, title, partial(timing.on_host, call, torch.cuda.synchronize))
    record(row, "Smallest graph", lambda: timing.fill(small.nbytes, workload.device))


def fill(row: Row, workload: Workload, with_peers: bool) -> None:
    by_kind = {
        "search": search,
        "model": model_on_gpu if workload.positions.is_cuda else model_on_cpu,
        "vectors": vectors,
        "reverse": reverse,
        "slow": slow_input,
        "nearest": nearest,
        "cross": cross,
        "select": select,
        "host": host,
    }
    if row.kind not in by_kind:
        raise Unsupported("only `bench` measures it")
    by_kind[row.kind](row, workload, with_peers)
