"""A pool of workers that have all imported the same subjects."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, TypeVar

from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectInfo, SubjectSpec
from dtypegate.registry import registry
from dtypegate.worker import tasks
from dtypegate.worker.client import (
    SETUP_TIMEOUT,
    CallFailed,
    Task,
    TaskFailed,
    Worker,
    WorkerDied,
    while_doing,
)
from dtypegate.worker.interpreter import Interpreter

T = TypeVar("T")


class LoadError(UsageError):
    """A declared subject did not load."""

    def __init__(self, message: str, missing: Literal["module", "name"] | None = None) -> None:
        super().__init__(message)
        #: What does not exist. None means that the subject exists but is broken.
        self.missing = missing


class PoolClosed(Exception):
    """The pool was closed by an interrupt, so a failed call is not the subject's fault."""


class Pool:
    """Starts workers on demand and reuses those that are still alive. Safe across threads."""

    def __init__(self, interpreter: Interpreter, timeout: float) -> None:
        self.interpreter = interpreter
        self.timeout = timeout
        #: Called with the progress of a long load or check.
        self.on_progress: Callable[[int, int, str], None] | None = None
        self._specs: list[SubjectSpec] = []
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._lent: set[Worker] = set()
        self._closed = False

    def add(self, spec: SubjectSpec) -> list[SubjectInfo]:
        """Load a declared subject, or raise `LoadError`. Only call it while there is one worker."""
        with self.worker() as worker, load_errors(spec):
            found = worker.ask(tasks.discover, {"spec": spec.to_json()}, timeout=self.timeout)
        if "error" in found:
            raise LoadError(found["error"], found["missing"])
        self._specs.append(spec)
        return [SubjectInfo.from_json(info) for info in found["subjects"]]

    def ask(self, doing: str, task: Task, **arguments: Any) -> Any:
        """Make a call that must succeed. A failure is a `UsageError` that starts with `doing`."""
        with self.worker() as worker, while_doing(doing):
            return worker.ask(task, arguments, timeout=SETUP_TIMEOUT)

    @contextlib.contextmanager
    def worker(self, *, fresh: bool = False) -> Iterator[Worker]:
        """Borrow a worker. A fresh one has run no check, and is not used again."""
        with self._lock:
            if self._closed:
                raise PoolClosed
            is_new = fresh or not self._idle
            worker = Worker(self.interpreter.for_checks()) if is_new else self._idle.pop()
            worker.on_progress = self.on_progress
            self._lent.add(worker)
        reusable = not fresh and not is_new
        try:
            for spec in self._specs if is_new else ():
                with load_errors(spec):
                    worker.ask(tasks.load, {"spec": spec.to_json()}, timeout=self.timeout)
            reusable = not fresh
            yield worker
        except (CallFailed, UsageError):
            if self._closed:
                raise PoolClosed from None
            raise
        finally:
            with self._lock:
                self._lent.discard(worker)
                if reusable and worker.alive and not self._closed:
                    self._idle.append(worker)
                else:
                    worker.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._lent:
                worker.kill()  # whoever holds it closes it
            while self._idle:
                self._idle.pop().close()

    def reopen(self) -> None:
        """Let workers start on demand again, after `close`."""
        self._closed = False


def in_threads(work: Callable[[T], object], items: Iterable[T], jobs: int, *pools: Pool) -> None:
    """Call `work` on each item in threads.

    Any exception closes the pools, to unblock the others.
    """
    with ThreadPoolExecutor(jobs) as threads:
        try:
            list(threads.map(work, items))
        except BaseException:
            for pool in pools:
                pool.close()
            raise


@contextlib.contextmanager
def load_errors(spec: SubjectSpec) -> Iterator[None]:
    try:
        yield
    except WorkerDied as death:
        if not registry().kind_of(spec).is_importable:
            raise LoadError(f"reading {spec.target} {death}.") from None
        module = spec.target.partition(":")[0]
        step = "" if death.killed else f" See whether `python -c 'import {module}'` does the same."
        raise LoadError(f"importing {spec.target} {death}.{step}") from None
    except TaskFailed as failure:
        raise LoadError(f"reading {spec.target} {failure}") from None
