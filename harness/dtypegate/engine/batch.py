"""Running one check over several subjects, and turning a crash into a result."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dtypegate.authoring import Check, Finding, SubjectInfo
from dtypegate.config.settings import Settings
from dtypegate.engine.jobs import Job, run_jobs
from dtypegate.engine.pool import Pool
from dtypegate.model.errors import UsageError
from dtypegate.model.results import CUDA_FAULT, IDENTITY, PUT_OFF, Result, Status
from dtypegate.model.wording import clip
from dtypegate.registry import registry
from dtypegate.worker import tasks
from dtypegate.worker.client import SETUP_TIMEOUT, Task, Worker, WorkerDied, while_doing

# After this many crashes on one subject, the check is not retried.
_MOST_CRASHES = 6

# A repro must exit non-zero. These wrappers make a hang, or an exit with status 0, do so.
_WITH_TIME_LIMIT = """\
import faulthandler; faulthandler.dump_traceback_later({seconds:g}, exit=True)
{repro}"""
_MUST_REACH_THE_END = """\
import os
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]) != 99)
{repro}os._exit(99)  # it ran to the end
"""


def call_for_each(
    pool: Pool,
    settings: Settings,
    check: Check,
    task: Task,
    subjects: Iterable[tuple[SubjectInfo, Mapping[str, Any]]],
    **options: Any,
) -> Iterator[Job[str]]:
    """Call one of a check's tasks on each subject, with that subject's extra arguments.

    A job's key is its subject's name. `options` are passed to `run_jobs`.
    """
    source = registry().sources[check.id]
    context = {"device": settings.device, "timeout": settings.timeout, "jobs": settings.jobs}
    common = {"check": [source, check.id], "context": context}

    def prepare(worker: Worker) -> None:
        with while_doing("importing what it needs"):
            timeout = max(settings.timeout, SETUP_TIMEOUT)
            worker.ask(tasks.prepare, {"source": source, "check_id": check.id}, timeout=timeout)

    jobs = deque(
        Job(each.name, {**common, "spec": each.spec.to_json(), "name": each.name, **own})
        for each, own in subjects
    )
    return run_jobs(pool, task, jobs, prepare=prepare, **options)


def run_batch(
    pool: Pool, check: Check, subjects: Sequence[SubjectInfo], settings: Settings
) -> Iterator[tuple[str, list[Result]]]:
    """Yield each subject's name with its results, of which there is at least one."""
    crashes: dict[str, list[Finding]] = defaultdict(list)

    def retry(job: Job[str], death: WorkerDied) -> bool:
        """Note the crash, and say whether to run the check again without that step."""
        crashes[job.key].append(_crash(job.attempt, death, settings.timeout))
        if not job.attempt or death.killed or len(crashes[job.key]) >= _MOST_CRASHES:
            return False
        job.arguments["crashed"].append(job.attempt["doing"])
        return True

    def has_fault(job: Job[str]) -> bool:
        """Whether the job found a fault, which may have damaged the subject or CUDA's state."""
        return check.process != "serial" and any(
            item["status"] in (Status.FAIL, Status.ERROR) or item.get("cause") == CUDA_FAULT
            for item in job.items
        )

    on_gpu = check.uses_device and settings.device == "cuda" and check.process == "fork"
    process = "worker" if on_gpu or check.process == "serial" else check.process
    options = {"process": process, "retry": retry, "taints_worker": has_fault}
    calls: list[tuple[SubjectInfo, dict[str, Any]]] = [(each, {"crashed": []}) for each in subjects]
    # One subject per call on a GPU, so that none inherits a CUDA context that another broke.
    batches = [[call] for call in calls] if on_gpu else [calls]
    for job in itertools.chain.from_iterable(
        call_for_each(pool, settings, check, tasks.run, batch, **options) for batch in batches
    ):
        own = crashes[job.key]
        if job.error and not isinstance(job.error, WorkerDied):
            stage = "start" if isinstance(job.error, UsageError) else "finish"
            own.append(Finding(Status.ERROR, f"the check could not {stage}: {job.error.args[0]}"))
        found = [each.to_result(check, job.key) for each in own]
        found += map(Result.from_json, job.items)
        # If there is a fault, drop the notes and the partial skips.
        faults = [result for result in found if result.status not in (Status.PASS, Status.SKIP)]
        if faults:
            put_off = [result for result in found if result.cause.startswith(PUT_OFF)]
            found = [result for result in found if result.cause == IDENTITY] + faults + put_off
        yield job.key, found or [Finding(Status.PASS, "").to_result(check, job.key)]


def _crash(attempt: dict[str, Any] | None, death: WorkerDied, timeout: float) -> Finding:
    """The finding for a crash or a hang.

    It is a failure, with a repro, only if the check announced the step with `Context.attempt`.
    """
    last_output = " ".join(map(str.strip, death.output.strip().splitlines()[-2:]))
    sides = {"last output": clip(last_output)} if last_output else {}
    if not attempt:
        cause = death.cause_for("unannounced")
        return Finding(Status.ERROR, f"the check {death}", sides=sides, cause=cause)
    repro = attempt["repro"]
    if repro and death.killed:
        repro = _WITH_TIME_LIMIT.format(seconds=timeout, repro=repro)
    elif repro and death.status == 0:
        repro = _MUST_REACH_THE_END.format(repro=repro)
    return Finding(
        Status.FAIL,
        f"{attempt['doing']} {death}",
        members=attempt["members"],
        repro=repro,
        sides=sides,
        cause=death.cause_for(attempt["cause"] or attempt["doing"]),
    )
