"""torch.func, forward mode, batched gradients and vmap, against plain torch."""

import pytest
import torch
from sources import EVERY, REPLICABLE, Case
from support import on_x
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
from torch.testing import assert_close

import tch_neighbors as tn
from tch_neighbors import _replicas
from tch_neighbors._library import operators

pytestmark = [
    # The vmap of batched gradients lacks rules for much of torch itself.
    pytest.mark.filterwarnings("error:.*performance drop", "ignore:.*aten.*legacy vmap"),
    pytest.mark.filterwarnings("error:.*never read"),
]
BOTH = (0, 1)


@pytest.fixture(autouse=True)
def fallbacks_warn():
    torch._C._debug_only_display_vmap_fallback_warnings(True)
    yield
    torch._C._debug_only_display_vmap_fallback_warnings(False)


def directions(inputs):
    return tuple(tensor.detach().cos() for tensor in inputs)


def dual(f, *inputs):
    with forward_ad.dual_level():
        duals = map(forward_ad.make_dual, inputs, directions(inputs))
        return tuple(forward_ad.unpack_dual(f(*duals)))


def batched_gradients(f, *inputs):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    weights = inputs[0].new_tensor([1, -2, 3])
    return torch.autograd.grad(f(*leaves), leaves, weights, is_grads_batched=True)


def vectorized_hessian(strategy):
    return lambda f, *x: functional.hessian(f, x, vectorize=True, outer_jacobian_strategy=strategy)


