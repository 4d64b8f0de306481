"""The loop that hands jobs to workers, and carries on after a crash or a hang."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from dtypegate.engine.pool import Pool
from dtypegate.model.errors import UsageError
from dtypegate.worker.client import CallFailed, Task, Worker, WorkerDied, error_in

K = TypeVar("K")


@dataclass(eq=False)
class Job(Generic[K]):
    """One call of a task, and what came of it."""

    key: K
    arguments: dict[str, Any]
    #: What the task returned, or all that it yielded.
    items: list[Any] = field(default_factory=list)
    #: The last step that it announced with `Context.attempt`.
    attempt: dict[str, Any] | None = None
    error: CallFailed | UsageError | None = None


def run_jobs(
    pool: Pool,
    task: Task,
    waiting: deque[Job[K]],
    *,
    process: Literal["fork", "worker", "fresh"] = "worker",
    prepare: Callable[[Worker], object] = lambda worker: None,
    retry: Callable[[Job[K], WorkerDied], bool] = lambda job, death: False,
    taints_worker: Callable[[Job[K]], bool] = lambda job: False,
) -> Iterator[Job[K]]:
    """Run the jobs, and yield each as soon as it ends. The caller may add to `waiting` meanwhile.

    `process` is as in `Check`. If a worker fails to start or to `prepare`, all remaining jobs end
    with that error. A job that kills its worker is run again if `retry` returns true. A worker is
    discarded after a job for which `taints_worker` returns true, unless the job ran in a fork.
    """
    while waiting:
        sent, is_tainted = deque(waiting), False
        try:
            with pool.worker(fresh=process == "fresh") as worker:
                prepare(worker)
                calls, fork = [job.arguments for job in sent], process == "fork"
                for message in worker.call_each(task, calls, timeout=pool.timeout, fork=fork):
                    job = sent[0]
                    if "item" in message:
                        job.items.append(message["item"])
                    elif "attempt" in message:
                        job.attempt = message["attempt"]
                    else:
                        job.error = error_in(message)
                        is_tainted |= taints_worker(sent.popleft())
                        yield waiting.popleft()
                if is_tainted and not worker.forked:
                    worker.close()
        except WorkerDied as death:
            if sent and retry(sent[0], death):
                sent[0].items, sent[0].attempt = [], None
            elif sent:
                sent[0].error = death
                yield waiting.popleft()
        except UsageError as error:
            while waiting:
                waiting[0].error = error
                yield waiting.popleft()
