"""The two ways to read what a piece of work costs."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dtypegate.model.errors import UsageError

#: Callgrind writes out its counts whenever this C function is entered. Little else calls it.
MARKER = "getsid"

_SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")


def seconds(work: Callable[[], object]) -> float:
    """Wall time, less the time that other processes kept this one off its CPU."""
    with _queue_clock() as queued:
        opened = time.perf_counter_ns()
        queued_before = queued()
        started = time.perf_counter_ns()
        work()
        finished = time.perf_counter_ns()
        waited = queued() - queued_before
        closed = time.perf_counter_ns()
    # A wait may fall just before or after the work, so only the outer span is sure to hold it.
    return max(min(finished - started, closed - opened - waited), 1) / 1e9


@contextlib.contextmanager
def _queue_clock() -> Iterator[Callable[[], int]]:
    """Reads the nanoseconds that this thread has waited for a CPU. Only Linux counts them."""
    if not _SCHEDULER_STATISTICS.exists():
        yield lambda: 0
        return
    with _SCHEDULER_STATISTICS.open("rb", buffering=0) as file:
        yield lambda: int(os.pread(file.fileno(), 128, 0).split()[1])


def between_markers(work: Callable[[], object]) -> float:
    """Have callgrind write the work's counts to a file of their own, which the host reads."""
    os.getsid(0)
    work()
    os.getsid(0)
    return 1.0


def instrument(on: bool, vgdb: list[str]) -> None:
    """Switch callgrind's counting, without which code runs many times faster."""
    command = [*vgdb, f"--pid={os.getpid()}", "instrumentation", "on" if on else "off"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        # Valgrind looks for a command only while it runs code, so this cannot sleep.
        while process.poll() is None:
            pass
        if process.returncode:
            raise UsageError(f"vgdb cannot reach callgrind: {process.communicate()[1].strip()}")
