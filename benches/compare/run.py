"""One run over the workloads, which reports each as soon as it has it."""

import platform
import re
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch

from ..workloads import groups
from ..workloads.names import named
from ..workloads.workload import Unsupported
from . import measure, ours, peers, table, timing
from .results import Results, Row


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def _versions() -> dict[str, str]:
    versions = {"torch": str(torch.__version__)}
    for name in ("tch-neighbors", "vesin-torch", "NNPOps"):
        if found := next(iter(metadata.distributions(name=name)), None):
            versions[name] = found.version
    return versions


def _time_the_host(row: Row, results: Results, device: torch.device) -> None:
    if not results.on_gpu:
        raise Unsupported("needs a GPU")
    results.host_costs = ours.host_costs(named("molecule-64", None, device))
    results.replayed_small_fill = timing.replayed_fill(4)


def run(
    names: list[str], device_name: str | None, data: Path | None, save: Callable[[Results], None]
) -> Results:
    if device_name == "cuda" and not torch.cuda.is_available():
        raise SystemExit("--device cuda: torch finds no GPU")
    device = torch.device(device_name or ("cuda" if torch.cuda.is_available() else "cpu"))
    on_gpu = device.type == "cuda"
    if on_gpu:
        # Work on the default stream also synchronises with other streams, which takes time.
        torch.cuda.set_stream(torch.cuda.Stream())
    results = Results(_hardware(device), on_gpu, _versions(), list(peers.installed()))
    thread_counts = [None] if on_gpu else sorted({1, torch.get_num_threads()})
    to_profile = []

    print(table.header(results), flush=True)
    for name in names or ([groups.HOST_COST, *groups.LIQUIDS] if on_gpu else groups.CPU):
        for threads in thread_counts:
            if threads:
                torch.set_num_threads(threads)
            row = Row(name, threads)
            with measure.attempt(row, "measuring"):
                if name == groups.HOST_COST:
                    _time_the_host(row, results, device)
                else:
                    workload = named(name, data, device)
                    to_profile.append((row, workload))
                    measure.check_and_time(row, workload)
            if name != groups.HOST_COST or row.notes:
                results.rows.append(row)
                print(table.line(results, row), *row.notes, sep="\n    ", flush=True)
            save(results)

    if on_gpu:
        print("Profiling the kernels", flush=True)
        for row, workload in to_profile:
            measure.profile(row, workload)
            save(results)
    return results
