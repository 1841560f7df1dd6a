"""One run over the workloads, which reports each as soon as it has it."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import torch

from ..workloads import groups
from ..workloads.names import kind_of, named
from . import measure, table
from .results import Results, Row
from .steps import attempt


@dataclass(frozen=True)
class Settings:
    device: str | None
    data: Path | None
    threads: int | None
    # Leaves out the other libraries and the profiler.
    quick: bool


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def _versions() -> dict[str, str]:
    versions = {"torch": str(torch.__version__)}
    for name in (
        "tch-neighbors",
        "vesin",
        "vesin-torch",
        "NNPOps",
        "nvalchemi-toolkit-ops",
        "scipy",
    ):
        if found := next(iter(metadata.distributions(name=name)), None):
            versions[name] = found.version
    return versions


def run(names: list[str], settings: Settings, save: Callable[[Results], None]) -> Results:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("--device cuda: torch finds no GPU")
    device = torch.device(settings.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    on_gpu = device.type == "cuda"
    if on_gpu:
        # Work on the default stream also synchronises with other streams, which takes time.
        torch.cuda.set_stream(torch.cuda.Stream())
    results = Results(_hardware(device), on_gpu, _versions())
    most_threads = settings.threads or len(os.sched_getaffinity(0))
    everything = [group for group in groups.groups(on_gpu) if on_gpu or group != "host"]
    to_profile = []

    for name in groups.expanded(names or everything, on_gpu):
        for threads in [None] if on_gpu else sorted({1, most_threads}):
            if threads:
                torch.set_num_threads(threads)
            row = Row(kind_of(name), name, threads)
            with attempt(row, "measuring"):
                workload = named(name, settings.data, device)
                measure.fill(row, workload, with_peers=not settings.quick)
                if on_gpu and row.kind == "search" and not settings.quick:
                    to_profile.append((row, workload))
            results.rows.append(row)
            print(table.progress(row), flush=True)
            save(results)

    for row, workload in to_profile:
        with attempt(row, "profiling", essential=False):
            measure.profile(row, workload)
        save(results)
    return results
