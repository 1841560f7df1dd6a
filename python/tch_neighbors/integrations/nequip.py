"""A neighbour-list backend for NequIP, for single frames and batches, on either device."""

from collections.abc import Callable

from torch import Tensor

from .._search import neighbor_pairs
from ._extras import needs

with needs("nequip"):
    from nequip.data import AtomicDataDict as Keys
    from nequip.data import register_neighborlist_backend
    from nequip.nn.embedding.utils import cutoff_partialdict_to_tensor

__all__ = ["register"]


class _BackendName(str):
    """Registers again when unpickled, since a spawned loader worker gets only the transform."""

    def __reduce__(self) -> tuple[Callable[[], str], tuple[()]]:
        return register, ()


def register() -> str:
    """Adds the backend "tch_neighbors", and returns that name for a transform's `backend`.

    Its `backend_kwargs` may be `per_edge_type_cutoff` and `type_names`, as a model takes them. The
    search then leaves out the longer edges, which the transform would find first and prune after.
    """
    name = "tch_neighbors"
    register_neighborlist_backend(name, _add_edges, supports_cuda=True, overwrite=True)
    return _BackendName(name)


def _add_edges(
    data: dict[str, Tensor],
    r_max: float,
    per_edge_type_cutoff: dict[str, float | dict[str, float]] | None = None,
    type_names: list[str] | None = None,
) -> dict[str, Tensor]:
    positions, cell = data[Keys.POSITIONS_KEY], data.get(Keys.CELL_KEY)
    types = table = None
    if per_edge_type_cutoff is not None:
        if type_names is None:
            raise ValueError("type_names: expected names for per_edge_type_cutoff, got none")
        if Keys.ATOM_TYPE_KEY not in data:
            raise ValueError("data: expected atom types for per_edge_type_cutoff, got none")
        types = data[Keys.ATOM_TYPE_KEY].reshape(-1)
        table = cutoff_partialdict_to_tensor(per_edge_type_cutoff, type_names, r_max)
    found = neighbor_pairs(
        positions.detach(),
        r_max,
        cell=None if cell is None else cell.detach(),
        pbc=data.get(Keys.PBC_KEY, False),
        batch=data.get(Keys.BATCH_KEY),
        full=True,
        shifts=cell is not None,
        sorted=True,
        types=types,
        type_cutoffs=table,
    )
    data[Keys.EDGE_INDEX_KEY] = found.pairs
    if (shifts := found.shifts) is not None:
        data[Keys.EDGE_CELL_SHIFT_KEY] = shifts.to(positions.dtype)
    return data
