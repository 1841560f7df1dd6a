"""Runs the Python in the docs, and holds the rest of them to the product."""

import inspect
import re
import runpy

import pytest
import torch
from support import ROOT, code_blocks, python_blocks

import tch_neighbors as tn

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each framework's own tests run its section.
WITH_PYTHON = [page for page in PAGES if python_blocks(page) and page.stem != "frameworks"]

needs_checkout = pytest.mark.skipif(not (ROOT / "Makefile").exists(), reason="not a checkout")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def lines(code):
    return [line.strip() for line in code.splitlines() if line.strip()]


@each(WITH_PYTHON)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """The blocks of one page share their variables."""
    code = "\n".join(python_blocks(page))
    for package in re.findall(r"(?m)^(?:import|from) (ase|vesin)", code):
        pytest.importorskip(package)
    # TorchScript reads its functions from a file.
    (tmp_path / "page.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    assert "tn" in runpy.run_path("page.py")


@needs_checkout
@pytest.mark.parametrize(
    ("language", "program"),
    [("rust", "rust/src/manual.rs"), ("cpp", "cpp/manual.cpp"), ("cmake", "cpp/CMakeLists.txt")],
)
def test_other_languages_come_from_a_program_that_runs(language, program):
    blocks = [block for page in PAGES for block in code_blocks(page, language)]
    # Whole programs are the README's, which is a doctest, and a build script.
    fragments = [block for block in blocks if "fn main()" not in block]
    assert fragments
    for fragment in fragments:
        rest = iter(lines((ROOT / "tests/consumers" / program).read_text()))
        assert all(line in rest for line in lines(fragment)), fragment


@needs_checkout
def test_the_build_script_is_the_consumers():
    (script,) = code_blocks(ROOT / "docs/installing.md", "rust")
    assert script in (ROOT / "tests/consumers/rust/build.rs").read_text()


@needs_checkout
@each(PAGES)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


@needs_checkout
@each(PAGES)
def test_commands_name_what_exists(page):
    text = page.read_text()
    rules = "\n".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("scripts/*.mk")])
    for target in re.findall(r"(?m)(?:^|`)make (?:-C \S+ )?([a-z-]+)", text):
        assert f"\n{target}:" in rules
    for example in re.findall(r"EXAMPLE=([a-z_]+)", text):
        assert [*ROOT.glob(f"examples/{example}*")], example
    for path in re.findall(r"(?<![\w/])(?:examples|scripts)/[\w/.-]*\w", text):
        assert (ROOT / path).exists(), path


def test_each_option_has_one_row():
    tables = "\n".join(prose(page) for page in PAGES).split("\n\n")
    rows = "\n".join(table for table in tables if table.startswith("| Option |"))
    tabled = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", rows)))
    keywords = [*inspect.signature(tn.neighbor_pairs).parameters][2:]
    assert sorted(tabled) == sorted([*keywords, "algorithm"])


def test_each_error_is_described():
    text = prose(ROOT / "docs/errors.md")
    for name, value in vars(tn).items():
        if isinstance(value, type) and issubclass(value, tn.NeighborError):
            assert f"`{name}`" in text


def test_the_schemas_are_the_operators():
    text = " ".join("\n".join(code_blocks(ROOT / "docs/embedding.md", "text")).split())
    start = r"(?=\b(?:[a-z_]+\(|[A-Z]+ = ))"
    entries = [entry.strip() for entry in re.split(start, text) if entry]
    short = dict(entry.split(" = ") for entry in entries if " = " in entry)
    short["ListState"] = "__torch__.torch.classes.tch_neighbors.ListState"
    for entry in (entry for entry in entries if " = " not in entry):
        schema = re.sub("|".join(short), lambda name: short[name[0]], entry)
        operator = getattr(torch.ops.tch_neighbors, entry.partition("(")[0]).default
        assert torch._C.parse_schema(f"tch_neighbors::{schema}") == operator._schema
