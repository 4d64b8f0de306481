"""Walking a package in a worker, and carrying on past modules that fail to import."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field

from dtypegate.config.settings import Settings
from dtypegate.engine.runner import OnProgress, interpreter_for
from dtypegate.model.errors import UsageError
from dtypegate.worker import discovery as sightings
from dtypegate.worker.client import TaskFailed, Worker, WorkerDied
from dtypegate.worker.discovery import Sighting

# Importing these would run a program, or find types that are not the library's.
_NOT_LIBRARY = re.compile(
    r"__\w+__|_*(tests?|testing|conftest|setup|examples?|benchmarks?|scripts|docs|vendor(ed)?"
    r"|third_party)|_*tests?_\w*|\w*_tests?"
)


@dataclass
class Scan:
    sightings: list[Sighting] = field(default_factory=list)
    #: The modules that were read.
    modules: list[str] = field(default_factory=list)
    #: Why each of the others was not.
    failures: dict[str, str] = field(default_factory=dict)


def scan_package(package: str, settings: Settings, on_progress: OnProgress) -> Scan:
    """Raises `UsageError` only where the package itself does not import."""
    scan, waiting, seen = Scan(), deque([package]), {package}
    interpreter = interpreter_for(settings)
    worker = Worker(interpreter)
    try:
        while waiting:
            name = waiting.popleft()
            on_progress(len(seen) - len(waiting), len(seen), name)
            worker = worker if worker.alive else Worker(interpreter)
            for child in _read_module(worker, name, package, settings.timeout, scan):
                if child not in seen and not _NOT_LIBRARY.fullmatch(child.rpartition(".")[2]):
                    seen.add(child)
                    waiting.append(child)
    finally:
        worker.close()
    if package in scan.failures and not scan.modules:
        raise UsageError(scan.failures[package])
    return scan


def _read_module(worker: Worker, name: str, package: str, timeout: float, scan: Scan) -> list[str]:
    """Add what the module holds to the scan, and return its submodules."""
    children: list[str] = []
    try:
        answers = worker.stream(
            sightings.survey, {"name": name, "package": package}, timeout=timeout
        )
        children = next(answers)
        scan.sightings += [Sighting(**each) for each in answers]
        scan.modules.append(name)
    except UsageError as error:
        scan.failures[name] = str(error)
    except WorkerDied as death:
        scan.failures[name] = f"importing {name} {death}."
    except TaskFailed as failure:
        scan.failures[name] = f"reading {name} raises {failure.args[0]}"
    return children
