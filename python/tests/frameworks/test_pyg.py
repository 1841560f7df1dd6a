"""Against brute force: PyG's own searches need pyg-lib, which is not on PyPI."""

import inspect
import math

import pytest
import torch
import torch_geometric.nn
from scenes import CUTOFF, assert_same, each_batch, run_docs
from torch_geometric.data import Data
from torch_geometric.nn.models import SchNet, ViSNet, visnet
from torch_geometric.transforms import KNNGraph
from torch_geometric.utils import unbatch_edge_index

import tch_neighbors as tn
from tch_neighbors.integrations import pyg

FUNCTIONS = ["knn", "knn_graph", "radius", "radius_graph"]
FLOWS = ["source_to_target", "target_to_source"]


def brute_force(x, y, batch_x, batch_y, r=math.inf, most=None, loop=True, nearest_first=False):
    """Row 0 indexes `y`, and row 1 `x`."""
    distances = (y.view(len(y), 1, -1) - x.view(1, len(x), -1)).norm(dim=2).cpu()
    distances[batch_y.cpu()[:, None] != batch_x.cpu()] = math.inf
    if not loop:
        distances.fill_diagonal_(math.inf)
    edges = []
    for i, row in enumerate(distances.tolist()):
        near = sorted((j for j in range(len(x)) if row[j] < r), key=row.__getitem__)[:most]
        edges += [(i, j) for j in (near if nearest_first else sorted(near))]
    return torch.tensor(edges, dtype=torch.int64, device=x.device).view(-1, 2).T


def brute_radius_graph(x, r, batch, loop=False, max_num_neighbors=32):
    x = x.detach()
    return brute_force(x, x, batch, batch, r, max_num_neighbors, loop).flip(0)


def cloud(sizes, shape, device):
    batch = torch.repeat_interleave(torch.tensor(sizes)).to(device)
    return torch.rand(len(batch), *shape, dtype=torch.float64).to(device), batch


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.fixture(params=[(), (1,), (2,), (3,)], ids=["flat", "1d", "2d", "3d"])
def sets(request, device):
    """Some graphs are empty in one set, and some are smaller than k."""
    x, batch_x = cloud([70, 0, 3, 1, 20], request.param, device)
    y, batch_y = cloud([9, 2, 4, 0, 6], request.param, device)
    return x, y, batch_x, batch_y


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("loop", [False, True])
def test_graphs(sets, flow, loop):
    x, _, batch, _ = sets
    rows = [1, 0] if flow == "source_to_target" else [0, 1]
    for most in (3, 32, None, 10**9):
        expected = brute_force(x, x, batch, batch, 0.8, most, loop)
        assert_equal(pyg.radius_graph(x, 0.8, batch, loop, most, flow), expected[rows])
    for k in (0, 5, 10**9):
        expected = brute_force(x, x, batch, batch, most=k, loop=loop, nearest_first=True)
        assert_equal(pyg.knn_graph(x, k, batch, loop, flow), expected[rows])


def test_two_sets(sets):
    x, y, batch_x, batch_y = sets
    for most in (3, None):
        assert_equal(pyg.radius(x, y, 0.8, batch_x, batch_y, most), brute_force(*sets, 0.8, most))
    expected = brute_force(*sets, most=5, nearest_first=True)
    assert_equal(pyg.knn(x, y, 5, batch_x, batch_y), expected)


def test_the_default_cap_is_32(device):
    x = torch.rand(50, 3, device=device)
    assert pyg.radius_graph(x, 2.0)[1].bincount().tolist() == [32] * 50
    assert pyg.radius(x, x[:2], 2.0)[0].bincount().tolist() == [32] * 2


def test_a_cap_past_the_searchs_limit(device):
    x = torch.rand(5000, 3, device=device)
    assert pyg.radius(x, x[:3], 2.0, max_num_neighbors=4500)[0].bincount().tolist() == [4500] * 3


@pytest.mark.parametrize("most", [4, None])
def test_an_infinite_radius(device, most):
    x = torch.rand(9, 3, device=device) * 1e4
    assert pyg.radius_graph(x, math.inf, max_num_neighbors=most).shape == (2, 9 * (most or 8))


def test_a_batch_for_one_set_puts_the_other_in_graph_zero(device):
    x, batch = cloud([4, 4], [3], device)
    zeros = torch.zeros_like(batch)
    assert_equal(pyg.radius(x, x, 2.0, batch_x=batch), brute_force(x, x, batch, zeros))
    assert_equal(pyg.radius(x, x, 2.0, batch_y=batch), brute_force(x, x, zeros, batch))


