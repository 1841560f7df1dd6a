"""A force field for water from one search, against OpenMM's Reference platform."""

from pathlib import Path

import pytest
import torch

import tch_neighbors as tn

openmm = pytest.importorskip("openmm")
app = pytest.importorskip("openmm.app")

# In nm and kJ/mol. No two atoms of the file are within rounding of either cutoff.
COULOMB_CUTOFF, LJ_CUTOFF, DIELECTRIC = 1.200_001_23, 0.800_001_23, 78.3
COULOMB_CONSTANT = 138.935_457_644_382


def plain(quantity):
    return quantity.value_in_unit_system(openmm.unit.md_unit_system)


class Water:
    """The box that comes with OpenMM, and TIP3P's parameters as OpenMM assigns them."""

    def __init__(self):
        self.pdb = app.PDBFile(str(Path(app.__file__).parent / "data" / "tip3p.pdb"))
        _, force = self.system()
        atoms = map(force.getParticleParameters, range(force.getNumParticles()))
        self.parameters = [[plain(value) for value in atom] for atom in atoms]
        exceptions = map(force.getExceptionParameters, range(force.getNumExceptions()))
        self.exclusions = [exception[:2] for exception in exceptions]
        self.molecules = [atom.residue.index for atom in self.pdb.topology.atoms()]

    def system(self):
        system = app.ForceField("tip3p.xml").createSystem(self.pdb.topology, app.CutoffPeriodic)
        (force,) = (f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
        force.setUseDispersionCorrection(False)
        force.setReactionFieldDielectric(DIELECTRIC)
        force.setForceGroup(1)
        return system, force

    def reference(self, cutoff, factors):
        """The energy and forces, with charge, sigma and epsilon times `factors`."""
        system, force = self.system()
        force.setCutoffDistance(cutoff)
        for atom, values in enumerate(self.parameters):
            force.setParticleParameters(
                atom, *(v * f for v, f in zip(values, factors, strict=True))
            )
        platform = openmm.Platform.getPlatformByName("Reference")
        context = openmm.Context(system, openmm.VerletIntegrator(1), platform)
        context.setPositions(self.pdb.positions)
        state = context.getState(getEnergy=True, getForces=True, groups={1})
        return plain(state.getPotentialEnergy()), plain(state.getForces(asNumpy=True))


@pytest.fixture(scope="module")
def water():
    water = Water()
    return water, [
        water.reference(COULOMB_CUTOFF, (1, 1, 0)),
        water.reference(LJ_CUTOFF, (0, 1, 1)),
    ]


def coulomb(found, charge):
    """With a reaction field, which is OpenMM's cut-off form. It is zero on padding."""
    (i, j), _, r = found
    curvature = (DIELECTRIC - 1) / (2 * DIELECTRIC + 1) / COULOMB_CUTOFF**3
    shape = 1 / r - 1 / COULOMB_CUTOFF + curvature * (r**2 - COULOMB_CUTOFF**2)
    return COULOMB_CONSTANT * (charge[i] * charge[j] * shape).sum()


def lennard_jones(found, sigma, epsilon):
    (i, j), _, r = found
    sixth = ((sigma[i] + sigma[j]) / 2 / r) ** 6
    return (4 * (epsilon[i] * epsilon[j]).sqrt() * (sixth**2 - sixth))[found.mask].sum()


@pytest.mark.parametrize("way", ["exclusions", "groups", "skin"])
def test_two_cutoffs_from_one_search_give_openmms_energies_and_forces(device, water, way):
    water, expected = water

    def doubles(values):
        return torch.tensor(values, dtype=torch.float64, device=device)

    positions = doubles(plain(water.pdb.positions)).requires_grad_()
    given = {"cell": doubles(plain(water.pdb.topology.getPeriodicBoxVectors()))}
    if way == "groups":
        given["groups"] = torch.tensor(water.molecules, device=device)
    else:
        given["exclusions"] = torch.tensor(water.exclusions, device=device).T
    if way == "skin":
        neighbors = tn.NeighborList(COULOMB_CUTOFF, skin=0.1)
        neighbors(positions + 0.02 * torch.rand_like(positions), **given).status.check()
        found = neighbors(positions, **given)
        assert neighbors.rebuilds == 1
    else:
        found = tn.neighbor_pairs(positions, COULOMB_CUTOFF, **given)

    charge, sigma, epsilon = doubles(water.parameters).T
    near = found.within(LJ_CUTOFF, 400_000 if way == "skin" else None)
    energies = [coulomb(found, charge), lennard_jones(near, sigma, epsilon)]
    for energy, (their_energy, their_forces) in zip(energies, expected, strict=True):
        forces = -torch.autograd.grad(energy, positions, retain_graph=True)[0]
        assert energy.item() == pytest.approx(their_energy, rel=1e-9)
        torch.testing.assert_close(forces, doubles(their_forces), rtol=1e-8, atol=1e-6)
