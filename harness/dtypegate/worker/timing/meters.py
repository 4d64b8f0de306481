"""The two ways to read what a piece of work costs."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable

from dtypegate.model.errors import UsageError

#: Callgrind writes out its counts whenever this C function is entered. Little else calls it.
MARKER = "getsid"


def seconds(work: Callable[[], object]) -> float:
    """Wall time, less the time that other processes kept this one off its CPU."""
    queued = _queued_nanoseconds()
    cpu, wall = time.thread_time_ns(), time.perf_counter_ns()
    work()
    wall, cpu = time.perf_counter_ns() - wall, time.thread_time_ns() - cpu
    queued = _queued_nanoseconds() - queued
    # Some of the queueing may have fallen outside the timed span.
    return max(wall - queued, min(cpu, wall), 1) / 1e9


def _queued_nanoseconds() -> int:
    try:
        descriptor = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError:
        return 0
    try:
        return int(os.read(descriptor, 128).split()[1])
    finally:
        os.close(descriptor)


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
