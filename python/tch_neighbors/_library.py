"""Loads the shared library, once it is known to fit the installed torch."""

import json
from pathlib import Path

import torch

_FOLDER = Path(__file__).resolve().parent
_FIX = (
    "Either install that torch, or build tch_neighbors again for this one: "
    "pip install --force-reinstall --no-deps --no-cache-dir <its source folder or git URL>"
)


def library_path() -> str:
    """The shared library that registers the operators, for C++ and other libtorch programs."""
    return str(_FOLDER / "libtch_neighbors.so")


def _leading(version: str | None, parts: int) -> list[str]:
    return (version or "").split(".")[:parts]


def _load() -> str:
    """Returns the package's version."""
    try:
        built = json.loads((_FOLDER / "build.json").read_text())
    except FileNotFoundError:
        raise ImportError(f"{_FOLDER} holds only the sources: pip install the project") from None
    # libtorch's ABI changes with each minor release, and a mismatch can crash instead of failing.
    same_torch = _leading(built["torch"], 2) == _leading(torch.__version__, 2)
    same_cuda = not built["cuda"] or _leading(built["cuda"], 1) == _leading(torch.version.cuda, 1)
    if not (same_torch and same_cuda):
        raise ImportError(
            f"tch_neighbors was built for torch {built['torch']} (CUDA {built['cuda']}), but "
            f"torch {torch.__version__} (CUDA {torch.version.cuda}) is installed. {_FIX}"
        )
    torch.ops.load_library(library_path())
    return str(built["version"])


__version__ = _load()
operators = torch.ops.tch_neighbors
