"""Loads the shared library that fits the installed torch."""

import ctypes
import json
from pathlib import Path
from typing import Any

import torch

_FOLDER = Path(__file__).resolve().parent
_FIX = (
    "Either install such a torch, or build tch_neighbors again for this one: "
    "pip install --force-reinstall --no-deps --no-cache-dir <its source folder or git URL>"
)


def library_path() -> str:
    """The shared library that registers the operators, for C++ and other libtorch programs."""
    return str(_BUILD / "libtch_neighbors.so")


def cmake_prefix_path() -> str:
    """The folder to put in `CMAKE_PREFIX_PATH`, for `find_package(tch_neighbors)`."""
    return str(_FOLDER)


def _leading(version: str | None, parts: int) -> list[str]:
    return (version or "").split(".")[:parts]


def _fits(built: dict[str, Any]) -> bool:
    # libtorch's ABI changes with each minor release, and a mismatch can crash instead of failing.
    same_torch = _leading(built["torch"], 2) == _leading(torch.__version__, 2)
    same_cuda = not built["cuda"] or _leading(built["cuda"], 1) == _leading(torch.version.cuda, 1)
    return same_torch and same_cuda


def _choose_build() -> tuple[Path, str]:
    """Its folder and version. A portable wheel has a build for each torch, and any other one."""
    records = sorted(_FOLDER.rglob("build.json"))
    builds = {record.parent: json.loads(record.read_text()) for record in records}
    if not builds:
        raise ImportError(f"{_FOLDER} holds only the sources: pip install the project")
    for folder, built in builds.items():
        if _fits(built):
            return folder, built["version"]
    served = [b["torch"] + (f" (CUDA {b['cuda']})" if b["cuda"] else "") for b in builds.values()]
    raise ImportError(
        f"tch_neighbors was built for torch {', '.join(served)}, but "
        f"torch {torch.__version__} (CUDA {torch.version.cuda}) is installed. {_FIX}"
    )


def _load() -> None:
    torch.ops.load_library(library_path())
    load_error = ctypes.CDLL(library_path()).tch_neighbors_load_error
    load_error.restype = ctypes.c_char_p
    if message := load_error():
        raise ImportError(message.decode())


_BUILD, __version__ = _choose_build()
_load()
operators = torch.ops.tch_neighbors
