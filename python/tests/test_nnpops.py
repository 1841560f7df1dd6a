"""The NNPOps drop-in, against a reference written from its conventions."""

import math

import numpy as np
import pytest
import torch
from support import CUTOFF, assert_close, capture, liquid, on_x, reloaded, rows

import tch_neighbors as tn
from tch_neighbors.nnpops import getNeighborPairs


def reference(positions, cutoff, box=None):
    """One slot for each pair, in `tril_indices` order."""
    pairs = torch.tril_indices(len(positions), len(positions), -1, device=positions.device)
    deltas = positions[pairs[0]] - positions[pairs[1]]
    if box is not None:
        for axis in (2, 1, 0):
            deltas = deltas - (deltas[:, axis] / box[axis, axis]).round()[:, None] * box[axis]
    distances = deltas.norm(dim=1)
    holes = distances > cutoff
    return (
        pairs.int().masked_fill(holes, -1),
        deltas.masked_fill(holes[:, None], math.nan),
        distances.masked_fill(holes, math.nan),
        (~holes).sum().int().reshape(1),
    )


def assert_same(found, expected):
    torch.testing.assert_close(tuple(found), tuple(expected), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("atoms", [1, 2, 70])
@pytest.mark.parametrize("side", [None, 8.0, 2 * CUTOFF])
def test_every_pair_has_its_own_slot(device, dtype, atoms, side):
    positions, box = liquid(atoms, device, dtype, side or 8.0)
    positions, box = positions * 2 - 4, box if side else None
    found = getNeighborPairs(positions, CUTOFF, box_vectors=box, check_errors=True)
    assert_same(found, reference(positions, CUTOFF, box))


def test_a_total_puts_the_pairs_first(device):
    positions, box = liquid(40, device)
    *expected, count = reference(positions, CUTOFF, box)
    pairs, deltas, distances, found = getNeighborPairs(positions, CUTOFF, 500, box)
    count = count.item()
    assert found.tolist() == [count] and pairs.shape == (2, 500)
    assert (pairs[:, count:] == -1).all()
    assert deltas[count:].isnan().all() and distances[count:].isnan().all()
    i, j = pairs[:, :count].long()
    slots = i * (i - 1) // 2 + j
    assert len(rows(i, j)) == count
    assert_same(
        (pairs[:, :count], deltas[:count], distances[:count]),
        (expected[0][:, slots], expected[1][slots], expected[2][slots]),
    )


def test_a_pair_at_half_the_box_and_at_the_cutoff_is_listed_once(device):
    box = torch.eye(3, device=device) * 4
    pairs, deltas, distances, found = getNeighborPairs(on_x([0, 2], device), 2, 2, box, True)
    assert (pairs.tolist(), found.tolist()) == ([[1, -1], [0, -1]], [1])
    assert distances[0] == 2 and deltas[0].abs().tolist() == [2, 0, 0]


def test_overflow_truncates_and_raises_only_on_request(device):
    positions = on_x([0, 1, 2, 3], device)
    pairs, _, distances, found = getNeighborPairs(positions, 5, 4)
    assert found.tolist() == [6] and len(rows(*pairs)) == 4
    assert distances.tolist() == (pairs[0] - pairs[1]).tolist()
    with pytest.raises(RuntimeError, match="required 6"):
        getNeighborPairs(positions, 5, 4, check_errors=True)


@pytest.mark.parametrize(
    ("wrong", "name"),
    [
        ({"max_num_pairs": 0}, "max_num_neighbors"),
        ({"box_vectors": torch.eye(3) * 5}, "box_vectors"),
        ({"box_vectors": torch.ones(3, 3).tril() * 8}, "box_vectors"),
        ({"box_vectors": torch.eye(2)}, "box_vectors"),
    ],
)
def test_wrong_arguments_are_named(wrong, name):
    with pytest.raises(ValueError, match=name):
        getNeighborPairs(on_x([0, 1]), CUTOFF, **wrong)


def energy(outputs):
    return outputs[1].nan_to_num().sin().sum() + outputs[2].nan_to_num().square().sum()


@pytest.mark.parametrize("slots", [-1, 200])
def test_gradients_of_positions_and_box(device, slots):
    inputs = positions, box = [t.requires_grad_() for t in liquid(20, device, torch.float64)]
    found = torch.autograd.grad(energy(getNeighborPairs(positions, CUTOFF, slots, box)), inputs)
    assert_same(found, torch.autograd.grad(energy(reference(positions, CUTOFF, box)), inputs))


@pytest.mark.parametrize("slots", [-1, 300])
def test_it_can_be_captured_without_the_check(cuda, slots):
    positions, box = liquid(30, cuda)
    graph, found = capture(lambda: getNeighborPairs(positions, CUTOFF, slots, box))
    positions.copy_(liquid(30, cuda)[0])
    graph.replay()
    expected = reference(positions, CUTOFF, box)
    assert_close((energy(found), found[3]), (energy(expected), expected[3]))


def test_it_breaks_the_graph_of_torch_compile(device):
    positions, box = liquid(20, device)
    compiled = torch.compile(lambda x: getNeighborPairs(x + 1, CUTOFF, -1, box), backend="eager")
    assert_same(compiled(positions), reference(positions + 1, CUTOFF, box))


class Ours(torch.nn.Module):
    def forward(self, positions):
        return getNeighborPairs(positions, 3.0)


class Theirs(torch.nn.Module):
    def forward(self, positions):
        no_box = torch.empty((0, 0), device=positions.device)
        return torch.ops.neighbors.getNeighborPairs(positions, 3.0, -1, no_box, False)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("model", "name"),
    [(Ours, "tch_neighbors::nnpops_pairs"), (Theirs, "neighbors::getNeighborPairs")],
)
def test_saved_models(device, model, name, traced):
    tn.nnpops.register()
    example, positions = liquid(10, device)[0], liquid(20, device)[0]
    loaded = reloaded(torch.jit.trace(model(), example) if traced else torch.jit.script(model()))
    assert name in str(loaded.inlined_graph)
    assert_same(loaded(positions), reference(positions, CUTOFF))


