"""Walking a package in a worker, and carrying on past modules that fail to import."""

from __future__ import annotations

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from dtypegate.engine.jobs import Job, run_jobs
from dtypegate.engine.pool import Pool, load_errors
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import is_private
from dtypegate.worker import discovery
from dtypegate.worker.client import TaskFailed, WorkerDied
from dtypegate.worker.discovery import FoundEnum

#: The limit is a count and not a time, so that every run of one version checks the same types.
MOST_MODULES = 200
_LIKELY_HOME = re.compile(r"type|enum|const|format|precision|schema")


@dataclass
class Walk:
    enums: list[FoundEnum] = field(default_factory=list)
    #: For each type that a module's scan left out, why.
    left_out: dict[str, str] = field(default_factory=dict)
    quantizers: list[dict[str, Any]] = field(default_factory=list)
    #: The modules that were read.
    modules: list[str] = field(default_factory=list)
    #: By module, why it could not be read.
    failures: dict[str, str] = field(default_factory=dict)
    #: The modules beyond the limit.
    unread: list[str] = field(default_factory=list)

    def add(self, module: str, reading: Mapping[str, Any]) -> None:
        self.enums += [FoundEnum(**each) for each in reading["enums"]]
        self.left_out.update(reading["left_out"])
        self.failures.update(reading["failures"])
        self.quantizers += reading["quantizers"]
        self.modules.append(module)

    def extend(self, other: Walk) -> None:
        self.enums += other.enums
        self.left_out.update(other.left_out)
        self.quantizers += other.quantizers
        self.modules += other.modules
        self.failures.update(other.failures)


def walk_all(pool: Pool, package: str, on_progress: Callable[[int, int, str], None]) -> Walk:
    """Read every module of the package. Raises `UsageError` only if the package fails to import."""
    walk = Walk()
    top = _read_top(pool, package, walk)
    for done, total, module in _read_below(pool, package, top["modules"], walk, lambda name: True):
        on_progress(done, total, module)
    return walk


def walk_public(pool: Pool, package: str) -> Walk:
    """Read up to `MOST_MODULES` public modules, the likeliest first.

    If they have no dtype, the private modules that the package itself imported are searched too.
    """
    walk, taken = Walk(), itertools.count(1)

    def is_wanted(module: str) -> bool:
        if is_private(module, package):
            return False
        if not (has_room := next(taken) <= MOST_MODULES):
            walk.unread.append(module)
        return has_room

    top = _read_top(pool, package, walk)
    list(_read_below(pool, package, top["modules"], walk, is_wanted))
    if not any(each.is_dtype for each in walk.enums):
        hidden = Walk()
        private = [each for each in top["loaded"] if is_private(each, package)]
        private = sorted(private, key=_likeliest_first)[:MOST_MODULES]
        list(_read_below(pool, package, private, hidden, private.__contains__))
        dtypes = {each.identity: each for each in hidden.enums if each.is_dtype and each.is_own}
        walk.left_out.update((each.target, "private") for each in dtypes.values())
    return walk


def _read_top(pool: Pool, package: str, walk: Walk) -> Mapping[str, Any]:
    with pool.worker() as worker, load_errors(SubjectSpec(target=package)):
        arguments = {"name": package, "package": package}
        top: Mapping[str, Any] = worker.ask(discovery.read_module, arguments, timeout=pool.timeout)
    walk.add(package, top)
    return top


def _read_below(
    pool: Pool, package: str, modules: Iterable[str], walk: Walk, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[int, int, str]]:
    """Read the modules, yielding progress. Imports run in a fork, to keep the workers clean."""
    seen = {package}
    waiting: deque[Job[str]] = deque()

    def enqueue(modules: Iterable[str]) -> None:
        new = sorted(set(modules) - seen, key=_likeliest_first)
        seen.update(new)
        waiting.extend(
            Job(name, {"name": name, "package": package}) for name in filter(is_wanted, new)
        )

    enqueue(modules)
    task = discovery.read_module
    for job in run_jobs(pool, task, waiting, process="fork", taints_worker=lambda job: True):
        if not job.error:
            walk.add(job.key, job.items[0])
            enqueue(job.items[0]["modules"])
        elif not job.key.startswith(tuple(f"{name}." for name in walk.failures)):
            walk.failures[job.key] = _why_unread(job.key, job.error)
        if isinstance(job.error, WorkerDied):  # each module below it would crash or hang as well
            for each in [each for each in waiting if each.key.startswith(f"{job.key}.")]:
                waiting.remove(each)
        yield len(seen) - len(waiting), len(seen), job.key


def _likeliest_first(module: str) -> tuple[object, ...]:
    """A sort key: shallow modules first. A name like `dtypes` counts as two levels shallower."""
    is_likely = bool(_LIKELY_HOME.search(module.rpartition(".")[2]))
    return max(1, module.count(".") - 2 * is_likely), module.count("."), not is_likely, module


def _why_unread(module: str, error: Exception) -> str:
    if isinstance(error, WorkerDied):
        return f"importing {module} {error}."
    return f"reading {module} {error}" if isinstance(error, TaskFailed) else str(error)
