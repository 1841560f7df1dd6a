"""Legal inputs that defeat a careless search: very long rows, and indices that share their bits."""

import pytest
import torch

import tch_neighbors as tn

CUTOFF = 5.0


@pytest.fixture(params=["exact", "padded"])
def search(request):
    """Returns the sorted `[i, j, *S]` of a list that should have `count` pairs, and the list."""

    def run(count, positions, **options):
        capacity = count + 3 if request.param == "padded" else None
        found = tn.neighbor_pairs(positions, CUTOFF, capacity=capacity, shifts=True, **options)
        assert found.count.item() == count
        table = torch.column_stack([found.pairs.T, found.shifts])[:count].cpu()
        return table if options.get("sorted") else in_order(table), found

    return run


def in_order(table):
    for column in reversed(range(table.shape[1])):
        table = table[table[:, column].argsort(stable=True)]
    return table


def table_of(i, j, shifts=None):
    shifts = torch.zeros(len(i), 3).long() if shifts is None else shifts
    return torch.column_stack([i, j, shifts])


def test_one_atom_with_half_a_million_images(device, search):
    side = 13 / 128
    shifts = torch.cartesian_prod(*[torch.arange(-50, 51)] * 3)
    lengths = (shifts.double() * side).norm(dim=1)
    shifts = shifts[(lengths > 0) & (lengths < CUTOFF)]
    count, atom = len(shifts), torch.zeros(len(shifts)).long()
    positions, cell = torch.zeros(1, 3, device=device), torch.eye(3) * side
    table, found = search(count, positions, cell=cell, full=True, sorted=True)
    assert table.equal(table_of(atom, atom, shifts))
    assert found.reverse[:count].cpu().equal(torch.arange(count).flip(0))


@pytest.mark.parametrize("sorted", [False, True])
def test_batch_indices_far_apart(device, search, sorted):
    atoms = torch.arange(32_768)
    i, shifts = atoms.repeat_interleave(3), torch.eye(3).flip(0).long().repeat(len(atoms), 1)
    positions, batch = torch.zeros(len(atoms), 3, device=device), (atoms << 16).to(device)
    table, _ = search(len(i), positions, cell=torch.eye(3) * 4, batch=batch, sorted=sorted)
    assert table.equal(table_of(i, i, shifts))


def test_one_centre_with_200_000_neighbours(device, search):
    atoms, centre = torch.arange(200_001), 777
    positions = torch.rand(len(atoms), 3, device=device) * CUTOFF
    positions[centre] = CUTOFF / 2
    j, centers = atoms[atoms != centre], (atoms == centre).to(device)
    table, _ = search(len(j), positions, centers=centers, full=True, sorted=True)
    assert table.equal(table_of(torch.full_like(j, centre), j))


@pytest.mark.parametrize("sorted", [False, True])
def test_dimers_far_apart_on_an_open_axis(device, search, sorted):
    atoms, bin_width = torch.arange(32_768), CUTOFF * (1 + 2**-12)
    positions = torch.zeros(len(atoms), 3, dtype=torch.float64)
    positions[:, 0] = ((atoms // 2).double() * 2**15 + 0.5) * bin_width
    positions[:, 1] = atoms % 2 * CUTOFF / 2
    table, _ = search(len(atoms) // 2, positions.to(device), sorted=sorted)
    assert table.equal(table_of(atoms[::2], atoms[1::2]))


@pytest.mark.parametrize("sorted", [False, True])
def test_a_cluster_in_a_vast_periodic_box(device, search, sorted):
    positions = (torch.rand(100_000, 3, device=device) - 0.5) * 200
    i, j = tn.neighbor_pairs(positions.cpu(), CUTOFF, sorted=True).pairs
    table, _ = search(len(i), positions, cell=torch.eye(3) * 1e9, sorted=sorted)
    assert table.equal(table_of(i, j))
