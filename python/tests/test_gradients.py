"""Gradients through the operators."""

import pytest
import torch
from support import CUTOFF, assert_close, energy_of, liquid, on_x, reference_energy, with_gradients
from torch.autograd import grad, gradcheck, gradgradcheck

import tch_neighbors as tn


@pytest.mark.parametrize("capacity", [None, 70])
@pytest.mark.parametrize("batched", [False, True])
def test_two_derivatives_match_finite_differences(device, capacity, batched):
    positions, cell = liquid(3, device, torch.float64, side=2.5)
    batch = torch.tensor([0, 1, 1], device=device) if batched else None
    cell = torch.stack([cell, cell.T * 1.1]) if batched else cell

    def per_atom(positions, cell):
        """Sums, because the order of the pairs may change from call to call."""
        found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, batch=batch, capacity=capacity)
        values = (found.deltas + 0.3).sin() * (CUTOFF - found.distances)[:, None]
        return torch.zeros_like(positions).index_add(0, found.pairs[0], values)

    inputs = (positions.requires_grad_(), cell.requires_grad_())
    assert gradcheck(per_atom, inputs, nondet_tol=1e-10)
    assert gradgradcheck(per_atom, inputs, nondet_tol=1e-10)


def test_a_cell_on_the_host_gets_its_gradient(device):
    cell = (torch.eye(3, dtype=torch.float64) * 10).requires_grad_()
    found = tn.neighbor_pairs(on_x([0.5, 9.5], device), 2, cell=cell, capacity=4)
    found.distances.sum().backward()
    assert found.shifts is None and cell.grad.flatten().tolist() == [1] + [0] * 8


def test_coincident_atoms_have_finite_derivatives(device):
    positions = on_x([1, 1], device).requires_grad_()
    energy = tn.neighbor_pairs(positions, 2).distances.square().sum()
    (first,) = grad(energy, positions, create_graph=True)
    (second,) = grad(first[0, 0], positions)
    assert first.isfinite().all() and second.isfinite().all()


def test_a_failed_search_has_nan_gradients(device):
    positions = on_x([0, 1, 2], device).requires_grad_()
    (_, _, distances), _ = tn.neighbor_pairs(positions, 5, capacity=2).defer()
    assert grad(distances.sum(), positions)[0].isnan().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_autocast_runs_in_float32(device, dtype):
    positions, cell = (tensor.to(dtype) for tensor in liquid(20, device))

    def energy(positions, cell):
        with torch.autocast(device.type, dtype=torch.bfloat16):
            _, deltas, distances = tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=200)
        assert deltas.dtype == distances.dtype == torch.float32
        return energy_of(distances)

    value, forces, _ = with_gradients(energy, positions, cell)
    expected = with_gradients(reference_energy, positions.float(), cell.float())
    assert_close(value, expected[0])
    torch.testing.assert_close(forces, expected[1].to(dtype), rtol=0.02, atol=1e-3)
