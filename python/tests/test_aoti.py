"""The recipe for a package. test_consumers.py compiles some, and runs them from Rust and C++."""

import json
import math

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


class EveryOption(torch.nn.Module):
    def forward(self, positions):
        nearest = {"full": True, "max_neighbors": 3}
        short = tn.neighbor_pairs(positions, CUTOFF, index_dtype=torch.int32)
        rows = tn.neighbor_pairs(positions, CUTOFF, full=True, sorted=True)
        results = (
            short.pairs,
            tn.neighbor_pairs(positions, math.inf, capacity=99, **nearest).pairs,
            tn.scriptable.neighbor_pairs(positions, math.inf, **nearest).pairs,
            tn.scriptable.neighbor_matrix(positions, CUTOFF, index_dtype=torch.int32).neighbors,
            tn.cross_pairs(positions[:2], positions, CUTOFF, sorted=True).pairs,
            rows.triplets(capacity=900).slots,
        )
        return tuple(result + 1 for result in results)


@pytest.mark.slow
def test_a_package_has_every_option(tmp_path):
    positions, path = liquid(12, side=5.0)[0], tmp_path / "model.pt2"
    shapes = ({0: torch.export.Dim.AUTO},)
    tn.aoti.save(torch.export.export(EveryOption(), (positions,), dynamic_shapes=shapes), path)
    package = torch._inductor.aoti_load_package(path)
    for given in (positions, positions[:7], positions * 100):
        torch.testing.assert_close(package(given), EveryOption()(given))


@pytest.mark.parametrize(("per_atom", "least"), [(False, 1), (True, 0)])
def test_a_package_records_that_a_fixed_capacity_needs_an_atom(monkeypatch, per_atom, least):
    def potential(positions, cell):
        capacity = 30 * positions.shape[0] if per_atom else 600
        return energy_of(tn.neighbor_pairs(positions, CUTOFF, capacity=capacity).distances)

    configs = {}
    monkeypatch.setattr(
        "torch._inductor.aoti_compile_and_package",
        lambda _, package_path, inductor_configs: configs.update(inductor_configs),
    )
    tn.aoti.save(tn.aoti.export_potential(potential, *liquid(20)), "unwritten.pt2")
    record = json.loads(configs["aot_inductor.metadata"]["tch_neighbors"])
    assert record["inputs"][0]["shape"][0]["least"] == least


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

    class Raw(torch.nn.Module):
        def forward(self, positions):
            return torch.ops.tch_neighbors.neighbor_pairs(positions, 2.0, index_dtype=torch.int32)

    with pytest.raises(ValueError, match="no index_dtype"):
        tn.aoti.save(torch.export.export(Raw(), (liquid(5)[0],)), tmp_path / "model.pt2")
    with pytest.raises(ValueError, match="at least 4 atoms"):
        tn.aoti.export_potential(reference_energy, *liquid(3))
