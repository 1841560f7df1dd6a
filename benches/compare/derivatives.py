"""The steps that differentiate a search, whoever does the searching."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from ..workloads.workload import Workload

T = TypeVar("T")
# From positions and cell to deltas, distances, and whatever tells the number of pairs.
Forward = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor, T]]


def step(workload: Workload, slots: int, forward: Forward[T], training: bool) -> Callable[[], T]:
    """The search and its backward to positions and cell. Training adds the second backward."""
    weights = [workload.positions.new_full(shape, 0.5) for shape in [(slots, 3), (slots,)]]

    def call() -> T:
        # New leaves, since old ones would tie a capture to the stream of their first use.
        positions = workload.positions.detach().requires_grad_()
        cell = None if workload.cell is None else workload.cell.detach().requires_grad_()
        upstream = [weight.detach().requires_grad_(training) for weight in weights]
        deltas, distances, found = forward(positions, cell)
        inputs = [positions] if cell is None else [positions, cell]
        first = torch.autograd.grad([deltas, distances], inputs, upstream, create_graph=training)
        if training:
            torch.autograd.grad(first, upstream, [gradient.detach() for gradient in first])
        return found

    return call
