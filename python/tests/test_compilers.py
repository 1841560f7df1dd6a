"""One test for each cell of the table in docs/python.md."""

import os

import pytest
import torch
from support import (
    CUTOFF,
    assert_close,
    assert_right_gradients,
    capture,
    energy_of,
    exported,
    liquid,
    reference_energy,
    reloaded,
    with_gradients,
)

import tch_neighbors as tn

ATOMS, CAPACITY = 30, 300
CROWDED_PAIRS = ATOMS * (ATOMS - 1) // 2
OVERFLOW = f"required {CROWDED_PAIRS}, capacity {CAPACITY}"


class Accessing(torch.nn.Module):
    def __init__(self, capacity):
        super().__init__()
        self.capacity = capacity

    def forward(self, positions, cell):
        _, _, distances = tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=self.capacity)
        return energy_of(distances)


class Deferring(torch.nn.Module):
    def forward(self, positions, cell):
        found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, pbc=True, capacity=CAPACITY)
        (_, _, distances), status = found.defer()
        return energy_of(distances), status.tensor


class Scriptable(torch.nn.Module):
    def __init__(self, capacity, check=True):
        super().__init__()
        self.search = tn.scriptable.NeighborSearch(CUTOFF, capacity=capacity, check=check)

    def forward(self, positions, cell):
        return (self.search.cutoff - self.search(positions, cell).distances).square().sum()


class ScriptableDeferring(Scriptable):
    def forward(self, positions, cell):
        found = self.search(positions, cell)
        return (self.search.cutoff - found.distances).square().sum(), found.status


def ahead_of_time(model, example):
    package = torch._inductor.aoti_compile_and_package(exported(model, example))
    return torch._inductor.aoti_load_package(package)


COMPILERS = {
    "script": lambda model, _: torch.jit.script(model),
    "saved": lambda model, _: reloaded(torch.jit.script(model)),
    "frozen": lambda model, _: reloaded(torch.jit.freeze(torch.jit.script(model.eval()))),
    "trace": lambda model, example: reloaded(torch.jit.trace(model, example, check_trace=False)),
    "export": lambda model, example: exported(model, example).run_decompositions().module(),
    "compile": lambda model, _: torch.compile(model, fullgraph=True, dynamic=True),
    "aoti": ahead_of_time,
}
SCRIPTED = {"script", "saved", "frozen"}
SLOW = {"compile", "aoti"}
every_compiler = pytest.mark.parametrize(
    "compiler",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in COMPILERS],
)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def build(compiler, device, traceable, scriptable):
    if compiler == "aoti" and device.type == "cuda":
        from torch.utils.cpp_extension import CUDA_HOME

        if CUDA_HOME is None or not os.path.isdir(f"{CUDA_HOME}/include"):
            pytest.skip("AOTInductor needs a CUDA toolkit")
    model = scriptable if compiler in SCRIPTED else traceable
    return COMPILERS[compiler](model, liquid(ATOMS, device))


def assert_right(compiler, energy, device):
    """Often enough for TorchScript to optimise, and on several numbers of atoms."""
    for atoms in (ATOMS, 20, 25, ATOMS):
        inputs = liquid(atoms, device)
        if compiler == "aoti":
            assert_close(energy(*inputs), reference_energy(*inputs))
        else:
            assert_right_gradients(energy, *inputs)


def crowded(device, compiler=None):
    positions, cell = liquid(ATOMS, device)
    # Like the inputs of `assert_right`, so that nothing is compiled again.
    return [tensor.requires_grad_(compiler == "compile") for tensor in (positions * 0.1, cell)]


@every_compiler
def test_without_a_capacity(device, compiler):
    model = build(compiler, device, Accessing(None), Scriptable(None))
    assert_right(compiler, model, device)


@every_compiler
def test_overflow_raises_on_access(device, compiler, capfd):
    model = build(compiler, device, Accessing(CAPACITY), Scriptable(CAPACITY))
    assert_right(compiler, model, device)
    with pytest.raises(RuntimeError) as caught:
        model(*crowded(device, compiler))
    # AOTInductor prints an operator's message, and raises one of its own.
    assert OVERFLOW in str(caught.value) + (capfd.readouterr().err if compiler == "aoti" else "")


@every_compiler
def test_deferred_overflow_gives_nan_and_a_status(device, compiler):
    model = build(compiler, device, Deferring(), ScriptableDeferring(CAPACITY, check=False))
    assert_right(compiler, lambda *inputs: model(*inputs)[0], device)
    energy, status = model(*crowded(device, compiler))
    assert energy.isnan()
    with pytest.raises(tn.TooManyPairs, match=OVERFLOW):
        tn.NeighborStatus(status).check()


