"""Uniform random atoms in cubes."""

import torch

from .workload import Workload

DENSITY = 0.1


def cubes(sizes: list[int], periodic: bool, density: float = DENSITY) -> Workload:
    counts = torch.tensor(sizes)
    sides = (counts.double() / density) ** (1 / 3)
    batch = torch.repeat_interleave(counts)
    generator = torch.Generator().manual_seed(0)
    fractions = torch.rand(len(batch), 3, dtype=torch.float64, generator=generator)
    cell = (sides.view(-1, 1, 1) * torch.eye(3)).squeeze(0)
    return Workload(
        fractions * sides[batch, None],
        cell if periodic else None,
        batch if len(sizes) > 1 else None,
    )


def count(size: str) -> int:
    return int(size.replace("k", "000").replace("M", "000000"))


def named(name: str) -> Workload:
    if name == "mixed":
        return cubes([100_000] + [24] * 1000, periodic=True)
    name = {"molecules": "molecules-1024x32", "crystals": "crystals-256x24"}.get(name, name)
    family, _, size = name.partition("-")
    if family not in ("molecule", "molecules", "liquid", "crystals") or not size:
        raise ValueError(f"unknown workload {name!r}")
    systems, _, atoms = size.rpartition("x")
    return cubes([count(atoms)] * count(systems or "1"), periodic=not family.startswith("molecule"))
