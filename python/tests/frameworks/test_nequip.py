"""Against NequIP's default backend, matscipy."""

import pickle

import pytest
import torch
from hydra.utils import instantiate
from nequip.data import AtomicDataDict, from_ase
from nequip.data._nl import NEIGHBORLIST_BACKEND_OPTIONS
from nequip.data.transforms import (
    ChemicalSpeciesToAtomTypeMapper,
    NeighborListTransform,
    SortedNeighborListTransform,
)
from nequip.integrations.ase import NequIPCalculator
from nequip.model import NequIPGNNModel
from nequip.utils.global_state import set_global_state
from omegaconf import OmegaConf
from scenes import (
    CUTOFF,
    SYMBOLS,
    assert_same,
    crystal,
    each_batch,
    each_frame,
    mixed_batch,
    molecule,
    properties,
    run_docs,
)
from support import ROOT, code_blocks, rows

from tch_neighbors.integrations.nequip import register

ASYMMETRIC = {
    "per_edge_type_cutoff": {"H": 2.0, "C": {"H": 3.5, "O": 2.5}},
    "type_names": SYMBOLS,
}
TYPES = ChemicalSpeciesToAtomTypeMapper(SYMBOLS, dict(zip(SYMBOLS, SYMBOLS, strict=True)))


@pytest.fixture(scope="module")
def model():
    default = torch.get_default_dtype()
    set_global_state()
    yield NequIPGNNModel(
        seed=0,
        model_dtype="float64",
        type_names=SYMBOLS,
        r_max=CUTOFF,
        num_layers=2,
        num_features=4,
        radial_mlp_width=8,
        avg_num_neighbors=10.0,
    ).eval()
    torch.set_default_dtype(default)


def batched(frames, device="cpu"):
    data = AtomicDataDict.batched_from_list([TYPES(from_ase(atoms)) for atoms in frames])
    return AtomicDataDict.to_(data, device)


def edges(data):
    return rows(*data["edge_index"], data["edge_cell_shift"])


@each_batch
def test_a_model_gives_the_same(model, frames, device):
    def results(backend):
        out = model.to(device)(
            NeighborListTransform(CUTOFF, backend=backend)(batched(frames, device))
        )
        return {name: out[name] for name in ("total_energy", "forces", "virial")}

    assert_same(results(register()), results("matscipy"), frames)


@each_frame
def test_the_calculator_gives_the_same(model, atoms, device):
    def results(backend):
        transforms = [TYPES, NeighborListTransform(CUTOFF, backend=backend)]
        return properties(NequIPCalculator(model, device, transforms=transforms), atoms)

    assert_same(results(register()), results("matscipy"), [atoms])
    TYPES.cpu()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("is_batch", [False, True])
def test_only_edges_are_added(device, dtype, is_batch):
    data = batched(mixed_batch()) if is_batch else from_ase(crystal())
    data = AtomicDataDict.to_(data, device)
    data |= {name: data[name].to(dtype) for name in ("pos", "cell")}
    found = NeighborListTransform(CUTOFF, backend=register())(dict(data))
    assert found.keys() - data.keys() == {"edge_index", "edge_cell_shift"}
    assert all(found[name] is data[name] for name in data)
    assert (found["edge_index"].dtype, found["edge_cell_shift"].dtype) == (torch.int64, dtype)
    assert {tensor.device for tensor in found.values()} == {device}
    assert found["edge_index"][0].diff().ge(0).all()


def test_a_frame_without_a_cell_gets_no_shifts():
    data = {"pos": torch.tensor(molecule().positions)}
    found = NeighborListTransform(10.0, backend=register())(data)
    assert found.keys() == {"pos", "edge_index"} and found["edge_index"].shape == (2, 72)


@pytest.mark.parametrize("in_the_search", [False, True])
def test_asymmetric_cutoffs(model, device, in_the_search):
    expected = edges(NeighborListTransform(CUTOFF, **ASYMMETRIC)(batched(mixed_batch())))
    assert any((j, i, -a, -b, -c) not in expected for i, j, a, b, c in expected)
    options = {"backend_kwargs": ASYMMETRIC} if in_the_search else ASYMMETRIC
    transform = NeighborListTransform(CUTOFF, backend=register(), **options).to(device)
    assert edges(transform(batched(mixed_batch(), device))) == expected


def test_the_sorting_transform():
    found = SortedNeighborListTransform(CUTOFF, backend=register())(batched(mixed_batch()))
    assert edges(found) == edges(NeighborListTransform(CUTOFF)(batched(mixed_batch())))


def test_a_transform_works_in_a_process_that_has_not_registered():
    pickled = pickle.dumps(NeighborListTransform(CUTOFF, backend=register()))
    del NEIGHBORLIST_BACKEND_OPTIONS["tch_neighbors"]
    assert len(edges(pickle.loads(pickled)(from_ase(crystal())))) > 0


def test_a_config_file_can_name_it():
    NEIGHBORLIST_BACKEND_OPTIONS.pop("tch_neighbors", None)
    (config,) = code_blocks(ROOT / "docs/frameworks.md", "yaml")
    transform = instantiate(OmegaConf.create(config)[0])
    assert transform.backend == "tch_neighbors"
    assert len(edges(transform(from_ase(crystal())))) > 0


def test_wrong_input_is_named():
    transform = NeighborListTransform(CUTOFF, backend=register(), backend_kwargs=ASYMMETRIC)
    with pytest.raises(ValueError, match="atom types"):
        transform(from_ase(crystal()))
    transform.backend_kwargs = {"per_edge_type_cutoff": {"H": 2.0}}
    with pytest.raises(ValueError, match="type_names: "):
        transform(batched([crystal()]))


def test_the_docs(tmp_path):
    run_docs("NequIP", tmp_path)
