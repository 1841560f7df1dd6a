"""Gives metatomic's systems the neighbour lists that a model requests."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from .._search import neighbor_pairs
from ._extras import needs

with needs("metatomic"):
    from metatensor.torch import Labels, TensorBlock
    from metatomic.torch import NeighborListOptions, System, register_autograd_neighbors

__all__ = ["add_neighbor_lists"]

SAMPLE_NAMES = ["first_atom", "second_atom", "cell_shift_a", "cell_shift_b", "cell_shift_c"]


class _Joined(NamedTuple):
    """Several systems as one batch."""

    positions: Tensor
    cell: Tensor
    pbc: Tensor
    batch: Tensor | None = None
    first_atoms: Tensor | None = None
    """For each atom, the first one of its system."""


def add_neighbor_lists(
    systems: "System | Sequence[System]",
    options: "NeighborListOptions | Iterable[NeighborListOptions]",
    length_unit: str = "angstrom",
    check_consistency: bool = False,
) -> None:
    """Adds each requested list to each system, with one search of all the systems for each list.

    Args:
        systems: On one device and of one type. Gradients reach their positions and cells.
        options: Such as `model.requested_neighbor_lists()`.
        length_unit: That of the systems, into which each cutoff is converted.
        check_consistency: Has metatomic check every vector against the system.
    """
    systems, options = _several(systems), _several(options)
    if not systems:
        return
    joined = _join(systems)
    components, properties = _constant_labels(joined.positions.device)
    for request in options:
        lists = _search(joined, request.engine_cutoff(length_unit), request.full_list)
        for system, (samples, deltas) in zip(systems, lists, strict=True):
            labels = Labels(SAMPLE_NAMES, samples, assume_unique=True)
            block = TensorBlock(deltas.unsqueeze(2), labels, [components], properties)
            # Metatomic's own node, so that each system can be differentiated without the others.
            register_autograd_neighbors(system, block, check_consistency)
            system.add_neighbor_list(request, block)


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, torch.ScriptObject) else list(given)


@functools.cache
def _constant_labels(device: torch.device) -> tuple[Labels, Labels]:
    return Labels.range("xyz", 3).to(device), Labels.range("distance", 1).to(device)


def _join(systems: Sequence[System]) -> _Joined:
    if len(systems) == 1:
        (system,) = systems
        return _Joined(system.positions.detach(), system.cell.detach(), system.pbc)
    positions = [system.positions for system in systems]
    sizes = torch.tensor([len(part) for part in positions], dtype=torch.int32)
    batch = torch.repeat_interleave(sizes)
    starts = sizes.cumsum(0, dtype=torch.int32) - sizes
    device = systems[0].device
    return _Joined(
        torch.cat(positions).detach(),
        torch.stack([system.cell for system in systems]).detach(),
        torch.stack([system.pbc for system in systems]),
        batch.to(device),
        starts.index_select(0, batch).to(device),
    )


def _search(joined: _Joined, cutoff: float, full: bool) -> Iterable[tuple[Tensor, Tensor]]:
    """Each system's rows `[i, j, *S]`, counted from its own first atom, and its deltas."""
    found = neighbor_pairs(
        joined.positions,
        cutoff,
        cell=joined.cell,
        pbc=joined.pbc,
        batch=joined.batch,
        full=full,
        shifts=True,
        index_dtype=torch.int32,
    )
    pairs, shifts = found.pairs, cast(Tensor, found.shifts)
    if joined.first_atoms is None:
        return [(torch.cat([pairs.T, shifts], 1), found.deltas)]
    samples = torch.cat([(pairs - joined.first_atoms.index_select(0, pairs[0])).T, shifts], 1)
    sizes = found.system_offsets(len(joined.cell)).diff().tolist()
    # Copies, so that keeping or saving one system does not keep the lists of all.
    parts = (map(Tensor.clone, whole.split(sizes)) for whole in (samples, found.deltas))
    return zip(*parts, strict=True)
