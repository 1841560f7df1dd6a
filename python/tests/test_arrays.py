"""Arguments as NumPy and ASE users hold them."""

import numpy as np
import pytest
import torch
from support import CUTOFF, capture, liquid, listed_rows, matrix_rows, on_x

import tch_neighbors as tn

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "plain": lambda array: array,
    "read-only": read_only,
    "reversed": lambda array: array[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
}


def per_atom(atoms):
    return {
        "batch": torch.arange(atoms) // 25,
        "types": torch.arange(atoms) % 2,
        "centers": torch.arange(atoms) % 3 > 0,
        "groups": torch.arange(atoms) // 2,
        "active": torch.arange(atoms) % 7 > 0,
        "radii": 1 + torch.rand(atoms),
    }


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_arrays_give_what_tensors_do(layout, dtype):
    positions, cell = liquid(50, dtype=dtype)
    tensors = per_atom(50) | {"positions": positions, "cell": cell.double()}
    arrays = {name: layout(tensor.numpy()) for name, tensor in tensors.items()}
    options = {"cutoff": CUTOFF, "shifts": True, "type_cutoffs": [[3, 2], [2, 2.5]]}
    found, expected = (
        tn.neighbor_pairs(**given, **options, full=True) for given in (arrays, tensors)
    )
    assert listed_rows(found) == listed_rows(expected) != []
    assert found.deltas.equal(expected.deltas) and found.deltas.dtype == dtype
    assert found.system_offsets(2).equal(expected.system_offsets(2))
    assert matrix_rows(tn.neighbor_matrix(**arrays, **options)) == listed_rows(expected)
    assert listed_rows(tn.NeighborList(**options, full=True)(**arrays)) == listed_rows(expected)


def test_the_other_calls_take_arrays():
    positions, cell = liquid(30)
    batch = torch.arange(30) // 20
    pairs = tn.neighbor_pairs(positions, CUTOFF, cell=cell, batch=batch, shifts=True)

    def results(given):
        x, b = given(positions), given(batch)
        cross = tn.cross_pairs(x[:25], x, CUTOFF, query_batch=b[:25], batch=b)
        vectors = tn.pair_vectors(x, given(pairs.pairs), given(pairs.shifts), cell, b)
        return *cross, cross.system_offsets(2), *vectors, tn.cell_list(x, CUTOFF, batch=b).order

    torch.testing.assert_close(results(torch.Tensor.numpy), results(torch.Tensor.clone))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.uint64])
@pytest.mark.parametrize("capacity", [None, 4])
def test_an_array_joins_the_positions_on_their_device(device, dtype, capacity):
    batch = np.array([0, 0, 1, 1], dtype)
    found = tn.neighbor_pairs(on_x([0, 1, 0, 1], device), 2, batch=batch, capacity=capacity)
    batch[:] = 0
    assert found.pairs[:, :2].tolist() == [[0, 2], [1, 3]]
    assert found.system_offsets(2).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "pbc",
    [
        (1, 0, 1),
        np.array([1, 0, 1]),
        np.array([[2, 0, 1]], np.uint8),
        [np.True_, np.int64(0), 1],
        torch.tensor([1, 0, 1]),
        torch.tensor([[1, 0, 1]], dtype=torch.uint8),
    ],
)
@pytest.mark.parametrize("cell", [[10, 9, 8], np.array([10.0, 9, 8]), torch.tensor([10.0, 9, 8])])
def test_integer_pbc_and_three_lengths(device, pbc, cell):
    found = tn.neighbor_pairs(on_x([0], device), 11, cell=cell, pbc=pbc, sorted=True)
    assert found.deltas.tolist() == [[0, 0, 8], [10, 0, 0]]


@pytest.mark.parametrize("kind", [int, np.int64, np.array, torch.tensor])
@pytest.mark.parametrize("pbc", [0, 1])
def test_one_integer_for_all_axes(kind, pbc):
    assert tn.neighbor_pairs(on_x([0]), 11, cell=[10] * 3, pbc=kind(pbc)).count == 3 * pbc


