"""Both ways of installing, each into a new environment that borrows only torch."""

import os
import site
import sysconfig
import venv
from pathlib import Path

import pytest
import torch
from support import ROOT, execute, python_blocks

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
