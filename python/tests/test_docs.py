"""Runs the Python in the docs. The blocks of one page share their variables."""

import re
import runpy

import pytest
from support import ROOT, python_blocks


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/gradients.md",
        "docs/embedding.md",
        "docs/migration.md",
        "docs/reuse.md",
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    code = "\n".join(python_blocks(ROOT / page))
    for package in re.findall(r"(?m)^(?:import|from) (ase|vesin)", code):
        pytest.importorskip(package)
    # TorchScript reads its functions from a file.
    (tmp_path / "page.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    assert "tn" in runpy.run_path("page.py")
