"""Fills dist/ with what a GPU host needs to run the tests, examples and benchmark without Rust.

Run it through `make pack`. Its arguments are files to copy into dist/data/, after an optional
--consumers.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
TARGETS = ["--workspace", "--test=suite", "--test=readers", "--examples", "--bench=speed"]
FOLDER_OF_KIND = {"test": "tests", "example": "examples", "bench": "benches"}
# dist/ is copied to another machine for every run, so growth should not go unnoticed.
SIZE_LIMIT_MIB = 60
# What the Python tests and benchmark read. It keeps its layout under dist/python/.
PYTHON_TEST_FILES = [
    "pyproject.toml",
    "README.md",
    "benches/**/*.py",
    "docs/*.md",
    "examples/ddp/*.py",
    "python/tests/*.py",
    "tests/data/*.json",
    "target/peers/*.whl",
    "target/wheels/*.whl",
]
CONSUMERS = ["target/consumers/rust", "target/consumers/cpp"]


def build() -> dict[Path, str]:
    """Builds the targets, and maps each place in dist/ to the executable that belongs there."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *TARGETS]
    cargo = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if cargo.returncode != 0:
        sys.exit(cargo.returncode)
    executables = {}
    for message in map(json.loads, cargo.stdout.splitlines()):
        if message.get("executable"):
            target = message["target"]
            if folder := FOLDER_OF_KIND.get(target["kind"][0]):
                executables[DIST / folder / target["name"]] = message["executable"]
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


def copy_python_tests(patterns: list[str]) -> None:
    for file in (file for pattern in patterns for file in ROOT.glob(pattern)):
        destination = DIST / "python" / file.relative_to(ROOT)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, destination)


def main() -> None:
    data_files = [Path(argument) for argument in sys.argv[1:] if argument != "--consumers"]
    check_data(data_files)
    executables = build()

    if DIST.exists():
        shutil.rmtree(DIST)
    for destination, executable in executables.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "-o", destination, executable], check=True)
    for file in data_files:
        (DIST / "data").mkdir(exist_ok=True)
        shutil.copyfile(file, DIST / "data" / file.name)
    copy_python_tests(PYTHON_TEST_FILES + (CONSUMERS if "--consumers" in sys.argv else []))
    shutil.copy(ROOT / "scripts" / "gpu-host.sh", DIST / "run.sh")

    size_mib = sum(path.stat().st_size for path in DIST.rglob("*")) / 2**20
    if size_mib >= SIZE_LIMIT_MIB:
        sys.exit(f"dist/ takes {size_mib:.1f} MiB, but must stay under {SIZE_LIMIT_MIB} MiB")
    print(f"Packed {size_mib:.1f} MiB. Copy dist/ to the GPU host and start dist/run.sh there.")


if __name__ == "__main__":
    main()
