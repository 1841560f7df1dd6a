#!/usr/bin/env bash
# Usage: try-wheel.sh WHEEL PYTHON. Installs a wheel into that interpreter's environment, which has
# torch, and searches there with no compiler in reach. Run it through `make test-portable-wheel`.
set -euo pipefail
wheel=$(realpath "$1")
python=$(realpath --no-symlinks "$2")
cd /

# Without an index, pip fails unless the wheel accepts the torch that is there.
env -i PATH= "$python" -m pip --quiet uninstall --yes tch-neighbors
env -i PATH= "$python" -m pip --quiet install --no-index "$wheel"
env -i PATH= "$python" - <<'PYTHON'
import torch
import tch_neighbors as tn

for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
    positions = (torch.rand(300, 3, dtype=torch.float64, device=device) * 10).requires_grad_()
    found = tn.neighbor_pairs(positions, 2.0).distances
    every = torch.pdist(positions)
    expected = every[every < 2.0]
    torch.testing.assert_close(found.sort().values, expected.sort().values)
    torch.testing.assert_close(*(torch.autograd.grad(d.sum(), positions) for d in (found, expected)))
    try:
        tn.neighbor_pairs(positions, 2.0, capacity=1).pairs
    except tn.TooManyPairs as error:
        assert error.required == len(expected)
    else:
        raise SystemExit("an overflow went unseen")
    print(f"torch {torch.__version__}, CUDA {torch.version.cuda}, on {device}: {len(found)} pairs")
PYTHON
