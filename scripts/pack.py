"""Fills dist/ with what a GPU host needs to run the tests, examples and benchmarks without Rust.

Run it through `make pack`. Every binary holds the same kernels, for every architecture, so all go
into one archive whose compression stores them once. dist/run.sh unpacks it.
"""

import argparse
import json
import lzma
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
TARGETS = ["--test=suite", "--bench=speed"]
EXAMPLE_TARGETS = ["--examples", "--test=readers"]
FOLDER_OF_KIND = {"test": "tests", "example": "examples", "bench": "benches"}
# dist/ is copied to another machine for every run, so growth should not go unnoticed.
SIZE_LIMIT_MIB = 60
# What the Python tests and benchmarks read. It keeps its layout under python/.
PYTHON_FILES = [
    "pyproject.toml",
    "README.md",
    "benches/**/*.py",
    "docs/*.md",
    "examples/*/*.py",
    "examples/cpp_plugin/*",
    "examples/torchscript_inference/*",
    "python/tests/**/*",
    "tests/consumers/cpp/*",
    "tests/data/**/*",
]
CONSUMERS = ["target/consumers/rust", "target/consumers/inference"]


def build(targets: list[str]) -> dict[Path, str]:
    """Builds the targets, and maps each place in the archive to the executable for it."""
    command = ["cargo", "build", "--release", "--workspace", *targets]
    command.append("--message-format=json-render-diagnostics")
    cargo = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if cargo.returncode != 0:
        sys.exit(cargo.returncode)
    executables = {}
    for message in map(json.loads, cargo.stdout.splitlines()):
        if message.get("executable"):
            target = message["target"]
            if folder := FOLDER_OF_KIND.get(target["kind"][0]):
                executables[Path(folder, target["name"])] = message["executable"]
    return executables


def check_data(files: list[Path]) -> None:
    names = [file.name for file in files]
    for file in files:
        if not file.is_file():
            sys.exit(f"DATA: {file} is not a file")
        if DIST in file.resolve().parents:
            sys.exit(f"DATA: {file} is inside dist/, which packing empties")
        if names.count(file.name) > 1:
            sys.exit(f"DATA: more than one file is named {file.name}")


def gather(stage: Path, executables: dict[Path, str], patterns: list[str]) -> None:
    for place, executable in executables.items():
        (stage / place).parent.mkdir(exist_ok=True)
        subprocess.run(["strip", "-o", stage / place, executable], check=True)
    for file in (file for pattern in patterns for file in ROOT.glob(pattern)):
        if file.is_file() and "__pycache__" not in file.parts:
            destination = stage / "python" / file.relative_to(ROOT)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, destination)
    # Unzipped, since a wheel's own compression would hide that it repeats the kernels.
    for folder in ("wheels", "peers"):
        for wheel in (ROOT / "target" / folder).glob("*.whl"):
            with zipfile.ZipFile(wheel) as contents:
                contents.extractall(stage / folder)


def compress(stage: Path, archive: Path) -> None:
    sizes = {file: file.stat().st_size for file in stage.rglob("*") if file.is_file()}
    # A repeat is found only within the dictionary, so the binaries must follow each other.
    largest_first = sorted(sizes, key=lambda file: -sizes[file])
    fast = {"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 2 * max(sizes.values())}
    with lzma.open(archive, "w", filters=[fast]) as xz, tarfile.open(fileobj=xz, mode="w") as tar:
        for file in largest_first:
            tar.add(file, file.relative_to(stage))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path, help="files to copy into dist/data/")
    parser.add_argument("--consumers", action="store_true", help="add tests/consumers' programs")
    parser.add_argument("--no-examples", action="store_true")
    arguments = parser.parse_args()
    check_data(arguments.data)
    executables = build(TARGETS + ([] if arguments.no_examples else EXAMPLE_TARGETS))

    if DIST.exists():
        shutil.rmtree(DIST)
    (DIST / "data").mkdir(parents=True)
    for file in arguments.data:
        shutil.copyfile(file, DIST / "data" / file.name)
    shutil.copy(ROOT / "scripts" / "gpu-host.sh", DIST / "run.sh")
    with tempfile.TemporaryDirectory() as stage:
        gather(Path(stage), executables, PYTHON_FILES + (CONSUMERS if arguments.consumers else []))
        compress(Path(stage), DIST / "pack.tar.xz")

    size_mib = sum(path.stat().st_size for path in DIST.rglob("*")) / 2**20
    if size_mib >= SIZE_LIMIT_MIB:
        sys.exit(f"dist/ takes {size_mib:.1f} MiB, but must stay under {SIZE_LIMIT_MIB} MiB")
    print(f"Packed {size_mib:.1f} MiB. Copy dist/ to the GPU host and start dist/run.sh there.")


if __name__ == "__main__":
    main()
