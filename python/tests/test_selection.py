"""Selection inside the search, through every entry point."""

import copy

import numpy as np
import pytest
import torch
from support import (
    CUTOFF,
    capture,
    liquid,
    listed_rows,
    matrix_rows,
    on_x,
    reference_rows,
    reloaded,
)

import tch_neighbors as tn

ATOMS = 24
TABLE = [[3.0, 2.0], [2.0, 2.5]]
SELECTIONS = ["min_cutoff", "self_pairs", "max_neighbors", "types", "centers"]
SELECTIONS += ["exclusions", "groups", "active", "radii"]
CAPS = [["max_neighbors", "tie_tolerance"], ["max_neighbors", "symmetrize"]]


def selection(names, device):
    """The keywords that are fixed, and those with a value for each atom."""
    fixed = {"min_cutoff": 1.5, "self_pairs": True, "max_neighbors": 5}
    fixed |= {"tie_tolerance": 0.1, "symmetrize": "union"}
    fixed["exclusions"] = torch.randint(ATOMS, (2, 40)).tolist()
    fixed = {name: value for name, value in fixed.items() if name in names}
    if "types" in names:
        fixed["type_cutoffs"] = torch.tensor(TABLE, device=device)
    per_atom = {"types": torch.randint(2, (ATOMS,)), "centers": torch.rand(ATOMS) < 0.5}
    per_atom |= {"groups": torch.randint(-1, 4, (ATOMS,)), "active": torch.rand(ATOMS) < 0.8}
    per_atom["radii"] = 1 + torch.rand(ATOMS, dtype=torch.float64)
    return fixed, {name: value.to(device) for name, value in per_atom.items() if name in names}


@pytest.mark.parametrize("names", [[], *zip(SELECTIONS), *CAPS, SELECTIONS], ids="+".join)
def test_every_entry_point_agrees_with_brute_force(device, names):
    positions, cell = liquid(ATOMS, device, torch.float64, side=5)
    fixed, per_atom = selection(names, device)
    expected = reference_rows(positions, cell, **fixed, **per_atom)
    fixed["shifts"], per_atom["cell"] = True, cell
    in_rows = {"full": True, "sorted": True, **fixed}
    for found in (
        tn.neighbor_pairs(positions, CUTOFF, **in_rows, **per_atom),
        tn.neighbor_pairs(positions, CUTOFF, capacity=900, **in_rows, **per_atom),
        tn.NeighborList(CUTOFF, skin=0.5, **in_rows)(positions, **per_atom),
        reloaded(torch.jit.script(tn.scriptable.NeighborSearch(CUTOFF, **in_rows)))(
            positions, **per_atom
        ),
    ):
        assert listed_rows(found) == expected
    unsorted = tn.neighbor_pairs(positions, CUTOFF, full=True, **fixed, **per_atom)
    assert sorted(listed_rows(unsorted)) == expected
    for search in (tn.neighbor_matrix, torch.jit.script(tn.scriptable.neighbor_matrix)):
        for width in (None, 40):
            assert (
                matrix_rows(search(positions, CUTOFF, width=width, **fixed, **per_atom)) == expected
            )


@pytest.mark.parametrize(
    "table", [[[1.1]], np.array([[1.1]]), np.float32([[1.1]]), torch.tensor([[1.1]])]
)
def test_forms_of_a_table_that_reaches_the_cutoff(device, table):
    types = torch.zeros(3, dtype=torch.int32, device=device)
    assert (
        tn.neighbor_pairs(on_x([0, 1, 2], device), 1.1, types=types, type_cutoffs=table).count == 2
    )


