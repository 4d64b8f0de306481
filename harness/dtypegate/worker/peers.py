"""Fresh interpreters that a worker starts for itself, one for each hash seed."""

from __future__ import annotations

from dtypegate.worker.client import Worker
from dtypegate.worker.interpreter import Interpreter

#: How this process was started, if it is a worker.
interpreter: Interpreter | None = None

_running: dict[int, Worker] = {}


def peer(hash_seed: int) -> Worker:
    """The worker for this hash seed, started on demand. It ends when this process does."""
    if hash_seed not in _running or not _running[hash_seed].alive:
        _running[hash_seed] = Worker(interpreter or Interpreter(), hash_seed=hash_seed)
    return _running[hash_seed]
