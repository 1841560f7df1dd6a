"""What the tests of programs outside the crate share."""

import functools
import os
import tempfile
from pathlib import Path

import pytest
import torch
from support import ROOT, liquid, python, python_blocks

import tch_neighbors as tn

FOLDER = os.environ.get("TCH_NEIGHBORS_CONSUMERS")
TORCH = Path(torch.__file__).parent

needs_consumers = [
    pytest.mark.slow,
    pytest.mark.skipif(not FOLDER, reason="consumers were not built"),
]
_packages = tempfile.TemporaryDirectory()


def weighted_spheres(positions, cell, weights):
    (i, j), _, distances = tn.neighbor_pairs(positions, 4.0, cell=cell)
    return (2 * weights[i] * weights[j] * (1 - distances / 4).square()).sum()


@functools.cache
def compile_package(device):
    """Its search has an exact size, and so fails inside the call."""
    path, weights = Path(_packages.name, f"{device.type}.pt2"), torch.ones(30, device=device)
    tn.aoti.save(tn.aoti.export_potential(weighted_spheres, *liquid(30, device), weights), path)
    return path


@functools.cache
def models_of_the_manual():
    """A folder with the two models that docs/embedding.md saves, for its Rust and C++ to load."""
    page = Path(_packages.name, "page.py")
    blocks = python_blocks(ROOT / "docs/embedding.md")
    page.write_text("\n".join([*blocks, 'tn.aoti.save(program, "potential.pt2")']))
    python(page, cwd=page.parent)
    return page.parent
