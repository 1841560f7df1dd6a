"""The recipe for a package. test_consumers.py compiles some, and runs them from Rust and C++."""

import pytest
import torch
from support import CUTOFF, assert_close, energy_of, liquid, reference_energy

import tch_neighbors as tn


@pytest.mark.parametrize("padded", [False, True])
def test_energy_forces_and_stress_for_any_number_of_atoms(device, padded):
    def potential(positions, cell):
        capacity = 30 * positions.shape[0] if padded else None
        return energy_of(
            tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=capacity).distances
        )

    model = tn.aoti.export_potential(potential, *liquid(20, device)).module()
    for atoms in (0, 1, 3, 45):
        positions, cell = liquid(atoms, device)
        moved, strain = positions.clone().requires_grad_(), torch.eye(3).to(cell).requires_grad_()
        energy = reference_energy(moved @ strain, cell @ strain)
        gradient, virial = torch.autograd.grad(energy, (moved, strain))
        found_energy, forces, stress = model(positions, cell)
        assert_close((found_energy, forces, stress * cell.det()), (energy, -gradient, virial))


def test_what_cannot_be_recorded_is_refused(tmp_path):
    class Sum(torch.nn.Module):
        def forward(self, first, second):
            return first.sum() + second

    rows = torch.export.Dim("rows")
    derived = ({0: rows}, {0: 2 * rows})
    for inputs, shapes, message in [
        ((torch.ones(4), 2), None, "contiguous tensors"),
        ((torch.ones(4, 2).T, torch.ones(1)), None, "contiguous tensors"),
        ((torch.ones(4), torch.ones(8)), derived, "no derived Dim"),
    ]:
        program = torch.export.export(Sum(), inputs, dynamic_shapes=shapes)
        with pytest.raises(ValueError, match=message):
            tn.aoti.save(program, tmp_path / "model.pt2")
    with pytest.raises(ValueError, match="at least 4 atoms"):
        tn.aoti.export_potential(reference_energy, *liquid(3))
