"""Hands workloads to the Rust benchmark: their tensors in a folder, and the rest as JSON."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from . import groups
from .names import kind_of, named
from .workload import Unsupported


def export(name: str, data: Path | None, on_gpu: bool, file: Path) -> dict[str, Any]:
    kind, workload = kind_of(name), named(name, data, torch.device("cpu"))
    if kind == "host" and not on_gpu:
        raise Unsupported("needs a GPU")
    if kind not in ("search", "model", "slow", "host"):
        raise Unsupported("only `compare` measures it")
    fields = vars(workload)
    tensors: dict[str, Any] = {
        key: value.contiguous() for key, value in fields.items() if torch.is_tensor(value)
    }
    np.savez(file, **tensors)
    options = {key: value for key, value in fields.items() if key not in tensors}
    return {"name": name, "kind": kind, "tensors": file, **options}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--gpu", action="store_true")
    arguments = parser.parse_intermixed_args()
    small = [name for name in groups.LIQUIDS if "M" not in name]
    usual = [*groups.LIQUIDS, "host"] if arguments.gpu else small
    entries = []
    for place, name in enumerate(groups.expanded(arguments.names or usual, arguments.gpu)):
        file = arguments.folder / f"{place}.npz"
        try:
            entries.append(export(name, arguments.data, arguments.gpu, file))
        except Unsupported as reason:
            print(f"{name} is skipped: {reason}", file=sys.stderr)
        except (OSError, ValueError) as error:
            sys.exit(f"{name}: {error}")
    print(json.dumps(entries, default=str))


if __name__ == "__main__":
    main()
