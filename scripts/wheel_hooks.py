"""Hatchling's hooks: they put the shared library in the wheel, and pin the torch that it serves.

The library is built for the installed torch, unless portable_wheel.py names a folder of finished
ones in TCH_NEIGHBORS_LIBRARIES.
"""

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

SCRIPTS = Path(__file__).resolve().parent
FINISHED = os.environ.get("TCH_NEIGHBORS_LIBRARIES")
FIND_TORCH = "import importlib.util as u; s = u.find_spec('torch'); print(s.origin if s else '')"
# What to build against in an environment that has no torch yet.
DEFAULT_RELEASE = "2.11"
DEFAULT_PACKAGES = [f"torch=={DEFAULT_RELEASE}.0", "cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.2"]


def find_torch() -> Path | None:
    """The torch of the environment being installed into, or else that of the build's own."""
    # pip isolates a build through PYTHONPATH and PYTHONNOUSERSITE, which -E ignores.
    for flags in (["-E"], []):
        origin = subprocess.check_output([sys.executable, *flags, "-c", FIND_TORCH], text=True)
        if origin.strip():
            return Path(origin.strip()).parent.resolve()
    return None


def ask_script(name: str, *arguments: Path) -> str:
    done = subprocess.run(["bash", SCRIPTS / name, *arguments], stdout=subprocess.PIPE, text=True)
    return done.stdout.strip() if done.returncode == 0 else sys.exit(done.returncode)


def build_library(torch: Path, workspace: str, **variables: str) -> Path:
    command = ["cargo", "build", "--release", "--package=tch-neighbors-cdylib"]
    environment = {**os.environ, "LIBTORCH": str(torch), **variables}
    environment.pop("LIBTORCH_USE_PYTORCH", None)
    try:
        output = subprocess.check_output(
            [*command, "--message-format=json-render-diagnostics"], cwd=workspace, env=environment
        )
    except FileNotFoundError:
        sys.exit("Building tch_neighbors needs Rust, but there is no cargo on the PATH.")
    artifacts = (json.loads(line).get("filenames", []) for line in output.splitlines())
    return next(Path(f) for files in artifacts for f in files if f.endswith("libtch_neighbors.so"))


def torch_requirement() -> str:
    if not FINISHED:
        torch = find_torch()
        return f"torch=={ask_script('torch/release.sh', torch) if torch else DEFAULT_RELEASE}.*"
    minors = {
        int(folder.name.removeprefix("torch-2.")) for folder in Path(FINISHED).glob("torch-*")
    }
    gaps = "".join(f",!=2.{n}.*" for n in range(min(minors), max(minors)) if n not in minors)
    return f"torch>=2.{min(minors)},<2.{max(minors) + 1}{gaps}"


class PinTorch(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = [torch_requirement(), "typing-extensions"]


class BuildLibrary(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if self.target_name == "sdist" or FINISHED or find_torch() else DEFAULT_PACKAGES

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            # A wheel would inherit the pin from PKG-INFO, whichever torch it was built for.
            # The extras go too, since hatchling takes any requirement there for the whole list.
            self.metadata.core.dependencies.clear()
            self.metadata.core.optional_dependencies.clear()
            self.metadata.core.dynamic.extend(["dependencies", "optional-dependencies"])
            return
        if version == "editable":
            sys.exit("tch_neighbors has no editable install: leave out -e.")
        built = {FINISHED: "tch_neighbors"} if FINISHED else self.for_installed_torch()
        build_data["force_include"].update(built)
        for folder in ("include", "cmake"):
            build_data["force_include"][f"cdylib/{folder}"] = f"tch_neighbors/{folder}"
        # The library does not link Python, so one wheel serves every interpreter.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False

    def for_installed_torch(self) -> dict[str, str]:
        torch = find_torch() or sys.exit("Install torch before building tch_neighbors.")
        library = build_library(torch, ask_script("workspace.sh", torch))
        facts = runpy.run_path(str(torch / "version.py"))
        links_cuda = b"libtorch_cuda.so\0" in library.read_bytes()
        built = {
            "version": self.metadata.version,
            "torch": facts["__version__"],
            "cuda": facts["cuda"] if links_cuda else None,
        }
        record = Path(self.scratch.name, "build.json")
        record.write_text(json.dumps(built))
        return {str(file): f"tch_neighbors/{file.name}" for file in (library, record)}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