def stretched(search):
    def energy(positions, lengths, pbc):
        found = search(positions, 11.0, cell=lengths, pbc=pbc, capacity=2, shifts=True)
        again = tn.pair_vectors(positions, found.pairs, found.shifts, lengths)[1]
        return found.distances.square().sum() + again.sum()

    return energy


@pytest.mark.parametrize(
    "energy",
    [
        lambda: stretched(tn.neighbor_pairs),
        lambda: stretched(tn.scriptable.neighbor_pairs),
        lambda: stretched(torch.jit.script(tn.scriptable.neighbor_pairs)),
        lambda: torch.compile(stretched(tn.neighbor_pairs), fullgraph=True, backend="aot_eager"),
    ],
    ids=["eager", "scriptable", "scripted", "compiled"],
)
def test_three_lengths_get_their_gradient(device, energy):
    lengths = torch.tensor([10.0, 9, 8], device=device, requires_grad=True)
    energy()(on_x([0], device), lengths, torch.tensor([1, 0, 1], device=device)).backward()
    assert lengths.grad.tolist() == [21, 0, 17]


def test_arrays_compile():
    def distances(positions, batch, pbc):
        return tn.neighbor_pairs(positions, 2.0, cell=[10] * 3, pbc=pbc, batch=batch).distances

    compiled = torch.compile(distances, fullgraph=True, backend="aot_eager")
    positions = on_x([0.5, 9.5, 0.5]).numpy()
    assert compiled(positions, np.array([0, 0, 1]), np.array([1, 0, 0])).tolist() == [1]


def test_lengths_on_the_gpu_may_change_between_replays(cuda):
    positions, lengths = on_x([0], cuda), torch.tensor([10.0, 9, 8], device=cuda)
    pbc = torch.tensor([1, 0, 0], device=cuda)
    graph, found = capture(
        lambda: tn.neighbor_pairs(positions, 11, cell=lengths, pbc=pbc, capacity=1)
    )
    lengths[0] = 7
    graph.replay()
    assert found.distances.tolist() == [7]


@pytest.mark.parametrize(
    ("wrong", "error", "text"),
    [
        ({"positions": np.zeros((4, 3), int)}, TypeError, "positions: expected float64"),
        ({"positions": np.zeros((4, 2))}, ValueError, r"positions: .*got \[4, 2\]"),
        ({"positions": np.full((4, 3), "x")}, TypeError, "positions: "),
        ({"batch": np.zeros(4)}, TypeError, "batch: "),
        ({"batch": np.array([None] * 4)}, TypeError, "batch: "),
        ({"batch": np.full(4, 2**63, np.uint64)}, tn.InvalidBatch, "batch"),
        ({"cell": np.ones(6)}, ValueError, r"cell: expected three lengths.*got \[6\]"),
        ({"cell": [10, 10, 0]}, tn.InvalidCell, "cell"),
        ({"cell": [10] * 3, "pbc": torch.ones(3)}, TypeError, "pbc: "),
        ({"cell": [10] * 3, "pbc": "TTF"}, TypeError, "pbc: "),
    ],
)
def test_wrong_ones_are_named(wrong, error, text):
    with pytest.raises(error, match=text):
        tn.neighbor_pairs(**{"positions": np.zeros((4, 3)), "cutoff": 1.0} | wrong)


def test_partitions_and_exclusions_take_the_same_forms():
    positions, cell = torch.rand(40, 3) * 5, torch.eye(3) * 5
    expected = tn.partition(positions, 3, cell=cell, pbc=[True, True, False])
    assert tn.partition(positions.numpy(), 3, cell=[5, 5, 5], pbc=[1, 1, 0]).equal(expected)
    assert tn.scriptable.partition(positions, 3, cell.diag(), torch.tensor([1, 1, 0])).equal(
        expected
    )
    for dtype in (np.uint32, np.int16):
        found = tn.neighbor_pairs(on_x([0, 1, 2]), 1.5, exclusions=np.array([[0], [1]], dtype))
        assert found.pairs.tolist() == [[1], [2]]
    with pytest.raises(TypeError, match="exclusions: expected"):
        tn.neighbor_pairs(positions, 1.5, exclusions={(0, 1)})
