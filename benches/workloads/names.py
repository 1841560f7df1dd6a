"""The grammar `[kind:]base[+change...]`, as in `liquid-1M+full` or `model:dhfr+f64`.

The kind says what is measured. Without one, a workload is float32 with cutoff 5, a half list,
int32 indices and room for 5% more pairs. Models ask for a full list with int64 indices and shifts.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from . import clouds, files, models, slow, uniform
from .workload import Workload

MODEL_KINDS = ("model", "vectors", "reverse", "select", "within", "triplets", "skin", "share")
KINDS = ("search", "host", "slow", "nearest", "cross", *MODEL_KINDS)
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


def kind_of(name: str) -> str:
    kind, _, rest = name.rpartition(":")
    base = rest.partition("+")[0]
    # `dhfr` is in both families, and is the models' only with their prefix.
    return kind or ("model" if models.defines(base) and base != "dhfr" else "search")


def named(name: str, data: Path | None, device: torch.device) -> Workload:
    base, *changes = name.rpartition(":")[2].split("+")
    workload = _base(kind_of(name), base, data)
    for change in changes:
        workload = _changed(workload, change)
    return workload.placed(device, workload.dtype)


def _base(kind: str, name: str, data: Path | None) -> Workload:
    if kind not in KINDS:
        raise ValueError(f"expected one of the kinds {', '.join(KINDS)}, got {kind!r}")
    if kind == "slow":
        return slow.named(name)
    if kind == "nearest":
        return clouds.nearest(name, data)
    if kind == "cross":
        return clouds.probes(name)
    if name == "dhfr" and kind not in MODEL_KINDS:
        return files.orthorhombic_pdb(data, files.DHFR)
    if models.defines(name):
        return models.as_models_call(models.named(name, data))
    workload = uniform.named(name)
    return models.as_models_call(workload) if kind in MODEL_KINDS else workload


def _changed(workload: Workload, change: str) -> Workload:
    positions, cell = workload.positions, workload.cell
    match change:
        case _ if change in OPTION_CHANGES:
            return replace(workload, **OPTION_CHANGES[change])
        case "triclinic" if cell is not None:
            return replace(
                workload, positions=positions.double() @ SHEAR, cell=cell.double() @ SHEAR
            )
        case "unreduced" if cell is not None:
            return replace(workload, cell=SAME_LATTICE @ cell.double())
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
