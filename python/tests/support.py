"""Inputs, a brute-force reference, and ways to capture a graph and to start a process."""

import io
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
CUTOFF = 3.0


def on_x(xs, device="cpu", dtype=torch.float32):
    return torch.tensor([[x, 0.0, 0.0] for x in xs], device=device, dtype=dtype)


def liquid(atoms, device="cpu", dtype=torch.float32, side=8.0):
    """Positions, and a triclinic cell at least twice the cutoff unless `side` is changed."""
    cell = side * torch.tensor([[1, 0, 0], [0.25, 1, 0], [-0.125, 0.375, 1]], dtype=dtype)
    return (torch.rand(atoms, 3, dtype=dtype) @ cell).to(device), cell.to(device)


def reference_distances(positions, cell, cutoff=CUTOFF):
    """Of the half list of a `liquid`, differentiable."""
    i, j = torch.triu_indices(len(positions), len(positions), 1, device=positions.device)
    shifts = positions.new_tensor(list(itertools.product(range(-2, 3), repeat=3)))
    distances = ((positions[j] - positions[i])[:, None] + shifts @ cell).norm(dim=2)
    return distances[distances < cutoff]


def reference_rows(
    positions,
    cell,
    min_cutoff=0.0,
    self_pairs=False,
    max_neighbors=None,
    types=None,
    type_cutoffs=None,
    centers=None,
    exclusions=None,
    groups=None,
    active=None,
    radii=None,
    tie_tolerance=None,
    symmetrize=None,
):
    """The full list of a `liquid` as sorted `[i, j, *S]`, after any selection."""
    positions, cell = positions.detach().cpu(), cell.detach().cpu()
    shifts = torch.tensor(list(itertools.product(range(-2, 3), repeat=3)))
    deltas = (positions - positions[:, None])[:, :, None] + shifts.to(cell) @ cell
    distances, cutoffs = deltas.norm(dim=3), CUTOFF
    if types is not None:
        cutoffs = torch.as_tensor(type_cutoffs).cpu()[types.cpu()][:, types.cpu(), None]
    listed = (distances >= min_cutoff) & (distances < cutoffs)
    if radii is not None:
        listed &= distances < (radii + radii[:, None]).cpu()[:, :, None]
    if groups is not None:
        listed &= ((groups != groups[:, None]) | (groups < 0)).cpu()[:, :, None]
    if exclusions is not None:
        first, second = torch.as_tensor(exclusions).cpu()
        listed[first, second] = listed[second, first] = False
    listed[:, :, len(shifts) // 2].fill_diagonal_(self_pairs)
    if active is not None:
        listed &= (active & active[:, None]).cpu()[:, :, None]
    if centers is not None:
        listed &= centers.cpu()[:, None, None]
    if max_neighbors is not None:
        by_distance = distances.masked_fill(~listed, torch.inf).flatten(1).argsort(stable=True)
        kept = listed & (by_distance.argsort().view_as(listed) < max_neighbors)
        if tie_tolerance is not None:
            last = distances.masked_fill(~kept, 0).amax((1, 2), keepdim=True)
            kept = listed & (distances <= last + tie_tolerance)
        mirrors = kept.transpose(0, 1).flip(2)
        listed = {None: kept, "union": kept | mirrors, "mutual": kept & mirrors}[symmetrize]
    i, j, image = listed.nonzero().T
    return torch.column_stack([i, j, shifts[image]]).tolist()


def listed_rows(found):
    """The `[i, j, *S]` of a list's slots in their order, without the padding."""
    return torch.column_stack([found.pairs.T, found.shifts])[found.distances != CUTOFF].tolist()


def matrix_rows(found):
    i, column = (found.distances != CUTOFF).nonzero().T
    return torch.column_stack([i, found.neighbors[i, column], found.shifts[i, column]]).tolist()


def energy_of(distances):
    return (CUTOFF - distances).square().sum()


def with_gradients(energy, positions, cell):
    inputs = [tensor.detach().requires_grad_() for tensor in (positions, cell)]
    value = energy(*inputs)
    return value.detach(), *torch.autograd.grad(value, inputs)


def reference_energy(positions, cell):
    return energy_of(reference_distances(positions, cell))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-3)


def assert_right_gradients(energy, positions, cell):
    expected = with_gradients(reference_energy, positions, cell)
    assert_close(with_gradients(energy, positions, cell), expected)


def rows(*columns):
    """The set of `(i, j, ...)`, from `[P]` and `[P, n]` integer arrays."""
    table = torch.column_stack([torch.as_tensor(column).long().cpu() for column in columns])
    result = set(map(tuple, table.tolist()))
    assert len(result) == len(table), "a pair is listed twice"
    return result


def capture(work):
    """Returns a CUDA graph of `work`, and what `work` returned."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(4):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


def reloaded(scripted):
    saved = io.BytesIO()
    torch.jit.save(scripted, saved)
    return torch.jit.load(io.BytesIO(saved.getvalue()))


def exported(model, example):
    """For `(positions, cell)`, with any number of atoms."""
    atoms = torch.export.Dim("atoms", min=2)
    return torch.export.export(model, example, dynamic_shapes=({0: atoms}, None))


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def python_blocks(page):
    return code_blocks(page, "python")


def execute(*command, fails=False, **options):
    """Returns stdout and stderr."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=1800, **options
    )
    assert (done.returncode != 0) == fails, done.stdout + done.stderr
    return done.stdout, done.stderr


def python(*arguments, **options):
    return execute(sys.executable, *arguments, **options)


def torchrun(script, ranks=2):
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    options = [f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1", "--rdzv-endpoint=127.0.0.1:0"]
    launcher = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-conf=is_host=1"]
    return python(*launcher, *options, script, env=os.environ | loopback)[0]
