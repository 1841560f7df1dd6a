"""A drop-in for `NNPOps.neighbors`, in its conventions."""

import numbers
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._compile import _disable_dynamo

from ._calls import ask

__all__ = ["getNeighborPairs", "register"]


def register() -> None:
    """Provides `neighbors::getNeighborPairs`, so that models saved against NNPOps load unchanged.

    If NNPOps is already loaded, its operator stays. Do not import NNPOps afterwards: it would
    define the name a second time, which libtorch treats as fatal.
    """
    ask("_register_nnpops")


@torch.jit.unused
def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, numbers.Real) and hasattr(number, "item") else number


def getNeighborPairs(
    positions: Tensor,
    cutoff: float,
    max_num_pairs: int = -1,
    box_vectors: Tensor | None = None,
    check_errors: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns `neighbors, deltas, distances, num_pairs`. It can be scripted.

    Pairs are int32 with `i > j`, `delta = r[i] - r[j]` at the minimum image, and
    `distance <= cutoff`. Unused slots hold -1 and NaN.

    Args:
        positions: `[atoms, 3]`.
        cutoff: Pairs at exactly this distance are listed.
        max_num_pairs: The slots in all; -1 gives each pair its own, in `tril_indices` order.
        box_vectors: A reduced lower-triangular box, at least twice the cutoff on its diagonal.
        check_errors: Raise on overflow, which otherwise truncates. `num_pairs` is the true count.
    """
    if box_vectors is None:
        box_vectors = positions.new_empty((0, 0))
    if not torch.jit.is_scripting():
        if torch.compiler.is_dynamo_compiling():
            return _at_graph_break(positions, cutoff, max_num_pairs, box_vectors, check_errors)
        # Their schema has Scalars, and the dispatcher takes no NumPy number for one.
        cutoff, max_num_pairs = _plain(cutoff), _plain(max_num_pairs)
    neighbors, deltas, distances, num_pairs = torch.ops.tch_neighbors.nnpops_pairs(
        positions, cutoff, max_num_pairs, box_vectors, check_errors
    )
    return neighbors, deltas, distances, num_pairs


_at_graph_break: Callable[..., tuple[Tensor, Tensor, Tensor, Tensor]]
_at_graph_break = _disable_dynamo(getNeighborPairs)
