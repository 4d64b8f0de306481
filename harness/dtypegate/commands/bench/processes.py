"""One fresh process for each side, driven together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from dtypegate.commands.bench.cases import Case
from dtypegate.model.errors import UsageError
from dtypegate.worker.client import SETUP_TIMEOUT, CallFailed, Task, Worker, while_doing
from dtypegate.worker.interpreter import Interpreter
from dtypegate.worker.timing import sampler

T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    """The interpreters to measure in, and the settings that all their processes share."""

    interpreters: Sequence[Interpreter]
    #: A folder that lasts for the run.
    scratch: Path
    timeout: float
    #: Packages that every side imports from the same files.
    shared: Sequence[str] = ()

    def with_bytecode_cache(self) -> list[Interpreter]:
        return [
            replace(each, bytecode=str(self.scratch / "bytecode")) for each in self.interpreters
        ]


class CaseFailed(Exception):
    """A case failed, and the error is stored in it. The processes may be dead or damaged."""


class Group:
    """One fresh worker for each side. Entering starts them, and leaving ends them."""

    def __init__(self, bench: Bench, hash_seed: int) -> None:
        self._bench = bench
        self._hash_seed = hash_seed
        self._threads = ThreadPoolExecutor(len(bench.interpreters))
        self.workers: list[Worker] = []
        #: By side, what importing the shared packages took.
        self.shared_seconds: list[float] = []

    def __enter__(self) -> Group:
        try:
            for interpreter in self._bench.with_bytecode_cache():
                self.workers.append(Worker(interpreter, hash_seed=self._hash_seed))
            seconds, digests = zip(*self.at_once(self._start), strict=True)
        except BaseException:
            self.__exit__()
            raise
        # If all sides loaded identical files, use one time for all: a difference is only noise.
        same = len(set(digests)) == 1
        self.shared_seconds = [min(seconds) if same else each for each in seconds]
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self.workers:
            worker.kill()  # first, so that no thread is left waiting
        self._threads.shutdown()
        for worker in self.workers:
            worker.close()

    def _start(self, side: int) -> Any:
        return self.tell(side, sampler.start, {"shared": self._bench.shared})

    def at_once(self, work: Callable[[int], T]) -> list[T]:
        """Call `work` for every side in parallel. Never use this for timed work."""
        futures = [self._threads.submit(work, side) for side in range(len(self.workers))]
        # Wait for all even if one fails: killing a busy side would be blamed on its current case.
        wait(futures)
        return [future.result() for future in futures]

    def tell(self, side: int, task: Task, arguments: Mapping[str, Any]) -> Any:
        """Run one of the harness's own steps. A failure ends the whole run with a `UsageError`."""
        timeout = max(self._bench.timeout, SETUP_TIMEOUT)
        with while_doing("setting up a process to measure in"):
            return self.workers[side].ask(task, arguments, timeout=timeout)

    def ask(self, side: int, case: Case, task: Task, arguments: Mapping[str, Any]) -> Any:
        """Run a case's code. An import runs in a fork, so that it can be measured again."""
        fork = case.operation.once and task is not sampler.prepare
        try:
            return self.workers[side].ask(task, arguments, timeout=self._bench.timeout, fork=fork)
        except (CallFailed, UsageError) as error:
            case.stop(side, error)
            raise CaseFailed from None
