"""Fits a pair potential to forces on several ranks, which grow their neighbour lists together.

torchrun --nproc-per-node 2 examples/ddp/train.py
"""

import gc
import os
import sys
from functools import partial

import torch
import torch.distributed as dist

# DDP would import this later, and its default arguments would then keep the process group alive.
import torch.distributed.nn
from torch import Tensor, nn

import tch_neighbors as tn

CUTOFF, ATOMS, STEPS = 3.0, 64, 30


class Potential(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.strength = nn.Parameter(torch.tensor(0.5))

    def forward(self, distances: Tensor) -> Tensor:
        return self.strength * (CUTOFF - distances).square().sum()


def forces(energy: Tensor, positions: Tensor) -> Tensor:
    return -torch.autograd.grad(energy, positions, create_graph=True)[0]


def backpropagate(model: nn.Module, positions: Tensor, found: tn.Outputs) -> Tensor:
    """May run twice for one sample, so it leaves the parameters alone."""
    model.zero_grad()
    target = forces(2.0 * (CUTOFF - found.distances).square().sum(), positions).detach()
    predicted = forces(model(found.distances), positions)
    loss = (predicted - target).square().sum() / target.square().sum()
    loss.backward()
    return loss


def train(device: torch.device) -> None:
    rank = dist.get_rank()
    torch.manual_seed(rank)
    potential = Potential().to(device)
    model = nn.parallel.DistributedDataParallel(potential)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    neighbors = tn.NeighborList(CUTOFF)

    for step in range(STEPS):
        # One sample on one rank is far denser than any before it.
        side = 4.0 if (rank, step) == (0, 10) else 10.0
        positions = (torch.rand(ATOMS, 3, device=device) * side).requires_grad_()
        cell = torch.eye(3, device=device) * side
        tn.distributed.run(
            neighbors, partial(backpropagate, model, positions), positions, cell=cell
        )
        optimizer.step()

    strength = potential.strength.item()
    sys.stdout.write(f"rank {rank}: strength {strength:.3f}, capacity {neighbors.capacity}\n")


def main() -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpus else "gloo")
    train(device)
    # Gloo's threads end only once nothing holds the group, and can abort the exit if they do not.
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
