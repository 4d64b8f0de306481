"""Device time through a CUDA graph, host time by the wall clock, and the copy ceiling."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

# Bandwidth dips for a moment after much memory is freed.
WARM_UP_SECONDS = 0.25
SAMPLES = 21
HOST_CALLS = 200  # Few enough for the launch queue, so that the host never waits for the GPU.


def _summary(microseconds: Sequence[float]) -> dict[str, float]:
    deciles = statistics.quantiles(microseconds, n=10)
    figures = {"median_us": deciles[4], "p10_us": deciles[0], "p90_us": deciles[8]}
    return {name: round(value, 2) for name, value in figures.items()}


def _event_times(work: Callable[[], object], warm_up: float = WARM_UP_SECONDS) -> list[float]:
    deadline = time.perf_counter() + warm_up
    while time.perf_counter() < deadline:
        work()
        torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    for event in events:
        work()
        event.record()
    torch.cuda.synchronize()
    return [1000 * events[i].elapsed_time(events[i + 1]) for i in range(SAMPLES)]


def copy_bandwidth() -> float:
    """Bytes read and written per microsecond by a copy of 1 GiB."""
    source = torch.randint(256, (1 << 30,), dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.numel() / statistics.median(_event_times(lambda: target.copy_(source)))


def device_time(function: Callable, inputs: Sequence[tuple]) -> dict[str, float]:
    """Time per call. Every call has its own input and output, so that none is found in L2."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [function(*arguments) for arguments in inputs]
    warm_up = WARM_UP_SECONDS if inputs[0][0].shape[0] > 256 else WARM_UP_SECONDS / 10
    return _summary([total / len(outputs) for total in _event_times(graph.replay, warm_up)])


def host_time(function: Callable, arguments: tuple) -> dict[str, float]:
    """Time until a call returns, including the release of its outputs."""
    samples = []
    for _ in range(SAMPLES + 2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            function(*arguments)
        samples.append(1e6 * (time.perf_counter() - start) / HOST_CALLS)
    return _summary(samples[2:])
