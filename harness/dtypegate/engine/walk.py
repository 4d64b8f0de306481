"""Walking a package in a worker, and carrying on past modules that fail to import."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dtypegate.engine.jobs import Job, run_jobs
from dtypegate.engine.pool import Pool, load_errors
from dtypegate.model.spec import SubjectSpec
from dtypegate.worker import discovery
from dtypegate.worker.client import TaskFailed, WorkerDied
from dtypegate.worker.discovery import FoundEnum

_LIKELY_HOME = re.compile(r"type|enum|const|format|precision|schema")


@dataclass
class Walk:
    enums: list[FoundEnum] = field(default_factory=list)
    #: For each type that a module's scan left out, why.
    left_out: dict[str, str] = field(default_factory=dict)
    quantizers: list[dict[str, Any]] = field(default_factory=list)
    #: The modules that were read.
    modules: list[str] = field(default_factory=list)
    #: Why each of the modules that could not be read was not.
    failures: dict[str, str] = field(default_factory=dict)
    #: The modules beyond the limit.
    unread: list[str] = field(default_factory=list)

    def add(self, module: str, reading: Mapping[str, Any]) -> None:
        self.enums += [FoundEnum(**each) for each in reading["enums"]]
        self.left_out.update(reading["left_out"])
        self.quantizers += reading["quantizers"]
        self.modules.append(module)

    def extend(self, other: Walk) -> None:
        self.enums += other.enums
        self.left_out.update(other.left_out)
        self.quantizers += other.quantizers
        self.modules += other.modules
        self.failures.update(other.failures)


def is_private(module: str, package: str = "") -> bool:
    """Only the part below `package` counts."""
    below = module.removeprefix(f"{package}.") if module != package else ""
    return any(part.startswith("_") for part in below.split("."))


def walk_package(
    pool: Pool,
    package: str,
    *,
    most_public: int | None = None,
    on_progress: Callable[[int, int, str], None] | None = None,
) -> Walk:
    """Every module or, given `most_public`, that many of the public ones, the likeliest first.

    Raises `UsageError` only where the package itself does not import. Submodules are imported in a
    fork, so that the pool's workers take no harm from them.
    """
    with pool.worker() as worker, load_errors(SubjectSpec(target=package)):
        arguments = {"name": package, "package": package}
        top = worker.ask(discovery.read_module, arguments, timeout=pool.timeout)
    walk, seen = Walk(), {package}
    waiting: deque[Job[str]] = deque()

    def enqueue(modules: Iterable[str]) -> None:
        for name in sorted(set(modules) - seen, key=_likeliest_first):
            if most_public is not None and is_private(name, package):
                continue
            seen.add(name)
            if most_public is not None and len(seen) > most_public + 1:
                walk.unread.append(name)
            else:
                waiting.append(Job(name, {"name": name, "package": package}))

    walk.add(package, top)
    enqueue(top["modules"])
    task = discovery.read_module
    for job in run_jobs(pool, task, waiting, process="fork", does_damage=lambda job: True):
        if not job.error:
            walk.add(job.key, job.items[0])
            enqueue(job.items[0]["modules"])
        elif not job.key.startswith(tuple(f"{name}." for name in walk.failures)):
            walk.failures[job.key] = _why_unread(job.key, job.error)
        if isinstance(job.error, WorkerDied):  # each module below it would crash or hang as well
            for each in [each for each in waiting if each.key.startswith(f"{job.key}.")]:
                waiting.remove(each)
        if on_progress:
            on_progress(len(seen) - len(waiting), len(seen), job.key)
    return walk


def _likeliest_first(module: str) -> tuple[object, ...]:
    """One with a telling name counts as two levels higher, but never comes before the first."""
    is_likely = bool(_LIKELY_HOME.search(module.rpartition(".")[2]))
    return max(1, module.count(".") - 2 * is_likely), module.count("."), not is_likely, module


def _why_unread(module: str, error: Exception) -> str:
    if isinstance(error, WorkerDied):
        return f"importing {module} {error}."
    return f"reading {module} {error}" if isinstance(error, TaskFailed) else str(error)
