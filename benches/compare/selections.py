"""Selections that remove little or nothing, and a compact share of the centres."""

from typing import Any

import torch
from torch import Tensor

from ..workloads.workload import Workload

# Of the cutoff. It takes out about one pair in seventy.
SLIGHTLY_SHORT = 0.985


def of(workload: Workload) -> dict[str, dict[str, Any]]:
    """By column title. Every three atoms in a row count as a molecule, as in water."""
    cutoff, atoms = workload.cutoff, torch.arange(len(workload.positions), device=workload.device)
    is_first = atoms % 3 == 0
    table = [[SLIGHTLY_SHORT * cutoff, cutoff], [cutoff, cutoff]]
    return {
        "min_cutoff": {"min_cutoff": cutoff / 5},
        "types": {"types": is_first.logical_not().long(), "type_cutoffs": table},
        "radii": {"radii": torch.where(is_first, SLIGHTLY_SHORT, 1.0).double() * cutoff / 2},
        "groups": {"groups": atoms // 3},
        "exclusions": {
            "exclusions": torch.stack([atoms, atoms // 3 * 3 + (atoms + 1) % 3]).clamp(
                max=len(atoms) - 1
            )
        },
        "active": {"active": atoms % 100 != 0},
    }


def one_eighth(workload: Workload) -> Tensor:
    """The atoms that are below the median along every axis."""
    positions = workload.positions
    return (positions < positions.median(dim=0).values).all(dim=1)
