"""The formats and the selection under torch.compile, torch.export and tracing."""

import numpy as np
import pytest
import torch
from support import CUTOFF, assert_close, energy_of, exported, liquid, on_x, with_gradients

import tch_neighbors as tn


class EveryFormat(torch.nn.Module):
    def __init__(self, capacity, width):
        super().__init__()
        self.capacity, self.width = capacity, width

    def forward(self, positions, cell):
        found = tn.neighbor_pairs(
            positions, CUTOFF, cell=cell, capacity=self.capacity, full=True, sorted=True
        )
        upper = positions[:, 2] > 4
        selection = {"types": upper.long(), "type_cutoffs": [[3, 2], [2, 2.5]], "centers": ~upper}
        matrix = tn.neighbor_matrix(
            positions,
            CUTOFF,
            cell=cell,
            width=self.width,
            min_cutoff=0.5,
            max_neighbors=6,
            **selection,
        )
        cells = tn.cell_list(positions, CUTOFF, cell=cell)
        integers = (
            found.offsets.sum() + matrix.counts.sum() + matrix.neighbors.sum() + cells.starts.sum()
        )
        return energy_of(found.distances[found.reverse]) + energy_of(matrix.distances) + integers


COMPILERS = {
    "compile": lambda model, _: torch.compile(model, fullgraph=True, dynamic=True),
    "export": lambda model, example: exported(model, example).run_decompositions().module(),
    "trace": lambda model, example: torch.jit.trace(model, example, check_trace=False),
}


def test_arrays_do_not_break_the_graph():
    cell, table, types = np.eye(3) * 3, np.float32([[1.1]]), torch.zeros(3).long()

    @torch.compile(fullgraph=True, backend="aot_eager")
    def count(positions):
        return tn.neighbor_pairs(
            positions, 1.1, cell=cell, capacity=4, types=types, type_cutoffs=table
        ).count

    assert count(on_x([0, 1, 2])) == 3


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(None, None), (400, 8)], ids=["exact", "padded"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_compiled_model_agrees_with_the_eager_one(device, compiler, sizes):
    torch.compiler.reset()
    model = EveryFormat(*sizes)
    compiled = COMPILERS[compiler](model, liquid(30, device))
    for atoms in (30, 13):
        inputs = liquid(atoms, device)
        assert_close(with_gradients(compiled, *inputs), with_gradients(model, *inputs))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "neighbor_pairs",
        "neighbor_matrix",
        "neighbor_matrix_padded",
        "cell_list",
        "reverse_pairs",
        "system_offsets",
    ],
)
def test_opcheck(device, name):
    operators = torch.ops.tch_neighbors
    positions, cell = liquid(5, device, side=4)
    types = torch.zeros(5, dtype=torch.int64, device=device)
    system = (cell.expand(2, 3, 3).clone(), None, types, -1)
    rows = (*system, True, True, torch.int32, True)
    selection = (0.5, True, 4, types, torch.tensor([[2.5]], device=device), types == 0)
    pairs, _, _, status, *_ = operators.neighbor_pairs(positions, CUTOFF, *rows)
    arguments = {
        "neighbor_pairs": (positions, CUTOFF, *rows, *selection),
        "neighbor_matrix": (positions, CUTOFF, cell),
        "neighbor_matrix_padded": (positions, CUTOFF, 6, True, *rows, *selection),
        "cell_list": (positions, CUTOFF, True, *system),
        "reverse_pairs": (pairs, status),
        "system_offsets": (pairs, status, types, 2),
    }
    outcomes = torch.library.opcheck(getattr(operators, name).default, arguments[name])
    assert set(outcomes.values()) == {"SUCCESS"}
