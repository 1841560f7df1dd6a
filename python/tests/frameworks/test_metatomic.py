"""Against vesin, which is the list of metatomic's own calculator."""

# metatomic checks a model's annotations against these old spellings.
# ruff: noqa: UP006, UP035, UP045
from typing import Dict, List, Optional

import pytest
import torch
import vesin.metatomic
from metatensor.torch import Labels, TensorBlock, TensorMap
from metatomic.torch import (
    AtomisticModel,
    ModelCapabilities,
    ModelEvaluationOptions,
    ModelMetadata,
    ModelOutput,
    NeighborListOptions,
    System,
)
from scenes import CUTOFF, assert_same, crystal, each_batch, mixed_batch, molecule, run_docs
from support import rows

from tch_neighbors.integrations.metatomic import add_neighbor_lists


class Potential(torch.nn.Module):
    """In nanometres, with a full list and a shorter half list."""

    def __init__(self):
        super().__init__()
        self.full = NeighborListOptions(CUTOFF / 10, full_list=True, strict=True)
        self.half_list = NeighborListOptions(0.25, full_list=False, strict=True)
        self.network = torch.nn.Sequential(
            torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
        ).double()

    def requested_neighbor_lists(self) -> list[NeighborListOptions]:
        return [self.full, self.half_list]

    def forward(
        self,
        systems: List[System],
        outputs: Dict[str, ModelOutput],
        selected_atoms: Optional[Labels],
    ) -> Dict[str, TensorMap]:
        energies = []
        for system in systems:
            full = system.get_neighbor_list(self.full)
            # The centre's type makes the sign and direction of each vector matter.
            centres = system.types[full.samples.column("first_atom")].unsqueeze(1) / 8
            features = torch.cat([full.values.squeeze(2) * 10, centres], 1)
            half = system.get_neighbor_list(self.half_list).values
            energies.append(self.network(features).sum() + half.square().sum())
        energy = torch.stack(energies).unsqueeze(1)
        samples = Labels.range("system", len(systems)).to(energy.device)
        block = TensorBlock(energy, samples, [], Labels.range("energy", 1).to(energy.device))
        return {"energy": TensorMap(Labels.single().to(energy.device), [block])}


OUTPUTS = {"energy": ModelOutput(unit="eV", sample_kind="system")}


@pytest.fixture
def model():
    capabilities = ModelCapabilities(
        outputs=OUTPUTS,
        atomic_types=[1, 6, 8],
        interaction_range=CUTOFF / 10,
        length_unit="nm",
        supported_devices=["cpu", "cuda"],
        dtype="float64",
    )
    return AtomisticModel(Potential().eval(), ModelMetadata(), capabilities).requires_grad_()


def system_of(atoms, device="cpu", scale=1.0, dtype=torch.float64):
    positions, cell = (
        torch.tensor(values * scale, dtype=dtype, device=device, requires_grad=True)
        for values in (atoms.positions, atoms.cell.array * atoms.pbc[:, None])
    )
    types = torch.tensor(atoms.numbers, dtype=torch.int32, device=device)
    return System(types, positions, cell, torch.tensor(atoms.pbc, device=device))


def results(model, systems):
    """The cell's gradient and the forces together give the stress."""
    options = ModelEvaluationOptions(length_unit="angstrom", outputs=OUTPUTS)
    energy = model(systems, options, check_consistency=True)["energy"].block().values
    forces, cells = (
        torch.cat(torch.autograd.grad(-energy.sum(), leaves, create_graph=True))
        for leaves in ([s.positions for s in systems], [s.cell for s in systems])
    )
    (training,) = torch.autograd.grad(forces.square().sum(), next(model.parameters()))
    return {"energy": energy, "forces": forces, "cells": cells, "training": training}


@each_batch
def test_a_model_gives_the_same(model, frames, device):
    theirs = [system_of(atoms) for atoms in frames]
    for calculator in vesin.metatomic.neighbor_lists_for_model("angstrom", model, skin=0.0):
        calculator.add_neighbor_list(theirs)
    expected = results(model, theirs)
    ours = [system_of(atoms, device) for atoms in frames]
    add_neighbor_lists(ours, model.requested_neighbor_lists(), check_consistency=True)
    assert_same(results(model.to(device), ours), expected, frames)


def test_the_systems_may_be_in_another_unit(model):
    options = model.requested_neighbor_lists()[0]
    in_angstrom, in_bohr = system_of(crystal()), system_of(crystal(), scale=1 / 0.529177210544)
    add_neighbor_lists(in_angstrom, options)
    add_neighbor_lists(in_bohr, options, length_unit="bohr")
    first, second = (
        rows(s.get_neighbor_list(options).samples.values) for s in (in_angstrom, in_bohr)
    )
    assert first == second and len(first) > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_system_stands_alone(device, dtype):
    options = NeighborListOptions(CUTOFF, full_list=True, strict=False)
    frames = [molecule()[:0], *mixed_batch(), molecule()[:0]]
    systems = [system_of(atoms, device, dtype=dtype) for atoms in frames]
    add_neighbor_lists(systems, options)
    for system, atoms in zip(systems, frames, strict=True):
        alone = system_of(atoms, device, dtype=dtype)
        add_neighbor_lists([alone], [options])
        found, expected = (s.get_neighbor_list(options) for s in (system, alone))
        assert rows(found.samples.values) == rows(expected.samples.values)
        assert found.values.untyped_storage().nbytes() == found.values.nbytes
        # One after another, which a graph that the systems shared would refuse.
        found.values.square().sum().backward()
        expected.values.square().sum().backward()
        torch.testing.assert_close(system.positions.grad, alone.positions.grad, atol=1e-3, rtol=0)


def test_one_search_serves_all_systems():
    systems = [system_of(atoms) for atoms in mixed_batch()]
    with torch.autograd.profiler.profile() as profile:
        add_neighbor_lists(systems, NeighborListOptions(CUTOFF, True, True))
        add_neighbor_lists([], NeighborListOptions(CUTOFF, True, True))
    assert [event.name for event in profile.function_events].count(
        "tch_neighbors::neighbor_pairs"
    ) == 1


def test_the_docs(tmp_path):
    run_docs("metatomic", tmp_path)
