"""Prints the folder in which cargo builds this project for a given torch folder.

Each tch works with one torch, and Cargo.lock holds one tch. So any other torch gets a workspace of
its own under target/: links to the sources, beside a manifest that asks for the right tch.
"""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TCH_OF_TORCH = {"2.11": "0.24", "2.13": "0.26", "2.15": "0.27"}
LOCKED_TORCH = "2.11"
LINKED = ["build.rs", "build", "cdylib", "csrc", "src", "benches", "examples", "tests", "docs"]


def torch_release(torch: Path) -> str:
    """Such as "2.11", read from the headers because importing torch takes seconds."""
    header = torch / "include/torch/headeronly/version.h"
    if not header.is_file():
        header = torch / "include/torch/csrc/api/include/torch/version.h"
    numbers = re.findall(r"#define TORCH_VERSION_M(?:AJ|IN)OR (\d+)", header.read_text())
    return ".".join(numbers)


def workspace_for(torch: Path) -> Path:
    release = torch_release(torch)
    if release == LOCKED_TORCH:
        return ROOT
    if release not in TCH_OF_TORCH:
        sys.exit(f"torch: expected one of {', '.join(TCH_OF_TORCH)}, got {release} in {torch}")
    workspace = ROOT / "target" / f"torch-{release}"
    workspace.mkdir(parents=True, exist_ok=True)
    for name in [*LINKED, "README.md"]:
        if (ROOT / name).exists() and not (workspace / name).is_symlink():
            (workspace / name).symlink_to(Path("../..", name))
    if not (workspace / "Cargo.lock").exists():
        shutil.copy(ROOT / "Cargo.lock", workspace)
    requirement = rf'\1 = "{TCH_OF_TORCH[release]}"'
    manifest = re.sub(r"(?m)^(tch|torch-sys) = .*", requirement, (ROOT / "Cargo.toml").read_text())
    (workspace / "Cargo.toml").write_text(manifest)
    return workspace


if __name__ == "__main__":
    print(workspace_for(Path(sys.argv[1])))
