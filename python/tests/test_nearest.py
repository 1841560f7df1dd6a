"""The nearest neighbours and the search between two sets, as models and compilers meet them."""

import copy
import math
import pickle

import pytest
import torch
from support import capture, on_x, reloaded
from torch import inf
from torch.fx.experimental.proxy_tensor import make_fx

import tch_neighbors as tn

K = 3


def sets(device, queries=5, points=8):
    """Queries, points, and a cell in which the nearest are within one lattice vector."""
    cell = torch.tensor([[4, 0, 0], [0.5, 4, 0], [0, -0.5, 4]], dtype=torch.float64, device=device)
    return *(
        torch.rand(n, 3, dtype=torch.float64, device=device) @ cell for n in (queries, points)
    ), cell


def plain_distances(queries, points, cell):
    """`[queries, points * images]`."""
    offsets = torch.cartesian_prod(*[torch.arange(-1, 2)] * 3).to(cell) @ cell
    return ((points - queries[:, None])[:, :, None] + offsets).square().sum(3).sqrt().flatten(1)


def energy_of(distances):
    """Padding adds nothing to it, but would to its gradient."""
    return (1 / (1 + distances) + 1e-3 * (distances - distances.detach())).sum()


def plain_energy(queries, points, cell):
    return energy_of(plain_distances(queries, points, cell).topk(K, largest=False).values)


class Cross(torch.nn.Module):
    def __init__(self, capacity):
        super().__init__()
        self.capacity = capacity

    def forward(self, queries, points, cell):
        found = tn.cross_pairs(
            queries, points, inf, cell=cell, max_neighbors=K, capacity=self.capacity
        )
        return energy_of(found.distances)


class Symmetric(torch.nn.Module):
    def forward(self, positions):
        options = {"max_neighbors": K, "tie_tolerance": 0.1, "symmetrize": "union"}
        found = tn.neighbor_pairs(positions, inf, full=True, capacity=200, **options)
        return found.distances[found.reverse] * found.mask


def with_gradients(energy, inputs):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    value = energy(*inputs)
    return value.detach(), *torch.autograd.grad(value, inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_infinite_cutoff_masks_its_padding_in_every_form(device, dtype):
    positions, options = on_x([0, 1, 500], device, dtype), {"max_neighbors": 1}
    found = tn.neighbor_pairs(positions, inf, full=True, capacity=4, **options)
    for result in (
        found,
        pickle.loads(pickle.dumps(found)),
        tn.neighbor_matrix(positions, inf, width=2, **options),
        copy.deepcopy(tn.NeighborList(inf, full=True, **options))(positions),
    ):
        assert result.distances[result.mask].tolist() == [1, 1, 499]
        assert result.distances[~result.mask].eq(1e15).all()


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"max_neighbors": None}, ValueError, "cutoff: .*inf with max_neighbors, got inf"),
        ({"symmetrize": "both"}, ValueError, 'symmetrize: .*"mutual", got "both"'),
        ({"symmetrize": True}, TypeError, "symmetrize: .*got bool"),
        ({"tie_tolerance": "1"}, TypeError, "tie_tolerance: .*got str"),
        ({"tie_tolerance": inf}, ValueError, "tie_tolerance: .*got inf"),
    ],
)
def test_wrong_arguments_are_named(keywords, error, message):
    with pytest.raises(error, match=message):
        tn.neighbor_pairs(on_x([0, 1]), inf, **{"full": True, "max_neighbors": 1, **keywords})


@pytest.mark.parametrize("capacity", [None, 40])
def test_two_sets_have_every_derivative(device, capacity):
    inputs, ours, every = sets(device), Cross(capacity), (0, 1, 2)
    tangents = tuple(torch.rand_like(tensor) for tensor in inputs)
    for transform in (
        lambda f: with_gradients(f, inputs),
        lambda f: torch.func.grad(f, 0)(*inputs),
        lambda f: torch.func.grad(f, 1)(*inputs),
        lambda f: torch.func.jvp(f, inputs, tangents),
        lambda f: torch.func.hessian(f, every)(*inputs),
        lambda f: torch.autograd.functional.hessian(f, inputs, vectorize=True),
    ):
        torch.testing.assert_close(transform(ours), transform(plain_energy))


