"""Both ways of installing, each into a new environment that borrows only torch, and loading."""

import json
import os
import shutil
import site
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest
import torch
from support import ROOT, execute, python, python_blocks

import tch_neighbors as tn

WHEEL = os.environ.get("TCH_NEIGHBORS_WHEEL")
GIT_URL = os.environ.get("TCH_NEIGHBORS_GIT_URL")


@pytest.mark.slow
@pytest.mark.parametrize("source", [WHEEL, GIT_URL and f"git+{GIT_URL}"], ids=["wheel", "git"])
def test_the_first_example_runs(source, tmp_path):
    if not source:
        pytest.skip("`make test-packaging` provides the source")
    venv.create(tmp_path, with_pip=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path}))
    borrowed = [str(Path(torch.__file__).parent.parent), *site.getsitepackages()]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    interpreter = tmp_path / "bin/python"
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("LD_LIBRARY_PATH", "LIBTORCH", "PYTHONPATH")
    }
    install = ["-m", "pip", "install", "--ignore-installed", "--no-deps", "--no-cache-dir", source]
    execute(interpreter, *install, cwd=tmp_path, env=environment)

    example, *_ = python_blocks(ROOT / "README.md")
    code = f"{example}\nimport tch_neighbors\nprint(tch_neighbors.library_path())"
    printed, _ = execute(interpreter, "-c", code, cwd=tmp_path, env={"PATH": ""})
    assert Path(printed.splitlines()[-1]).is_relative_to(packages.resolve())


@pytest.mark.slow
def test_a_wheel_from_the_sdist_requires_the_torch_beside_it(tmp_path):
    if not WHEEL:
        pytest.skip("`make test-packaging` provides the sources")
    python("-m", "hatchling", "build", "--target=sdist", f"--directory={tmp_path}", cwd=ROOT)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        sdist.extractall(tmp_path / "unpacked")
    source = next((tmp_path / "unpacked").iterdir())
    # Only its headers are read, and the folder of a `python -c` comes first on its path.
    header = source / "torch/include/torch/headeronly/version.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 13\n")
    (source / "torch/__init__.py").touch()
    printed, _ = python("-m", "hatchling", "metadata", cwd=source)
    assert "torch==2.13.*" in printed and "torch-geometric" in printed


@pytest.mark.slow
def test_the_import_picks_the_build_for_this_torch(tmp_path):
    package = tmp_path / "tch_neighbors"
    builds = shutil.ignore_patterns("torch-*", "libtch_neighbors.so", "build.json")
    shutil.copytree(tn.cmake_prefix_path(), package, ignore=builds)

    def add_build(release):
        (package / f"torch-{release}").mkdir()
        record = {"version": "0", "torch": release, "cuda": None}
        (package / f"torch-{release}/build.json").write_text(json.dumps(record))
        return package / f"torch-{release}"

    code = "import tch_neighbors as tn; print(tn.library_path())"
    add_build("2.1"), add_build("2.99")
    assert "built for torch 2.1, 2.99, but" in python("-c", code, cwd=tmp_path, fails=True)[1]
    library = shutil.copy(tn.library_path(), add_build(torch.__version__[:4]))
    assert python("-c", code, cwd=tmp_path)[0].strip() == library


@pytest.mark.slow
def test_a_copy_with_other_schemas_is_named():
    older = (
        "torch.library.define('tch_neighbors::neighbor_pairs', '(Tensor positions) -> Tensor[]')"
    )
    _, stderr = python("-c", f"import torch; {older}; import tch_neighbors", fails=True)
    assert "ImportError" in stderr and "neighbor_pairs has other arguments" in stderr
