"""Inputs for the nearest neighbours, named `base-kK`, and for the search between two sets."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from . import models, uniform
from .workload import Workload

MATERIALS_CUTOFF = 12.0
# It covers the unit cube.
COVERING_CUTOFF = 2.0
PROBES_PER_SIDE = 48


def nearest(name: str, data: Path | None) -> Workload:
    parts = re.fullmatch(r"(.+)-k(\d+)", name)
    if parts is None:
        raise ValueError(f"expected a name such as cloud-200k-k16, got {name!r}")
    base = parts[1]
    workload = models.named(base, data) if models.defines(base) else _cloud(base)
    cutoff = MATERIALS_CUTOFF if base.startswith("materials") else workload.cutoff
    return replace(models.as_models_call(workload), cutoff=cutoff, max_neighbors=int(parts[2]))


def _cloud(name: str) -> Workload:
    family, _, size = name.partition("-")
    shape, random = (uniform.count(size), 3), np.random.default_rng(2)
    if family == "cloud":
        points = random.normal(size=shape)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        return Workload(torch.tensor(points), cutoff=0.1)
    if family not in ("uniform", "thousandfold"):
        raise ValueError(f"expected cloud, uniform or thousandfold, got {family!r}")
    points = random.random(shape)
    if family == "thousandfold":
        points[::2] = 0.3 + 0.1 * points[::2]
    return Workload(torch.tensor(points), cutoff=COVERING_CUTOFF)


def probes(name: str) -> Workload:
    """A grid of 110,592 probes over an open system, such as `molecule-21k`."""
    atoms = uniform.named(name)
    steps = torch.linspace(0, float(atoms.positions.max()), PROBES_PER_SIDE)
    return replace(
        atoms, queries=torch.cartesian_prod(steps, steps, steps), index_dtype=torch.int64
    )
