"""Run by test_processes.py on two ranks."""

import math

import pytest
import torch.distributed as dist
from support import on_x

import tch_neighbors as tn


def check(*xs_of_ranks):
    found = tn.neighbor_pairs(on_x(xs_of_ranks[dist.get_rank()]), 9, capacity=2)
    tn.distributed.check(found.status)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    check([0, 1], [0, 1])
    with pytest.raises(tn.TooManyPairs) as caught:
        check([0, 1, 2], [0, 1, 2, 3])
    assert (caught.value.rank, caught.value.required) == (1, 6)
    with pytest.raises(tn.TooManyNeighbors) as caught:
        tn.distributed.check(
            tn.neighbor_matrix(on_x(range(3 + dist.get_rank())), 9, width=1).status
        )
    assert (caught.value.rank, caught.value.required, caught.value.width) == (1, 3, 1)
    with pytest.raises(tn.NonFinitePosition) as caught:
        check([0, 1, 2], [0, math.nan])
    assert (caught.value.rank, caught.value.atom) == (1, 1)
    with pytest.raises(tn.NonFinitePosition):
        first_call = on_x([math.nan if dist.get_rank() else 0])
        tn.distributed.run(tn.NeighborList(9), lambda _: dist.barrier(), first_call)
    crowded_on_one = on_x([0, 0.25, 0.5 if dist.get_rank() else 9])
    total = tn.distributed.run(
        tn.NeighborList(1, capacity=1), lambda f: int(4 * f.distances[f.mask].sum()), crowded_on_one
    )
    assert total == (4 if dist.get_rank() else 1)
    print("agreed\n", end="")
    dist.destroy_process_group()
