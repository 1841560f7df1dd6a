"""Nothing is timed before its pair count has been checked."""

from dataclasses import replace

import torch
from torch import Tensor

from ..workloads.workload import Workload
from . import ours
from .steps import WrongResult


def require_same(pairs: int, other: int | Tensor, whose: str) -> None:
    if int(other) != pairs:
        raise WrongResult(f"the exact list has {pairs:,} pairs, but {whose} {int(other):,}")


def require_close(workload: Workload, pairs: int, other: int, whose: str) -> None:
    if other != pairs:
        allowed = _within_rounding(workload)
        if pairs not in allowed or other not in allowed:
            require_same(pairs, other, whose)


def _within_rounding(workload: Workload) -> range:
    """The counts that differ only by pairs within float32 rounding of the cutoff."""
    # The median, so that one stray atom does not excuse the others.
    extent = 2 * float(workload.positions[:10_000].abs().median()) + workload.cutoff
    slack = 2 * torch.finfo(torch.float32).eps * extent
    precise = replace(workload.placed(workload.device, torch.float64), sorted=False)
    cutoffs = (workload.cutoff - slack, workload.cutoff + slack)
    fewest, most = (ours.count(replace(precise, cutoff=cutoff)) for cutoff in cutoffs)
    return range(fewest, most + 1)


def checked(workload: Workload) -> int:
    """The number of pairs, on which the exact and the padded list agree."""
    pairs = ours.count(workload)
    require_same(pairs, ours.count(workload, ours.capacity_for(pairs)), "the padded one")
    return pairs