@pytest.mark.parametrize("mapped", [0, 1, 2])
def test_vmap_takes_either_set_or_the_cell(device, mapped):
    inputs, dims = list(sets(device)), tuple(0 if at == mapped else None for at in range(3))
    inputs[mapped] = torch.stack([inputs[mapped], 0.99 * inputs[mapped]])
    ours, plain = (torch.func.grad_and_value(f, (0, 1, 2)) for f in (Cross(40), plain_energy))
    torch.testing.assert_close(torch.vmap(ours, dims)(*inputs), torch.vmap(plain, dims)(*inputs))
    with pytest.raises(ValueError, match="capacity"):
        torch.vmap(Cross(None), dims)(*inputs)


def scripted_energy(queries, points, cell):
    found = tn.scriptable.cross_pairs(queries, points, inf, cell=cell, max_neighbors=3, capacity=40)
    return energy_of(found.distances)


def exported(model, example):
    sizes = [{0: torch.export.Dim(name, min=2)} for name in ("queries", "points")]
    return torch.export.export(model, example, dynamic_shapes=(*sizes, None)).module()


@pytest.mark.parametrize(
    "convert",
    [
        lambda _: reloaded(torch.jit.script(scripted_energy)),
        lambda _: torch.compile(Cross(40), fullgraph=True, dynamic=True, backend="aot_eager"),
        lambda _: torch.compile(Cross(None), fullgraph=True, dynamic=True, backend="aot_eager"),
        lambda example: exported(Cross(40), example),
        lambda example: exported(Cross(None), example),
    ],
    ids=["script", "compile", "compile-exact", "export", "export-exact"],
)
def test_two_sets_compile_for_any_sizes(device, convert):
    torch.compiler.reset()
    converted = convert(sets(device))
    for inputs in (sets(device), sets(device, 11, 6)):
        torch.testing.assert_close(
            with_gradients(converted, inputs), with_gradients(plain_energy, inputs)
        )


def test_traced_forces_of_two_sets_keep_their_sizes_symbolic(device):
    def forces(*inputs):
        return with_gradients(Cross(40), inputs)

    traced, other = make_fx(forces, tracing_mode="symbolic")(*sets(device)), sets(device, 11, 6)
    torch.testing.assert_close(traced(*other), with_gradients(plain_energy, other))


def test_a_symmetric_list_compiles_and_exports(device):
    _, positions, _ = sets(device)
    expected = Symmetric()(positions)
    assert expected.count_nonzero() > K * len(positions)
    for converted in (
        torch.compile(Symmetric(), fullgraph=True, backend="aot_eager"),
        torch.export.export(Symmetric(), (positions,)).module(),
    ):
        torch.testing.assert_close(converted(positions), expected)


def test_a_symmetric_list_has_the_gradient_of_its_pairs(device):
    _, positions, cell = sets(device)

    def search(positions, cell):
        options = {"full": True, "shifts": True, "max_neighbors": K, "symmetrize": "union"}
        return tn.neighbor_pairs(positions, inf, cell=cell, **options)

    def by_indexing(positions, cell):
        found = search(positions, cell)
        deltas = (
            positions[found.pairs[1]] - positions[found.pairs[0]] + found.shifts.double() @ cell
        )
        return deltas.exp().sum()

    ours = with_gradients(lambda *inputs: search(*inputs).deltas.exp().sum(), (positions, cell))
    torch.testing.assert_close(ours, with_gradients(by_indexing, (positions, cell)))


def test_faults_of_the_queries_say_so_and_are_caught_as_any(device):
    sound, broken = on_x([0, 1], device), on_x([0, torch.nan], device)
    for queries, points, kind, text in (
        (broken, sound, tn.NonFiniteQuery, "query 1"),
        (sound, broken, tn.NonFinitePosition, "atom 1"),
    ):
        with pytest.raises(tn.NonFinitePosition, match=text) as caught:
            tuple(tn.cross_pairs(queries, points, 2.0, capacity=9))
        copied = pickle.loads(pickle.dumps(caught.value))
        assert (type(copied), copied.atom) == (kind, 1)
    with pytest.raises(tn.InvalidQueryBatch) as caught:
        tn.cross_pairs(sound, sound, 2.0, query_batch=torch.tensor([1, 0], device=device))
    assert caught.value.query == 1


def test_two_sets_and_their_gradients_replay(cuda):
    inputs = sets(cuda)
    graph, found = capture(lambda: with_gradients(Cross(40), inputs))
    for tensor, values in zip(inputs, sets(cuda), strict=True):
        tensor.copy_(values)
    graph.replay()
    torch.testing.assert_close(found, with_gradients(plain_energy, inputs))


def test_within_takes_the_infinite_cutoff_that_the_list_had(device):
    found = tn.neighbor_pairs(torch.rand(9, 3, device=device), math.inf, full=True, max_neighbors=2)
    assert found.within(math.inf).pairs.equal(found.pairs)
