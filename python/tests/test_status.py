"""Faults in the data: typed, raised on access, and never unseen."""

import math
import pickle
import threading
import time

import pytest
import torch
from support import capture, on_x, python

import tch_neighbors as tn


def overflow(device):
    return tn.neighbor_pairs(on_x([0, 1, 2], device), 5, capacity=2, full=True, shifts=True)


def test_every_access_raises(device):
    found = overflow(device)
    for name in ["pairs", "deltas", "distances", "shifts", "count", "mask"] * 2:
        with pytest.raises(tn.TooManyPairs) as caught:
            getattr(found, name)
        assert (caught.value.required, caught.value.capacity) == (6, 2)
    with pytest.raises(tn.TooManyPairs, match="required 6"):
        tuple(found)
    assert tn.neighbor_pairs(on_x([0, 1], device), 5, capacity=2).count == 1


def test_deferring_gives_nan_and_the_status(device):
    (_, deltas, distances), status = overflow(device).defer()
    assert deltas.isnan().all() and distances.isnan().all()
    outputs, other = overflow(device).defer_all()
    assert outputs.mask.all() and outputs.shifts.shape == (2, 3)
    for read in (status.check, status.poll, other.check, lambda: other.checked(deltas)):
        with pytest.raises(tn.TooManyPairs):
            read()


@pytest.mark.parametrize("capacity", [None, 9])
@pytest.mark.parametrize(
    ("xs", "system", "error", "fields"),
    [
        ([0, math.nan], {}, tn.NonFinitePosition, {"atom": 1}),
        ([0], {"cell": torch.zeros(3, 3)}, tn.InvalidCell, {"system": 0}),
        ([0, 1, 9, 9], {"batch": torch.tensor([0, 1, 0, 1])}, tn.InvalidBatch, {"atom": 2}),
        ([0], {"cell": torch.eye(3) * 1e-9}, tn.LimitExceeded, {"limit": "images", "system": 0}),
    ],
)
def test_faults_are_typed(device, capacity, xs, system, error, fields):
    system = {name: tensor.to(device) for name, tensor in system.items()}
    with pytest.raises(error) as caught:
        tuple(tn.neighbor_pairs(on_x(xs, device), 2, capacity=capacity, **system))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, tn.NeighborError) and isinstance(copy, RuntimeError)
    assert (type(copy), str(copy), vars(copy)) == (error, str(caught.value), fields)


def test_a_copy_of_a_status_can_be_polled(device):
    original = overflow(device).status
    status = tn.NeighborStatus(original.tensor.clone())
    with pytest.raises(tn.TooManyPairs):
        deadline = time.monotonic() + 10
        while not status.poll() and time.monotonic() < deadline:
            pass
    status.tensor.zero_()
    assert status.check() is None


def test_an_unread_failure_warns_at_a_later_call(device):
    overflow(device).defer()[0][2].cpu()
    with pytest.warns(RuntimeWarning, match="never read.*required 6"):
        for _ in range(20):
            tn.neighbor_pairs(on_x([0], device), 1)


@pytest.mark.slow
def test_an_unread_failure_warns_once_at_exit(device):
    search = f"tn.neighbor_pairs(torch.zeros(3, 3, device='{device}'), 1, capacity=2)"
    _, stderr = python("-c", f"import torch, tch_neighbors as tn; kept = {search}")
    assert "RuntimeWarning: tch-neighbors" in stderr and stderr.count("required 3") == 1


def test_only_checking_waits_and_it_releases_the_gil(cuda):
    positions = on_x([0, 1], cuda)
    # Loading a kernel for the first time waits for the GPU.
    tn.neighbor_pairs(positions, 2, capacity=2).status.check()
    torch.cuda._sleep(1_000_000_000)
    _, status = tn.neighbor_pairs(positions, 2, capacity=2).defer()
    assert not status.poll()
    waiter, turns = threading.Thread(target=status.check), 0
    waiter.start()
    while waiter.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 20 and status.poll()


