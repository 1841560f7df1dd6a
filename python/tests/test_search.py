"""The list itself, and the forms that its arguments may take."""

import json
import pickle

import numpy as np
import pytest
import torch
from support import CUTOFF, ROOT, liquid, on_x, rows

import tch_neighbors as tn

CASES = json.loads((ROOT / "tests/data/open.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_answers(device, case):
    positions = torch.tensor(case["positions"], dtype=torch.float64, device=device).reshape(-1, 3)
    pairs, _, distances = tn.neighbor_pairs(
        positions, case["cutoff"], cell=case["cell"], pbc=case["pbc"], full=True
    )
    expected = case["expected"]
    assert pairs[0].bincount(minlength=len(positions)).tolist() == expected["neighbour_counts"]
    assert distances.sum().item() == pytest.approx(expected["distance_sum"])


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_padding_follows_the_exact_list(device, index_dtype):
    positions, cell = liquid(30, device)
    options = {"cell": cell, "shifts": True, "index_dtype": index_dtype}
    exact = tn.neighbor_pairs(positions, CUTOFF, **options)
    padded = tn.neighbor_pairs(positions, CUTOFF, capacity=300, **options)
    count = len(exact.distances)
    assert (padded.count.shape, padded.count.device, padded.count.item()) == ((), device, count)
    assert padded.mask.tolist() == [True] * count + [False] * (300 - count)
    assert (padded.pairs.dtype, padded.shifts.dtype) == (index_dtype, torch.int32)
    i, j = padded.pairs[:, :count]
    assert rows(i, j, padded.shifts[:count]) == rows(*exact.pairs, exact.shifts)
    deltas = positions[j] - positions[i] + padded.shifts[:count].float() @ cell
    torch.testing.assert_close(padded.deltas[:count], deltas)
    assert tn.neighbor_pairs(positions, CUTOFF).shifts is None


CUBE = [[10, 0, 0], [0, 10, 0], [0, 0, 10]]


@pytest.mark.parametrize(
    "cell", [CUBE, np.array(CUBE), np.array(CUBE, float)[::-1, ::-1], torch.eye(3) * 10, [CUBE]]
)
def test_forms_of_cell(device, cell):
    assert tn.neighbor_pairs(on_x([0.5, 9.5], device), 2, cell=cell).distances.tolist() == [1]


@pytest.mark.parametrize(
    ("pbc", "axes"),
    [
        (None, "xyz"),
        (True, "xyz"),
        (False, ""),
        (np.True_, "xyz"),
        ([True, False, False], "x"),
        ((False, True, False), "y"),
        ([0, 1, 1], "yz"),
        ([[False, False, True]], "z"),
        (np.array([True, False, True]), "xz"),
        (torch.tensor([True, True, False]), "xy"),
    ],
)
def test_forms_of_pbc(device, pbc, axes):
    found = tn.neighbor_pairs(on_x([0], device), 11, cell=CUBE, pbc=pbc, shifts=True)
    assert found.shifts.sum(0).tolist() == [axis in axes for axis in "xyz"]


def test_no_pair_crosses_systems(device):
    batch = torch.tensor([0, 0, 1, 1], device=device)
    found = tn.neighbor_pairs(on_x([0, 1, 0, 1], device), 2, batch=batch)
    assert rows(*found.pairs) == {(0, 1), (2, 3)}


@pytest.mark.parametrize("capacity", [None, 5])
@pytest.mark.parametrize(
    ("wrong", "error", "text"),
    [
        ({"positions": torch.zeros(4, 2)}, ValueError, r"positions: expected .*, got \[4, 2\]"),
        ({"positions": torch.zeros(4, 3).long()}, TypeError, "positions: expected float64"),
        ({"positions": [[0.0, 0.0, 0.0]]}, TypeError, "positions.*list"),
        ({"positions": torch.zeros(4, 3).to_sparse()}, ValueError, "dense"),
        ({"positions": None}, TypeError, "positions.*None"),
        ({"cutoff": -1}, ValueError, "cutoff: .*got -1"),
        ({"cutoff": "5"}, TypeError, "cutoff.*str"),
        ({"capacity": -1}, ValueError, "capacity: .*got -1"),
        ({"capacity": 2.5}, TypeError, "capacity.*float"),
        ({"cell": [1, 2]}, ValueError, r"cell: .*got \[2\]"),
        ({"cell": [[1, 2, 3], [1]]}, ValueError, "cell: "),
        ({"cell": torch.eye(3, device="meta")}, ValueError, "cell: .*meta"),
        ({"batch": torch.zeros(4, device="meta").long()}, ValueError, "batch: .*meta"),
        ({"cell": "cube"}, TypeError, "cell: "),
        ({"pbc": True}, ValueError, "cell: "),
        ({"cell": CUBE, "pbc": [True, True]}, ValueError, "pbc: "),
        ({"batch": torch.zeros(3).long()}, ValueError, "batch: "),
        ({"capacity": 2**70}, (TypeError, ValueError), "capacity"),
        ({"sorted": "yes"}, TypeError, "sorted.*str"),
        ({"min_cutoff": 2.0}, ValueError, "min_cutoff: .*got 2"),
        ({"min_cutoff": np.ones(2)}, TypeError, "min_cutoff.*ndarray"),
        ({"min_cutoff": torch.ones(2)}, TypeError, "min_cutoff.*Tensor"),
        ({"min_cutoff": None}, TypeError, "min_cutoff.*None"),
        ({"max_neighbors": 2}, ValueError, "max_neighbors: .*got a half list"),
        ({"max_neighbors": -1, "full": True}, ValueError, "max_neighbors: .*got -1"),
        ({"max_neighbors": 2.5, "full": True}, TypeError, "max_neighbors.*float"),
        ({"centers": torch.ones(4).bool()}, ValueError, "centers: .*got a half list"),
        ({"centers": torch.ones(4), "full": True}, TypeError, "centers: "),
        ({"centers": [True] * 4, "full": True}, TypeError, "centers.*list"),
        ({"types": torch.zeros(4).long()}, ValueError, "type_cutoffs: "),
        ({"type_cutoffs": [[1]]}, ValueError, "types: "),
        ({"types": torch.zeros(4), "type_cutoffs": [[1]]}, TypeError, "types: "),
        ({"types": torch.zeros(4).long(), "type_cutoffs": [1]}, ValueError, "type_cutoffs: "),
        ({"types": torch.zeros(4).long(), "type_cutoffs": "a"}, TypeError, "type_cutoffs: "),
        ({"index_dtype": torch.int16}, TypeError, "index_dtype: "),
    ],
)
def test_wrong_arguments_are_named(capacity, wrong, error, text):
    arguments = {"positions": torch.zeros(4, 3), "cutoff": 1.0, "capacity": capacity} | wrong
    with pytest.raises(error, match=text):
        tn.neighbor_pairs(**arguments)


def test_pickling_a_result_checks_it():
    fine, failed = (tn.neighbor_pairs(on_x([0, 1, 2]), 5, capacity=slots) for slots in (4, 2))
    assert pickle.loads(pickle.dumps(fine)).mask.tolist() == [True, True, True, False]
    with pytest.raises(tn.TooManyPairs):
        pickle.dumps(failed)


def test_what_the_first_release_pickled_still_opens():
    stored = torch.load(ROOT / "tests/data/results_version_1.pt", weights_only=False)
    assert (stored["shifts"].shifts.tolist(), stored["shifts"].offsets) == ([[-1, 0, 0]], None)
    rows = stored["offsets"]
    assert rows.shifts is None
    assert (rows.offsets.tolist(), rows.reverse.tolist()) == ([0, 1, 2, 2], [1, 0, 2])
    assert stored["matrix"].shifts[:, 0, 0].tolist() == [-1, 1, 0]
    assert stored["matrix"].counts.tolist() == [1, 1, 0]
    assert stored["cells"].grids.shape == (1, 5, 3) and stored["status"].poll()
    for module in (stored["module"], torch.jit.script(stored["module"])):
        assert module(on_x([0, 1])).distances.tolist() == [1, 1]


def test_an_error_that_went_past_the_package_is_not_raised_for_a_later_one():
    with pytest.raises(RuntimeError, match="too many pairs"):
        torch.ops.tch_neighbors.neighbor_pairs_padded(on_x([0, 1]), 2, 0)
    with pytest.raises(TypeError, match="cutoff"):
        tn.neighbor_pairs(on_x([0, 1]), "far")


@pytest.mark.parametrize(
    "cutoff", [torch.tensor([1.1], dtype=torch.float64), torch.tensor(1.1), np.float64(1.1)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_any_form_of_cutoff_gives_the_right_mask(device, cutoff, dtype):
    positions = on_x([0, 1], device, dtype)
    assert tn.neighbor_pairs(positions, cutoff, capacity=2).mask.tolist() == [True, False]
    assert tn.NeighborList(cutoff, capacity=2)(positions).mask.tolist() == [True, False]
    assert tn.neighbor_matrix(positions, cutoff, width=2).mask.tolist() == [[True, False]] * 2
