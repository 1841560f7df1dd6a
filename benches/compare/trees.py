"""SciPy's and CuPy's k-d trees, which are built in every call as our index is."""

from importlib.util import find_spec
from typing import Any

import torch

from ..workloads.workload import Unsupported, Workload
from .peers import Method


def _library(workload: Workload) -> tuple[Any, Any, dict[str, int]]:
    """Its tree, its maker of arrays, and the keywords of a query."""
    if workload.batch is not None:
        raise Unsupported("no batches")
    if not workload.positions.is_cuda:
        from scipy.spatial import cKDTree

        return cKDTree, torch.Tensor.numpy, {"workers": torch.get_num_threads()}
    if not find_spec("cupy"):
        raise Unsupported("needs CuPy")
    import cupy
    from cupyx.scipy.spatial import KDTree

    return KDTree, cupy.asarray, {}


def nearest(workload: Workload, capacity: int) -> list[Method]:
    """With no cutoff. A periodic box has to be orthorhombic, wrapped and float64."""
    tree, as_array, keywords = _library(workload)
    positions, sides, most = workload.positions, None, workload.max_neighbors or 0
    if workload.cell is not None:
        lengths = workload.cell.diagonal().double()
        positions, sides = positions.double() % lengths, as_array(lengths.contiguous())
    points = as_array(positions)

    def find() -> int:
        if not positions.is_cuda:
            return query()
        import cupy

        # The events that time a call are on torch's stream.
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            return query()

    def query() -> int:
        # Each point's nearest is itself.
        distances, _ = tree(points, boxsize=sides).query(points, most + 1, **keywords)
        return int(distances.size) - len(points)

    return [find]


def between_sets(workload: Workload, capacity: int) -> list[Method]:
    """Indices alone, or with distances from a second tree."""
    if workload.queries is None or workload.positions.is_cuda or workload.cell is not None:
        raise Unsupported("compared on open systems on the CPU only")
    tree, as_array, keywords = _library(workload)
    queries, points, cutoff = (
        as_array(workload.queries),
        as_array(workload.positions),
        workload.cutoff,
    )
    return [
        lambda: sum(map(len, tree(points).query_ball_point(queries, cutoff, **keywords))),
        lambda: len(
            tree(queries).sparse_distance_matrix(tree(points), cutoff, output_type="ndarray")
        ),
    ]
