"""Run by test_shares.py on several ranks."""

import torch
import torch.distributed as dist
from support import CUTOFF, energy_of, liquid, with_gradients

import tch_neighbors as tn


def assert_shared(positions, cell, pbc, group=None):
    def energy(centers):
        options = {"pbc": pbc, "full": True, "centers": centers}
        return lambda x, h: energy_of(tn.neighbor_pairs(x, CUTOFF, cell=h, **options).distances)

    centers = tn.distributed.share(positions, cell, pbc, group)
    assert abs(centers.sum() - len(positions) / dist.get_world_size(group)) < 1
    totals = [centers.long(), *with_gradients(energy(centers), positions, cell)]
    for total in totals:
        dist.all_reduce(total, group=group)
    assert (totals[0] == 1).all()
    torch.testing.assert_close(tuple(totals[1:]), with_gradients(energy(None), positions, cell))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    positions, cell = liquid(1001, dtype=torch.float64, side=20)
    assert_shared(positions * 3, cell, True)
    assert_shared(positions, cell, [True, False, True])
    assert_shared(positions[:3] / 10, cell, False)
    halves, _ = dist.new_subgroups(dist.get_world_size() // 2)
    assert_shared(positions, cell, True, halves)
    del halves, _
    print("agreed\n", end="")
    dist.destroy_process_group()
