"""Real structures, from the folder that `--data` names. Only these files need be understood."""

import re
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from .workload import Unsupported, Workload

DHFR = "5dfr_solv-cube_equil.pdb"
WATER = "tip3p.pdb"
SILICON = "mlearn_si_training.xyz"


def _lines(data: Path | None, name: str) -> list[str]:
    if data is None or not (data / name).is_file():
        raise Unsupported(f"needs {name} in --data")
    return (data / name).read_text().splitlines()


def _numbers(rows: list[list[str]]) -> Tensor:
    return torch.tensor([[float(word) for word in row] for row in rows], dtype=torch.float64)


def orthorhombic_pdb(data: Path | None, name: str, tiles: int = 1) -> Workload:
    """The box, repeated `tiles` times along each axis."""
    lines = _lines(data, name)
    atoms = [line for line in lines if line.startswith(("ATOM", "HETATM"))]
    positions = _numbers([[line[30:38], line[38:46], line[46:54]] for line in atoms])
    [sides] = _numbers([line.split()[1:4] for line in lines if line.startswith("CRYST1")])
    corners = torch.cartesian_prod(*[torch.arange(tiles)] * 3) * sides
    return Workload((corners[:, None] + positions).flatten(0, 1), (sides * tiles).diag())


def periodic_xyz(data: Path | None, name: str) -> Workload:
    """All frames, as one batch."""
    lines = iter(_lines(data, name))
    sizes, lattices, atoms = [], [], []
    for count in lines:
        sizes.append(int(count))
        lattices.append(re.findall(r'Lattice="(.*?)"', next(lines))[0].split())
        atoms += [line.split()[1:4] for line in islice(lines, sizes[-1])]
    batch = torch.repeat_interleave(torch.tensor(sizes))
    return Workload(_numbers(atoms), _numbers(lattices).view(-1, 3, 3), batch)
