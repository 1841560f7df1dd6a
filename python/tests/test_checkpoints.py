"""A `NeighborList` in a function that the backward pass runs again."""

import pytest
import torch
from support import CUTOFF, assert_close, energy_of, on_x
from torch.utils.checkpoint import checkpoint

import tch_neighbors as tn

both_kinds = pytest.mark.parametrize("reentrant", [False, True])


def line(spacing, device, atoms=62):
    return on_x([spacing * atom for atom in range(atoms)], device).requires_grad_()


def assert_right(positions):
    for x in positions:
        expected = torch.autograd.grad(energy_of(tn.neighbor_pairs(x, CUTOFF).distances), x)
        assert_close(x.grad, expected[0])


def per_slot(found):
    return (CUTOFF - found.distances).square()


@both_kinds
@pytest.mark.parametrize("scripted", [False, True])
def test_each_rerun_has_the_capacity_of_its_call(device, reentrant, scripted):
    neighbors = tn.NeighborList(CUTOFF)
    if scripted:
        neighbors = torch.jit.script(tn.scriptable.NeighborList(CUTOFF))
    positions = [line(spacing, device) for spacing in (10, 2, 2, 1.4, 2)]
    values = [
        checkpoint(lambda x: per_slot(neighbors(x)), x, use_reentrant=reentrant) for x in positions
    ]
    assert len(values[1]) < len(values[2])
    sum(value.sum() for value in values).backward()
    assert_right(positions)


@both_kinds
def test_no_list_changes_during_a_backward_pass(device, reentrant):
    neighbors = tn.NeighborList(CUTOFF)
    for spacing in (10, 2, 2, *[10] * 40):
        x = line(spacing, device)
        value = checkpoint(lambda x: per_slot(neighbors(x)), x, use_reentrant=reentrant)
        before = neighbors.capacity
        value.sum().backward()
        assert neighbors.capacity == before
        assert_right([x])


@both_kinds
def test_growth_within_one_checkpoint(device, reentrant):
    neighbors = tn.NeighborList(CUTOFF)

    def three_calls(x, y, z):
        return torch.cat(
            [per_slot(neighbors(x)), per_slot(neighbors(y)), neighbors.run(per_slot, z)]
        )

    positions = [line(2, device, 10), line(2, device, 300), line(0.4, device, 300)]
    checkpoint(three_calls, *positions, use_reentrant=reentrant).sum().backward()
    assert_right(positions)


@both_kinds
def test_overflow_has_its_type_and_the_next_try_works(device, reentrant):
    neighbors, x = tn.NeighborList(CUTOFF, capacity=5), line(2, device)

    def step():
        checkpoint(lambda x: per_slot(neighbors(x)), x, use_reentrant=reentrant).sum().backward()

    with pytest.raises(tn.TooManyPairs):
        step()
    step()
    assert_right([x])


def test_a_checkpoint_that_takes_forces(device):
    def loss(search, wrap):
        def forces(x):
            return torch.autograd.grad(per_slot(search(x)).square().sum(), x, create_graph=True)[0]

        positions = [line(spacing, device) for spacing in (10, 2, 2, 1.4, 2)]
        total = sum(wrap(forces, x).square().sum() for x in positions)
        return torch.autograd.grad(total, positions)

    found = loss(tn.NeighborList(CUTOFF), lambda f, x: checkpoint(f, x, use_reentrant=False))
    assert_close(found, loss(lambda x: tn.neighbor_pairs(x, CUTOFF), lambda f, x: f(x)))


def test_run_gives_up_in_a_backward_pass(device):
    neighbors, x = tn.NeighborList(CUTOFF, capacity=5), line(2, device)
    x.register_hook(lambda gradient: gradient + neighbors.run(per_slot, x.detach()).sum())
    with pytest.raises(tn.TooManyPairs):
        x.sum().backward()
    assert neighbors.capacity == 5
