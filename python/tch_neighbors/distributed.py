"""Several ranks: each one's share of a system, and a status that all agree on.

If one rank alone raised, the rest would hang in a collective.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ._arguments import ArrayLike
from ._errors import NeighborError, TooManyNeighbors, TooManyPairs, TooManyTriplets
from ._list import NeighborList
from ._partition import owners
from ._result import Outputs
from ._status import NeighborStatus

__all__ = ["check", "run", "share"]

T = TypeVar("T")


def share(
    positions: ArrayLike,
    cell: ArrayLike = None,
    pbc: ArrayLike = None,
    group: "dist.ProcessGroup | None" = None,
) -> Tensor:
    """This rank's `centers`: a compact region with an equal share of the atoms.

    Every rank must give the same values, and their lists then make up the full list exactly.
    Nothing is sent. The shares stay exact as atoms move, and only grow less compact.
    """
    rank = dist.get_rank(group)
    if rank < 0:
        raise ValueError("group: expected one that this rank is in, got another")
    return owners(positions, dist.get_world_size(group), rank, cell, pbc) >= 0


def check(status: NeighborStatus, group: "dist.ProcessGroup | None" = None) -> None:
    """A collective: if any rank's search failed, every rank raises the same error.

    That is the lowest rank's fault other than overflow, or else the overflow with the largest
    `required`. The error's `rank` says where it happened.
    """
    own: NeighborError | None = None
    try:
        status.check()
    except NeighborError as error:
        own, error.rank = error, dist.get_rank()
    device = "cpu" if "gloo" in dist.get_backend(group) else status.tensor.device
    failures = torch.tensor([own is not None], dtype=torch.int32, device=device)
    dist.all_reduce(failures, group=group)
    if failures.item():
        outcomes: list[NeighborError | None] = [None] * dist.get_world_size(group)
        dist.all_gather_object(outcomes, own, group=group)
        raise max(filter(None, outcomes), key=_gravity)


def _gravity(error: NeighborError) -> float:
    if isinstance(error, TooManyPairs | TooManyNeighbors | TooManyTriplets):
        return error.required
    return float("inf")


def run(
    neighbors: NeighborList,
    step: Callable[[Outputs], T],
    positions: Tensor,
    *,
    group: "dist.ProcessGroup | None" = None,
    **system: ArrayLike,
) -> T:
    """`NeighborList.run` as a collective: if any rank overflows, all grow and repeat `step`.

    `step` may hold collectives, such as DDP's backward. One that is repeated has seen NaN, so it
    should clear the gradients first, and leave the optimiser's step until this has returned.
    """
    # A list without a capacity would count first, and raise a fault on its own rank alone.
    if neighbors.capacity is None:
        neighbors.reserve(0)

    def check_and_grow(status: NeighborStatus) -> None:
        try:
            check(status, group)
        except TooManyPairs as error:
            if not neighbors._frozen:
                neighbors.reserve(error.required)
            raise

    return neighbors._run(step, check_and_grow, positions, system)
