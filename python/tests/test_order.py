"""What relies on a list's order: recomputation, PyG, `system_offsets` and `reverse`."""

import pickle

import pytest
import torch
from support import CUTOFF, ROOT, assert_close, capture, liquid, on_x, reloaded
from torch.utils.checkpoint import checkpoint

import tch_neighbors as tn

operators = torch.ops.tch_neighbors


def per_pair_model(device, padded):
    """A value for each pair, and a gradient that weighs each slot differently."""
    atoms = 20_000 if device.type == "cuda" else 2000
    positions, cell = liquid(atoms, device, side=(atoms * 10) ** (1 / 3))
    count = len(tn.neighbor_pairs(positions, CUTOFF, cell=cell).distances)
    capacity = count + 100 if padded else None
    weights = torch.randn(capacity or count, device=device)

    def per_pair(positions):
        return tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=capacity).distances.sin()

    def gradient(model):
        leaf = positions.detach().requires_grad_()
        (model(leaf) * weights).sum().backward()
        return leaf.grad

    return per_pair, gradient


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_a_checkpoint_gives_the_plain_gradient(device, padded, reentrant):
    per_pair, gradient = per_pair_model(device, padded)
    recomputed = gradient(lambda leaf: checkpoint(per_pair, leaf, use_reentrant=reentrant))
    assert_close(recomputed, gradient(per_pair))


@pytest.mark.slow
@pytest.mark.parametrize("budget", [0.0, 0.3])
def test_a_memory_budget_gives_the_plain_gradient(device, budget):
    torch.compiler.reset()
    per_pair, gradient = per_pair_model(device, padded=True)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        recomputed = gradient(torch.compile(per_pair, fullgraph=True))
    assert_close(recomputed, gradient(per_pair))


@pytest.mark.parametrize("atoms", [4099, 9001, 23_558, 33_333])
def test_every_thread_count_gives_the_same_list(atoms):
    """Sizes that no count divides, so that the threads' shares are uneven."""
    positions, cell = liquid(atoms, torch.device("cpu"), side=(atoms * 40) ** (1 / 3))
    before, lists = torch.get_num_threads(), []
    try:
        for threads in [1, 2, 3, 4, 5, 7, 8, 12, 16, 31, 32, 40]:
            torch.set_num_threads(threads)
            found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, full=True, sorted=True)
            unsorted = tn.neighbor_pairs(positions, CUTOFF, cell=cell)
            lists.append((found.pairs, found.reverse, unsorted.pairs))
    finally:
        torch.set_num_threads(before)
    for other in lists[1:]:
        assert all(map(torch.equal, other, lists[0]))


def three_graphs(device):
    return on_x([0, 1, 0, 1, 0, 1, 2], device), torch.tensor([0, 0, 1, 1, 2, 2, 2], device=device)


def test_pyg_unbatches_the_edges(device):
    utils = pytest.importorskip("torch_geometric.utils")
    positions, batch = three_graphs(device)
    pairs = tn.neighbor_pairs(positions, 1.5, batch=batch, full=True).pairs
    graphs = [sorted(edges.T.tolist()) for edges in utils.unbatch_edge_index(pairs, batch)]
    assert graphs == [[[0, 1], [1, 0]], [[0, 1], [1, 0]], [[0, 1], [1, 0], [1, 2], [2, 1]]]


@pytest.mark.parametrize("capacity", [None, 8, 20])
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_system_offsets_bound_each_graph(device, capacity, index_dtype):
    positions, batch = three_graphs(device)
    options = {"full": True, "capacity": capacity, "index_dtype": index_dtype}
    found = tn.neighbor_pairs(positions, 1.5, batch=batch.to(index_dtype), **options)
    assert batch[found.pairs[0, :8].long()].tolist() == [0, 0, 1, 1, 2, 2, 2, 2]
    for result in (
        found,
        found.defer_all()[0],
        pickle.loads(pickle.dumps(found)),
        tn.NeighborList(1.5, **options)(positions, batch=batch),
        tn.NeighborList(1.5, skin=0.5, **options)(positions, batch=batch),
    ):
        offsets = result.system_offsets(3)
        assert (offsets.dtype, offsets.device) == (torch.int64, device)
        assert offsets.tolist() == [0, 2, 4, 8]
    assert found.system_offsets(4).tolist() == [0, 2, 4, 8, 8]
    assert found.system_offsets(2).tolist() == [0, 2, 8]


def test_system_offsets_with_gaps_without_a_batch_and_without_atoms(device):
    positions, batch = three_graphs(device)
    gaps = tn.neighbor_pairs(positions, 1.5, batch=2 * batch + 1)
    assert gaps.system_offsets(6).tolist() == [0, 0, 1, 1, 2, 2, 4]
    assert tn.neighbor_pairs(positions[4:], 1.5, capacity=5).system_offsets(2).tolist() == [0, 2, 2]
    empty = tn.neighbor_pairs(positions[:0], 1.5, batch=batch[:0], capacity=5)
    assert [empty.system_offsets(systems).tolist() for systems in (0, 2)] == [[0], [0, 0, 0]]


def test_system_offsets_under_vmap(device):
    positions, batch = three_graphs(device)

    def offsets(replica):
        found = tn.neighbor_pairs(replica, 1.5, batch=batch, full=True, capacity=12)
        return found.system_offsets(3)

    replicas = torch.stack([positions, positions / 2])
    assert torch.vmap(offsets)(replicas).tolist() == [[0, 2, 4, 8], [0, 2, 4, 10]]


