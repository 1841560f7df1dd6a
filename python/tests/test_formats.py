"""Sorted rows, the matrix and the cell list."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch
from support import (
    CUTOFF,
    assert_close,
    assert_right_gradients,
    capture,
    energy_of,
    liquid,
    listed_rows,
    matrix_rows,
    on_x,
    reference_energy,
    reference_rows,
    reloaded,
    with_gradients,
)

import tch_neighbors as tn


@pytest.mark.parametrize("capacity", [None, 900])
@pytest.mark.parametrize("shifts", [False, True])
def test_offsets_and_reverse(device, capacity, shifts):
    positions, cell = liquid(20, device, side=4)
    cell.requires_grad_()
    options = {"capacity": capacity, "full": True, "sorted": True, "shifts": shifts}
    module = reloaded(
        torch.jit.script(tn.scriptable.NeighborSearch(CUTOFF, reverse=True, **options))
    )
    for found in (
        tn.neighbor_pairs(positions, CUTOFF, cell=cell, **options),
        tn.NeighborList(CUTOFF, **options)(positions, cell=cell).defer_all()[0],
        module(positions, cell),
    ):
        count, reverse = (found.distances != CUTOFF).sum().item(), found.reverse
        assert (found.shifts is not None) == shifts
        assert found.offsets.tolist() == [0, *found.pairs[0, :count].bincount().cumsum(0).tolist()]
        assert found.pairs[:, reverse].equal(found.pairs.flip(0))
        assert found.deltas[reverse[:count]].equal(-found.deltas[:count])
        assert reverse[count:].tolist() == list(range(count, len(reverse)))
    assert tn.neighbor_pairs(positions, CUTOFF, shifts=shifts).offsets is None


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({"full": False}, "a half list"),
        ({"sorted": False}, "an unsorted list"),
        ({"max_neighbors": 1}, "max_neighbors"),
        ({"centers": torch.tensor([True, False])}, "centers"),
    ],
)
def test_reverse_is_refused_by_name(change, obstacle):
    positions, options = on_x([0, 1]), {"full": True, "sorted": True} | change
    centers = options.pop("centers", None)
    for read in (
        lambda: tn.neighbor_pairs(positions, CUTOFF, centers=centers, **options).reverse,
        lambda: tn.NeighborList(CUTOFF, **options)(positions, centers=centers).reverse,
        lambda: tn.scriptable.NeighborSearch(CUTOFF, reverse=True, **options)(
            positions, centers=centers
        ),
    ):
        with pytest.raises(ValueError, match=f"reverse: expected a full, .*, got {obstacle}"):
            read()


def matrix_energy(positions, cell, width=None):
    found = tn.neighbor_matrix(positions, CUTOFF, cell=cell, width=width)
    return (energy_of(found.distances) + energy_of(found.deltas.norm(dim=2))) / 4


@pytest.mark.usefixtures("deterministic")
def test_the_deterministic_switch_sorts_and_repeats_the_backward(device):
    positions, cell = liquid(60, device, torch.float64)
    found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, full=True, shifts=True)
    assert (listed_rows(found), found.offsets) == (reference_rows(positions, cell), None)

    def list_energy(positions, cell):
        return energy_of(tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=900).distances)

    expected = with_gradients(reference_energy, positions.cpu(), cell.cpu())
    for energy in (list_energy, matrix_energy):
        first, second = (with_gradients(energy, positions, cell) for _ in range(2))
        assert all(map(torch.equal, first, second))
        assert_close([value.cpu() for value in first], list(expected))


def test_a_matrix_has_the_least_width_or_harmless_padding(device):
    positions = on_x([0, 2, 4, 9], device)
    assert tn.neighbor_matrix(positions, CUTOFF).neighbors.shape == (4, 2)
    found = tn.neighbor_matrix(positions, CUTOFF, width=3, index_dtype=torch.int32)
    assert found.neighbors.tolist() == [[1, 0, 0], [0, 2, 1], [1, 2, 2], [3, 3, 3]]
    assert found.counts.tolist() == found.mask.sum(1).tolist() == [1, 2, 1, 0]
    assert (found.neighbors.dtype, found.shifts) == (torch.int32, None)
    assert pickle.loads(pickle.dumps(found)).deltas[3].tolist() == [[CUTOFF, 0, 0]] * 3
    assert tn.neighbor_matrix(positions[:0], CUTOFF, width=3).deltas.shape == (0, 3, 3)


def test_a_narrow_matrix_raises_on_every_access(device):
    found = tn.neighbor_matrix(on_x([0, 2, 4], device), CUTOFF, width=1, shifts=True)
    for name in ("neighbors", "deltas", "distances", "shifts", "counts", "mask"):
        with pytest.raises(tn.TooManyNeighbors) as caught:
            getattr(found, name)
        assert vars(caught.value) == {"atom": 1, "required": 2, "width": 1}
    assert found.defer_all()[0].distances.isnan().all()


@pytest.mark.parametrize(
    ("width", "error"), [(-1, ValueError), (2**40, ValueError), (1.5, TypeError)]
)
def test_a_wrong_width_is_named(width, error):
    with pytest.raises(error, match="width"):
        tn.neighbor_matrix(on_x([0]), CUTOFF, width=width)


@pytest.mark.parametrize("width", [None, 25])
def test_gradients_pass_through_a_matrix(device, width):
    assert_right_gradients(lambda *inputs: matrix_energy(*inputs, width), *liquid(30, device))


def test_a_matrix_has_second_derivatives(device):
    inputs = [tensor.requires_grad_() for tensor in liquid(4, device, torch.float64, side=4)]
    assert torch.autograd.gradgradcheck(matrix_energy, inputs, nondet_tol=1e-10, fast_mode=True)


def walk(cells, positions, cell):
    """The full list of one system, by the walk that docs/formats.md gives."""
    tensors = (cells.order, cells.starts, cells.bins, cells.wraps, cells.grids[0], positions, cell)
    order, starts, bins, wraps, grid, positions, cell = (t.cpu().numpy() for t in tensors)
    pairs = []
    for i, *offset in itertools.product(range(len(order)), *(range(-r, r + 1) for r in grid[1])):
        laps, target = np.divmod(bins[i] + offset, grid[0])
        number = target @ [1, 19349663, 83492791] % (len(starts) - 1)
        for j in order[starts[number] : starts[number + 1]]:
            shift = laps @ grid[2:] + wraps[i] - wraps[j]
            distance = np.linalg.norm(positions[j] - positions[i] + shift @ cell)
            if (bins[j] == target).all() and 0 < distance < CUTOFF:
                pairs.append([i, j, *shift])
    return sorted(pairs)


def test_walking_a_cell_list_gives_the_pairs(device):
    positions, cell = liquid(30, device, torch.float64)
    positions = (positions - 1).requires_grad_()
    for search in (tn.cell_list, torch.jit.script(tn.scriptable.cell_list)):
        cells = search(positions, CUTOFF, cell=cell)
        assert walk(cells, positions.detach(), cell) == reference_rows(positions, cell)


def test_a_cell_list_raises_on_access(device):
    cells = tn.cell_list(on_x([0, math.nan], device), CUTOFF, cell=torch.eye(3) * 9, pbc=True)
    assert cells.defer_all()[0].order.shape == (2,)
    with pytest.raises(tn.NonFinitePosition, match="atom 1"):
        _ = cells.order


def test_every_format_can_be_captured(cuda):
    positions, cell = liquid(30, cuda, torch.float64)

    def work():
        found = tn.neighbor_pairs(
            positions, CUTOFF, cell=cell, capacity=900, full=True, sorted=True
        )
        matrix = tn.neighbor_matrix(positions, CUTOFF, cell=cell, width=20, shifts=True)
        return found, found.reverse, matrix, tn.cell_list(positions, CUTOFF, cell=cell)

    graph, (found, reverse, matrix, cells) = capture(work)
    positions.copy_(liquid(30, cuda, torch.float64)[0])
    graph.replay()
    assert matrix_rows(matrix) == walk(cells, positions, cell) == reference_rows(positions, cell)
    assert found.offsets.diff().equal(matrix.counts)
    assert found.pairs[:, reverse].equal(found.pairs.flip(0))
    positions.mul_(0.1)
    graph.replay()
    with pytest.raises(tn.TooManyNeighbors, match="required 29, width 20"):
        matrix.status.check()
