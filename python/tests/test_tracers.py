"""Every tracer keeps the check, and takes a frozen list and the derivatives."""

import pickle

import pytest
import torch
from sources import Case
from support import CUTOFF, assert_right_gradients, energy_of, exported, liquid, on_x
from torch._subclasses import FakeTensorMode
from torch.func import grad, hessian, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import tch_neighbors as tn


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, positions, cell):
        return self.function(positions, cell)


def fx(**options):
    def trace(f, example):
        graph = make_fx(lambda x, h: f(x, h), **options)(*example)
        graph.graph.eliminate_dead_code()
        graph.recompile()
        return graph

    return trace


TRACERS = {
    "real": fx(),
    "fake": fx(tracing_mode="fake"),
    "symbolic": fx(tracing_mode="symbolic"),
    "pre-dispatch": fx(pre_dispatch=True),
    "compile": lambda f, _: torch.compile(f, fullgraph=True, backend="aot_eager"),
    "export": lambda f, example: exported(Module(f), example).module(),
    "strict": lambda f, example: torch.export.export(Module(f), example, strict=True).module(),
}
every_tracer = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def frozen(capacity):
    neighbors = tn.NeighborList(CUTOFF, capacity=capacity, skin=0.5)
    neighbors.freeze()
    return neighbors


@every_tracer
@pytest.mark.parametrize("source", ["call", "frozen list"])
def test_the_check_survives(device, trace, source):
    neighbors = frozen(200)

    def energy(x, h):
        if source == "call":
            return energy_of(tn.neighbor_pairs(x, CUTOFF, cell=h, capacity=200).distances)
        return energy_of(neighbors(x, cell=h).distances)

    model = trace(energy, liquid(30, device))
    positions, cell = liquid(30, device)
    assert_right_gradients(model, positions, cell)
    with pytest.raises(RuntimeError, match="required 435, capacity 200"):
        model(positions * 0.1, cell)


@pytest.mark.parametrize("tracer", ["real", "symbolic", "pre-dispatch", "export"])
def test_what_cannot_be_traced_is_refused(device, tracer):
    def checks(x, h):
        return tn.neighbor_pairs(x, CUTOFF, cell=h, capacity=200).status.check()

    neighbors = tn.NeighborList(CUTOFF)
    for f, advice in [(checks, "status.checked"), (lambda x, h: neighbors(x).count, "freeze")]:
        with pytest.raises(RuntimeError, match=advice):
            TRACERS[tracer](f, liquid(30, device))


def test_fake_tensors_have_their_shapes(device):
    mode = FakeTensorMode()
    positions = mode.from_tensor(on_x([0, 1], device))
    with mode:
        pairs, deltas, _ = tn.neighbor_pairs(positions, 2.0, capacity=4)
        assert deltas.shape == tn.pair_vectors(positions, pairs)[0].shape == (4, 3)
    assert tn.neighbor_matrix(positions, 2.0, width=5).neighbors.shape == (2, 5)


def test_other_modes_get_the_typed_error(device):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False), device, pytest.raises(tn.TooManyPairs):
        tuple(tn.neighbor_pairs(on_x([0, 1, 2], device), 5.0, capacity=1))


def test_a_compiled_list_follows_its_frozen_capacity(device):
    neighbors, positions = frozen(None), on_x([0, 1, 2], device)
    slots = len(neighbors(positions).distances)
    for loop in (neighbors, pickle.loads(pickle.dumps(neighbors))):
        model = torch.compile(lambda x, f=loop: f(x).distances, fullgraph=True, backend="aot_eager")
        assert len(model(positions)) == slots
        loop.reserve(500)
        assert len(model(positions)) == loop.capacity > 500


@pytest.mark.parametrize("tracer", ["real", "symbolic", "compile"])
@pytest.mark.parametrize("source", ["padded", "padded matrix"])
def test_transforms_can_be_traced(device, tracer, source):
    case = Case(source, device)
    for transform in (grad, hessian):
        model = TRACERS[tracer](transform(case.ours), case.inputs)
        assert_close(model(*case.inputs), transform(case.plain)(*case.inputs))


@pytest.mark.parametrize("tracer", ["real", "fake", "compile"])
def test_a_traced_vmap_checks_every_replica(device, tracer):
    def distances(x, h):
        return tn.neighbor_pairs(x, 1.5, cell=h, capacity=2).distances

    fine, cell = on_x([0, 1, 2], device).repeat(3, 1, 1), torch.eye(3, device=device) * 9
    model = TRACERS[tracer](vmap(distances, (0, None)), (fine, cell))
    assert model(fine, cell).tolist() == [[1, 1]] * 3
    for replica in range(3):
        crowded = fine.clone()
        crowded[replica] /= 2
        with pytest.raises(RuntimeError, match="required 3"):
            model(crowded, cell)


@pytest.mark.parametrize("tracer", ["symbolic", "compile", "export"])
def test_pair_vectors_can_be_traced(device, tracer):
    def ring(x, h):
        atoms = torch.arange(x.shape[0], device=x.device)
        pairs = torch.stack([atoms, atoms.roll(1)])
        return tn.pair_vectors(x, pairs, torch.ones_like(x).detach(), h)[1].sum()

    model, inputs = TRACERS[tracer](ring, liquid(5, device)), liquid(7, device)
    inputs = [tensor.requires_grad_() for tensor in inputs]
    assert_close(*(torch.autograd.grad(f(*inputs), inputs) for f in (model, ring)))
