"""Drop-ins for PyG's four searches, for points in 1 to 3 dimensions. They can be scripted.

They need neither PyG nor pyg-lib. `num_workers` and `batch_size` are accepted and ignored.
"""

import math

import torch
from torch import Tensor

from .. import scriptable
from .._arguments import LARGEST_CUTOFF, MOST_NEIGHBORS
from .._search import cross_pairs, neighbor_pairs
from .._tracing import is_recording

__all__ = ["RadiusInteractionGraph", "knn", "knn_graph", "radius", "radius_graph"]


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The edges shorter than `r`, grouped by centre. With the default `flow` that is row 1.

    A centre keeps its nearest `max_num_neighbors`, or all with `None`. A loop counts as one.
    """
    points = _points("x", x)
    found = _search(points, None, r, batch, None, loop, _cap(max_num_neighbors, points))
    return _directed(_trimmed(found[0], found[2], max_num_neighbors), flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int | None = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each point of `y`, in row 0, the points of `x` closer than `r`, in row 1.

    Each keeps its nearest `max_num_neighbors`, or all with `None`.
    """
    points, queries = _point_sets(x, y)
    found = _search(points, queries, r, batch_x, batch_y, False, _cap(max_num_neighbors, points))
    return _trimmed(found[0], found[2], max_num_neighbors)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Each centre's `k` nearest points, nearest first. By default the centres are row 1."""
    return _directed(_nearest(_points("x", x), None, k, batch, None, loop, cosine), flow)


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each point of `y`, in row 0, its `k` nearest points of `x`, in row 1, nearest first."""
    points, queries = _point_sets(x, y)
    return _nearest(points, queries, k, batch_x, batch_y, False, cosine)


class RadiusInteractionGraph(torch.nn.Module):
    """For `SchNet(interaction_graph=...)`. Give it the model's own cutoff."""

    def __init__(self, cutoff: float = 10.0, max_num_neighbors: int | None = 32) -> None:
        super().__init__()
        self.cutoff = float(cutoff)
        self.max_num_neighbors = max_num_neighbors

    def forward(self, pos: Tensor, batch: Tensor | None) -> tuple[Tensor, Tensor]:
        """The edges, and their differentiable lengths."""
        edges = radius_graph(pos, self.cutoff, batch, max_num_neighbors=self.max_num_neighbors)
        return edges, scriptable.pair_vectors(pos, edges)[1]


def _points(name: str, x: Tensor) -> Tensor:
    points = x.detach().unsqueeze(1) if x.dim() == 1 else x.detach()
    if points.dim() != 2 or points.size(1) < 1 or points.size(1) > 3:
        raise ValueError(f"{name}: expected points in 1 to 3 dimensions, got shape {list(x.shape)}")
    missing = 3 - points.size(1)
    return points if missing == 0 else torch.nn.functional.pad(points, [0, missing])


def _point_sets(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    points, queries = _points("x", x), _points("y", y)
    x_size, y_size = x.size(1) if x.dim() == 2 else 1, y.size(1) if y.dim() == 2 else 1
    if x_size != y_size:
        raise ValueError(f"y: expected points in {x_size} dimensions like x, got {y_size}")
    return points, queries


def _directed(pairs: Tensor, flow: str) -> Tensor:
    if flow == "source_to_target":
        return pairs.flip(0)
    if flow != "target_to_source":
        raise ValueError(f"flow: expected 'source_to_target' or 'target_to_source', got '{flow}'")
    return pairs


# TorchScript reads no global constants, but it does read defaults.
def _cap(most: int | None, points: Tensor, limit: int = MOST_NEIGHBORS) -> int | None:
    """The search's `max_neighbors`. PyG's users ask for all neighbours with a huge number."""
    return None if most is None or most > limit or _covers(most, points.size(0)) else most


def _covers(most: int, size: int) -> bool:
    """Never for a tracer, which would keep the answer for every later size."""
    if torch.jit.is_scripting():
        return most >= size
    else:
        return not is_recording() and most >= size


def _trimmed(
    pairs: Tensor, offsets: Tensor, most: int | None, limit: int = MOST_NEIGHBORS
) -> Tensor:
    """Applies a cap that is too large for the search, by keeping the lowest indices."""
    if most is None or most <= limit or _covers(most, pairs.size(1)):
        return pairs
    places = torch.arange(pairs.size(1), device=pairs.device) - offsets[pairs[0]]
    return pairs[:, places < most]


def _nearest(
    points: Tensor,
    queries: Tensor | None,
    k: int,
    batch: Tensor | None,
    query_batch: Tensor | None,
    loop: bool,
    cosine: bool,
) -> Tensor:
    if cosine:
        raise ValueError("cosine: expected False, since only Euclidean distance is searched")
    k = points.size(0) if _covers(k, points.size(0)) else k
    pairs, distances, offsets = _search(points, queries, math.inf, batch, query_batch, loop, k)
    filled = torch.arange(k, device=pairs.device) < offsets.diff().unsqueeze(1)
    table = distances.new_full(filled.shape, math.inf).masked_scatter_(filled, distances)
    order = table.argsort(dim=1, stable=True) + offsets[:-1].unsqueeze(1)
    return pairs.index_select(1, order.masked_select(filled))


def _search(
    points: Tensor,
    queries: Tensor | None,
    cutoff: float,
    batch: Tensor | None,
    query_batch: Tensor | None,
    loop: bool,
    most: int | None,
    largest_cutoff: float = LARGEST_CUTOFF,
) -> tuple[Tensor, Tensor, Tensor]:
    """The sorted pairs with centres in row 0, their distances, and each centre's offset."""
    cutoff = min(cutoff, largest_cutoff) if most is None else cutoff
    batch = None if batch is None else batch.to(points.device)
    query_batch = None if query_batch is None else query_batch.to(points.device)
    if torch.jit.is_scripting():
        if queries is None:
            plain = scriptable.neighbor_pairs(
                points,
                cutoff,
                batch=batch,
                full=True,
                sorted=True,
                self_pairs=loop,
                max_neighbors=most,
            )
        else:
            plain = scriptable.cross_pairs(
                queries, points, cutoff, query_batch, batch=batch, sorted=True, max_neighbors=most
            )
        pairs, distances, offsets = plain.pairs, plain.distances, plain.offsets
    else:
        # Unlike those, these raise typed errors.
        if queries is None:
            found = neighbor_pairs(
                points,
                cutoff,
                batch=batch,
                full=True,
                sorted=True,
                self_pairs=loop,
                max_neighbors=most,
            )
        else:
            found = cross_pairs(
                queries,
                points,
                cutoff,
                query_batch=query_batch,
                batch=batch,
                sorted=True,
                max_neighbors=most,
            )
        pairs, distances, offsets = found.pairs, found.distances, found.offsets
    assert offsets is not None
    return pairs, distances, offsets
