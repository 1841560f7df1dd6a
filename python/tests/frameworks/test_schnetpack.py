"""Against SchNetPack's `ASENeighborList`."""

import pytest
import schnetpack as spk
import torch
from scenes import CUTOFF, assert_same, crystal, each_batch, molecule, run_docs
from schnetpack.interfaces import AtomsConverter
from schnetpack.md.neighborlist_md import NeighborListMD
from schnetpack.transform import (
    ASENeighborList,
    CollectAtomTriples,
    CountNeighbors,
    SkinNeighborList,
)

from tch_neighbors.integrations.schnetpack import NeighborList


def inputs(frames, neighbor_list, *transforms, dtype=torch.float64):
    return AtomsConverter(neighbor_list, [*transforms], dtype=dtype)(frames)


def assert_same_edges(found, expected):
    def table(data):
        columns = [data["_idx_i"], data["_idx_j"], data["_offsets"].round(decimals=3)]
        return sorted(torch.column_stack(columns).tolist())

    assert table(found) == table(expected) != []


@each_batch
def test_a_model_gives_the_same(frames):
    representation = spk.representation.PaiNN(
        8, 2, spk.nn.GaussianRBF(6, CUTOFF), spk.nn.CosineCutoff(CUTOFF)
    )
    model = spk.model.NeuralNetworkPotential(
        representation,
        [spk.atomistic.Strain(), spk.atomistic.PairwiseDistances()],
        [spk.atomistic.Atomwise(8, output_key="energy"), spk.atomistic.Forces(calc_stress=True)],
    ).double()
    ours, theirs = (model(inputs(frames, kind(CUTOFF))) for kind in (NeighborList, ASENeighborList))
    # A molecule has no volume to divide by.
    periodic = [atoms.pbc.any().item() for atoms in frames]
    for results in (ours, theirs):
        results["stress"] = results["stress"][periodic]
    assert_same(ours, theirs, frames)


def test_triples_and_counts_see_whole_rows():
    found = inputs([molecule()], NeighborList(5.0), CollectAtomTriples(), CountNeighbors())
    assert len(found["_idx_i_triples"]) == 252
    assert found["_n_nbh"].tolist() == [8] * 9


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_under_a_skin(dtype):
    found, expected = (
        inputs([crystal()], SkinNeighborList(kind(CUTOFF)), dtype=dtype)
        for kind in (NeighborList, ASENeighborList)
    )
    assert_same_edges(found, expected)


def test_in_molecular_dynamics():
    data = inputs([crystal(), molecule()], None)
    found, expected = (
        NeighborListMD(CUTOFF, 1.0, kind).get_neighbors(data)
        for kind in (NeighborList, ASENeighborList)
    )
    assert_same_edges(found, expected)


def test_the_docs(tmp_path):
    run_docs("SchNetPack", tmp_path)
