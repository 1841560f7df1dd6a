"""The slot of each pair's mirror image. It can be scripted."""

import torch
from torch import Tensor


def reverse_slots(pairs: Tensor, status: Tensor, obstacle: str, table: Tensor | None) -> Tensor:
    if obstacle != "":
        expected = "a full, sorted list that has every pair's mirror image"
        raise ValueError(f"reverse: expected {expected}, got {obstacle}")
    slots: Tensor = torch.ops.tch_neighbors.reverse_pairs(pairs, status, table)
    return slots
