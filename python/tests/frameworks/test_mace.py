"""The recipe in the docs, against MACE's own list, matscipy."""

import functools

import mace.data.neighborhood
import numpy as np
import pytest
import torch
import torch_sim as ts
from e3nn import o3
from mace import modules
from mace.calculators import MACECalculator
from mace.calculators.mace_torchsim import MaceTorchSimModel
from mace.data import AtomicData, config_from_atoms
from mace.tools import AtomicNumberTable, torch_geometric, torch_tools
from scenes import CUTOFF, assert_same, each_frame, mixed_batch, properties, run_docs, slab

from tch_neighbors.integrations import torchsim

NUMBERS = [1, 6, 8]


@pytest.fixture(scope="module")
def model():
    block = modules.RealAgnosticResidualInteractionBlock
    with torch_tools.default_dtype("float64"):
        torch.manual_seed(0)
        yield modules.ScaleShiftMACE(
            r_max=CUTOFF,
            num_bessel=4,
            num_polynomial_cutoff=5,
            max_ell=1,
            interaction_cls=block,
            interaction_cls_first=block,
            num_interactions=2,
            num_elements=len(NUMBERS),
            hidden_irreps=o3.Irreps("4x0e + 4x1o"),
            MLP_irreps=o3.Irreps("4x0e"),
            atomic_energies=np.zeros(len(NUMBERS)),
            avg_num_neighbors=8,
            atomic_numbers=NUMBERS,
            correlation=2,
            gate=torch.nn.functional.silu,
            radial_MLP=[8],
            atomic_inter_scale=1.0,
            atomic_inter_shift=0.0,
        )


@pytest.fixture
def after_and_before(tmp_path):
    """Runs some work with the recipe, and without it."""
    original = mace.data.neighborhood.neighbour_list

    def run(work, **options):
        before = work()
        run_docs("MACE", tmp_path)
        recipe = mace.data.neighborhood.neighbour_list
        mace.data.neighborhood.neighbour_list = functools.partial(recipe, **options)
        with torch.autograd.profiler.profile() as profile:
            after = work()
        assert "tch_neighbors::neighbor_pairs" in {event.name for event in profile.function_events}
        return after, before

    yield run
    mace.data.neighborhood.neighbour_list = original


@each_frame
def test_the_calculator_gives_the_same(model, atoms, after_and_before):
    def work():
        return properties(MACECalculator(models=model, default_dtype="float64"), atoms)

    assert_same(*after_and_before(work, few=0), [atoms])


@pytest.mark.parametrize("options", [{"few": 0}, {}], ids=["always", "as written"])
def test_a_training_batch_gives_the_same(model, after_and_before, options):
    """MACE makes up a cell for a molecule, and a third vector for a slab that has none."""
    flat = slab()
    flat.cell[2] = 0
    frames = [*mixed_batch(), flat, slab().repeat((4, 3, 1))]

    def work():
        table = AtomicNumberTable(NUMBERS)
        graphs = [AtomicData.from_config(config_from_atoms(a), table, CUTOFF) for a in frames]
        batch = torch_geometric.Batch.from_data_list(graphs).to_dict()
        out = model(batch, compute_stress=True)
        return {"cell": batch["cell"]} | {
            name: out[name] for name in ("energy", "forces", "stress")
        }

    assert_same(*after_and_before(work, **options), frames)


def test_in_torch_sim(model):
    state = ts.io.atoms_to_state(mixed_batch(), torch.device("cpu"), torch.float64)
    ours, theirs = (
        MaceTorchSimModel(model, state.device, neighbor_list_fn=function)(state)
        for function in (torchsim.neighbor_list, None)
    )
    assert_same(ours, theirs, mixed_batch())
