"""The same pairs as ASE and vesin, also on the structures in the folder TCH_NEIGHBORS_DATA."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

import tch_neighbors as tn

ase_build = pytest.importorskip("ase.build")
ase_io = pytest.importorskip("ase.io")
ase_neighbors = pytest.importorskip("ase.neighborlist")
vesin = pytest.importorskip("vesin")

DATA = os.environ.get("TCH_NEIGHBORS_DATA")
FILES = (
    sorted(file for file in Path(DATA).glob("*") if file.suffix in (".xyz", ".pdb")) if DATA else []
)
# No two atoms of a file with three decimals are within rounding of this.
CUTOFF = 4.000_012_3


def in_order(i, j, shifts, deltas):
    order = np.lexsort((*shifts.T, j, i))
    return np.column_stack([i, j, shifts])[order], deltas[order]


def assert_same_pairs(atoms, device):
    positions = torch.tensor(atoms.positions, device=device)
    found = tn.neighbor_pairs(
        positions, CUTOFF, cell=atoms.cell, pbc=atoms.pbc, full=True, shifts=True
    )
    ours = in_order(*(t.cpu().numpy() for t in (*found.pairs, found.shifts, found.deltas)))
    # ASE takes half a minute for a protein in water.
    peers = [vesin.ase_neighbor_list] + [ase_neighbors.neighbor_list] * (len(atoms) < 5000)
    for peer in peers:
        theirs = in_order(*peer("ijSD", atoms, CUTOFF))
        np.testing.assert_array_equal(ours[0], theirs[0])
        np.testing.assert_allclose(ours[1], theirs[1], atol=1e-9)


def test_built_structures(device):
    slab = ase_build.fcc111("Pt", (2, 2, 3), vacuum=1.0)
    for atoms in (ase_build.bulk("Si"), slab, ase_build.molecule("C60")):
        assert_same_pairs(atoms, device)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_real_structures(device, file):
    for atoms in ase_io.read(file, "::10"):
        assert_same_pairs(atoms, device)
