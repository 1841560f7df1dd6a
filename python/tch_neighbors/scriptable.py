"""The search in plain tensors, for `torch.jit.script` and as an `nn.Module`.

TorchScript has no exception classes, so a fault is a `RuntimeError` whose text holds its numbers.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _library as _library
from ._arguments import ArrayLike, cutoff_table, number
from ._reverse import obstacle_to_reverse, reverse_slots

__all__ = [
    "CellTensors",
    "MatrixTensors",
    "NeighborList",
    "NeighborSearch",
    "Tensors",
    "cell_list",
    "neighbor_matrix",
    "neighbor_pairs",
]


class Tensors(NamedTuple):
    """The outputs of a search. `NeighborStatus(status)` watches it from outside the model."""

    pairs: Tensor
    deltas: Tensor
    distances: Tensor
    status: Tensor
    shifts: Tensor | None
    offsets: Tensor | None
    reverse: Tensor | None


class MatrixTensors(NamedTuple):
    """The outputs of `neighbor_matrix`."""

    neighbors: Tensor
    deltas: Tensor
    distances: Tensor
    status: Tensor
    shifts: Tensor | None
    counts: Tensor


class CellTensors(NamedTuple):
    """The outputs of `cell_list`."""

    order: Tensor
    starts: Tensor
    bins: Tensor
    status: Tensor
    wraps: Tensor
    grids: Tensor


def neighbor_pairs(
    positions: Tensor,
    cutoff: float,
    cell: Tensor | None = None,
    pbc: Tensor | None = None,
    batch: Tensor | None = None,
    capacity: int | None = None,
    check: bool = True,
    full: bool = False,
    shifts: bool = False,
    index_dtype: torch.dtype = torch.int64,
    sorted: bool = False,
    min_cutoff: float = 0.0,
    self_pairs: bool = False,
    max_neighbors: int | None = None,
    types: Tensor | None = None,
    type_cutoffs: Tensor | None = None,
    centers: Tensor | None = None,
    reverse: bool = False,
) -> Tensors:
    """`tch_neighbors.neighbor_pairs`, except that the call itself checks the status.

    With a capacity and `check=False` it never waits, and the model should return the status.
    `reverse` asks for the slot of each pair's mirror image.
    """
    options = (full, shifts, index_dtype, sorted, min_cutoff, self_pairs, max_neighbors)
    shared = (cell, pbc, batch, -1, *options, types, type_cutoffs, centers)
    if capacity is None:
        results = torch.ops.tch_neighbors.neighbor_pairs(positions, cutoff, *shared)
    else:
        results = torch.ops.tch_neighbors.neighbor_pairs_padded(
            positions, cutoff, capacity, check, *shared
        )
    obstacle = obstacle_to_reverse(full, sorted, max_neighbors, centers)
    return _named(results, shifts, sorted, reverse, obstacle)


def _named(
    results: list[Tensor], shifts: bool, sorted: bool, reverse: bool, obstacle: str
) -> Tensors:
    pairs, deltas, distances, status = results[0], results[1], results[2], results[3]
    return Tensors(
        pairs,
        deltas,
        distances,
        status,
        results[4] if shifts else None,
        results[-1] if sorted else None,
        reverse_slots(pairs, status, obstacle) if reverse else None,
    )


def neighbor_matrix(
    positions: Tensor,
    cutoff: float,
    cell: Tensor | None = None,
    pbc: Tensor | None = None,
    batch: Tensor | None = None,
    width: int | None = None,
    check: bool = True,
    shifts: bool = False,
    index_dtype: torch.dtype = torch.int64,
    min_cutoff: float = 0.0,
    self_pairs: bool = False,
    max_neighbors: int | None = None,
    types: Tensor | None = None,
    type_cutoffs: Tensor | None = None,
    centers: Tensor | None = None,
) -> MatrixTensors:
    """`tch_neighbors.neighbor_matrix`, except that the call itself checks the status."""
    options = (True, shifts, index_dtype, True, min_cutoff, self_pairs, max_neighbors)
    shared = (cell, pbc, batch, -1, *options, types, type_cutoffs, centers)
    if width is None:
        results = torch.ops.tch_neighbors.neighbor_matrix(positions, cutoff, *shared)
    else:
        results = torch.ops.tch_neighbors.neighbor_matrix_padded(
            positions, cutoff, width, check, *shared
        )
    shifts_if_asked = results[4] if shifts else None
    return MatrixTensors(
        results[0][1], results[1], results[2], results[3], shifts_if_asked, results[-1]
    )


def cell_list(
    positions: Tensor,
    cutoff: float,
    cell: Tensor | None = None,
    pbc: Tensor | None = None,
    batch: Tensor | None = None,
    check: bool = True,
) -> CellTensors:
    """`tch_neighbors.cell_list`, except that the call itself checks the status."""
    results = torch.ops.tch_neighbors.cell_list(positions, cutoff, check, cell, pbc, batch)
    return CellTensors(results[0], results[1], results[2], results[3], results[4], results[5])


class NeighborSearch(torch.nn.Module):
    """`scriptable.neighbor_pairs` with its options fixed."""

    capacity: int | None
    max_neighbors: int | None
    type_cutoffs: Tensor | None

    def __init__(
        self,
        cutoff: float,
        *,
        capacity: int | None = None,
        check: bool = True,
        full: bool = False,
        shifts: bool = False,
        index_dtype: torch.dtype = torch.int64,
        sorted: bool = False,
        min_cutoff: float = 0.0,
        self_pairs: bool = False,
        max_neighbors: int | None = None,
        type_cutoffs: ArrayLike = None,
        reverse: bool = False,
    ) -> None:
        super().__init__()
        self.cutoff = number("cutoff", cutoff)
        self.capacity = capacity
        self.check = check
        self.full = full
        self.shifts = shifts
        self.index_dtype = index_dtype
        self.sorted = sorted
        self.min_cutoff = number("min_cutoff", min_cutoff)
        self.self_pairs = self_pairs
        self.max_neighbors = max_neighbors
        self.reverse = reverse
        self.register_buffer("type_cutoffs", cutoff_table(type_cutoffs), persistent=False)

    def forward(
        self,
        positions: Tensor,
        cell: Tensor | None = None,
        pbc: Tensor | None = None,
        batch: Tensor | None = None,
        types: Tensor | None = None,
        centers: Tensor | None = None,
    ) -> Tensors:
        return neighbor_pairs(
            positions,
            self.cutoff,
            cell,
            pbc,
            batch,
            self.capacity,
            self.check,
            self.full,
            self.shifts,
            self.index_dtype,
            self.sorted,
            self.min_cutoff,
            self.self_pairs,
            self.max_neighbors,
            types,
            self.type_cutoffs,
            centers,
            self.reverse,
        )


class NeighborList(NeighborSearch):
    """`tch_neighbors.NeighborList` as a module for TorchScript: it finds its own capacity.

    `capacity` is the one to start with. After an overflow has been raised, the list has grown.
    """

    def __init__(self, cutoff: float, *, skin: float = 0.0, **options: Any) -> None:
        super().__init__(cutoff, **options)
        self.state = torch.classes.tch_neighbors.ListState(number("skin", skin), self.capacity)

    def forward(
        self,
        positions: Tensor,
        cell: Tensor | None = None,
        pbc: Tensor | None = None,
        batch: Tensor | None = None,
        types: Tensor | None = None,
        centers: Tensor | None = None,
    ) -> Tensors:
        layout = (self.full, self.shifts, self.index_dtype, self.sorted)
        selection = (self.min_cutoff, self.self_pairs, self.max_neighbors)
        shared = (cell, pbc, batch, -1, *layout, *selection, types, self.type_cutoffs, centers)
        results = torch.ops.tch_neighbors.list_pairs(
            positions, self.cutoff, self.state, self.check, *shared
        )
        obstacle = obstacle_to_reverse(self.full, self.sorted, self.max_neighbors, centers)
        return _named(results, self.shifts, self.sorted, self.reverse, obstacle)

    @torch.jit.export
    def rebuilds(self) -> int:
        """How often the atoms have been binned anew. With a skin on a GPU, this waits."""
        return int(self.state.rebuilds())
