"""`within` and `triplets`. Their derivatives are among those of test_transforms.py."""

import math
import pickle

import pytest
import torch
from support import (
    CUTOFF,
    assert_close,
    capture,
    exported,
    liquid,
    on_x,
    reloaded,
    with_gradients,
)
from torch.fx.experimental.proxy_tensor import make_fx

import tch_neighbors as tn
from tch_neighbors._library import operators

pytestmark = pytest.mark.filterwarnings("error:.*never read")
ROWS = {"full": True, "sorted": True, "shifts": True}
SHORT = 2.2


def test_within_is_the_same_kind_of_result(device):
    positions, cell = liquid(60, device)
    system = {"cell": cell, "batch": torch.arange(60, device=device) // 25, **ROWS}
    near = tn.neighbor_pairs(positions, CUTOFF, **system).within(SHORT, capacity=500)
    fresh = tn.neighbor_pairs(positions, SHORT, capacity=500, **system)
    assert type(near) is tn.NeighborPairs
    for name in ("deltas", "distances", "shifts", "offsets", "reverse", "count", "mask"):
        assert torch.equal(getattr(near, name), getattr(fresh, name)), name
    assert torch.equal(near.pairs[:, near.mask], fresh.pairs[:, fresh.mask])
    assert torch.equal(near.system_offsets(3), fresh.system_offsets(3))
    assert pickle.loads(pickle.dumps(near)).within(1, capacity=99).pairs.max() == 59


def test_the_gradient_reaches_the_longer_lists_own_vectors(device):
    found = tn.neighbor_pairs(on_x([0, 1, 3], device).requires_grad_(), 4, sorted=True)
    total = found.within(2.5, capacity=4).distances.sum()
    assert torch.autograd.grad(total, found.distances)[0].tolist() == [1, 0, 1]


def test_within_pads_each_of_two_sets(device):
    found = tn.cross_pairs(on_x([0, 1, 2, 3, 4], device), on_x([0, 9], device), 3)
    i, j = found.within(1.5, capacity=20).pairs
    assert (i[:2].tolist(), j[:2].tolist()) == ([0, 1], [0, 0])
    assert i.max() < 5 and j.max() < 2


def test_triplets_give_the_angles_of_a_square(device):
    square = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], device=device)
    found = tn.neighbor_pairs(square, 1.5, capacity=14, **ROWS)
    triplets = found.triplets(capacity=15)
    a, b = triplets.slots
    angles = torch.cosine_similarity(found.deltas[a], found.deltas[b]).acos().rad2deg()
    assert sorted(angles[triplets.mask].round().tolist()) == [45] * 8 + [90] * 4
    assert (triplets.count, repr(triplets)) == (12, f"<Triplets: 15 slots on {device}>")
    assert not found.mask[a[12:]].any()
    assert torch.equal(triplets.defer()[0][:, :12], found.triplets().slots)
    assert type(triplets.defer_all()[0]) is tn.TripletOutputs
    with pytest.raises(tn.TooManyTriplets) as caught:
        _ = found.triplets(capacity=11).slots
    assert (caught.value.required, caught.value.capacity) == (12, 11)


def test_a_failure_that_is_passed_on_is_read_once(device):
    neighbors = tn.NeighborList(9, capacity=2, **ROWS)
    with pytest.raises(tn.TooManyPairs) as caught:
        _ = neighbors(on_x([0, 1, 2], device)).within(5, 10).triplets(10).slots
    assert (caught.value.required, caught.value.capacity) == (6, 2)
    assert neighbors(on_x([0, 1, 2], device)).triplets().count == 3
    assert operators._unread_failures() == []

    neighbors = tn.NeighborList(9, capacity=2)
    near = neighbors.run(lambda found: found.within(1.5, 4).defer()[0], on_x([0, 1, 2], device))
    assert near[2].tolist() == [1, 1, 1.5, 1.5]
    assert operators._unread_failures() == []


def test_an_overflow_of_its_own_warns_if_unread(device):
    tn.neighbor_pairs(on_x([0, 1, 2], device), 9, **ROWS).triplets(1).defer()
    assert "too many triplets" in "".join(operators._unread_failures())


@pytest.mark.parametrize(
    ("call", "kind", "name"),
    [
        (lambda found: found.within(2.5), ValueError, "cutoff"),
        (lambda found: found.within(math.nan), ValueError, "cutoff"),
        (lambda found: found.within("near"), TypeError, "cutoff"),
        (lambda found: found.within(1, -1), ValueError, "capacity"),
        (lambda found: found.within(1, 2.5), TypeError, "capacity"),
        (lambda found: found.triplets(), ValueError, "triplets"),
    ],
)
def test_wrong_arguments_are_named(call, kind, name):
    with pytest.raises(kind, match=f"^{name}: expected"):
        call(tn.neighbor_pairs(on_x([0, 1]), 2, sorted=True))


