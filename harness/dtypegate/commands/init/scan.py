"""Walking a package in a worker, and carrying on past modules that fail to import."""

from __future__ import annotations

import re
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field

from dtypegate.config.settings import Settings
from dtypegate.engine.jobs import Job, run_jobs
from dtypegate.engine.pool import Pool
from dtypegate.engine.runner import OnProgress, interpreter_for
from dtypegate.model.errors import UsageError
from dtypegate.worker import discovery
from dtypegate.worker.client import TaskFailed, WorkerDied
from dtypegate.worker.discovery import FoundEnum

# Importing these would run a program, or find types that are not the library's.
_NOT_LIBRARY = re.compile(
    r"__\w+__|_*(tests?|testing|conftest|setup|examples?|benchmarks?|scripts|docs|vendor(ed)?"
    r"|third_party)|_*tests?_\w*|\w*_tests?"
)


@dataclass
class Scan:
    enums: list[FoundEnum] = field(default_factory=list)
    #: The modules that were read.
    modules: list[str] = field(default_factory=list)
    #: Why each of the others was not.
    failures: dict[str, str] = field(default_factory=dict)


def scan_package(package: str, settings: Settings, on_progress: OnProgress) -> Scan:
    """Raises `UsageError` only where the package itself does not import."""
    scan, seen = Scan(), {package}
    waiting = deque([Job(package, {"name": package, "package": package})])
    with closing(Pool(interpreter_for(settings), settings.timeout)) as pool:
        for job in run_jobs(pool, discovery.read_module, waiting):
            children, *enums = job.items or [[]]
            if job.error:
                scan.failures[job.key] = _why_unread(job.key, job.error)
            else:
                scan.enums += [FoundEnum(**each) for each in enums]
                scan.modules.append(job.key)
            for child in children:
                if child not in seen and not _NOT_LIBRARY.fullmatch(child.rpartition(".")[2]):
                    seen.add(child)
                    waiting.append(Job(child, {"name": child, "package": package}))
            on_progress(len(seen) - len(waiting), len(seen), job.key)
    if package in scan.failures and not scan.modules:
        raise UsageError(scan.failures[package])
    return scan


def _why_unread(module: str, error: Exception) -> str:
    if isinstance(error, WorkerDied):
        return f"importing {module} {error}."
    return f"reading {module} {error}" if isinstance(error, TaskFailed) else str(error)
