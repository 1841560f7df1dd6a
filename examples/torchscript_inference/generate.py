"""Writes model.pt, a scripted potential that searches and computes forces inside `forward`.

The tests load the committed file to prove that old models still run, so replace it only when the
model itself changes.
"""

import io
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from tch_neighbors.scriptable import neighbor_pairs


class SoftSpheres(torch.nn.Module):
    """Each pair has energy `strength * (1 - distance / cutoff)^2`, so padding needs no mask."""

    def __init__(self) -> None:
        super().__init__()
        self.cutoff = 4.0
        self.strength = torch.nn.Buffer(torch.tensor(2.0))

    def forward(
        self, positions: Tensor, cell: Tensor, capacity: int | None, check: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the energy, the forces and the search's status."""
        positions = positions.detach().requires_grad_(True)
        found = neighbor_pairs(positions, self.cutoff, cell, capacity=capacity, check=check)
        energy = self.strength * (1 - found.distances / self.cutoff).square().sum()
        gradient = torch.autograd.grad([energy], [positions])[0]
        assert gradient is not None
        return energy.detach(), -gradient, found.status


def main() -> None:
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(SoftSpheres()), saved)
    target = Path(__file__).with_name("model.pt")
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(target, "w") as model:
        # The debug records hold the paths of the source files.
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                model.writestr(entry, source.read(entry))


if __name__ == "__main__":
    main()
