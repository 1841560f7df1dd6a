"""Every way to get deltas and distances, each beside the same thing in plain torch."""

import torch
from support import CUTOFF, liquid

import tch_neighbors as tn

ROOM = 120


def indexed(positions, pairs, shifts, cell, batch=None):
    i, j = pairs.long()
    cells = cell if cell.dim() == 2 else cell.index_select(0, batch[i])
    offsets = (shifts.to(cell).unsqueeze(2) * cells).sum(1)
    deltas = positions.index_select(0, j) - positions.index_select(0, i) + offsets
    return deltas, deltas.square().sum(1).sqrt()


def energy(deltas, distances):
    """Nonlinear in both, and zero at the cutoff and on padding."""
    return ((deltas + 0.3).sin().sum(-1) * (CUTOFF - distances) ** 4).sum() / 10


def vectors(found):
    return found.deltas, found.distances


def of_nnpops(positions, cell):
    neighbors, deltas, distances, _ = tn.nnpops.getNeighborPairs(positions, CUTOFF, ROOM, cell)
    listed = neighbors[0] >= 0
    return deltas.where(listed[:, None], 0), distances.where(listed, CUTOFF)


class Case:
    """`ours` and `plain` are one energy of `inputs`, for as long as no pair crosses the cutoff."""

    def __init__(self, source, device, batched=False):
        side = 6.5 if source == "nnpops" else 2.9
        positions, cell = liquid(4, device, torch.float64, side)
        positions = positions * 0.5 + cell[0] * (torch.arange(4, device=device) == 1)[:, None]
        batch = torch.tensor([0, 0, 1, 1], device=device) if batched else None
        cell = torch.stack([cell, cell.T * 1.1]) if batched else cell
        self.inputs = positions, cell
        full = "matrix" in source
        found = tn.neighbor_pairs(positions, CUTOFF, cell=cell, batch=batch, shifts=True, full=full)
        pairs, shifts, loop = found.pairs, found.shifts, tn.NeighborList(CUTOFF)
        assert shifts.any()

        def call(search, **options):
            return lambda x, h: vectors(search(x, CUTOFF, cell=h, batch=batch, **options))

        def within(capacity):
            def shorter(x, h):
                longer = tn.neighbor_pairs(x, CUTOFF + 0.4, cell=h, batch=batch, capacity=2 * ROOM)
                return vectors(longer.within(CUTOFF, capacity))

            return shorter

        self.vectors = {
            "exact within": within(None),
            "within": within(ROOM),
            "exact": call(tn.neighbor_pairs),
            "padded": call(tn.neighbor_pairs, capacity=ROOM, index_dtype=torch.int32),
            "exact matrix": call(tn.neighbor_matrix),
            "padded matrix": call(tn.neighbor_matrix, width=ROOM // 2),
            "scriptable": call(tn.scriptable.neighbor_pairs, capacity=ROOM),
            "list": lambda x, h: vectors(loop(x, cell=h, batch=batch)),
            "given": lambda x, h: tn.pair_vectors(x, pairs, shifts, h, batch),
            "float shifts": lambda x, h: tn.pair_vectors(x, pairs.int(), shifts.float(), h, batch),
            "nnpops": of_nnpops,
        }[source]
        self.plain = lambda x, h: energy(*indexed(x, pairs, shifts, h, batch))

    def ours(self, positions, cell):
        return energy(*self.vectors(positions, cell))


SIZED = ["padded", "padded matrix", "scriptable", "list", "given", "float shifts"]
BATCHES = [(source, batched) for source in SIZED for batched in (False, True)]
REPLICABLE = [*BATCHES, ("nnpops", False), ("within", True)]
EVERY = [
    *REPLICABLE,
    ("exact", False),
    ("exact", True),
    ("exact matrix", True),
    ("exact within", False),
]
