"""What a search on a GPU takes beyond its outputs."""

import pytest
import torch

import tch_neighbors as tn

ATOMS = 32_768


@pytest.mark.parametrize("systems", [1, 512])
@pytest.mark.parametrize(
    ("dtype", "periodic", "most_bytes_an_atom"),
    [
        (torch.float32, False, 56),
        (torch.float32, True, 85),
        (torch.float64, False, 90),
        (torch.float64, True, 100),
    ],
)
def test_scratch_is_bounded_by_the_atoms(cuda, systems, dtype, periodic, most_bytes_an_atom):
    side = (10 * ATOMS / systems) ** (1 / 3)
    positions = side * torch.rand(ATOMS, 3, dtype=dtype, device=cuda)
    cell = side * torch.eye(3, dtype=dtype, device=cuda) if periodic else None
    batch = torch.arange(ATOMS, device=cuda) * systems // ATOMS if systems > 1 else None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    found = tn.neighbor_pairs(positions, 3.0, cell=cell, batch=batch, capacity=8 * ATOMS)
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    outputs = sum(tensor.nbytes for tensor in (*found, found.shifts) if tensor is not None)
    assert 0 < peak - outputs <= most_bytes_an_atom * ATOMS
