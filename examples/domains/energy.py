"""The energy and forces of one large system, from a list that no rank ever holds whole.

torchrun --nproc-per-node 2 examples/domains/energy.py
"""

import os

import torch
import torch.distributed as dist
from torch import Tensor

import tch_neighbors as tn

ATOMS, SIDE, CUTOFF, PIECES = 20_000, 60.0, 5.0, 4


def energy_of(positions: Tensor, cell: Tensor, centers: Tensor) -> Tensor:
    """Of soft spheres around some centres. Its gradient is added to `positions.grad`."""
    found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, full=True, centers=centers)
    # A full list has each pair twice.
    energy = (CUTOFF - found.distances).square().sum() / 2
    energy.backward()
    return energy.detach()


def over_ranks(positions: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Every rank has all positions, and lists the pairs of its own region."""
    positions = positions.detach().requires_grad_()
    energy = energy_of(positions, cell, tn.distributed.share(positions, cell))
    dist.all_reduce(energy)
    dist.all_reduce(positions.grad)
    return energy, -positions.grad


def in_pieces(positions: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """One device goes through the regions in turn, and holds the pairs of one at a time."""
    positions = positions.detach().requires_grad_()
    parts = tn.partition(positions, PIECES, cell=cell)
    energy = sum(energy_of(positions, cell, parts == part) for part in range(PIECES))
    return energy, -positions.grad


def main() -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
    dist.init_process_group("nccl" if on_gpus else "gloo", device_id=device if on_gpus else None)
    # The same seed gives every rank the same atoms.
    torch.manual_seed(0)
    positions = (torch.rand(ATOMS, 3, dtype=torch.float64) * SIDE).to(device)
    cell = torch.eye(3, dtype=torch.float64) * SIDE

    shared = over_ranks(positions, cell)
    if dist.get_rank() == 0:
        ways = {
            f"{dist.get_world_size()} ranks": shared,
            f"{PIECES} pieces": in_pieces(positions, cell),
        }
        for way, (energy, forces) in ways.items():
            print(f"{way}: energy {energy:.4f}, largest force {forces.norm(dim=1).max():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
