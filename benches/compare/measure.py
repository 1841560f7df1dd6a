"""Fills a row. A step that fails leaves a note, and costs only its own figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import SupportsInt

from ..workloads.names import KNOWN_PAIRS
from ..workloads.workload import Unsupported, Workload
from . import ours, peers, timing
from .results import Row, Timing

# Two int32 indices, and a float32 delta and distance.
BYTES_PER_PAIR = 24


class CountsDiffer(Exception):
    pass


@contextmanager
def attempt(row: Row, step: str, essential: bool = True) -> Iterator[None]:
    try:
        yield
    except Unsupported as reason:
        row.notes.append(f"{step}: {reason}")
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        row.notes.append(f"{step} failed: {type(error).__name__}: {first_line}")
        row.failed |= essential or isinstance(error, CountsDiffer)


def _same(pairs: int, other: SupportsInt, whose: str) -> None:
    if int(other) != pairs:
        raise CountsDiffer(f"the exact list has {pairs:,} pairs, but {whose} {int(other):,}")


def _close(workload: Workload, pairs: int, other: int, whose: str) -> None:
    if other != pairs:
        allowed = ours.counts_within_rounding(workload)
        if pairs not in allowed or other not in allowed:
            _same(pairs, other, whose)


def check_and_time(row: Row, workload: Workload) -> None:
    """Nothing is timed before its pair count has been checked."""
    pairs = ours.count(workload)
    _same(pairs, ours.count(workload, ours.capacity_for(pairs)), "the padded one")
    _close(workload, pairs, KNOWN_PAIRS.get(row.workload, pairs), "there are")
    row.atoms, row.pairs = len(workload.positions), pairs
    _check_and_time_peers(row, workload, pairs)

    call = ours.whole_call(workload, pairs)
    row.eager = timing.eager(call, workload.positions.device)
    if not workload.positions.is_cuda:
        return
    with attempt(row, "memory"):
        row.peak_bytes, found = timing.peak_bytes(call)
        row.scratch_bytes_per_atom = (row.peak_bytes - ours.output_bytes(found)) / row.atoms
        del found
    with attempt(row, "floor"):
        row.floor = timing.replayed_fill(pairs * BYTES_PER_PAIR)
    if not workload.exact:
        with attempt(row, "graph"):
            row.graph = timing.replayed(call, lambda found: _same(pairs, found.count, "a replay"))


def _check_and_time_peers(row: Row, workload: Workload, pairs: int) -> None:
    for peer, adapter in peers.installed().items():
        with attempt(row, peer, essential=False):
            for name, method in adapter(workload, ours.capacity_for(pairs)).items():
                with attempt(row, f"{peer} ({name})", essential=False):
                    theirs = int(method())
                    _close(workload, pairs, theirs, "theirs")
                    time = timing.eager(method, workload.positions.device)
                    row.peers.append(Timing(peer, name, theirs, time))


def profile(row: Row, workload: Workload) -> None:
    if row.pairs is None:
        return
    with attempt(row, "profiling", essential=False):
        row.kernels, row.launches = timing.profiled(ours.whole_call(workload, row.pairs))
    for each in row.peers:
        with attempt(row, f"profiling {each.peer} ({each.method})", essential=False):
            methods = peers.installed()[each.peer](workload, ours.capacity_for(row.pairs))
            each.kernels, _ = timing.profiled(methods[each.method])
