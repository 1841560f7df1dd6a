"""Other libraries. Each maps the names of its methods to calls that return their pair count."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor

from ..workloads.workload import Unsupported, Workload

Method = Callable[[], int | Tensor]
Adapter = Callable[[Workload, int], dict[str, Method]]

# Above this, methods that try all pairs only waste time.
ALL_PAIRS_ATOMS = 25_000


def _vesin(workload: Workload, capacity: int) -> dict[str, Method]:
    from vesin_torch import NeighborList

    if workload.batch is not None or workload.max_neighbors:
        raise Unsupported("no batches, and no nearest neighbours")
    # It works in float64, and is not charged for the conversion.
    positions = workload.positions.double()
    box = positions.new_zeros(3, 3) if workload.cell is None else workload.cell.double()
    periodic = torch.full((3,), workload.cell is not None, device=positions.device)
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
        return {"new list": lambda: compute(new(), False), "copy": partial(compute, new(), True)}
    algorithms = ["cell_list"] + ["brute_force"] * (len(positions) <= ALL_PAIRS_ATOMS)
    return {name: partial(compute, new(algorithm=name), False) for name in algorithms}


def _nnpops(workload: Workload, capacity: int) -> dict[str, Method]:
    from NNPOps.neighbors import getNeighborPairs

    positions, cell = workload.positions, workload.cell
    if workload.batch is not None or len(positions) > ALL_PAIRS_ATOMS or not positions.is_cuda:
        raise Unsupported("compared on one small system on the GPU only")
    if workload.full or workload.sorted or workload.shifts or workload.backward:
        raise Unsupported("compared on the plain half list only")
    return {"all pairs": lambda: getNeighborPairs(positions, workload.cutoff, capacity, cell)[3]}


def installed() -> dict[str, Adapter]:
    """vesin is always among them, so that its absence is reported."""
    return {"vesin": _vesin} | ({"NNPOps": _nnpops} if find_spec("NNPOps") else {})
