"""A neighbour list for TorchANI's models."""

import math

import torch
from torch import Tensor

from .. import scriptable
from .._arguments import LARGEST_CUTOFF
from .._search import neighbor_pairs
from ._extras import needs

with needs("torchani"):
    from torchani import neighbors
    from torchani.neighbors import Neighbors

__all__ = ["Neighborlist"]


class Neighborlist(neighbors.Neighborlist):  # type: ignore[misc]
    """For a model's `neighborlist`. It takes padded batches and any cell, and can be scripted."""

    def __init__(self) -> None:
        super().__init__()
        # Not a constant: a saved script would spell this float as an integer, and fail to load.
        self.largest_cutoff = LARGEST_CUTOFF

    def forward(
        self,
        cutoff: float,
        species: Tensor,
        coords: Tensor,
        cell: Tensor | None = None,
        pbc: Tensor | None = None,
    ) -> Neighbors:
        """The half list of `[molecules, atoms, 3]`, without the atoms whose species is -1."""
        if pbc is None and cell is not None:
            raise ValueError("pbc: expected the periodic axes of the cell, got none")
        if pbc is not None and cutoff == math.inf:
            raise ValueError("cutoff: expected a finite one with pbc, got inf")
        cutoff = min(cutoff, self.largest_cutoff)
        molecules, atoms = species.shape
        batch: Tensor | None = None
        if molecules > 1:
            batch = torch.arange(molecules, device=coords.device).repeat_interleave(atoms)
        positions, active = coords.flatten(0, 1), species.flatten() != -1
        if torch.jit.is_scripting():
            found = scriptable.neighbor_pairs(positions, cutoff, cell, pbc, batch, active=active)
            pairs, deltas, distances = found.pairs, found.deltas, found.distances
        else:
            pairs, deltas, distances = neighbor_pairs(
                positions, cutoff, cell=cell, pbc=pbc, batch=batch, active=active
            )
        # TorchANI's vectors point from the second atom to the first.
        return Neighbors(pairs, distances, -deltas)