def test_a_captured_status_is_sticky(cuda):
    positions, cell = on_x([0], cuda), torch.eye(3, device=cuda) * 4

    def search():
        return tn.neighbor_pairs(positions, 4.5, cell=cell, capacity=20, full=True)

    graph, found = capture(search)
    assert not found.status.poll()
    with pytest.raises(tn.NotReplayed):
        found.status.check()
    graph.replay()
    assert found.count == 6
    for side in (2, 4):
        cell.fill_diagonal_(side)
        graph.replay()
        with pytest.raises(tn.TooManyPairs, match="required 56"):
            tuple(found)
    found.status.reset()
    graph.replay()
    assert found.count == 6


def test_capturing_without_a_capacity_is_refused(cuda):
    positions = on_x([0, 1], cuda)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        moved = positions + 1
        with pytest.raises(tn.SizeUnknownInCapture, match="give a capacity"):
            tn.neighbor_pairs(moved, 2)
    assert tn.neighbor_pairs(positions, 2).count == 1


def test_only_a_tensor_can_be_watched():
    with pytest.raises(TypeError, match="tensor: expected"):
        tn.NeighborStatus(None)


def fine(device):
    return tn.neighbor_pairs(on_x([0, 1], device), 5, capacity=2)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "overwrite",
    [
        lambda own, failed: own.copy_(failed),
        lambda own, failed: own[:3].copy_(failed[:3]),
        lambda own, failed: torch.maximum(own, failed, out=own),
    ],
)
def test_an_overwritten_status_never_checks_as_fine(device, mode, overwrite):
    with mode():
        status = fine(device).status
        status.check()
        overwrite(status.tensor, overflow(device).status.tensor)
        for watcher in (status, tn.NeighborStatus(status.tensor.detach())):
            with pytest.raises(tn.TooManyPairs, match="required 6"):
                watcher.check()
        with pytest.raises(tn.TooManyPairs):
            any(status.poll() for _ in range(10**6))


def test_wiping_a_status_hides_no_failure(device):
    found = overflow(device)
    found.status.tensor.zero_()
    with pytest.raises(tn.TooManyPairs):
        tuple(found)


@pytest.mark.parametrize("dtype", [torch.int32, torch.float64])
def test_a_status_of_another_type_is_refused(device, dtype):
    found = overflow(device)
    status = found.status.tensor.to(dtype)
    with pytest.raises(TypeError, match="status: expected int64"):
        tn.NeighborStatus(status).check()
    with pytest.raises(TypeError, match="status: expected int64"):
        torch.ops.tch_neighbors.reverse_pairs(found.defer()[0][0], status)


@pytest.mark.slow
def test_the_compiled_maximum_of_statuses_holds_the_fault(device):
    from torch._inductor.utils import run_and_get_code

    @torch.compile(fullgraph=True)
    def both(positions):
        first, second = (tn.neighbor_pairs(positions, 5, capacity=slots) for slots in (9, 2))
        return torch.maximum(first.status.tensor, second.status.tensor)

    with torch._inductor.config.patch(fx_graph_cache=False):
        status, code = run_and_get_code(both, on_x([0, 1, 2], device))
    # On the CPU the contents are read in any case, so only this shows what a GPU relies on.
    assert "# reuse" not in code[0]
    with pytest.raises(tn.TooManyPairs, match="required 3"):
        tn.NeighborStatus(status).check()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_returned_status_is_checked_without_waiting_for_the_stream(cuda, mode):
    search = torch.jit.script(tn.scriptable.NeighborSearch(2.0, capacity=2, check=False))
    with mode():
        status = search(on_x([0, 1], cuda)).status
        torch.cuda._sleep(1_000_000_000)
        tn.NeighborStatus(status).check()
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


def test_a_meta_status_checks_no_real_value():
    with pytest.raises(ValueError, match=r"status: .*meta"):
        torch.ops.tch_neighbors.checked(torch.ones(1), fine("cpu").status.tensor.to("meta"))
