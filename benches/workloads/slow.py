"""Legal layouts that defeat a careless search, and ordinary inputs to hold them against."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch

from . import uniform
from .workload import Workload

CUTOFF = Workload.cutoff
# The search's bins are slightly wider than the cutoff.
BIN_WIDTH = CUTOFF * (1 + 2**-12)


def _sphere(radius: float) -> float:
    return 4 / 3 * math.pi * radius**3


def _images() -> Workload:
    """One atom with 500,000 images: one long row to sort."""
    side = (_sphere(CUTOFF) / 500_000) ** (1 / 3)
    return Workload(torch.zeros(1, 3), torch.eye(3) * side, full=True, sorted=True)


def _batch_gaps() -> Workload:
    """One-atom crystals whose batch indices share their low 16 bits."""
    batch = torch.arange(32_768) << 16
    return Workload(torch.zeros(len(batch), 3), torch.eye(3) * 0.8 * CUTOFF, batch)


def _one_center() -> Workload:
    """One centre with 200,000 neighbours: one long row, of different atoms."""
    atoms = 200_001
    positions = uniform.cubes([atoms], periodic=False, density=atoms / CUTOFF**3).positions
    positions[0] = CUTOFF / 2
    return Workload(positions, centers=torch.arange(atoms) == 0, full=True, sorted=True)


def _far_dimers() -> Workload:
    """Dimers whose bins share their low 15 bits. Float32 could not place them."""
    atoms = torch.arange(32_768, dtype=torch.float64)
    x, y = (atoms // 2 * 2**15 + 0.5) * BIN_WIDTH, atoms % 2 * CUTOFF / 2
    return Workload(torch.stack([x, y, torch.zeros_like(x)], dim=1), dtype=torch.float64)


def _cluster() -> Workload:
    """A drop in a periodic box that is far too long for bins of one cutoff."""
    return replace(uniform.cubes([100_000], periodic=False), cell=torch.eye(3) * 1e9)


def _nearest_images() -> Workload:
    """The 12 nearest of 8 atoms, under a cutoff that spans 100,000 images."""
    crystal = uniform.cubes([8], periodic=True, density=8 * 100_000 / _sphere(CUTOFF))
    return replace(crystal, full=True, max_neighbors=12)


def _nearest_covered(atoms: int, nearest: int) -> Workload:
    """Every atom is within the cutoff of every other."""
    drop = uniform.cubes([atoms], periodic=False, density=atoms / (CUTOFF / 2) ** 3)
    return replace(drop, full=True, max_neighbors=nearest)


_INPUTS: dict[str, Callable[[], Workload]] = {
    "images": _images,
    "batch-gaps": _batch_gaps,
    "one-center": _one_center,
    "far-dimers": _far_dimers,
    "cluster": _cluster,
    "nearest-images": _nearest_images,
    "nearest-512": lambda: _nearest_covered(4096, 512),
    "nearest-covered": lambda: _nearest_covered(100_000, 12),
}


def named(name: str) -> Workload:
    if name not in _INPUTS:
        raise ValueError(f"expected one of {', '.join(_INPUTS)}, got {name!r}")
    return _INPUTS[name]()


def ordinary(slow: Workload, pairs: int) -> Workload:
    """The same call on a uniform periodic cube with as many atoms, and about as many pairs.

    Where so few atoms cannot have so many pairs at the usual density, it has more atoms.
    """
    reach = _sphere(slow.cutoff) / (1 if slow.full else 2)
    atoms = max(len(slow.positions), round(pairs / reach / uniform.DENSITY))
    cube = uniform.cubes([atoms], periodic=True, density=pairs / reach / atoms)
    twin = replace(slow, positions=cube.positions, cell=cube.cell, batch=None, centers=None)
    return twin.placed(slow.device, slow.dtype)
