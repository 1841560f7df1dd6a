"""For each framework, its own list and ours as calls on the same, ready-made input."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from ase import Atoms
from torch import Tensor

CUTOFF = 5.0

Call: TypeAlias = Callable[[], object]
Calls: TypeAlias = dict[str, Call]
"""By name: first the framework's lists, and last ours."""


def _each(function: Callable[[Any], object], inputs: list[Any]) -> Call:
    return lambda: [function(one) for one in inputs]


def _joined(frames: list[Atoms], device: torch.device) -> tuple[Tensor, Tensor]:
    positions = torch.cat([torch.tensor(atoms.positions) for atoms in frames])
    batch = torch.repeat_interleave(torch.tensor([len(atoms) for atoms in frames]))
    return positions.to(device, torch.float32), batch.to(device)


def ase(frames: list[Atoms], device: torch.device) -> Calls:
    from ase import neighborlist

    from tch_neighbors.integrations import ase

    return {
        name: _each(partial(module.neighbor_list, "ijS", cutoff=CUTOFF), frames)
        for name, module in [("neighbor_list", neighborlist), ("ours", ase)]
    }


def pyg(frames: list[Atoms], device: torch.device) -> Calls:
    """pyg-lib is not on PyPI, so this is what PyG's users write without it."""
    from tch_neighbors.integrations.pyg import radius_graph

    positions, batch = _joined(frames, device)

    def dense() -> Tensor:
        near = (torch.cdist(positions, positions) < CUTOFF) & (batch[:, None] == batch)
        return near.fill_diagonal_(False).nonzero().T

    return {"cdist": dense, "ours": lambda: radius_graph(positions, CUTOFF, batch, False, None)}


def nequip(frames: list[Atoms], device: torch.device) -> Calls:
    from nequip.data import AtomicDataDict, compute_neighborlist_, from_ase

    from tch_neighbors.integrations.nequip import register

    parts = [from_ase(atoms) for atoms in frames]
    data = AtomicDataDict.batched_from_list(parts) if len(parts) > 1 else parts[0]
    data = AtomicDataDict.to_(data, device)

    def call(backend: str) -> Call:
        return lambda: compute_neighborlist_(dict(data), CUTOFF, backend)

    return {"matscipy": call("matscipy"), "ours": call(register())}


def torchsim(frames: list[Atoms], device: torch.device) -> Calls:
    import torch_sim
    from torch_sim.neighbors import alchemiops_nl_cell_list, torchsim_nl

    from tch_neighbors.integrations.torchsim import neighbor_list

    state = torch_sim.io.atoms_to_state(frames, device, torch.float32)
    arguments = (state.positions, state.row_vector_cell, state.pbc, CUTOFF, state.system_idx)
    lists = {"default": torchsim_nl, "cell list": alchemiops_nl_cell_list, "ours": neighbor_list}
    return {name: partial(function, *arguments) for name, function in lists.items()}


def schnetpack(frames: list[Atoms], device: torch.device) -> Calls:
    from schnetpack.interfaces import AtomsConverter
    from schnetpack.transform import MatScipyNeighborList, VesinNeighborList

    from tch_neighbors.integrations.schnetpack import NeighborList

    inputs = [AtomsConverter(None, dtype=torch.float64)(atoms) for atoms in frames]
    inputs = [data | {"_pbc": data["_pbc"].view(3)} for data in inputs]
    lists = {"matscipy": MatScipyNeighborList, "vesin": VesinNeighborList, "ours": NeighborList}
    return {name: _each(kind(CUTOFF), inputs) for name, kind in lists.items()}


def torchani(frames: list[Atoms], device: torch.device) -> Calls:
    """A batch has no cells in TorchANI, so its crystals are clusters."""
    from torchani.neighbors import AllPairs, CellList

    from tch_neighbors.integrations.torchani import Neighborlist

    coords = _joined(frames, device)[0].view(len(frames), -1, 3).requires_grad_()
    arguments = [torch.zeros(coords.shape[:2], dtype=torch.int64, device=device), coords]
    lists = {"AllPairs": AllPairs}
    if len(frames) == 1 and frames[0].pbc.any():
        arguments += [coords.new_tensor(frames[0].cell.array), coords.new_ones(3, dtype=torch.bool)]
        lists["CellList"] = CellList
    lists["ours"] = Neighborlist
    return {name: partial(kind(), CUTOFF, *arguments) for name, kind in lists.items()}


def metatomic(frames: list[Atoms], device: torch.device) -> Calls:
    from metatomic.torch import NeighborListOptions, System, systems_to_torch
    from vesin.metatomic import NeighborList

    from tch_neighbors.integrations.metatomic import add_neighbor_lists

    options = NeighborListOptions(CUTOFF, full_list=True, strict=True)
    systems = systems_to_torch(frames, torch.float64, device, positions_requires_grad=True)
    parts = [(system.types, system.positions, system.cell, system.pbc) for system in systems]
    # With a skin, it would not search these same positions again.
    vesin = NeighborList(options, "angstrom", skin=0.0)
    return {
        "vesin": lambda: vesin.add_neighbor_list([System(*part) for part in parts]),
        "ours": lambda: add_neighbor_lists([System(*part) for part in parts], options),
    }


def mace(frames: list[Atoms], device: torch.device) -> Calls:
    from mace.data import neighborhood
    from matscipy.neighbours import neighbour_list

    from tch_neighbors.integrations.ase import primitive_neighbor_list

    def call(function: Callable[..., object], atoms: Atoms) -> object:
        neighborhood.neighbour_list = function
        return neighborhood.get_neighborhood(atoms.positions, CUTOFF, atoms.pbc, atoms.cell.array)

    lists = {"matscipy": neighbour_list, "ours": primitive_neighbor_list}
    return {name: _each(partial(call, function), frames) for name, function in lists.items()}


CONTESTS = {
    contest.__name__: contest
    for contest in (ase, pyg, nequip, torchsim, schnetpack, torchani, metatomic, mace)
}
