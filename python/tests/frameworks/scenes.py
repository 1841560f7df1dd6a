"""The structures that every framework is tried on, and the checks that they share."""

import re
import runpy

import ase.build
import pytest
import torch
from ase import Atoms
from support import ROOT

CUTOFF = 4.0
SYMBOLS = ["H", "C", "O"]


def _rattled(atoms):
    atoms.rattle(0.05, seed=len(atoms))
    return atoms


def molecule():
    return _rattled(ase.build.molecule("CH3CH2OH"))


def crystal():
    """Triclinic, smaller than the cutoff, and with atoms outside the cell."""
    cell = [[2.9, 0.1, 0.0], [0.9, 3.1, 0.2], [-0.6, 0.7, 3.4]]
    fractions = [[0.1, 0.0, -1.0], [2.5, 0.4, 0.2], [0.2, -0.4, 0.6]]
    return _rattled(Atoms("COH", scaled_positions=fractions, cell=cell, pbc=True))


def slab():
    """So thin a vacuum that a list which ignored `pbc` would reach across it."""
    atoms = ase.build.fcc111("C", (2, 2, 2), a=2.8, vacuum=1.0)
    atoms.numbers[:3] = [1, 8, 1]
    return _rattled(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc))


def no_pairs():
    return Atoms("OH", [[0, 0, 0], [6, 6, 6]], cell=[12, 12, 12], pbc=True)


FRAMES = [molecule, crystal, slab, no_pairs]


def mixed_batch():
    return [molecule(), crystal(), no_pairs(), slab(), no_pairs()]


each_frame = pytest.mark.parametrize(
    "atoms", [pytest.param(frame(), id=frame.__name__) for frame in FRAMES]
)
each_batch = pytest.mark.parametrize(
    "frames",
    [
        *(pytest.param([frame()], id=frame.__name__) for frame in FRAMES),
        pytest.param(mixed_batch(), id="mixed_batch"),
    ],
)


def properties(calculator, atoms):
    """Energy, forces and, where there is a cell, stress, from an ASE calculator."""
    atoms = atoms.copy()
    atoms.calc = calculator
    results = {"energy": float(atoms.get_potential_energy()), "forces": atoms.get_forces()}
    if atoms.pbc.any():
        results["stress"] = atoms.get_stress()
    return {name: torch.as_tensor(value, dtype=torch.float64) for name, value in results.items()}


def assert_same(ours, theirs, frames):
    """For float64. Forces must not vanish, or any two lists would agree."""
    has_pairs = any(len(atoms) > len(no_pairs()) for atoms in frames)
    assert (theirs["forces"].abs().max() > 1e-6) == has_pairs
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-11, check_device=False)


def run_docs(heading, folder):
    """Runs the Python of one section of the frameworks' page, after the page's own setup."""
    setup, *sections = (ROOT / "docs/frameworks.md").read_text().split("\n## ")
    (section,) = (text for text in sections if text.startswith(f"{heading}\n"))
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", f"{setup}\n{section}")
    assert len(blocks) > 1
    (folder / "page.py").write_text("\n".join(blocks))
    return runpy.run_path(str(folder / "page.py"))
