"""The slot of each pair's mirror image. Both functions can be scripted."""

import torch
from torch import Tensor


def obstacle_to_reverse(
    full: bool, sorted: bool, max_neighbors: int | None, centers: Tensor | None
) -> str:
    """Empty when there is none. The operator sees only the pairs, so it cannot tell."""
    if max_neighbors is not None:
        return "max_neighbors"
    if centers is not None:
        return "centers"
    if not full:
        return "a half list"
    return "" if sorted else "an unsorted list"


def reverse_slots(pairs: Tensor, status: Tensor, obstacle: str) -> Tensor:
    if obstacle != "":
        expected = "a full, sorted list that has every pair's mirror image"
        raise ValueError(f"reverse: expected {expected}, got {obstacle}")
    slots: Tensor = torch.ops.tch_neighbors.reverse_pairs(pairs, status)
    return slots
