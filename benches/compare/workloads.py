"""The inputs, named as in the Rust benchmark: a base such as `liquid-10k`, then any `+change`s.

Unless its name says otherwise, each is float32 with cutoff 5, a half list, int32 indices and room
for 5% more pairs, on uniform random atoms at density 0.1.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

DENSITY = 0.1
DHFR_FILE = "5dfr_solv-cube_equil.pdb"
KNOWN_PAIRS = {"dhfr": 597_116}

SHEAR = torch.tensor([[1, 0, 0], [0.3, 1, 0], [-0.2, 0.4, 1]], dtype=torch.float64)
SAME_LATTICE = torch.tensor([[1, 0, 0], [5, 1, 0], [-3, 7, 1]], dtype=torch.float64)


@dataclass(frozen=True)
class Workload:
    positions: Tensor
    cell: Tensor | None = None
    batch: Tensor | None = None
    cutoff: float = 5.0
    dtype: torch.dtype = torch.float32
    index_dtype: torch.dtype = torch.int32
    full: bool = False
    sorted: bool = False
    shifts: bool = False
    exact: bool = False
    backward: bool = False

    def placed(self, device: torch.device, dtype: torch.dtype) -> "Workload":
        return replace(
            self,
            positions=self.positions.to(device, dtype),
            cell=None if self.cell is None else self.cell.to(device, dtype),
            batch=None if self.batch is None else self.batch.to(device),
            dtype=dtype,
        )


def named(name: str, data: Path, device: torch.device) -> Workload:
    base, *changes = name.split("+")
    workload = _base(base, data)
    for change in changes:
        workload = _changed(workload, change)
    return workload.placed(device, workload.dtype)


def _base(name: str, data: Path) -> Workload:
    if name == "dhfr":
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
        case "full":
            return replace(workload, full=True)
        case "sorted":
            return replace(workload, sorted=True)
        case "shifts":
            return replace(workload, shifts=True)
        case "exact":
            return replace(workload, exact=True)
        case "backward":
            return replace(workload, backward=True)
        case "f64":
            return replace(workload, dtype=torch.float64)
        case "int64":
            return replace(workload, index_dtype=torch.int64)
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
    raise ValueError(f"the change {change!r} is unknown, or needs a cell")
