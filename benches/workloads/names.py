"""The grammar: a base such as `liquid-10k`, then any `+change`s.

Unless its name says otherwise, each is float32 with cutoff 5, a half list, int32 indices and room
for 5% more pairs, on uniform random atoms at density 0.1.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from .workload import Unsupported, Workload

DENSITY = 0.1
DHFR_FILE = "5dfr_solv-cube_equil.pdb"
KNOWN_PAIRS = {"dhfr": 597_116}

SHEAR = torch.tensor([[1, 0, 0], [0.3, 1, 0], [-0.2, 0.4, 1]], dtype=torch.float64)
SAME_LATTICE = torch.tensor([[1, 0, 0], [5, 1, 0], [-3, 7, 1]], dtype=torch.float64)

OPTION_CHANGES: dict[str, dict[str, Any]] = {
    **{flag: {flag: True} for flag in ("full", "sorted", "shifts", "exact", "backward")},
    "f64": {"dtype": torch.float64},
    "int64": {"index_dtype": torch.int64},
    "cells": {"algorithm": "CellList"},
    "allpairs": {"algorithm": "AllPairs"},
}


def named(name: str, data: Path | None, device: torch.device) -> Workload:
    base, *changes = name.split("+")
    workload = _base(base, data)
    for change in changes:
        workload = _changed(workload, change)
    return workload.placed(device, workload.dtype)


def _base(name: str, data: Path | None) -> Workload:
    if name == "dhfr":
        if data is None or not (data / DHFR_FILE).is_file():
            raise Unsupported(f"needs {DHFR_FILE} in --data")
        return _read_orthorhombic_pdb(data / DHFR_FILE)
    if name == "mixed":
        return _random([100_000] + [24] * 1000, periodic=True)
    name = {"molecules": "molecules-1024x32", "crystals": "crystals-256x24"}.get(name, name)
    family, _, size = name.partition("-")
    if family not in ("molecule", "molecules", "liquid", "crystals") or not size:
        raise ValueError(f"unknown workload {name!r}")
    systems, _, atoms = size.replace("k", "000").replace("M", "000000").rpartition("x")
    return _random([int(atoms)] * int(systems or 1), periodic=not family.startswith("molecule"))


def _random(sizes: list[int], periodic: bool) -> Workload:
    counts = torch.tensor(sizes)
    sides = (counts.double() / DENSITY) ** (1 / 3)
    batch = torch.repeat_interleave(counts)
    generator = torch.Generator().manual_seed(0)
    fractions = torch.rand(len(batch), 3, dtype=torch.float64, generator=generator)
    cell = (sides.view(-1, 1, 1) * torch.eye(3)).squeeze(0)
    return Workload(
        fractions * sides[batch, None],
        cell if periodic else None,
        batch if len(sizes) > 1 else None,
    )


def _read_orthorhombic_pdb(file: Path) -> Workload:
    lines = file.read_text().splitlines()
    atoms = [line for line in lines if line.startswith(("ATOM", "HETATM"))]
    positions = [[float(line[start : start + 8]) for start in (30, 38, 46)] for line in atoms]
    [box] = [line for line in lines if line.startswith("CRYST1")]
    sides = torch.tensor([float(word) for word in box.split()[1:4]], dtype=torch.float64)
    return Workload(torch.tensor(positions, dtype=torch.float64), sides.diag())


def _changed(workload: Workload, change: str) -> Workload:
    positions, cell = workload.positions, workload.cell
    match change:
        case _ if change in OPTION_CHANGES:
            return replace(workload, **OPTION_CHANGES[change])
        case "triclinic" if cell is not None:
            return replace(workload, positions=positions @ SHEAR, cell=SHEAR @ cell)
        case "unreduced" if cell is not None:
            return replace(workload, cell=SAME_LATTICE @ cell)
        case "vacuum":
            return replace(workload, cell=torch.eye(3) * 1e4)
        case "stray":
            moved = positions.index_fill(0, torch.tensor(0), 1e6)
            return replace(workload, positions=moved, cell=None)
        case _ if change.startswith("cutoff"):
            return replace(workload, cutoff=float(change.removeprefix("cutoff")))
        case _ if change.startswith("nearest"):
            return replace(workload, full=True, max_neighbors=int(change.removeprefix("nearest")))
    raise ValueError(f"the change {change!r} is unknown, or needs a cell")