@pytest.mark.usefixtures("deterministic")
def test_the_deterministic_switch_gives_one_order_and_one_gradient(device):
    positions, box = liquid(200, device)
    pairs, _, distances, count = reference(positions, CUTOFF, box)
    gradients = []
    for _ in range(3):
        inputs = [tensor.clone().requires_grad_() for tensor in (positions, box)]
        found = getNeighborPairs(inputs[0], CUTOFF, 6000, inputs[1])
        assert found[0][:, :count].equal(pairs[:, pairs[0] >= 0])
        assert_close(found[2][:count], distances[pairs[0] >= 0])
        gradients.append(torch.cat(torch.autograd.grad(found[2][:count].sum(), inputs)))
    assert all(gradient.equal(gradients[0]) for gradient in gradients)


def test_numpy_scalars_serve_for_every_number(device):
    positions = on_x([0, 1], device)
    found = getNeighborPairs(positions, np.float32(2), np.int64(3), None, np.True_)
    assert_same(found, getNeighborPairs(positions, 2.0, 3))
    options = {"min_cutoff": np.float32(0.5), "max_neighbors": np.int32(1), "full": np.True_}
    assert tn.neighbor_pairs(positions, np.int64(2), capacity=np.int64(3), **options).count == 2
    neighbors = tn.NeighborList(np.float32(2), capacity=np.int64(3), skin=np.float32(1), **options)
    assert neighbors(positions).count == 2
    assert tn.neighbor_matrix(positions, np.float32(2), width=np.uint8(1)).counts.tolist() == [1, 1]
    module = tn.scriptable.NeighborSearch(np.float32(2), capacity=np.int64(3), **options)
    assert torch.jit.script(module)(positions).distances.tolist() == [1, 1, 2]


@pytest.mark.parametrize("box_on_host", [False, True])
def test_far_atoms_get_their_rounding(device, box_on_host):
    box = torch.tensor([[10.1, 0, 0], [2.3, 12.7, 0], [-1.9, 1.3, 11.3]], device=device)
    positions = 300 * torch.randn(200, 3, device=device)
    found = getNeighborPairs(positions, 5.0, -1, box.cpu() if box_on_host else box)
    expected = reference(positions, 5.0, box)
    assert found[0].equal(expected[0]) and found[1].nan_to_num().equal(expected[1].nan_to_num())


def test_their_rounding_decides_at_the_cutoff(device):
    box = torch.eye(3, device=device) * 10.1
    positions = on_x([0, *(303 + 3 + 3e-5 * step for step in range(-3, 4))], device)
    for cutoff in (3 + 4e-6 * step for step in range(-8, 9)):
        assert_same(getNeighborPairs(positions, cutoff, -1, box), reference(positions, cutoff, box))


def test_a_nan_atom_fails_the_whole_list(device):
    positions, box = on_x([0, 1, math.nan], device), torch.eye(3, device=device) * 9
    with pytest.raises(RuntimeError, match="atom 2 is not finite"):
        getNeighborPairs(positions, 2, 3, box, check_errors=True)
    _, deltas, distances, _ = getNeighborPairs(positions, 2, 3, box)
    assert deltas.isnan().all() and distances.isnan().all()


def test_a_negative_tilt_may_pass_half_the_box(device):
    box = torch.tensor([[8.0, 0, 0], [-7, 8, 0], [-6, -5, 8]], device=device).double()
    positions = 20 * torch.rand(60, 3, device=device).double()
    assert_same(
        getNeighborPairs(positions, CUTOFF, -1, box, True), reference(positions, CUTOFF, box)
    )
