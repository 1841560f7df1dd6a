"""The vectors of a given list, and the fused derivatives."""

import pytest
import torch
from sources import energy, indexed
from support import CUTOFF, assert_close, capture, liquid, on_x, reloaded
from torch.autograd import grad
from torch.func import jvp, vmap
from torch.utils._python_dispatch import TorchDispatchMode

import tch_neighbors as tn
from tch_neighbors._library import operators


def listed(device, dtype=torch.float32, atoms=60, batched=False):
    """Unwrapped atoms: `positions, pairs, shifts, cell, batch`, and the search's result."""
    positions, cell = liquid(atoms, device, dtype, side=5.3)
    positions = positions + torch.randint(-9, 9, (atoms, 3)).to(cell) @ cell
    batch = torch.arange(atoms, device=device) * 3 // atoms if batched else None
    cell = torch.stack([cell, cell * 1.1, cell.T]) if batched else cell
    found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, batch=batch, shifts=True, full=True)
    return (positions, found.pairs, found.shifts, cell, batch), found


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("atoms", [60, 400])
def test_the_bits_are_the_searchs(device, dtype, batched, atoms):
    (positions, pairs, shifts, cell, batch), found = listed(device, dtype, atoms, batched)
    for arguments in [
        *[(pairs, shifts.to(kind), cell) for kind in (torch.int8, torch.int64, torch.float64)],
        (pairs.int(), shifts, cell.cpu()),
        (pairs.T.contiguous().T, shifts.float(), cell.double()),
        (pairs, shifts.half(), cell.tolist()),
    ]:
        deltas, distances = tn.pair_vectors(positions, *arguments, batch)
        assert deltas.equal(found.deltas) and distances.equal(found.distances)


def test_shifts_and_cells_of_every_form(device):
    positions, pairs = on_x([0, 1], device), torch.tensor([[0, 0], [1, 1]], device=device)
    shifts = torch.tensor([[0, 0, 0], [0.25, 0, 0]], device=device)
    slab = torch.tensor([[8, 0, 0], [0, 8, 0], [torch.nan] * 3])
    assert tn.pair_vectors(positions, pairs)[1].tolist() == [1, 1]
    assert tn.pair_vectors(positions.half(), pairs, shifts, slab)[1].tolist() == [1, 3]
    assert tn.pair_vectors(positions, pairs, shifts)[1].isnan().tolist() == [False, True]
    scripted = reloaded(torch.jit.script(tn.scriptable.pair_vectors))
    assert scripted(positions, pairs, shifts, slab, None)[1].tolist() == [1, 3]


@pytest.mark.parametrize(("atoms", "slots"), [(0, 0), (2, 0), (0, 2)])
def test_nothing_to_measure(device, atoms, slots):
    positions = torch.zeros(atoms, 3, device=device, requires_grad=True)
    deltas, distances = tn.pair_vectors(positions, torch.zeros(2, slots, device=device).long())
    assert deltas.shape == (slots, 3) and distances.isnan().all()
    assert grad(distances.sum(), positions)[0].equal(torch.zeros_like(positions))


@pytest.mark.parametrize(
    ("name", "change", "kind"),
    [
        ("positions", lambda x: x[0], ValueError),
        ("positions", torch.Tensor.int, TypeError),
        ("pairs", lambda x: x.T, ValueError),
        ("pairs", torch.Tensor.float, TypeError),
        ("pairs", torch.Tensor.tolist, TypeError),
        ("shifts", lambda x: x[1:], ValueError),
        ("shifts", torch.Tensor.bool, TypeError),
        ("shifts", lambda _: None, ValueError),
        ("cell", lambda x: x[:2, 0, 0], ValueError),
        ("cell", lambda x: x.to("meta"), ValueError),
        ("batch", lambda x: x[1:], ValueError),
        ("batch", lambda _: None, ValueError),
    ],
)
def test_wrong_arguments(device, name, change, kind):
    names = ["positions", "pairs", "shifts", "cell", "batch"]
    given = dict(zip(names, listed(device, batched=True)[0], strict=True))
    with pytest.raises(kind, match=f"{name}: expected"):
        tn.pair_vectors(**given | {name: change(given[name])})


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.parametrize("index", [-1, 3, 2**32, -(2**63)])
@pytest.mark.parametrize("place", ["i", "j", "batch"])
def test_an_index_out_of_range_gives_nan(device, repeatable, index, place, request):
    if repeatable:
        request.getfixturevalue("deterministic")
    positions = on_x([0, 1, 3], device).requires_grad_()
    pairs = [[0, index if place == "i" else 2], [1, index if place == "j" else 1]]
    pairs = torch.tensor(pairs, device=device)
    batch = torch.tensor([0, 0, index if place == "batch" else 1], device=device)
    shifts, cell = torch.zeros(2, 3, device=device), torch.eye(3, device=device).repeat(2, 1, 1)

    def measure(x):
        return tn.pair_vectors(x, pairs, shifts, cell, batch)

    def only_there(*results):
        rows = [result.reshape(2, -1) for result in results]
        return all(row[0].isfinite().all() and row[1].isnan().all() for row in rows)

    vectors = measure(positions)
    outer = [torch.ones_like(tensor, requires_grad=True) for tensor in vectors]
    (first,) = grad(vectors, positions, outer, create_graph=True)
    assert first[1:].isnan().all()
    assert only_there(*vectors, *grad(first, outer, torch.ones_like(first)))
    assert only_there(*jvp(measure, (positions,), (positions,))[1])
    assert only_there(*(result[0] for result in vmap(measure)(positions.expand(2, 3, 3))))


