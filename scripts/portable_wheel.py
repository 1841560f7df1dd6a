"""Builds the wheel that needs no compiler: one copy of the kernels, and a library for each torch.

Run it through `make portable-wheel`. Of each torch it keeps the headers and three libraries under
target/releases/, where it also builds.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from wheel_hooks import SCRIPTS, ask_script, build_library

ROOT = SCRIPTS.parent
WORK = ROOT / "target/releases"
RELEASES = (SCRIPTS / "torch/releases").read_text().split()[::2]
# No CUDA library is among them, so the result cannot come to depend on one.
LINKED = ["libtorch.so", "libtorch_cpu.so", "libc10.so"]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, env={**os.environ, **variables})


def fetch_torch(release: str) -> Path:
    torch = WORK / release / "torch"
    if not torch.exists():
        torch.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=torch.parent) as folder:
            run(*PIP, "download", "--no-deps", "--dest", folder, f"torch=={release}.0")
            wanted = ("torch/include/", *(f"torch/lib/{name}" for name in LINKED))
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [n for n in wheel.namelist() if n.startswith(wanted)])
            Path(folder, "torch").rename(torch)
    return torch


def build_release(release: str, version: str, stage: Path) -> None:
    torch = fetch_torch(release)
    workspace = ask_script("workspace.sh", torch, torch.parent)
    nvcc = os.environ.get("NVCC") or f"{sysconfig.get_path('platlib')}/nvidia/cu13/bin/nvcc"
    library = build_library(torch, workspace, NVCC=nvcc, TCH_NEIGHBORS_SHARED_KERNELS=workspace)
    folder = stage / f"torch-{release}"
    folder.mkdir()
    run("strip", "-o", folder / library.name, library)
    record = {"version": version, "torch": release, "cuda": None}
    (folder / "build.json").write_text(json.dumps(record))
    shutil.copy(Path(workspace, "libtch_neighbors_kernels.so"), stage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the wheel")
    parser.add_argument("releases", nargs="*", help=f"by default {' '.join(RELEASES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.releases) - set(RELEASES):
        parser.error(f"expected releases among {' '.join(RELEASES)}, got {' '.join(unknown)}")
    # The kernels are then compiled for the first release alone.
    os.environ.setdefault("TCH_NEIGHBORS_CACHE", str(ROOT / "target/native"))
    version = ProjectMetadata(str(ROOT), PluginManager()).version

    with tempfile.TemporaryDirectory() as stage, tempfile.TemporaryDirectory() as plain:
        for release in dict.fromkeys(arguments.releases or RELEASES):
            build_release(release, version, Path(stage))
        build = ["wheel", "--no-deps", "--no-cache-dir", "--no-build-isolation"]
        run(*PIP, *build, "--wheel-dir", plain, ROOT, TCH_NEIGHBORS_LIBRARIES=stage)
        # It checks what the libraries need of the system, and names the oldest manylinux with that.
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", arguments.out]
        excluded = [f"--exclude={name}" for name in LINKED]
        path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
        run(*repair, *excluded, *Path(plain).glob("*.whl"), PATH=path)


if __name__ == "__main__":
    main()