def test_after_a_failure_the_first_system_has_every_slot(device):
    positions, batch = three_graphs(device)
    for given, capacity, error in ((batch, 3, tn.TooManyPairs), (-batch, 9, tn.InvalidBatch)):
        found = tn.neighbor_pairs(positions, 1.5, batch=given, capacity=capacity)
        assert found.defer_all()[0].system_offsets(3).tolist() == [0, *[capacity] * 3]
        with pytest.raises(error):
            found.system_offsets(3)


def test_system_offsets_are_refused_by_name(device):
    positions, batch = three_graphs(device)
    found = tn.neighbor_pairs(positions, 1.5, batch=batch)
    for systems in (-1, 0, 10**9):
        with pytest.raises(ValueError, match="systems: expected"):
            found.system_offsets(systems)
    for systems in (None, 2.5, "3"):
        with pytest.raises(TypeError, match="systems: expected"):
            found.system_offsets(systems)
    for wrong, error in ((batch.float(), TypeError), (batch[None], ValueError)):
        with pytest.raises(error, match="batch: expected"):
            operators.system_offsets(found.pairs, found.status.tensor, wrong, 3)


def test_a_result_that_was_pickled_without_its_batch_has_no_system_offsets():
    stored = torch.load(ROOT / "tests/data/results_version_1.pt", weights_only=False)
    with pytest.raises(ValueError, match="without its batch"):
        stored["offsets"].system_offsets(1)


class Boundaries(torch.nn.Module):
    def __init__(self, capacity, sorted=False):
        super().__init__()
        self.options = {"capacity": capacity, "sorted": sorted}

    def forward(self, positions, batch, energies):
        found = tn.neighbor_pairs(positions, 1.5, batch=batch, **self.options)
        return found.system_offsets(energies.shape[0])


class ScriptableBoundaries(torch.nn.Module):
    def __init__(self, capacity, sorted):
        super().__init__()
        self.search = tn.scriptable.NeighborSearch(1.5, capacity=capacity, sorted=sorted)

    def forward(self, positions, batch, energies):
        found = self.search(positions, batch=batch)
        return tn.scriptable.system_offsets(found, batch, energies.shape[0])


@pytest.mark.slow
@pytest.mark.parametrize(("capacity", "sorted"), [(None, True), (6, False)])
@pytest.mark.parametrize("compiler", ["script", "trace", "compile", "export"])
def test_system_offsets_compile(device, compiler, capacity, sorted):
    torch.compiler.reset()
    positions, batch = three_graphs(device)
    example = (positions, batch, positions.new_zeros(3))
    model = Boundaries(capacity, sorted)
    if compiler == "script":
        model = reloaded(torch.jit.script(ScriptableBoundaries(capacity, sorted)))
    elif compiler == "trace":
        model = torch.jit.trace(model, example, check_trace=False)
    elif compiler == "compile":
        model = torch.compile(model, fullgraph=True, dynamic=True)
    else:
        shapes = (None, None, {0: torch.export.Dim("systems", min=2)})
        model = torch.export.export(model, example, dynamic_shapes=shapes).module()
    assert model(*example).tolist() == [0, 1, 2, 4]
    if compiler != "trace":  # It records the number of systems as a constant.
        assert model(positions, batch, positions.new_zeros(4)).tolist() == [0, 1, 2, 4, 4]
    if capacity:
        with pytest.raises(RuntimeError, match="too many pairs"):
            model(positions, torch.zeros_like(batch), example[2])


def test_system_offsets_replay_in_a_graph(cuda):
    positions, batch = three_graphs(cuda)

    def work():
        outputs, status = tn.neighbor_pairs(positions, 1.5, batch=batch, capacity=6).defer_all()
        return outputs.system_offsets(3), status

    graph, (offsets, status) = capture(work)
    for x, expected in ((1, [0, 1, 2, 4]), (9, [0, 0, 1, 3])):
        positions[1, 0] = x
        graph.replay()
        status.check()
        assert offsets.tolist() == expected


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(
    ("atoms", "side"), [(3000, 25.0), (3000, 150.0), (5, 1.5)], ids=["dense", "sparse", "images"]
)
def test_reverse_finds_each_mirror(device, index_dtype, atoms, side):
    positions, cell = liquid(atoms, device, side=side)
    options = {"cell": cell, "full": True, "sorted": True, "shifts": True}
    for self_pairs in (False, True):
        found = tn.neighbor_pairs(
            positions, CUTOFF, index_dtype=index_dtype, self_pairs=self_pairs, **options
        )
        reverse = found.reverse
        assert len(reverse) > 0
        assert found.pairs[:, reverse].equal(found.pairs.flip(0))
        assert found.shifts[reverse].equal(-found.shifts)


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("slots", [0, 1, 16, 3000])
def test_any_pairs_give_slots_in_range(device, index_dtype, slots):
    limits = torch.iinfo(index_dtype)
    batch = torch.randint(-2, 9, (20,), device=device)
    for low, high in ((0, 4), (-30, 30), (limits.min, limits.max)):
        pairs = torch.randint(low, high, (2, slots), dtype=index_dtype, device=device)
        for count in (-1, slots // 2, slots, 2**40):
            status = torch.tensor([0, count, slots, count], device=device)
            for given in (pairs, pairs.sort().values):
                reverse = operators.reverse_pairs(given, status)
                assert len(reverse) == slots and ((reverse >= 0) & (reverse < slots)).all()
                offsets = operators.system_offsets(given, status, batch, 5)
                assert offsets.equal(offsets.sort().values)
                assert (offsets[0], offsets[5]) == (0, min(max(count, 0), slots))