def test_the_second_backward_checks_a_searchs_indices_too(device):
    pairs, *vectors, status = operators.neighbor_pairs(on_x([0, 1], device), 2.0)
    outer = [torch.ones_like(tensor, requires_grad=True) for tensor in vectors]
    first, _ = operators.pair_gradients(*outer, pairs + 7, *vectors, status, None, None, 2, 0)
    assert all(result.isnan().all() for result in (first, *grad(first.sum(), outer)))


def force_training(measure, given):
    positions, pairs, shifts, cell, batch = given
    inputs = [tensor.detach().requires_grad_() for tensor in (positions, cell)]
    vectors = measure(inputs[0], pairs, shifts, inputs[1], batch)
    first = grad(energy(*vectors), inputs, create_graph=True)
    return *first, *grad(sum(part.square().sum() for part in first), inputs)


@pytest.mark.parametrize("batched", [False, True])
def test_a_long_list_in_any_order_matches_indexing(device, batched):
    (positions, pairs, shifts, *rest), _ = listed(device, torch.float64, 500, batched)
    for order in (slice(None), torch.randperm(len(shifts), device=device)):
        given = (positions, pairs[:, order], shifts[order], *rest)
        expected = force_training(indexed, given)
        torch.testing.assert_close(force_training(tn.pair_vectors, given), expected)


@pytest.mark.usefixtures("deterministic")
def test_the_deterministic_switch_gives_the_same_bits(device):
    (given, _), threads = listed(device, atoms=500, batched=True), torch.get_num_threads()
    weights, runs = torch.rand(len(given[2]), device=device, requires_grad=True), []
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        x, h = given[0].detach().requires_grad_(), given[3].detach().requires_grad_()
        distances = tn.pair_vectors(x, *given[1:3], h, given[4])[1]
        first = grad(distances, (x, h), weights, create_graph=True)
        runs.append((*first, *grad(first, (x, h, weights), first)))
    assert all(all(map(torch.equal, run, runs[0])) for run in runs)


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.results = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        if not operator.is_view:
            self.results.append((operator.name().removeprefix("tch_neighbors::"), len(result)))
        return result


def test_each_backward_is_one_operator_with_no_spare_result(device):
    inputs = [tensor.requires_grad_() for tensor in liquid(20, device)]
    _, *vectors = tn.neighbor_pairs(inputs[0], CUTOFF, cell=inputs[1], capacity=200)
    outer = [torch.ones_like(tensor, requires_grad=True) for tensor in vectors]
    with Calls() as calls:
        first = grad(vectors, inputs, outer, create_graph=True)
        grad(first, outer, first)
    assert calls.results == [("pair_gradients", 2), ("pair_tangents", 2)]


@pytest.mark.parametrize("batched", [False, True])
def test_a_host_cell_can_be_captured(cuda, batched):
    (positions, pairs, shifts, cell, batch), _ = listed(cuda, batched=batched)
    host = cell.cpu()
    graph, vectors = capture(lambda: tn.pair_vectors(positions, pairs, shifts, host, batch))
    positions.add_(torch.rand_like(positions))
    graph.replay()
    assert_close(vectors, indexed(positions, pairs, shifts, cell, batch))