def test_empty_sets(device):
    x, none = torch.rand(4, 2, device=device), torch.empty(0, 2, device=device)
    found = [pyg.radius_graph(none, 1.0), pyg.knn_graph(none, 2)]
    for first, second in [(x, none), (none, x)]:
        found += [pyg.radius(first, second, 1.0), pyg.knn(first, second, 2)]
    for edges in found:
        assert_equal(edges, torch.empty(2, 0, dtype=torch.int64, device=device))


def test_edges_can_be_unbatched(device):
    x, batch = cloud([6, 9, 4], [3], device)
    parts = unbatch_edge_index(pyg.knn_graph(x, 3, batch.cpu()), batch)
    for graph, edges in enumerate(parts):
        assert_equal(edges, pyg.knn_graph(x[batch == graph], 3))


def test_scripted(device):
    x, batch = cloud([40, 9], [2], device)
    calls = {
        "radius_graph": (x, 0.9, batch),
        "radius": (x, x + 0.1, 0.9, batch, batch),
        "knn_graph": (x, 4, batch),
        "knn": (x, x + 0.1, 4, batch, batch),
    }
    for name, arguments in calls.items():
        function = getattr(pyg, name)
        assert_equal(torch.jit.script(function)(*arguments), function(*arguments))
    graph, x = pyg.RadiusInteractionGraph(0.5), torch.rand(49, 3, device=device)
    assert_equal(torch.jit.script(graph)(x, batch), graph(x, batch))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_arguments_are_pygs(name):
    def arguments(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    assert arguments(pyg) == arguments(torch_geometric.nn)


def test_wrong_input_is_named(device):
    x = torch.rand(5, 3, device=device)
    with pytest.raises(ValueError, match="cosine: "):
        pyg.knn_graph(x, 2, cosine=True)
    with pytest.raises(ValueError, match="cosine: "):
        pyg.knn(x, x, 2, cosine=True)
    with pytest.raises(ValueError, match=r"x: expected points in 1 to 3 dimensions.*\[5, 6\]"):
        pyg.knn_graph(x.repeat(1, 2), 2)
    with pytest.raises(ValueError, match="y: expected points in 3 dimensions"):
        pyg.radius(x, x[:, :2], 1.0)
    with pytest.raises(ValueError, match="flow: "):
        pyg.radius_graph(x, 1.0, flow="both")
    with pytest.raises(tn.InvalidBatch):
        pyg.radius_graph(x, 1.0, torch.tensor([0, 1, 0, 1, 1]))


def results(model, frames, device):
    """PyG's graphs have no cell, so a crystal is its atoms alone, and stress is their virial."""
    numbers = torch.cat([torch.tensor(atoms.numbers) for atoms in frames]).to(device)
    positions = torch.cat([torch.tensor(atoms.get_positions(wrap=True)) for atoms in frames]).to(
        device
    )
    batch = torch.repeat_interleave(torch.tensor([len(atoms) for atoms in frames])).to(device)
    strain = torch.eye(3, dtype=torch.float64, device=device, requires_grad=True)
    energy = model(numbers, positions.requires_grad_() @ strain, batch)
    gradient, virial = torch.autograd.grad(energy.sum(), [positions, strain])
    return {"energy": energy, "forces": -gradient, "stress": virial}


@each_batch
def test_schnet(frames, device, monkeypatch):
    monkeypatch.setattr(torch_geometric.nn.models.schnet, "radius_graph", brute_radius_graph)
    model = SchNet(8, 8, 2, 6, CUTOFF).to(device, torch.float64)
    theirs = results(model, frames, device)
    model.interaction_graph = pyg.RadiusInteractionGraph(CUTOFF)
    assert_same(results(model, frames, device), theirs, frames)


def test_pygs_own_code_runs_on_the_drop_ins(device, monkeypatch):
    x, batch = cloud([7, 5], [3], device)
    model = ViSNet(num_heads=1, num_layers=1, hidden_channels=4, num_rbf=4, cutoff=0.7).to(device)
    energies = []
    for function in (brute_radius_graph, pyg.radius_graph):
        monkeypatch.setattr(visnet, "radius_graph", function)
        energies.append(model(batch + 1, x.float(), batch)[0])
    torch.testing.assert_close(*energies)

    monkeypatch.setattr(torch_geometric.nn, "knn_graph", pyg.knn_graph)
    assert KNNGraph(k=2)(Data(pos=x, batch=batch)).edge_index.shape == (2, 24)


def test_the_docs(tmp_path):
    run_docs("PyG", tmp_path)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_keeps_a_cap_that_covered_its_example(device):
    few, many = torch.rand(6, 3, device=device), torch.rand(100, 3, device=device)
    for graph in (lambda x: pyg.radius_graph(x, 9.0), lambda x: pyg.knn_graph(x, 10)):
        assert torch.jit.trace(graph, few)(many).equal(graph(many))
