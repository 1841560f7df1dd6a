"""Selection inside the search, through every entry point."""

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


def selection(names, device):
    """The keywords that are fixed, and those with a value for each atom."""
    fixed = {"min_cutoff": 1.5, "self_pairs": True, "max_neighbors": 5}
    fixed = {name: value for name, value in fixed.items() if name in names}
    if "types" in names:
        fixed["type_cutoffs"] = torch.tensor(TABLE, device=device)
    per_atom = {"types": torch.randint(2, (ATOMS,)), "centers": torch.rand(ATOMS) < 0.5}
    return fixed, {name: value.to(device) for name, value in per_atom.items() if name in names}


@pytest.mark.parametrize("names", [[], *zip(SELECTIONS), SELECTIONS], ids="+".join)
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


def test_types_and_centers_may_change_between_replays(cuda):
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
