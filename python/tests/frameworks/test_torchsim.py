"""Against torch-sim's default list, which is nvalchemi's."""

import pytest
import torch
import torch_sim as ts
from scenes import CUTOFF, assert_same, each_batch, mixed_batch, run_docs
from support import rows
from torch_sim.models.lennard_jones import LennardJonesModel
from torch_sim.neighbors import torchsim_nl

from tch_neighbors.integrations.torchsim import neighbor_list

CPU = torch.device("cpu")


def model(neighbor_list_fn):
    return LennardJonesModel(
        sigma=1.0,
        epsilon=0.1,
        cutoff=CUTOFF,
        device=CPU,
        compute_stress=True,
        per_atom_energies=True,
        neighbor_list_fn=neighbor_list_fn,
    )


@each_batch
def test_a_model_gives_the_same(frames):
    state = ts.io.atoms_to_state(frames, CPU, torch.float64)
    assert_same(model(neighbor_list)(state), model(torchsim_nl)(state), frames)


def test_dynamics_follow_the_same_path():
    ours, theirs = (
        ts.integrate(
            ts.io.atoms_to_state(mixed_batch(), CPU, torch.float64),
            model(function),
            integrator=ts.Integrator.nve,
            n_steps=5,
            temperature=0.0,
            timestep=0.001,
        )
        for function in (neighbor_list, torchsim_nl)
    )
    assert ours.momenta.any()
    torch.testing.assert_close((ours.positions, ours.momenta), (theirs.positions, theirs.momenta))


@pytest.mark.parametrize("self_interaction", [False, True])
def test_the_three_results_are_theirs(self_interaction):
    state = ts.io.atoms_to_state(mixed_batch(), CPU, torch.float64)
    arguments = (state.positions, state.row_vector_cell, state.pbc)
    options = {"system_idx": state.system_idx, "self_interaction": self_interaction}
    theirs = torchsim_nl(*arguments, CUTOFF, **options)
    ours = neighbor_list(*arguments, torch.tensor(CUTOFF), max_neighbors=1, **options)
    assert [part.dtype for part in ours] == [part.dtype for part in theirs]
    assert rows(*ours[0], *ours[1:]) == rows(*theirs[0], *theirs[1:])


def test_the_docs(tmp_path):
    run_docs("torch-sim", tmp_path)