def test_the_operators_take_any_values(device):
    generator = torch.Generator().manual_seed(0)

    def wild(*shape):
        values = torch.randint(-50, 400, shape, generator=generator)
        return (values * torch.where(values % 7 == 0, 2**50, 1)).to(device)

    for count in (-5, 300, 2**60):
        status = torch.tensor([0, 0, 0, count], device=device)
        pairs, offsets, distances = wild(2, 300), wild(41), torch.rand(300, device=device)
        longer = (pairs, distances.repeat(3, 1).T, distances, status, wild(300, 3), offsets)
        results = operators.within_padded(*longer, wild(40, 3), None, 0.5, 300)
        assert 0 <= results[5].min() <= results[5].max() <= results[3][3]
        slots, _ = operators.triplets_padded(pairs, status, offsets.sort().values, 90_000)
        assert 0 <= slots.min() <= slots.max() < 300


class ThreeBody(torch.nn.Module):
    def __init__(self, pairs=None, triplets=None):
        super().__init__()
        self.pairs, self.triplets = pairs, triplets

    def forward(self, positions, cell):
        found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=self.pairs, **ROWS)
        near = found.within(SHORT, self.pairs)
        triplets = near.triplets(self.triplets)
        a, b = triplets.slots.unbind()
        bonds = near.deltas * (SHORT - near.distances)[:, None]
        return ((bonds[a] * bonds[b]).sum(1) * triplets.mask).sum()


class ScriptedThreeBody(torch.nn.Module):
    def forward(self, positions, cell):
        found = tn.scriptable.neighbor_pairs(positions, 3.0, cell, full=True, sorted=True)
        near = tn.scriptable.within(found, 2.2, positions, capacity=500)
        slots = tn.scriptable.triplets(near, capacity=2000).slots
        bonds = near.deltas * (2.2 - near.distances)[:, None]
        return (bonds[slots[0]] * bonds[slots[1]]).sum()


def test_torchscript_agrees(device):
    inputs = liquid(30, device)
    scripted = reloaded(torch.jit.script(ScriptedThreeBody()))
    assert_close(with_gradients(scripted, *inputs), with_gradients(ThreeBody(), *inputs))


COMPILERS = {
    "compile": lambda model, _: torch.compile(model, fullgraph=True, dynamic=True),
    "export": lambda model, example: exported(model, example).run_decompositions().module(),
    "make_fx": lambda model, example: make_fx(model, tracing_mode="symbolic")(*example),
    "trace": lambda model, example: torch.jit.trace(model, example, check_trace=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(None, None), (400, 500)], ids=["exact", "padded"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_compiled_model_agrees_and_keeps_its_checks(device, compiler, sizes):
    torch.compiler.reset()
    model = ThreeBody(*sizes)
    compiled = COMPILERS[compiler](model, liquid(30, device))
    for atoms in (30, 23):
        inputs = liquid(atoms, device)
        assert_close(with_gradients(compiled, *inputs), with_gradients(model, *inputs))
    if sizes[0]:
        with pytest.raises(RuntimeError, match="too many triplets: required 660"):
            with_gradients(compiled, inputs[0][:12] / 100, inputs[1])


@pytest.mark.slow
def test_a_compiled_model_has_no_slots_where_the_data_leaves_nothing_to_pad_with(device):
    def model(positions):
        triplets = tn.neighbor_pairs(positions, CUTOFF, **ROWS).triplets(capacity=8)
        chosen = positions[positions[:, 0] < 0]
        pairs = tn.neighbor_pairs(chosen, CUTOFF, capacity=8)
        between = tn.cross_pairs(positions, chosen, CUTOFF, capacity=16)
        return triplets.slots + 1, pairs.distances + 1, between.distances + 1

    torch.compiler.reset()
    compiled, near = torch.compile(model, fullgraph=True), -torch.eye(3, device=device) - 0.1
    for positions in (near, near * -100):
        assert_close(compiled(positions), model(positions))


@pytest.mark.filterwarnings("error")
def test_a_failure_that_is_passed_on_twice_is_not_called_unread(device):
    positions, _ = liquid(30, device)
    near = tn.neighbor_pairs(positions, CUTOFF, capacity=2, **ROWS).within(SHORT, 99)
    if device.type == "cuda":
        torch.cuda.synchronize()
    with pytest.raises(tn.TooManyPairs):
        _ = near.triplets(99).slots
    assert operators._unread_failures() == []


def test_vmap_gives_each_replica_its_own(device):
    positions, cell = liquid(20, device)
    replicas, model = torch.stack([positions, positions * 0.9]), ThreeBody(400, 500)
    expected = torch.stack([model(replica, cell) for replica in replicas])
    assert_close(torch.vmap(model, (0, None))(replicas, cell), expected)
    with pytest.raises(ValueError, match="capacity"):
        torch.vmap(ThreeBody(400), (0, None))(replicas, cell)


def test_both_replay_in_a_graph_with_their_backward(cuda):
    (positions, cell), model = liquid(30, cuda), ThreeBody(400, 900)
    graph, found = capture(lambda: with_gradients(model, positions, cell))
    positions.copy_(liquid(30, cuda)[0])
    graph.replay()
    assert_close(found, with_gradients(ThreeBody(), positions, cell))
