"""Drop-ins for the two functions of `ase.neighborlist`. NumPy arrays go in and come out."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .._arguments import LARGEST_CUTOFF, ArrayLike
from .._search import neighbor_pairs
from ._extras import needs

with needs("ase"):
    import numpy as np
    from ase import Atoms
    from ase.data import atomic_numbers
    from numpy.typing import NDArray

__all__ = ["neighbor_list", "primitive_neighbor_list"]

ElementCutoffs: TypeAlias = Mapping[tuple[int | str, int | str], float]
Cutoff: TypeAlias = float | ElementCutoffs | ArrayLike


def neighbor_list(
    quantities: str,
    a: Atoms,
    cutoff: Cutoff,
    self_interaction: bool = False,
    max_nbins: float = 1e6,
) -> Any:
    """The full list in `(i, j, S)` order: an array for one letter, or a tuple for several.

    Args:
        quantities: Any of `i`, `j`, `d` (distances), `D` (vectors) and `S` (shifts).
        a: The structure.
        cutoff: A number, a radius for each atom, or a dict whose keys are pairs of symbols or
            atomic numbers. Elements that the dict does not pair are never neighbours.
        self_interaction: Also lists `(i, i, 0)`, unless the atom's cutoff with itself is zero.
        max_nbins: Ignored, since memory is always linear in the atoms.
    """
    cell = a.cell.complete()
    return primitive_neighbor_list(
        quantities, a.pbc, cell, a.positions, cutoff, a.numbers, self_interaction
    )


def primitive_neighbor_list(
    quantities: str,
    pbc: ArrayLike,
    cell: ArrayLike,
    positions: ArrayLike,
    cutoff: Cutoff,
    numbers: ArrayLike = None,
    self_interaction: bool = False,
    use_scaled_positions: bool = False,
    max_nbins: float = 1e6,
) -> Any:
    """`neighbor_list` without an `Atoms`. A dict of cutoffs needs the atomic `numbers`."""
    if not {*quantities} <= {*"ijdDS"}:
        raise ValueError(f"quantities: expected letters of 'ijdDS', got {quantities!r}")
    positions = np.asarray(positions, float) if len(positions) else np.empty((0, 3))
    if use_scaled_positions:
        positions = positions @ cell
    reach, selection = _selection(cutoff, numbers)
    if reach <= 0:
        # ASE finds nothing, where the search would refuse the cutoff.
        positions, reach, selection = positions[:0], 1.0, {}
    found = neighbor_pairs(
        positions,
        min(reach, LARGEST_CUTOFF),
        cell=cell,
        pbc=pbc,
        full=True,
        shifts="S" in quantities,
        sorted=True,
        self_pairs=bool(self_interaction),
        **selection,
    )
    i, j = found.pairs.numpy()
    columns = {"i": i, "j": j}
    if "d" in quantities:
        columns["d"] = found.distances.numpy()
    if "D" in quantities:
        columns["D"] = found.deltas.numpy()
    if (shifts := found.shifts) is not None:
        columns["S"] = shifts.numpy().astype(int)
    if self_interaction and selection:
        kept = (i != j) | _pairs_with_itself(**selection)[i]
        columns = {letter: column[kept] for letter, column in columns.items()}
    results = tuple(map(columns.get, quantities))
    return results[0] if len(results) == 1 else results


def _selection(cutoff: Cutoff, numbers: ArrayLike) -> tuple[float, dict[str, Any]]:
    """The longest cutoff, and the search's keywords for the shorter ones."""
    if isinstance(cutoff, Mapping):
        if numbers is None:
            raise ValueError("numbers: expected atomic numbers for a dict of cutoffs, got none")
        elements, types = np.unique(numbers, return_inverse=True)
        table = _table(cutoff, elements.tolist())
        return table.max(initial=0), {"types": types, "type_cutoffs": table}
    radii = np.asarray(cutoff, float)
    if radii.ndim == 0:
        return float(radii), {}
    return 2 * radii.max(initial=0), {"radii": radii}


def _table(cutoffs: ElementCutoffs, elements: list[int]) -> NDArray[np.float64]:
    row_of: dict[int | str, int] = {number: row for row, number in enumerate(elements)}
    table = np.zeros((len(elements), len(elements)))
    for pair, cutoff in cutoffs.items():
        a, b = (row_of.get(atomic_numbers.get(element, element)) for element in pair)
        if a is not None and b is not None:
            table[a, b] = table[b, a] = cutoff
    return table.clip(0, LARGEST_CUTOFF)


def _pairs_with_itself(
    radii: ArrayLike = None, types: ArrayLike = None, type_cutoffs: ArrayLike = None
) -> ArrayLike:
    return (type_cutoffs.diagonal()[types] if radii is None else radii) > 0
