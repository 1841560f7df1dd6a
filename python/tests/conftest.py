"""Without a GPU the CUDA tests show as skipped; TCH_NEIGHBORS_REQUIRE_GPU=1 makes them fail."""

import os

import pytest
import torch

from tch_neighbors._library import operators

# Torch's caches of compiled graphs do not know which build of this library made them.
os.environ.update(TORCHINDUCTOR_FX_GRAPH_CACHE="0", TORCHINDUCTOR_AUTOGRAD_CACHE="0")

GPU_REPORT, GPU_PROBLEMS = operators._diagnose()


@pytest.fixture
def cuda():
    if GPU_PROBLEMS:
        if os.environ.get("TCH_NEIGHBORS_REQUIRE_GPU") == "1":
            pytest.fail(GPU_REPORT)
        pytest.skip("no usable GPU")
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return torch.device("cpu") if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    yield
    # So that a failure left unread on purpose does not warn in a later test.
    operators._unread_failures()
