"""Microseconds per call, and bytes."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

T = TypeVar("T")
Call = Callable[[], object]

ROUND_MICROSECONDS = 10_000
# Few enough that the launch queue never fills and makes the host wait.
MOST_CALLS = 150
# A call that takes longer is timed only once.
LONG_CALL_MICROSECONDS = 300_000


def _median(timed_round: Callable[[int], float]) -> float:
    timed_round(1)
    once = timed_round(1)
    if once > LONG_CALL_MICROSECONDS:
        return once
    calls = max(1, min(MOST_CALLS, int(ROUND_MICROSECONDS / once)))
    rounds = 5 if once < 10 * ROUND_MICROSECONDS else 3
    return statistics.median(timed_round(calls) for _ in range(rounds)) / calls


def on_host(call: Call, between_rounds: Call = lambda: None) -> float:
    """The host's time alone. `between_rounds` is not timed."""

    def timed_round(calls: int) -> float:
        between_rounds()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) * 1e6

    return _median(timed_round)


def on_gpu(call: Call) -> float:
    """Back-to-back calls between two CUDA events: the slower of the host and the GPU."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def timed_round(calls: int) -> float:
        # Keeps the GPU busy while the first timed call is being launched.
        call()
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3

    return _median(timed_round)


def eager(call: Call, device: torch.device) -> float:
    return on_gpu(call) if device.type == "cuda" else on_host(call)


def without_host(
    call: Callable[[], T], device: torch.device, check: Callable[[T], None] = lambda _: None
) -> float:
    """The time of a graph of `call` on a GPU, and of `call` on a CPU. `check` sees a result."""
    if device.type != "cuda":
        check(call())
        return on_host(call)
    # What is set up on first use cannot be captured.
    call()
    graph = torch.cuda.CUDAGraph()
    # A capture that fails does not restore the stream.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
        result = call()
    microseconds = on_gpu(graph.replay)
    check(result)
    return microseconds


def fill(size_in_bytes: int, device: torch.device) -> float:
    output = torch.zeros(max(1, size_in_bytes // 4), device=device)
    return without_host(lambda: output.fill_(1.0), device)


def copy(bytes_moved: int, device: torch.device) -> float:
    """Reads half of the bytes, and writes the other half."""
    source = torch.zeros(max(1, bytes_moved // 8), device=device)
    output = torch.empty_like(source)
    return without_host(lambda: output.copy_(source), device)


def profiled(call: Call, calls: int = 5) -> tuple[float, int]:
    """The summed time of a call's kernels, copies and memsets, and their number.

    The profiler leaves later launches slower, so take every other time before this one.
    """
    call()
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
    events = [event for event in profiler.events() if event.device_type == DeviceType.CUDA]
    if not events:
        raise RuntimeError("the profiler saw nothing on the GPU")
    total = sum(event.time_range.elapsed_us() for event in events)
    return total / calls, round(len(events) / calls)


def kernel_time(call: Call) -> float:
    return profiled(call)[0]


def peak_bytes(call: Callable[[], T]) -> tuple[int, T]:
    """The most that `call` asks of torch's GPU allocator at one time, and what it returned."""
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    result = call()
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before, result