@pytest.mark.parametrize(
    ("types", "table", "error", "fields"),
    [
        ([0, 2], TABLE, tn.InvalidType, {"atom": 1}),
        ([0, 1], [[1, 1], [2, 1]], tn.InvalidTypeCutoffs, {"row": 0, "column": 1}),
        ([0, 1], [[1, 1], [1, 4]], tn.InvalidTypeCutoffs, {"row": 1, "column": 1}),
    ],
)
def test_faults_are_typed(device, types, table, error, fields):
    types = torch.tensor(types, device=device)
    found = tn.neighbor_pairs(
        on_x([0, 1], device), CUTOFF, capacity=4, types=types, type_cutoffs=table
    )
    with pytest.raises(error) as caught:
        tuple(found)
    assert vars(caught.value) == fields


@pytest.mark.parametrize(
    ("keywords", "error", "fields"),
    [
        ({"exclusions": [[0, 0], [1, 2]]}, tn.InvalidExclusion, {"index": 1}),
        ({"radii": torch.tensor([1.0, -1.0])}, tn.InvalidRadius, {"atom": 1}),
    ],
)
def test_bad_exclusions_and_radii_name_their_index(device, keywords, error, fields):
    keywords = {name: torch.as_tensor(value, device=device) for name, value in keywords.items()}
    with pytest.raises(error) as caught:
        tn.neighbor_pairs(on_x([0, 1], device), CUTOFF, **keywords)
    assert vars(caught.value) == fields


@pytest.mark.parametrize(
    ("keywords", "shifts"),
    [
        ({"exclusions": []}, [-1, 0]),
        ({"exclusions": np.array([[1], [0]], dtype=np.int32)}, []),
        ({"exclusions": [[1], [0]], "exclusion_shifts": [[1, 0, 0]]}, [0]),
        ({"exclusions": [[1], [0]], "exclusion_shifts": [[2**32, 0, 0]]}, [-1, 0]),
    ],
)
def test_forms_of_exclusions_survive_copying_a_list(device, keywords, shifts):
    neighbors = copy.deepcopy(tn.NeighborList(CUTOFF, shifts=True, sorted=True, **keywords))
    found = neighbors(on_x([0, 2], device), cell=4 * torch.eye(3))
    assert found.shifts[found.mask, 0].tolist() == shifts


def test_an_asymmetric_table_has_no_reverse(device):
    keywords = {"types": torch.tensor([0, 1], device=device), "full": True, "sorted": True}
    positions, table = on_x([0, 2], device), torch.tensor([[3.0, 3.0], [1.0, 1.0]], device=device)
    found = tn.neighbor_pairs(positions, CUTOFF, type_cutoffs=table, **keywords)
    assert found.pairs.tolist() == [[0], [1]]
    with pytest.raises(ValueError, match=r"reverse: .* not symmetric"):
        _ = found.reverse
    with pytest.raises(ValueError, match=r"reverse: .* not symmetric"):
        tn.scriptable.neighbor_pairs(
            positions, CUTOFF, type_cutoffs=table, reverse=True, **keywords
        )
    even = tn.neighbor_pairs(positions, CUTOFF, type_cutoffs=table.maximum(table.T), **keywords)
    assert even.reverse.tolist() == [1, 0]


def test_inactive_atoms_get_no_gradient_from_their_nan(device):
    positions = on_x([0, torch.nan, 1], device).requires_grad_()
    active = torch.tensor([True, False, True], device=device)
    tn.neighbor_pairs(positions, CUTOFF, active=active, capacity=7).distances.sum().backward()
    assert positions.grad[:, 0].tolist() == [-1, 0, 1]


def test_per_atom_values_may_change_between_replays(cuda):
    positions, cell = liquid(ATOMS, cuda, torch.float64, side=5)
    fixed, per_atom = selection(SELECTIONS, cuda)
    options = {"cell": cell, "capacity": 200, "full": True, "shifts": True, "sorted": True}
    graph, found = capture(
        lambda: tn.neighbor_pairs(positions, CUTOFF, **options, **fixed, **per_atom)
    )
    for name, values in selection(SELECTIONS, cuda)[1].items():
        per_atom[name].copy_(values)
    graph.replay()
    assert listed_rows(found) == reference_rows(positions, cell, **fixed, **per_atom)
