"""What the host asks of a process that measures."""

from __future__ import annotations

import contextlib
import gc
import importlib
import itertools
import os
import random
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dtypegate.worker.timing import meters
from dtypegate.worker.timing.loops import Loop

_METERS = {"time": meters.seconds, "instructions": meters.between_markers}
_ESTIMATE_SECONDS = 2e-4
_REFINING_SECONDS = 0.5
_COPYING_SECONDS = 0.02
_DIGESTED_BYTES = 2**20

_loops: dict[str, Iterator[Loop]] = {}
_ballast: list[bytes] = []


def start(shared: list[str]) -> tuple[float, int]:
    """Import the packages that both sides share.

    Returns the time taken and a digest of the files.
    """
    before = set(sys.modules)
    seconds = meters.seconds(lambda: _import_all(shared))
    digest = zlib.crc32(sys.version.encode())
    for file in _files_of(set(sys.modules) - before).values():
        with contextlib.suppress(OSError), Path(file).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            digest = zlib.crc32(stream.read(_DIGESTED_BYTES), digest + size)
    gc.freeze()  # or a collection during an import would be charged for walking all of this
    _shuffle_heap()
    return seconds, digest


def _import_all(names: Iterable[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):  # some packages import only after another
            importlib.import_module(name)


def _files_of(names: Iterable[str]) -> dict[str, str]:
    files = {}
    for name in sorted(names):
        with contextlib.suppress(Exception):  # not `getattr`, which wakes a lazy module
            file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
            files[name] = os.fspath(file)
    return files


def _shuffle_heap() -> None:
    """Randomise the heap.

    Addresses change costs by a few percent, which must not favour one side.
    """
    sizes = range(0, 1024, 16)
    _ballast.extend(bytes(size) for size in sizes for _ in range(random.randrange(32)))


def pin(cpus: list[int]) -> None:
    if cpus:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)


def dry_run(statement: str, setup: str, once: bool) -> dict[str, Any]:
    """Run an operation for the first time, to learn roughly what it costs and what it does."""
    loop = Loop(statement, setup)
    before = set(sys.modules)
    seconds = loop.measure(1, meters.seconds)
    if once:
        return {"seconds": seconds, "modules": _files_of(set(sys.modules) - before)}
    calls = 1
    while (seconds := loop.measure(calls, meters.seconds)) * calls < _ESTIMATE_SECONDS:
        calls *= 4
    for _ in range(min(5, int(_REFINING_SECONDS / (seconds * calls)))):
        seconds = min(seconds, loop.measure(calls, meters.seconds))
    return {"seconds": seconds, "calls": loop.calls_made()}


def prepare(key: str, statement: str, setup: str, calls: int, blocks: int, copies: int) -> None:
    """Run the setup, then the statement until the interpreter has specialized it.

    Copies of one loop differ in cost by a few percent, depending on their addresses. So several
    copies are made, if that is cheap, and are measured in turn.
    """

    def warmed_up() -> Loop:
        loop = Loop(statement, setup)
        for _ in range(blocks):
            loop.measure(calls, meters.seconds)
        return loop

    loops = [warmed_up()]
    deadline = time.process_time() + _COPYING_SECONDS
    with contextlib.suppress(Exception):  # a setup that registers something may not run twice
        while len(loops) < copies and time.process_time() < deadline:
            loops.append(warmed_up())
    _loops[key] = itertools.cycle(loops)


def measure(key: str, calls: int, method: str, lead_in: int) -> tuple[float, int]:
    """The meter's reading for one call, and the process that it was taken in."""
    loop = next(_loops[key])
    if lead_in:  # warm the caches, which the other side has just used
        loop.measure(lead_in, meters.seconds)
    return loop.measure(calls, _METERS[method]), os.getpid()