TRANSFORMS = {
    "grad": lambda f, *x: grad(f, BOTH)(*x),
    "cell alone": lambda f, *x: (grad(f, 1)(*x), jacfwd(f, 1)(*x)),
    "vjp": lambda f, *x: vjp(f, *x)[1](x[0].new_tensor(2)),
    "jvp": lambda f, *x: jvp(f, x, directions(x)),
    "dual": dual,
    "hessian": lambda f, *x: hessian(f, BOTH)(*x),
    "mixed": lambda f, *x: (jacrev(grad(f, 0), 1)(*x), jacfwd(grad(f, 1), 0)(*x)),
    "reverse twice": lambda f, *x: jacrev(jacrev(f, BOTH), BOTH)(*x),
    "forward twice": lambda f, *x: jacfwd(jacfwd(f, BOTH), BOTH)(*x),
    "reverse over forward": lambda f, *x: jacrev(jacfwd(f, BOTH), BOTH)(*x),
    "is_grads_batched": batched_gradients,
    "vectorized": vectorized_hessian("reverse-mode"),
    "vectorized forward": vectorized_hessian("forward-mode"),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize(("source", "batched"), EVERY)
def test_a_transform_agrees_with_plain_torch(device, transform, source, batched):
    case = Case(source, device, batched)
    assert_close(transform(case.ours, *case.inputs), transform(case.plain, *case.inputs))


@pytest.mark.parametrize("outer", [jacrev, jacfwd])
@pytest.mark.parametrize("middle", [jacrev, jacfwd])
@pytest.mark.parametrize("inner", [jacrev, jacfwd])
def test_third_derivatives(device, outer, middle, inner):
    case = Case("padded", device, batched=True)
    ours, plain = (outer(middle(inner(f), 1)) for f in (case.ours, case.plain))
    assert_close(ours(*case.inputs), plain(*case.inputs))


def test_long_lists_take_their_replicas_in_turn(device, monkeypatch):
    monkeypatch.setattr(_replicas, "MAX_JOINED_PAIRS", 0)
    case = Case("padded", device, batched=True)
    for transform in (TRANSFORMS["hessian"], TRANSFORMS["vectorized"]):
        assert_close(transform(case.ours, *case.inputs), transform(case.plain, *case.inputs))


@pytest.mark.parametrize(
    "source", ["exact", "padded", "padded matrix", "given", "nnpops", "within"]
)
def test_gradcheck_with_every_option(device, source):
    case = Case(source, device, batched=source in ("padded", "given"))
    inputs = [tensor.requires_grad_() for tensor in case.inputs]
    # NNPOps' box has to stay lower-triangular.
    f = (lambda x, h: case.ours(x, h.tril())) if source == "nnpops" else case.vectors
    shared = {"check_batched_grad": True, "nondet_tol": 1e-10, "fast_mode": True}
    assert gradcheck(f, inputs, check_forward_ad=True, check_batched_forward_grad=True, **shared)
    assert gradgradcheck(f, inputs, check_fwd_over_rev=True, **shared)


def test_the_derivative_operators_are_right_in_each_argument(device):
    positions, cell = Case("given", device).inputs
    pairs, *floats, status, shifts = operators.neighbor_pairs(positions, 3.0, cell, shifts=True)

    def gradients(inner, outer, *vectors):
        return operators.pair_gradients(inner, outer, pairs, *vectors, status, shifts, None, 4, 1)

    def tangents(x, h, outer, *vectors):
        point = (pairs, *vectors, status, shifts, None, 4)
        return tuple(operators.pair_tangents(x, h, outer, *point, 15))

    motion = (positions, cell[None], floats[1].cos())
    for f, given in [(gradients, directions(floats)), (tangents, motion)]:
        inputs = [tensor.detach().requires_grad_() for tensor in (*given, *floats)]
        assert gradcheck(f, inputs, check_forward_ad=True, nondet_tol=1e-10, fast_mode=True)


def replicas_of(tensor, count=3):
    return torch.stack([tensor * (1 + 1e-5 * step) for step in range(count)])


@pytest.mark.parametrize("dims", [(0, None), (None, 0), (1, 0)])
@pytest.mark.parametrize(("source", "batched"), REPLICABLE)
def test_vmap_over_replicas(device, dims, source, batched):
    case = Case(source, device, batched)
    inputs = [
        tensor if dim is None else replicas_of(tensor).movedim(0, dim)
        for tensor, dim in zip(case.inputs, dims, strict=True)
    ]
    for transform in (
        lambda f: vmap(f, dims),
        lambda f: vmap(grad(f, BOTH), dims),
        lambda f: vmap(hessian(f), dims),
        lambda f: grad(lambda *x: vmap(f, dims)(*x).square().sum(), BOTH),
    ):
        assert_close(transform(case.ours)(*inputs), transform(case.plain)(*inputs))


@pytest.mark.parametrize("source", ["padded", "list", "given"])
def test_nested_vmap(device, source):
    case = Case(source, device)
    inputs = [replicas_of(tensor, 2) for tensor in case.inputs]
    ours, plain = (vmap(vmap(grad(f), (0, None)), (None, 0)) for f in (case.ours, case.plain))
    assert_close(ours(*inputs), plain(*inputs))


@pytest.mark.parametrize(("source", "name"), [("exact", "capacity"), ("exact matrix", "width")])
def test_vmap_needs_a_size(device, source, name):
    case = Case(source, device)
    with pytest.raises(ValueError, match=f"{name}: .* vmap"):
        vmap(case.ours)(*map(replicas_of, case.inputs))


def lines(device, *spacings):
    return torch.stack([on_x([0, step, 2 * step], device) for step in spacings])


def test_every_output_has_its_replicas(device):
    def outputs(x):
        found = tn.neighbor_pairs(x, 1.5, capacity=7, full=True, sorted=True, shifts=True)
        assert found.status.checked(x) is x and found.status.poll()
        extras = found.shifts, found.offsets, found.reverse, found.count, found.mask
        return *found, *extras, tn.cell_list(x, 1.5).bins

    given = lines(device, 2, 1, 0.5)
    assert_close(
        vmap(outputs)(given), tuple(map(torch.stack, zip(*map(outputs, given), strict=True)))
    )


def test_a_failed_replica_is_nan_and_the_others_are_not(device):
    def deferred(x):
        (_, _, distances), status = tn.neighbor_pairs(x, 1.5, capacity=2).defer()
        return distances.sum(), status.tensor

    gradients, statuses = vmap(grad(deferred, has_aux=True))(lines(device, 1, 0.5, 2))
    assert gradients[1].isnan().all() and gradients[::2].isfinite().all()
    with pytest.raises(tn.TooManyPairs, match="required 3"):
        tn.NeighborStatus(statuses).check()
    assert tn.NeighborStatus(statuses[::2]).check() is None


def test_a_list_grows_for_its_fullest_replica(device):
    neighbors = tn.NeighborList(1.5, capacity=2)
    counts = vmap(lambda x: neighbors.run(lambda found: found.count, x))(lines(device, 2, 0.5, 1))
    assert counts.tolist() == [0, 3, 2]


def leaves(result):
    return [result] if torch.is_tensor(result) else [x for part in result for x in leaves(part)]


FAILING = TRANSFORMS | {"vmap": lambda f, *x: vmap(f)(*map(replicas_of, x))}


@pytest.mark.parametrize("transform", FAILING.values(), ids=FAILING)
def test_a_failed_search_raises_its_type(device, transform):
    def energy(x, h):
        return tn.neighbor_pairs(x, 3.0, cell=h, capacity=2).distances.sum()

    with pytest.raises(tn.TooManyPairs) as caught:
        transform(energy, *Case("given", device).inputs)
    assert caught.value.capacity == 2 and not operators._unread_failures()


@pytest.mark.parametrize("transform", FAILING.values(), ids=FAILING)
def test_a_deferred_failure_gives_nan(device, transform):
    def energy(x, h):
        (_, deltas, _), status = tn.neighbor_pairs(x, 3.0, cell=h, capacity=2).defer()
        with pytest.raises(tn.TooManyPairs):
            status.check()
        return deltas.square().sum()

    results = leaves(transform(energy, *Case("given", device).inputs))
    assert all(result.isnan().all() for result in results)


def test_a_host_cell_in_every_mode(device):
    case = Case("padded", device, batched=True)
    positions, cell = case.inputs
    found = hessian(case.ours, BOTH)(positions, cell.cpu())
    assert_close(found, hessian(case.plain, BOTH)(positions, cell), check_device=False)
