"""Other libraries. Each offers its methods as calls that return counts, which sum to the pairs."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..workloads.workload import Unsupported, Workload
from . import derivatives

Method = Callable[[], int | Tensor]
Adapter = Callable[[Workload, int], list[Method]]

# Above this, methods that try all pairs only waste time.
ALL_PAIRS_ATOMS = 25_000
# nvalchemi must be told the longest row. This fits every model's workload.
NVALCHEMI_WIDTH = 160


def _require_all_neighbors(workload: Workload) -> None:
    if workload.max_neighbors:
        raise Unsupported("no nearest neighbours")


def _sizes(workload: Workload) -> list[int]:
    return (
        [len(workload.positions)] if workload.batch is None else workload.batch.bincount().tolist()
    )


def _vesin_inputs(workload: Workload) -> tuple[Tensor, Tensor, Tensor]:
    """Points, box and periodic axes. It works in float64, and is not charged for the conversion."""
    if workload.batch is not None:
        raise Unsupported("no batches")
    _require_all_neighbors(workload)
    positions = workload.positions.double()
    box = positions.new_zeros(3, 3) if workload.cell is None else workload.cell.double()
    return positions, box, torch.full((3,), workload.cell is not None, device=workload.device)


def _vesin(workload: Workload, capacity: int) -> list[Method]:
    from vesin_torch import NeighborList

    positions, box, periodic = _vesin_inputs(workload)
    quantities = "PDdS" if workload.shifts else "PDd"
    threads = torch.get_num_threads()
    new = partial(NeighborList, workload.cutoff, workload.full, workload.sorted, n_threads=threads)

    def compute(calculator: NeighborList, copy: bool) -> int:
        points = positions.detach().requires_grad_() if workload.backward else positions
        distances = calculator.compute(points, box, periodic, quantities, copy)[2]
        if workload.backward:
            torch.autograd.grad(distances, points, one.expand_as(distances))
        return len(distances)

    one = positions.new_ones(())
    if not positions.is_cuda:
        # The two ways to get outputs that the next call leaves alone.
        return [lambda: compute(new(), False), partial(compute, new(), True)]
    algorithms = ["cell_list"] + ["brute_force"] * (len(positions) <= ALL_PAIRS_ATOMS)
    return [partial(compute, new(algorithm=name), False) for name in algorithms]


def vesin_derivatives(workload: Workload, capacity: int, training: bool) -> list[Method]:
    from vesin_torch import NeighborList

    positions, box, periodic = _vesin_inputs(workload)
    calculator = NeighborList(workload.cutoff, workload.full)

    def forward(points: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor, int]:
        outputs = calculator.compute(points, box if cell is None else cell, periodic, "DdPS", False)
        deltas, distances, *_ = outputs
        return deltas, distances, len(distances)

    # Rounding can make its count differ from ours.
    *_, pairs = forward(positions, box)
    precise = workload.placed(workload.device, torch.float64)
    return [derivatives.step(precise, pairs, forward, training)]


def vesin_by_system(workload: Workload, capacity: int) -> list[Method]:
    """vesin's NumPy interface, which is its cheapest on a CPU."""
    from vesin import NeighborList

    _require_all_neighbors(workload)
    parts = [part.numpy() for part in workload.positions.split(_sizes(workload))]
    periodic = workload.cell is not None
    cells = workload.positions.new_zeros(3, 3) if workload.cell is None else workload.cell
    systems = list(zip(parts, cells.expand(len(parts), 3, 3).numpy(), strict=True))
    threads = torch.get_num_threads()
    calculator = NeighborList(cutoff=workload.cutoff, full_list=workload.full, n_threads=threads)

    def compute() -> int:
        lists = [calculator.compute(points, box, periodic, "dPSD") for points, box in systems]
        return sum(len(distances) for distances, *_ in lists)

    return [compute]


def _nvalchemi(workload: Workload, capacity: int) -> list[Method]:
    from nvalchemiops.torch.neighbors import neighbor_list, prepare_neighbor_list

    _require_all_neighbors(workload)
    positions, sizes = workload.positions, _sizes(workload)
    keywords: dict[str, Any] = {"max_neighbors": NVALCHEMI_WIDTH}
    if workload.cell is not None:
        keywords["cell"] = workload.cell.reshape(-1, 3, 3)
        keywords["pbc"] = positions.new_ones(len(sizes), 3, dtype=torch.bool)
    if workload.batch is not None:
        keywords["batch_idx"] = workload.batch.int()
        keywords["batch_ptr"] = positions.new_tensor([0, *accumulate(sizes)], dtype=torch.int32)
    state = prepare_neighbor_list(positions, workload.cutoff, **keywords)
    as_list = partial(neighbor_list, positions, workload.cutoff, return_neighbor_list=True)
    return [
        lambda: as_list(**keywords)[0].shape[1],
        lambda: neighbor_list(positions, cell=keywords.get("cell"), state=state)[1],
    ]


def _nnpops(workload: Workload, capacity: int) -> list[Method]:
    from NNPOps.neighbors import getNeighborPairs

    positions, cell = workload.positions, workload.cell
    if workload.batch is not None or len(positions) > ALL_PAIRS_ATOMS or not positions.is_cuda:
        raise Unsupported("compared on one small system on the GPU only")
    if workload.full or workload.sorted or workload.shifts or workload.backward:
        raise Unsupported("compared on the plain half list only")
    return [lambda: getNeighborPairs(positions, workload.cutoff, capacity, cell)[3]]


def of_searches() -> dict[str, Adapter]:
    """vesin is always among them, so that its absence is reported."""
    return {"vesin": _vesin} | ({"NNPOps": _nnpops} if find_spec("NNPOps") else {})


def of_models() -> dict[str, Adapter]:
    return {"vesin": _vesin} | ({"nvalchemi": _nvalchemi} if find_spec("nvalchemiops") else {})
