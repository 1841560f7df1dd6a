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
