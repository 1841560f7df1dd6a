"""Prints a row of a Markdown table for each list of each framework named."""

import argparse
import time
from collections.abc import Callable

import ase.build
import torch
from ase import Atoms

from .contests import CONTESTS, Call, Calls

ROUNDS = 9
ROUND_SECONDS = 0.05


def silicon(repeats: int, seed: int) -> Atoms:
    atoms = ase.build.bulk("Si", cubic=True).repeat(repeats)
    atoms.rattle(0.1, seed=seed)
    return atoms


def gpu_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def best_times(calls: Calls, clock: Callable[[], float]) -> dict[str, float]:
    """Seconds a call. The lists take turns, so that a busy machine slows them all."""

    def timed(call: Call, repeats: int) -> float:
        start = clock()
        for _ in range(repeats):
            call()
        return (clock() - start) / repeats

    for call in calls.values():
        call()
    repeats = {name: 1 + int(ROUND_SECONDS / timed(call, 1)) for name, call in calls.items()}
    rounds = [{name: timed(calls[name], repeats[name]) for name in calls} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in calls}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{1 if value < 10 else 0}f} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="+", choices=CONTESTS)
    parser.add_argument("--device", type=torch.device, default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    clock = gpu_clock if arguments.device.type == "cuda" else time.process_time
    workloads = {
        "Ethanol": [ase.build.molecule("CH3CH2OH")],
        "1,000 atoms": [silicon(5, 0)],
        "32 x 64 atoms": [silicon(2, seed) for seed in range(32)],
    }
    print(f"| Framework | List | {' | '.join(workloads)} |\n|---|---|{'---:|' * len(workloads)}")
    for framework in arguments.frameworks:
        contest = CONTESTS[framework]
        columns = [best_times(contest(one, arguments.device), clock) for one in workloads.values()]
        for name in max(columns, key=len):
            cells = " | ".join(duration(times.get(name)) for times in columns)
            print(f"| {framework} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
