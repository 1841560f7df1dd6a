"""Data loaders, ranks, and loading the library."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from support import ROOT, python, torchrun

import tch_neighbors as tn

pytestmark = pytest.mark.slow


class Clouds(torch.utils.data.Dataset):
    """Large enough for the search to use several threads."""

    def __init__(self, capacity=None):
        self.capacity = capacity

    def __len__(self):
        return 4

    def __getitem__(self, index):
        positions = torch.rand(20_000, 3, generator=torch.Generator().manual_seed(index)) * 60
        return tn.neighbor_pairs(positions, 3, capacity=self.capacity).count.item()


def loaded(dataset, method):
    options = {"num_workers": 2, "multiprocessing_context": method, "timeout": 60}
    return list(torch.utils.data.DataLoader(dataset, batch_size=None, **options))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_search_after_the_parent_has(device, method):
    expected = [Clouds()[index] for index in range(4)]
    in_flight = tn.neighbor_pairs(torch.zeros(2, 3, device=device), 1, capacity=1)
    assert loaded(Clouds(), method) == expected
    assert in_flight.count == 1


def test_a_forked_process_warns_of_an_unread_failure_as_it_ends():
    code = """
import multiprocessing, torch, tch_neighbors as tn
def work():
    tn.neighbor_pairs(torch.zeros(3, 3), 1, capacity=2).defer()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
"""
    assert python("-c", code)[1].count("required 3") == 1


def test_a_worker_raises_in_the_parent():
    with pytest.raises(tn.TooManyPairs, match="required"):
        loaded(Clouds(capacity=1), "fork")


def test_ranks_raise_the_same_error():
    assert torchrun(Path(__file__).with_name("ranks.py")).split() == ["agreed"] * 2


def test_the_ddp_example_survives_an_overflow_on_one_rank():
    results = re.findall(
        r"strength (\S+), capacity (\d+)", torchrun(ROOT / "examples/ddp/train.py")
    )
    assert [strength for strength, _ in results] == ["2.000"] * 2
    assert all(int(capacity) > 3000 for _, capacity in results)


def test_the_ddp_example_leaves_no_gloo_thread_to_abort_its_exit(tmp_path):
    (tmp_path / "watch.py").write_text(f"""
import pathlib, runpy
runpy.run_path({str(ROOT / "examples/ddp/train.py")!r}, run_name="__main__")
names = [file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")]
print("gloo threads: %d\\n" % sum("gloo" in name for name in names), end="")
""")
    assert re.findall(r"gloo threads: (\d+)", torchrun(tmp_path / "watch.py")) == ["0"] * 2


def test_the_diagnosis():
    report, _ = python("-m", "tch_neighbors")
    assert tn.library_path() in report and f"tch-neighbors: {tn.__version__}" in report


def test_the_library_loads_twice_without_the_package(tmp_path):
    code = """
import ctypes, sys, torch
for path in sys.argv[1:]:
    torch.ops.load_library(path)
assert not hasattr(torch.ops.neighbors, "getNeighborPairs")
assert [ctypes.CDLL(path).tch_neighbors_register_nnpops() for path in sys.argv[1:]] == [0, 0]
print(torch.ops.tch_neighbors.neighbor_pairs(torch.eye(3), 2)[3][3].item())
print(torch.ops.neighbors.getNeighborPairs(torch.eye(3), 2, -1, torch.empty(0, 0), True)[3].item())
"""
    printed, _ = python("-c", code, tn.library_path(), shutil.copy(tn.library_path(), tmp_path))
    assert printed.split() == ["3", "3"]
    assert b"libpython" not in Path(tn.library_path()).read_bytes()


def test_a_mismatched_torch_is_an_import_error(tmp_path):
    package = shutil.copytree(Path(tn.__file__).parent, tmp_path / "tch_neighbors")
    record = package / "build.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"torch": "2.4.1"}))
    _, stderr = python("-c", "import tch_neighbors", cwd=tmp_path, fails=True)
    assert re.search(r"ImportError: .*torch 2\.4\.1.*pip install", stderr)
    assert f"torch {torch.__version__}" in stderr


def test_a_warning_hook_may_use_the_list():
    code = """
import faulthandler, warnings, torch, tch_neighbors as tn
faulthandler.dump_traceback_later(120, exit=True)
neighbors = tn.NeighborList(1, capacity=7)
warnings.showwarning = lambda *_: print(neighbors.capacity)
tn.neighbor_pairs(torch.zeros(3, 3), 1, capacity=2).defer()
neighbors(torch.zeros(2, 3))
"""
    assert python("-c", code)[0].split() == ["7"]


def test_a_forked_child_can_use_its_parents_list(device):
    code = f"""
import multiprocessing, torch, tch_neighbors as tn
neighbors = tn.NeighborList(1, capacity=2, skin=0.5)
neighbors.freeze()
neighbors(torch.zeros(2, 3, device="{device}"))
neighbors(torch.zeros(3, 3, device="{device}")).defer()
def work():
    print(neighbors(torch.zeros(2, 3)).count.item(), neighbors.capacity, neighbors.rebuilds)
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
"""
    assert python("-c", code)[0].split() == ["1", "2", "1"]
