"""Imports run one way, between folders and between files."""

import graphlib
import re

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(not (ROOT / "src").is_dir(), reason="needs the sources")


def assert_no_circle(uses):
    assert sum(map(len, uses.values())) > len(uses) / 2
    graphlib.TopologicalSorter(uses).prepare()


def rust_names(file, parent):
    code = re.sub(r"//.*", "", file.read_text().partition("#[cfg(test)]")[0])
    paths = re.findall(rf"\b{parent}::(\w+|\{{[^;]*\}};)", code)
    return {name for path in paths for name in re.findall(r"(?<![:\w])[a-z_]+\b", path)}


def test_each_rust_folder_uses_only_those_before_it():
    rooms = re.findall(r"(?m)^mod (\w+);", (ROOT / "src/lib.rs").read_text())
    assert {*rooms} == {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()}
    for place, room in enumerate(rooms):
        allowed = {*rooms[: place + 1]} - ({"cpu"} if room == "cuda" else set())
        for file in (ROOT / "src" / room).rglob("*.rs"):
            assert rust_names(file, "crate") & {*rooms} <= allowed, file


def test_rust_files_form_no_circle():
    assert_no_circle(
        {
            file: {file.with_stem(name) for name in rust_names(file, "super")}
            for file in ROOT.glob("src/*/**/*.rs")
        }
    )


def test_each_cuda_folder_uses_only_those_before_it():
    rooms = ["core", "geometry", "emit", "index", "search", "grad", "derive"]
    assert {*rooms} == {folder.name for folder in (ROOT / "csrc/cuda").iterdir()}
    uses = {}
    for file in ROOT.glob("csrc/cuda/*/*"):
        included = re.findall(r'#include "cuda/(\w+)/(\S+)"', file.read_text())
        assert all(rooms.index(room) <= rooms.index(file.parent.name) for room, _ in included), file
        uses[file.name] = {name for _, name in included}
    assert_no_circle(uses)


def test_python_modules_form_no_circle():
    assert_no_circle(
        {
            file.stem: {*re.findall(r"(?m)^from \.(?: import )?(\w+)", file.read_text())}
            for file in ROOT.glob("python/tch_neighbors/*.py")
        }
    )