@pytest.mark.slow
def test_reduce_overhead(cuda):
    from torch._dynamo.utils import counters

    def energy(positions, cell):
        found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=CAPACITY)
        return energy_of(found.distances), found.status.tensor

    skips = counters["inductor"]["cudagraph_skips"]
    model = torch.compile(energy, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        assert_right_gradients(lambda *inputs: model(*inputs)[0], *liquid(ATOMS, cuda))
    assert counters["inductor"]["cudagraph_skips"] == skips
    torch.compiler.cudagraph_mark_step_begin()
    value, status = model(*crowded(cuda, "compile"))
    assert value.isnan()
    with pytest.raises(tn.TooManyPairs, match=OVERFLOW):
        tn.NeighborStatus(status).check()


@pytest.mark.slow
def test_reduce_overhead_without_a_capacity_or_gradients(cuda):
    model = torch.compile(Accessing(None), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        positions, cell = liquid(ATOMS, cuda)
        assert_close(model(positions, cell), reference_energy(positions, cell))


def test_a_cuda_graph_holds_forward_and_backward(cuda):
    positions, cell = liquid(ATOMS, cuda)
    statuses = []

    def energy(positions, cell):
        found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=CAPACITY)
        statuses.append(found.status)
        return energy_of(found.distances)

    graph, results = capture(lambda: with_gradients(energy, positions, cell))
    positions.copy_(liquid(ATOMS, cuda)[0])
    graph.replay()
    assert_close(results, with_gradients(reference_energy, positions, cell))
    positions.mul_(0.1)
    graph.replay()
    assert all(result.isnan().all() for result in results)
    with pytest.raises(tn.TooManyPairs, match=OVERFLOW):
        statuses[-1].check()


def checks_by_itself(positions, cell):
    (_, _, distances), status = tn.neighbor_pairs(positions, CUTOFF, cell=cell, capacity=1).defer()
    status.check()
    return distances.nan_to_num()


def test_a_plain_check_breaks_the_graph_or_is_refused(device):
    inputs = liquid(ATOMS, device)
    with pytest.raises(tn.TooManyPairs):
        torch.compile(checks_by_itself, backend="aot_eager")(*inputs)
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(checks_by_itself, backend="aot_eager", fullgraph=True)(*inputs)
    with pytest.raises(RuntimeError, match=r"status\.checked"):
        torch.jit.trace(checks_by_itself, inputs)


def test_a_list_breaks_the_graph(device):
    neighbors = tn.NeighborList(CUTOFF, capacity=CAPACITY)

    @torch.compile(backend="aot_eager")
    def energy(positions, cell):
        return energy_of(neighbors(positions, cell=cell).distances)

    assert_right_gradients(energy, *liquid(ATOMS, device))
    with pytest.raises(RuntimeError, match=OVERFLOW):
        energy(*crowded(device, "compile"))


def test_results_and_statuses_leave_a_compiled_function(device):
    @torch.compile(backend="aot_eager", fullgraph=True)
    def search(positions, cell):
        found = tn.neighbor_pairs(
            positions, CUTOFF, cell=cell, pbc=[True] * 3, capacity=CAPACITY, shifts=True
        )
        return found, found.defer()[1]

    found, status = search(*crowded(device))
    for read in (lambda: found.shifts, status.check):
        with pytest.raises(tn.TooManyPairs, match=OVERFLOW):
            read()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["neighbor_pairs", "neighbor_pairs_padded", "checked", "pair_gradients"]
)
def test_opcheck(device, name):
    operators = torch.ops.tch_neighbors
    # One pair, because opcheck compares runs slot by slot.
    positions = torch.tensor([[0.5, 0, 0], [9.5, 1, 0]], device=device, requires_grad=True)
    cell = (torch.eye(3, device=device) * 10).requires_grad_()
    pairs, deltas, distances, status, shifts = (
        tensor.detach().requires_grad_(tensor.is_floating_point())
        for tensor in operators.neighbor_pairs(positions, CUTOFF, cell, shifts=True)
    )
    outer = [torch.ones_like(tensor, requires_grad=True) for tensor in (deltas, distances)]
    arguments = {
        "neighbor_pairs": (positions, CUTOFF, cell),
        "neighbor_pairs_padded": (positions, CUTOFF, 4, True, cell, None, None, 3, False, True),
        "checked": (distances, status),
        "pair_gradients": (*outer, pairs, deltas, distances, status, shifts, None, 2, 1),
    }
    operator, given = getattr(operators, name).default, arguments[name]
    outcomes = {}
    if name.startswith("neighbor_pairs"):
        # The one further check adds every result to the first in place, which with gradients
        # fails for any operator whose first result is an integer. torch.compile covers those.
        checks = ("test_schema", "test_autograd_registration", "test_faketensor")
        outcomes |= torch.library.opcheck(operator, given, test_utils=checks)
        given = tuple(value.detach() if torch.is_tensor(value) else value for value in given)
    outcomes |= torch.library.opcheck(operator, given)
    assert set(outcomes.values()) == {"SUCCESS"}
