"""What models of materials and molecules search: small boxes, water, and ragged batches."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from . import files
from .workload import Workload

WATER_TILES = {"water-3k": 1, "water-172k": 4, "water-921k": 7}
CRYSTAL_DENSITY = 0.07
DRUG_DENSITY = 0.08


def defines(name: str) -> bool:
    fixed = ("box-192", "dhfr", "silicon", *WATER_TILES)
    return name in fixed or bool(re.fullmatch(r"(materials|drugs)-\d+", name))


def named(name: str, data: Path | None) -> Workload:
    # Rounded once and for all, so that float64 calls search the same atoms.
    return _input(name, data).placed(torch.device("cpu"), torch.float32)


def as_models_call(workload: Workload) -> Workload:
    return replace(workload, full=True, shifts=True, index_dtype=torch.int64)


def _input(name: str, data: Path | None) -> Workload:
    match name.split("-"):
        case ["drugs", count]:
            return _drugs(int(count))
        case ["materials", count]:
            periodic = _materials(int(count))
        case ["box", atoms]:
            periodic = _box(int(atoms), side=12.4)
        case ["water", _]:
            periodic = files.orthorhombic_pdb(data, files.WATER, WATER_TILES[name])
        case ["dhfr"]:
            periodic = files.orthorhombic_pdb(data, files.DHFR)
        case _:
            periodic = files.periodic_xyz(data, files.SILICON)
    return replace(periodic, cutoff=6.0)


def _box(atoms: int, side: float) -> Workload:
    fractions = np.random.default_rng(0).random((atoms, 3))
    return Workload(torch.tensor(fractions * side), torch.tensor(np.eye(3) * side))


def _materials(count: int) -> Workload:
    """Triclinic crystals of 1 to 200 atoms, most of them smaller than the cutoff's sphere."""
    random = np.random.default_rng(count)
    sizes = random.lognormal(3.1, 0.8, count).clip(1, 200).astype(int)
    cells = np.empty((count, 3, 3))
    for cell, size in zip(cells, sizes, strict=True):
        cell[:] = np.eye(3) + random.uniform(-0.25, 0.25, (3, 3))
        cell *= random.uniform(0.7, 1.4, (3, 1))
        cell *= (size / CRYSTAL_DENSITY / abs(np.linalg.det(cell))) ** (1 / 3)
    crystals = [random.random((size, 3)) @ cell for cell, size in zip(cells, sizes, strict=True)]
    batch = torch.repeat_interleave(torch.tensor(sizes))
    return Workload(torch.tensor(np.concatenate(crystals)), torch.tensor(cells), batch)


def _drugs(count: int) -> Workload:
    """Molecules of 20 to 150 atoms."""
    random = np.random.default_rng(1)
    sizes = torch.tensor(random.integers(20, 150, count))
    batch = torch.repeat_interleave(sizes)
    sides = (sizes.double() / DRUG_DENSITY) ** (1 / 3)
    return Workload(torch.tensor(random.random((len(batch), 3))) * sides[batch, None], None, batch)
