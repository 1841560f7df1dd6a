"""What holds of the adapters without their frameworks. `frameworks/` has the rest."""

import importlib
import pkgutil
import re
import sys

import pytest
from support import ROOT, python

import tch_neighbors as tn

MODULES = {
    "ase": "ase",
    "metatomic": "metatomic",
    "nequip": "nequip",
    "pyg": "torch_geometric",
    "schnetpack": "schnetpack",
    "torchani": "torchani",
    "torchsim": "torch_sim",
}


def test_each_adapter_has_an_extra():
    adapters = {module.name for module in pkgutil.iter_modules(tn.integrations.__path__)}
    extras = (ROOT / "pyproject.toml").read_text().partition("optional-dependencies]")[2]
    assert {*re.findall(r"(?m)^(\w+) = ", extras.partition("\n\n")[0])} == {*MODULES}
    assert adapters == {*MODULES, "_extras"}


@pytest.mark.slow
def test_the_package_imports_no_adapter_and_no_framework():
    loaded = python("-c", "import sys, tch_neighbors; print(*sys.modules)")[0].split()
    assert "tch_neighbors.integrations" in loaded
    assert not [name for name in loaded if name.startswith("tch_neighbors.integrations.")]
    assert not {*loaded} & {*MODULES.values()}


@pytest.mark.parametrize("adapter", MODULES)
def test_a_missing_framework(adapter, monkeypatch):
    name = f"tch_neighbors.integrations.{adapter}"
    monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, MODULES[adapter], None)
    if adapter in ("pyg", "torchsim"):
        assert importlib.import_module(name).__all__
    else:
        with pytest.raises(ImportError, match=rf"pip install 'tch-neighbors\[{adapter}\]'"):
            importlib.import_module(name)
