"""Programs built outside the crate by `make consumers`, with no Python in the process."""

import os
from pathlib import Path

import pytest
import torch
from support import CUTOFF, assert_close, execute, liquid

import tch_neighbors as tn

FOLDER = os.environ.get("TCH_NEIGHBORS_CONSUMERS")
TORCH_LIB = Path(torch.__file__).parent / "lib"
# The one documented step.
ENVIRONMENT = os.environ.copy()
ENVIRONMENT["LD_LIBRARY_PATH"] = f"{TORCH_LIB}:{os.environ.get('LD_LIBRARY_PATH', TORCH_LIB)}"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDER, reason="consumers were not built")]


class Forces(torch.nn.Module):
    def __init__(self, capacity):
        super().__init__()
        self.positions, self.cell = map(torch.nn.Buffer, liquid(30))
        self.search = tn.scriptable.NeighborSearch(CUTOFF, capacity=capacity)

    def forward(self):
        positions = self.positions.detach().requires_grad_(True)
        energy = (self.search.cutoff - self.search(positions, self.cell).distances).square().sum()
        gradient = torch.autograd.grad([energy], [positions])[0]
        assert gradient is not None
        return -gradient


def consume(program, model, device, folder, **options):
    torch.jit.script(model).save(str(folder / "model.pt"))
    name, *libraries = program
    command = [Path(FOLDER, name), folder / "model.pt", device.type, *libraries]
    return execute(*command, env=ENVIRONMENT, **options)


every_program = pytest.mark.parametrize(
    "program",
    [["rust"], ["rust", tn.library_path()], ["cpp", tn.library_path()]],
    ids=["rust", "rust_beside_the_library", "cpp"],
)


@every_program
def test_it_gets_pythons_forces(device, program, tmp_path):
    model = Forces(300)
    printed, _ = consume(program, model, device, tmp_path)
    assert_close(torch.tensor(list(map(float, printed.split()))).reshape(-1, 3), model())


@every_program
def test_it_meets_the_overflow(program, tmp_path):
    model = Forces(2)
    required = tn.neighbor_pairs(model.positions, CUTOFF, cell=model.cell).count.item()
    _, stderr = consume(program, model, torch.device("cpu"), tmp_path, fails=True)
    assert f"required {required}" in stderr


def test_rust_keeps_cuda_linked():
    def needs_cuda(binary):
        return b"libtorch_cuda.so\0" in Path(binary).read_bytes()

    if not needs_cuda(tn.library_path()):
        pytest.skip("built without CUDA")
    assert "libtorch_cuda.so => /" in execute("ldd", Path(FOLDER, "rust"), env=ENVIRONMENT)[0]
