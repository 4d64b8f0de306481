"""What the host asks of a process that measures. Every function here runs on the worker's side."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import random
import sys
import zlib
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from dtypegate.measure import meters
from dtypegate.measure.loops import Loop

_METERS = {"time": meters.seconds, "instructions": meters.between_markers}
_ESTIMATE_SECONDS = 2e-4
_DIGESTED_BYTES = 2**20

_loops: dict[str, Loop] = {}
_ballast: list[bytes] = []


def start(bytecode: str, shared: list[str]) -> tuple[float, int]:
    """Import what both sides share; give the time that took and a digest of what it loaded."""
    _cache_bytecode_in(bytecode)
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


def _cache_bytecode_in(folder: str) -> None:
    """Keep compiling out of every import but the first, and write nothing beside the sources.

    `sys.pycache_prefix` would also ignore existing caches, and so compile all of torch again.
    """
    read, write = SourceFileLoader.get_data, SourceFileLoader.set_data

    def get_data(loader: SourceFileLoader, path: str) -> bytes:
        return read(loader, folder + path if os.access(folder + path, os.R_OK) else path)

    def set_data(loader: SourceFileLoader, path: str, data: bytes, **options: Any) -> None:
        write(loader, folder + path, data, **options)

    SourceFileLoader.get_data = get_data  # type: ignore[assignment]
    SourceFileLoader.set_data = set_data  # type: ignore[assignment]
    sys.dont_write_bytecode = False


def _shuffle_heap() -> None:
    """Where objects lie moves their cost by percents. Make that noise, not a bias of one side."""
    sizes = range(0, 1024, 16)
    _ballast.extend(bytes(size) for size in sizes for _ in range(random.randrange(32)))


def pin(cpus: list[int]) -> None:
    if cpus:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)


def rehearse(statement: str, setup: str, once: bool) -> dict[str, Any]:
    """Run an operation for the first time, to learn roughly what it costs and what it does."""
    loop = Loop(statement, setup)
    before = set(sys.modules)
    seconds = loop.measure(1, meters.seconds)
    if once:
        return {"seconds": seconds, "modules": _files_of(set(sys.modules) - before)}
    calls = 1
    while (seconds := loop.measure(calls, meters.seconds)) * calls < _ESTIMATE_SECONDS:
        calls *= 4
    if seconds < 100 * _ESTIMATE_SECONDS:
        seconds = min(loop.measure(calls, meters.seconds) for _ in range(3))
    return {"seconds": seconds, "calls": loop.calls_made()}


def prepare(key: str, statement: str, setup: str, calls: int, blocks: int) -> None:
    """Run the setup, and the statement until the interpreter has specialized it."""
    _loops[key] = Loop(statement, setup)
    for _ in range(blocks):
        _loops[key].measure(calls, meters.seconds)


def measure(key: str, calls: int, method: str) -> tuple[float, int]:
    """The meter's reading for one call, and the process that it was taken in."""
    return _loops[key].measure(calls, _METERS[method]), os.getpid()
