"""One system in several parts, on one device and on several ranks."""

import math
import re

import pytest
import torch
from support import CUTOFF, ROOT, liquid, listed_rows, reloaded, torchrun

import tch_neighbors as tn


@pytest.mark.parametrize("parts", [1, 3, 8, 400])
def test_the_parts_are_equal_and_their_lists_make_up_the_whole(device, parts):
    positions, cell = liquid(301, device, side=14)
    owners = tn.partition(positions.requires_grad_(), parts, cell=cell)
    sizes = owners.bincount(minlength=parts)
    assert len(sizes) == parts and sizes.max() - sizes.min() <= 1
    assert torch.equal(owners.cpu(), tn.partition(positions.cpu(), parts, cell=cell.tolist()))

    def rows(centers=None):
        options = {"cell": cell, "full": True, "shifts": True, "centers": centers}
        return listed_rows(tn.neighbor_pairs(positions, CUTOFF, **options))

    assert sorted(row for part in range(parts) for row in rows(owners == part)) == sorted(rows())


@pytest.mark.parametrize("kind", ["open", "unwrapped", "unreduced", "long"])
def test_the_parts_are_compact(device, kind):
    cell = torch.diag(torch.tensor([240.0, 30, 30] if kind == "long" else [60.0] * 3)).double()
    positions = torch.rand(8000, 3, dtype=torch.float64) @ cell
    if kind == "unwrapped":
        positions += torch.randint(-9, 9, (8000, 3)).double() @ cell
    if kind == "unreduced":
        cell = torch.tensor([[1, 0, 0], [5, 1, 0], [-3, 7, 1]]).double() @ cell
    positions, cell = positions.to(device), None if kind == "open" else cell
    i, j = tn.partition(positions, 8, cell=cell)[tn.neighbor_pairs(positions, 3, cell=cell).pairs]
    # Cubes of side 30 cut 11% of these pairs, and slabs of thickness 7.5 cut 15%.
    assert (i != j).double().mean() < 0.125


def test_any_positions_get_a_part_and_wrong_arguments_are_named():
    positions = torch.tensor([[math.nan, 0, 0], [math.inf, 0, 0], [0, 0, 0], [0, 0, 0]])
    assert sorted(tn.partition(positions, 2, cell=torch.eye(3)).tolist()) == [0, 0, 1, 1]
    assert tn.partition(positions[:0], 2).shape == (0,)
    for parts in (0, -1, 10**9):
        with pytest.raises(ValueError, match=r"^parts: expected"):
            tn.partition(positions, parts)
    with pytest.raises(tn.InvalidCell):
        tn.partition(positions, 2, cell=torch.ones(3, 3))
    with pytest.raises(ValueError, match=r"^positions: expected"):
        tn.partition(positions[0], 2)


def test_it_can_be_scripted_and_compiled():
    positions, cell = liquid(20)
    expected = tn.partition(positions, 3, cell=cell)
    scripted = reloaded(torch.jit.script(tn.scriptable.partition))
    assert torch.equal(scripted(positions, 3, cell, None), expected)
    compiled = torch.compile(tn.partition, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(positions, 3, cell=cell), expected)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_give_the_energy_and_forces_of_one_process(ranks):
    assert torchrun(ROOT / "python/tests/shares.py", ranks).count("agreed") == ranks


@pytest.mark.slow
def test_the_example_gets_one_answer_both_ways():
    printed = torchrun(ROOT / "examples/domains/energy.py")
    over_ranks, in_pieces = re.findall(r"(?m)^(?:2 ranks|4 pieces): (.*)", printed)
    assert over_ranks == in_pieces
