"""Against `ase.neighborlist`."""

import inspect

import ase.neighborlist as theirs
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.morse import MorsePotential
from scenes import CUTOFF, assert_same, crystal, each_frame, molecule, properties, run_docs

import tch_neighbors as tn
from tch_neighbors.integrations import ase as ours

CUTOFFS = {
    "number": lambda atoms: CUTOFF,
    "integer": lambda atoms: 3,
    "float32": lambda atoms: np.float32(2.5),
    "zero": lambda atoms: 0.0,
    "radii": lambda atoms: theirs.natural_cutoffs(atoms, mult=2.5),
    "some radii zero": lambda atoms: np.arange(len(atoms)) % 3 * 1.1,
    "all radii zero": lambda atoms: [0] * len(atoms),
    "symbols": lambda atoms: {("H", "C"): 2.5, ("C", "C"): 3.5, ("Au", "H"): 5.0},
    "numbers": lambda atoms: {(1, 1): 3.2, (8, np.int64(6)): 2.4, ("O", 1): 3.0},
    "last entry wins": lambda atoms: {("C", "H"): 3.9, (1, 6): 2.0, (6, 6): -1.0},
    "absent elements": lambda atoms: {("Au", "Au"): 3.0},
}


def assert_same_list(found, expected):
    """Of "ijSdD". ASE orders by `i` alone, and ours are in `(i, j, S)` order."""
    i, j, S = expected[:3]
    order = np.lexsort((*S.T[::-1], j, i))
    for column, reference in zip(found, expected, strict=True):
        np.testing.assert_allclose(column, reference[order], atol=1e-12, strict=True)


@each_frame
def test_a_calculator_gives_the_same(atoms):
    options = {"r0": 1.5, "rho0": 2.0}
    found = properties(MorsePotential(neighbor_list=ours.neighbor_list, **options), atoms)
    assert_same(found, properties(MorsePotential(**options), atoms), [atoms])


@each_frame
@pytest.mark.parametrize("form", CUTOFFS)
@pytest.mark.parametrize("self_interaction", [False, True])
def test_every_form_of_cutoff(atoms, form, self_interaction):
    arguments = ("ijSdD", atoms, CUTOFFS[form](atoms), self_interaction)
    assert_same_list(ours.neighbor_list(*arguments), theirs.neighbor_list(*arguments))


@pytest.mark.parametrize("cutoff", [2.0, [], {(1, 1): 2.0}])
def test_no_atoms(cutoff):
    arguments = ("ijSdD", Atoms(), cutoff)
    assert_same_list(ours.neighbor_list(*arguments), theirs.neighbor_list(*arguments))


def test_a_missing_lattice_vector_is_completed_as_in_ase():
    arguments = ("ijSdD", Atoms("H", cell=[2, 2, 0], pbc=True), 2.5)
    assert_same_list(ours.neighbor_list(*arguments), theirs.neighbor_list(*arguments))


def test_an_infinite_cutoff_pairs_all_atoms_of_a_molecule():
    assert len(ours.neighbor_list("i", molecule(), np.inf)) == 9 * 8


@pytest.mark.parametrize("scaled", [False, True])
def test_the_primitive_form(scaled):
    atoms = crystal()
    positions = atoms.get_scaled_positions(wrap=False) if scaled else atoms.positions
    arguments = ("ijSdD", [1, 0, 1], atoms.cell, positions, {(6, 8): 4.5}, atoms.numbers)
    expected = theirs.primitive_neighbor_list(*arguments, use_scaled_positions=scaled)
    assert len(expected[0]) > 0
    assert_same_list(
        ours.primitive_neighbor_list(*arguments, use_scaled_positions=scaled), expected
    )


def test_positions_may_be_a_list_of_integers():
    points = [(0, 0, 0), (0, 0, 2)]
    assert ours.primitive_neighbor_list("d", [False] * 3, np.eye(3), points, 3).tolist() == [2, 2]


def test_quantities_come_as_asked():
    j, d, i = ours.neighbor_list("jdi", molecule(), 1.2)
    assert np.array_equal(ours.neighbor_list("i", molecule(), 1.2), i)
    np.testing.assert_allclose(d, molecule().get_all_distances()[i, j])


@pytest.mark.parametrize("name", ours.__all__)
def test_the_arguments_are_ases(name):
    def arguments(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    assert arguments(ours) == arguments(theirs)


def test_wrong_input_is_named():
    atoms = molecule()
    with pytest.raises(ValueError, match="quantities: "):
        ours.neighbor_list("ix", atoms, 2.0)
    with pytest.raises(ValueError, match="radii: "):
        ours.neighbor_list("i", atoms, [1.0, 1.0])
    with pytest.raises(ValueError, match="cutoff: "):
        ours.neighbor_list("i", atoms, np.nan)
    with pytest.raises(ValueError, match="numbers: "):
        ours.primitive_neighbor_list("i", atoms.pbc, atoms.cell, atoms.positions, {(1, 1): 2.0})
    atoms.positions[4, 1] = np.nan
    with pytest.raises(tn.NonFinitePosition, match="4"):
        ours.neighbor_list("i", atoms, 2.0)


def test_the_docs(tmp_path):
    run_docs("ASE", tmp_path)
