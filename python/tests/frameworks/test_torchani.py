"""Against TorchANI's `AllPairs`."""

import copy
import math

import pytest
import torch
from scenes import (
    SYMBOLS,
    assert_same,
    crystal,
    each_frame,
    mixed_batch,
    molecule,
    properties,
    run_docs,
)
from support import reloaded
from torch.nn.utils.rnn import pad_sequence
from torchani.arch import simple_ani
from torchani.neighbors import AllPairs

from tch_neighbors.integrations.torchani import Neighborlist


def models(device, **options):
    """The same random model, on our list and on theirs."""
    for neighborlist in (Neighborlist(), AllPairs()):
        torch.manual_seed(0)
        model = simple_ani(
            SYMBOLS,
            "wb97x-631gd",
            radial_shifts=4,
            angular_shifts=2,
            sections=2,
            strategy="pyaev",
            self_energies="zero",
            neighborlist=neighborlist,
            **options,
        )
        yield model.to(device, torch.float64)


def padded(frames, device, filler=0.0):
    species = pad_sequence([torch.tensor(atoms.numbers) for atoms in frames], True, -1)
    coords = pad_sequence([torch.tensor(atoms.positions) for atoms in frames], True, filler)
    return species.to(device), coords.to(device)


def results(model, species, coords, cell=None, pbc=None):
    coords = coords.clone().requires_grad_()
    energy = model((species, coords), cell, pbc).energies
    return {"energy": energy, "forces": -torch.autograd.grad(energy.sum(), coords)[0]}


@each_frame
@pytest.mark.parametrize("stress_kind", ["scaling", "fdotr"])
def test_the_calculator_gives_the_same(atoms, device, stress_kind):
    """Theirs is always "fdotr": `AllPairs` wraps a sheared slab wrongly, which spoils "scaling"."""
    ours, theirs = models(device)
    found = properties(ours.ase(stress_kind=stress_kind), atoms)
    assert_same(found, properties(theirs.ase(stress_kind="fdotr"), atoms), [atoms])


@pytest.mark.parametrize("repulsion_cutoff", [True, False], ids=["finite", "infinite"])
def test_a_padded_batch(device, repulsion_cutoff):
    """A batch of TorchANI's has no cell of its own for each frame, so these are clusters."""
    ours, theirs = models(device, repulsion_cutoff=repulsion_cutoff)
    assert (ours.cutoff == math.inf) != repulsion_cutoff
    frames = mixed_batch()
    found = results(ours, *padded(frames, device, filler=math.nan))
    assert_same(found, results(theirs, *padded(frames, device)), frames)


def test_a_periodic_batch_gives_each_frames_own_result(device):
    """Frame by frame, since with a cell `AllPairs` lists only a batch's first frame."""
    ours, theirs = models(device)
    frames = [crystal(), crystal()[:2], crystal()[::-1]]
    lattice = [torch.tensor(part, device=device) for part in (crystal().cell[:], crystal().pbc)]
    species, coords = padded(frames, device)
    each = [results(theirs, species[[n]], coords[[n]], *lattice) for n in range(len(frames))]
    expected = {name: torch.cat([one[name] for one in each]) for name in each[0]}
    assert_same(results(ours, species, coords, *lattice), expected, frames)


def test_pairs_and_vectors_point_as_theirs_do(device):
    """Energies cannot tell: they are even in the vectors."""

    def in_order(found):
        order = (found.indices[0] * 100 + found.indices[1]).argsort()
        return found.indices[:, order], found.distances[order], found.diff_vectors[order]

    arguments = (3.0, *padded(mixed_batch(), device))
    torch.testing.assert_close(
        in_order(Neighborlist()(*arguments)), in_order(AllPairs()(*arguments))
    )


def test_training_on_forces(device):
    gradients = []
    for model in models(device):
        species, coords = padded(mixed_batch(), device)
        energy = model((species, coords.requires_grad_())).energies.sum()
        loss = torch.autograd.grad(energy, coords, create_graph=True)[0].square().sum()
        gradients.append(torch.autograd.grad(loss, next(model.parameters())))
    assert gradients[0][0].any()
    torch.testing.assert_close(*gradients)


def test_a_model_can_be_scripted_saved_and_copied(device):
    ours, theirs = models(device, repulsion_cutoff=False)
    frames = mixed_batch()
    expected = results(theirs, *padded(frames, device))
    for model in (reloaded(torch.jit.script(ours)), copy.deepcopy(ours)):
        assert_same(results(model, *padded(frames, device)), expected, frames)


def test_wrong_input_is_named():
    species, coords = padded([molecule()], "cpu")
    with pytest.raises(ValueError, match="pbc: "):
        Neighborlist()(3.0, species, coords, torch.eye(3))
    with pytest.raises(ValueError, match="cutoff: "):
        Neighborlist()(math.inf, species, coords, torch.eye(3), torch.ones(3, dtype=torch.bool))


def test_the_docs(tmp_path):
    run_docs("TorchANI", tmp_path)
