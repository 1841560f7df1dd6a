"""`NeighborList`."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import (
    CUTOFF,
    assert_close,
    capture,
    energy_of,
    liquid,
    listed_rows,
    on_x,
    reference_energy,
    reference_rows,
)

import tch_neighbors as tn


def test_it_sizes_itself_and_has_grown_when_it_raises(device):
    neighbors = tn.NeighborList(CUTOFF, full=True, index_dtype=torch.int32)
    assert neighbors.capacity is None
    positions, _ = liquid(60, device, side=20)
    found = neighbors(positions)
    assert found.count == tn.neighbor_pairs(positions, CUTOFF, full=True).count
    assert (found.pairs.shape, found.pairs.dtype) == ((2, neighbors.capacity), torch.int32)
    with pytest.raises(tn.TooManyPairs) as caught:
        tuple(neighbors(positions * 0.01))
    assert neighbors.capacity >= caught.value.required == 60 * 59
    assert neighbors(positions * 0.01).count == 60 * 59


def test_run_repeats_the_step_unless_frozen(device):
    positions, cell = liquid(40, device)
    neighbors, energies = tn.NeighborList(CUTOFF, capacity=3), []

    def step(outputs):
        energies.append(energy_of(outputs.distances))
        return energies[-1]

    neighbors.freeze()
    with pytest.raises(tn.TooManyPairs):
        neighbors.run(step, positions, cell=cell)
    neighbors.unfreeze()
    assert_close(neighbors.run(step, positions, cell=cell), reference_energy(positions, cell))
    assert energies[0].isnan()


def test_check_raises_what_nobody_has_read(device):
    neighbors = tn.NeighborList(CUTOFF, capacity=1)
    neighbors(torch.zeros(3, 3, device=device)).defer()
    with pytest.raises(tn.TooManyPairs):
        neighbors.check()


def test_a_copy_is_independent():
    original = tn.NeighborList(CUTOFF, capacity=10, full=True)
    original.freeze()
    twin = copy.deepcopy(original)
    original.reserve(1000)
    del original
    assert (twin(torch.zeros(2, 3)).count, twin.capacity) == (2, 10)


def test_unknown_keywords_are_refused():
    with pytest.raises(TypeError, match="got ful"):
        tn.NeighborList(CUTOFF, ful=True)


def test_it_can_be_captured_once_it_has_run(cuda):
    positions, cell = liquid(100, cuda)
    neighbors = tn.NeighborList(CUTOFF)
    graph, found = capture(lambda: neighbors(positions, cell=cell))
    positions.copy_(liquid(100, cuda)[0])
    graph.replay()
    assert_close(energy_of(found.distances), reference_energy(positions, cell))


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"skin": -1}, ValueError),
        ({"skin": "thin"}, TypeError),
        ({"capacity": -1}, ValueError),
        ({"capacity": 2**50}, ValueError),
        ({"capacity": 2.5}, TypeError),
        ({"type_cutoffs": "a"}, TypeError),
    ],
)
def test_wrong_arguments_are_named(wrong, error):
    with pytest.raises(error, match=f"^{next(iter(wrong))}: expected"):
        tn.NeighborList(CUTOFF, **wrong)


def test_a_copy_keeps_the_skin_and_the_table_which_a_call_may_replace():
    neighbors = copy.deepcopy(tn.NeighborList(CUTOFF, skin=0.5, type_cutoffs=[[1.5]]))
    positions, types = on_x([0, 1, 2]), torch.zeros(3).long()
    assert neighbors(positions, types=types, type_cutoffs=[[2.5]]).count == 3
    assert (neighbors(positions, types=types).count, neighbors.rebuilds) == (2, 1)


def test_a_skin_follows_an_atom_that_is_wrapped(device):
    neighbors = tn.NeighborList(2, skin=0.5)
    for x, distance in [(9.95, 0.95), (0.05, 1.05)]:
        found = neighbors(on_x([x, 9], device), cell=torch.eye(3) * 10)
        assert found.distances[found.mask].tolist() == pytest.approx([distance], abs=1e-5)


def test_a_skin_finds_the_images_of_a_shrinking_cell(device):
    neighbors = tn.NeighborList(5, skin=0.3, full=True)
    for side, pairs in [(1.8, 4), (1.66, 6)]:
        assert neighbors(on_x([0], device), cell=torch.tensor([side, 20, 20]).diag()).count == pairs


def test_a_skin_rebuilds_for_large_moves_only(device):
    positions, cell = liquid(60, device, torch.float64, side=12)
    neighbors = tn.NeighborList(CUTOFF, skin=1.0, full=True, shifts=True, sorted=True)
    for moved, rebuilds in [(positions, 1), (positions * 0.999, 1), (positions.flip(0), 2)]:
        assert listed_rows(neighbors(moved, cell=cell)) == reference_rows(moved, cell)
        assert neighbors.rebuilds == rebuilds


def test_a_skin_gives_the_sorted_order_under_a_compiler_and_vmap(device):
    positions, cell = liquid(300, device, side=14)
    neighbors = tn.NeighborList(CUTOFF, skin=0.5, capacity=3000, min_cutoff=0.5)
    neighbors.freeze()
    options = {"cell": cell, "capacity": 3000, "min_cutoff": 0.5, "sorted": True}
    expected = tn.neighbor_pairs(positions, CUTOFF, **options).distances

    def distances(positions):
        return neighbors(positions, cell=cell).distances

    compiled = torch.compile(distances, fullgraph=True, backend="aot_eager")
    for found in (compiled(positions), *torch.vmap(distances)(positions.expand(2, -1, -1))):
        assert torch.equal(found, expected)
    assert neighbors(positions, cell=cell).offsets is None


def test_a_skin_decides_inside_a_graph(cuda):
    positions, cell = liquid(60, cuda, torch.float64, side=12)
    neighbors = tn.NeighborList(CUTOFF, skin=1.0, full=True, shifts=True, sorted=True)
    graph, found = capture(lambda: neighbors(positions, cell=cell))
    before = neighbors.rebuilds
    for moved, rebuilds in [(positions * 0.999, 0), (positions.flip(0), 1)]:
        positions.copy_(moved)
        graph.replay()
        assert listed_rows(found) == reference_rows(positions, cell)
        assert neighbors.rebuilds - before == rebuilds


@pytest.mark.parametrize("form", ["eager", "saved", "frozen"])
def test_a_scripted_list_keeps_its_candidates_and_grows(device, form, tmp_path):
    module = tn.scriptable.NeighborList(3.0, skin=0.5, full=True, sorted=True).eval()
    if form != "eager":
        module = torch.jit.script(module)
        if form == "frozen":
            module = torch.jit.freeze(module, preserved_attrs=["rebuilds"])
        module.save(tmp_path / "list.pt")
        module = torch.jit.load(tmp_path / "list.pt")
    cell = torch.eye(3, device=device) * 20
    positions = (torch.rand(500, 3, device=device) * 20).requires_grad_()

    def assert_fresh(moved):
        fresh = tn.neighbor_pairs(moved, 3.0, cell=cell, full=True, sorted=True)
        found = module(moved, cell)
        assert torch.equal(found.pairs[:, : fresh.count], fresh.pairs)
        ours, theirs = (
            torch.autograd.grad((3 - result.distances).square().sum(), moved)
            for result in (found, fresh)
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)

    for step in range(4):
        assert_fresh(positions + 0.03 * step)
    assert module.rebuilds() == 1
    with pytest.raises(RuntimeError, match="too many pairs: required"):
        module(positions * 0.5, cell)
    assert_fresh(positions * 0.5)
    # On a GPU the candidates have overflowed too, and were found again.
    assert module.rebuilds() == (3 if device.type == "cuda" else 2)


def test_a_step_that_raises_on_nan_is_repeated(device):
    def step(found):
        return int(found.distances[:3].sum() * 10 + 0.5)

    positions = on_x([0, 0.1, 0.2], device)
    assert tn.NeighborList(1.0, capacity=1).run(step, positions) == 4
    with pytest.raises(tn.NonFinitePosition):
        tn.NeighborList(1.0, capacity=9).run(step, positions * torch.nan)
    with pytest.raises(ZeroDivisionError):
        tn.NeighborList(1.0, capacity=1).run(lambda _: 1 / 0, positions)


def test_threads_in_run_each_repeat_their_own_overflow(device):
    neighbors, positions = tn.NeighborList(1.0, capacity=1), torch.zeros(3, 3, device=device)
    inner = []

    def step(found):
        # The other thread searches while this one's failure is known, and still unread.
        found.distances.cpu()
        with ThreadPoolExecutor(1) as pool:
            inner.append(pool.submit(neighbors.run, lambda f: int(f.count), positions).result())
        return int(found.count)

    assert (neighbors.run(step, positions), inner) == (3, [3, 3])
