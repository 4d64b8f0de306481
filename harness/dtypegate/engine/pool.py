"""A pool of workers that have all imported the same subjects."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectInfo, SubjectSpec
from dtypegate.worker import tasks
from dtypegate.worker.client import TaskFailed, Worker, WorkerDied
from dtypegate.worker.interpreter import Interpreter


class Pool:
    """Starts workers on demand and reuses those that are still alive. Safe across threads."""

    def __init__(self, interpreter: Interpreter, timeout: float) -> None:
        self._interpreter = interpreter
        self._timeout = timeout
        self._specs: list[SubjectSpec] = []
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._lent: set[Worker] = set()
        self._closed = False

    def add(self, spec: SubjectSpec) -> list[SubjectInfo]:
        """Load a declared subject. Call this before any other use, while there is one worker."""
        with self.worker() as worker, _load_errors(spec):
            found = worker.ask(tasks.discover, {"spec": spec.to_json()}, timeout=self._timeout)
        self._specs.append(spec)
        return [SubjectInfo.from_json(info) for info in found]

    @contextlib.contextmanager
    def worker(self, *, fresh: bool = False) -> Iterator[Worker]:
        """Borrow a worker. A fresh one has run no check, and is not used again."""
        with self._lock:
            if self._closed:
                raise UsageError("the run was interrupted.")
            is_new = fresh or not self._idle
            worker = Worker(self._interpreter) if is_new else self._idle.pop()
            self._lent.add(worker)
        reusable = not fresh and not is_new
        try:
            for spec in self._specs if is_new else ():
                with _load_errors(spec):
                    worker.ask(tasks.load, {"spec": spec.to_json()}, timeout=self._timeout)
            reusable = not fresh
            yield worker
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


@contextlib.contextmanager
def _load_errors(spec: SubjectSpec) -> Iterator[None]:
    try:
        yield
    except WorkerDied as death:
        module = spec.target.partition(":")[0]
        step = "" if death.killed else f" See whether `python -c 'import {module}'` does the same."
        raise UsageError(f"importing {spec.target} {death}.{step}") from None
    except TaskFailed as failure:
        raise UsageError(f"reading {spec.target} raises {failure.args[0]}") from None
