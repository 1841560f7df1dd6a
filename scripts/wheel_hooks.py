"""Hatchling's hooks: they build the shared library for the installed torch, and pin that torch."""

import json
import os
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

WORKSPACE = runpy.run_path(str(Path(__file__).with_name("workspace.py")))
FIND_TORCH = "import importlib.util as u; s = u.find_spec('torch'); print(s.origin if s else '')"
# What to build against in an environment that has no torch yet.
DEFAULT_PACKAGES = ["torch==2.11.0", "cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.2"]


def find_torch() -> Path | None:
    """The torch of the environment being installed into, or else that of the build's own."""
    # pip isolates a build through PYTHONPATH and PYTHONNOUSERSITE, which -E ignores.
    for flags in (["-E"], []):
        origin = subprocess.check_output([sys.executable, *flags, "-c", FIND_TORCH], text=True)
        if origin.strip():
            return Path(origin.strip()).parent.resolve()
    return None


def build_library(torch: Path) -> Path:
    command = ["cargo", "build", "--release", "--package=tch-neighbors-cdylib"]
    environment = {**os.environ, "LIBTORCH": str(torch)}
    environment.pop("LIBTORCH_USE_PYTORCH", None)
    try:
        output = subprocess.check_output(
            [*command, "--message-format=json-render-diagnostics"],
            cwd=WORKSPACE["workspace_for"](torch),
            env=environment,
        )
    except FileNotFoundError:
        sys.exit("Building tch_neighbors needs Rust, but there is no cargo on the PATH.")
    artifacts = (json.loads(line).get("filenames", []) for line in output.splitlines())
    return next(Path(f) for files in artifacts for f in files if f.endswith("libtch_neighbors.so"))


class PinTorch(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        torch = find_torch()
        release = WORKSPACE["torch_release"](torch) if torch else WORKSPACE["LOCKED_TORCH"]
        metadata["dependencies"] = [f"torch=={release}.*", "typing-extensions"]


class BuildLibrary(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if find_torch() else DEFAULT_PACKAGES

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("tch_neighbors has no editable install: leave out -e.")
        torch = find_torch() or sys.exit("Install torch before building tch_neighbors.")
        library = build_library(torch)
        facts = runpy.run_path(str(torch / "version.py"))
        links_cuda = b"libtorch_cuda.so\0" in library.read_bytes()
        built = {
            "version": self.metadata.version,
            "torch": facts["__version__"],
            "cuda": facts["cuda"] if links_cuda else None,
        }
        self.scratch = tempfile.TemporaryDirectory()
        record = Path(self.scratch.name, "build.json")
        record.write_text(json.dumps(built))
        for file in (library, record):
            build_data["force_include"][str(file)] = f"tch_neighbors/{file.name}"
        # The library does not link Python, so one wheel serves every interpreter.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
