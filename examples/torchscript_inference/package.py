"""Writes the potential of generate.py as an AOTInductor package, for this machine and torch."""

import argparse

import torch
from torch import Tensor

import tch_neighbors as tn

PAIRS_PER_ATOM = 20


class SoftSpheres(torch.nn.Module):
    """Each pair has energy `strength * (1 - distance / cutoff)^2`, so padding needs no mask."""

    def __init__(self) -> None:
        super().__init__()
        self.cutoff = 4.0
        self.strength = torch.nn.Parameter(torch.tensor(2.0))

    def forward(self, positions: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the energy and the search's status. It never waits for the GPU."""
        capacity = PAIRS_PER_ATOM * positions.shape[0]
        found = tn.neighbor_pairs(positions, self.cutoff, cell=cell, capacity=capacity)
        (_, _, distances), status = found.defer()
        return self.strength * (1 - distances / self.cutoff).square().sum(), status.tensor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="ends in .pt2")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    cell = torch.eye(3, device=arguments.device) * 15
    positions = torch.rand(100, 3, device=arguments.device) @ cell
    program = tn.aoti.export_potential(SoftSpheres().to(arguments.device), positions, cell)
    tn.aoti.save(program, arguments.path)


if __name__ == "__main__":
    main()
