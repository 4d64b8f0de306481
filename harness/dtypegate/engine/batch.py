"""Running one check over several subjects, and carrying on after a crash."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dtypegate.authoring import Check, Finding, SubjectInfo
from dtypegate.config.settings import Settings
from dtypegate.engine.pool import Pool
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Result, Status
from dtypegate.model.wording import clip
from dtypegate.registry import registry
from dtypegate.worker import tasks
from dtypegate.worker.client import SETUP_TIMEOUT, TaskFailed, WorkerDied

# A subject that crashes at every step has made its point by then.
_MOST_CRASHES = 6

# A repro must fail, which one that hangs, or quits with status 0, does not do by itself.
_WITH_TIME_LIMIT = """\
import faulthandler; faulthandler.dump_traceback_later({seconds:g}, exit=True)
{repro}"""
_TO_THE_END = """\
import os
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]) != 99)
{repro}os._exit(99)  # it ran to the end
"""


@dataclass
class _Progress:
    """How far the check has come on one subject."""

    subject: SubjectInfo
    results: list[Result] = field(default_factory=list)
    attempt: dict[str, Any] | None = None
    crashes: dict[str, Result] = field(default_factory=dict)

    def request(self) -> dict[str, Any]:
        spec = self.subject.spec.to_json()
        return {"spec": spec, "name": self.subject.name, "crashed": list(self.crashes)}

    def conclude(self, check: Check) -> list[Result]:
        found = [*self.crashes.values(), *self.results]
        # Notes and partial skips add nothing beside a fault.
        faults = [result for result in found if result.status not in (Status.PASS, Status.SKIP)]
        return faults or found or [Finding(Status.PASS, "").to_result(check, self.subject.name)]


def run_batch(
    pool: Pool, check: Check, subjects: Sequence[SubjectInfo], settings: Settings
) -> Iterator[tuple[SubjectInfo, list[Result]]]:
    """Yield each subject with its results, of which there is at least one."""
    waiting = deque(_Progress(subject) for subject in subjects)
    while waiting:
        try:
            for finished in _run_until_crash(pool, check, waiting, settings):
                yield finished.subject, finished.conclude(check)
        except WorkerDied as death:
            if waiting and not _record_crash(check, waiting[0], death, settings.timeout):
                finished = waiting.popleft()
                yield finished.subject, finished.conclude(check)
        except (UsageError, TaskFailed) as error:
            failure = Finding(Status.ERROR, f"the check could not start: {error.args[0]}")
            for each in waiting:
                yield each.subject, [failure.to_result(check, each.subject.name)]
            return


def _run_until_crash(
    pool: Pool, check: Check, waiting: deque[_Progress], settings: Settings
) -> Iterator[_Progress]:
    which = {"source": registry().sources[check.id], "check_id": check.id}
    with pool.worker(fresh=check.process == "fresh") as worker:
        try:
            worker.ask(tasks.prepare, which, timeout=max(settings.timeout, SETUP_TIMEOUT))
        except WorkerDied as death:
            raise UsageError(f"importing what it needs {death}") from None
        arguments = {
            **which,
            "subjects": [each.request() for each in waiting],
            "device": settings.device,
            "timeout": settings.timeout,
        }
        saw_fault = False
        for item in worker.stream(
            tasks.run, arguments, timeout=settings.timeout, fork=check.process == "fork"
        ):
            if "attempt" in item:
                waiting[0].attempt = item["attempt"]
            elif "result" in item:
                waiting[0].results.append(result := Result.from_json(item["result"]))
                saw_fault |= result.status in (Status.FAIL, Status.ERROR)
            else:
                yield waiting.popleft()
        if saw_fault and not worker.forked:
            worker.close()  # the fault may have left the subject, or a CUDA context, damaged


def _record_crash(check: Check, progress: _Progress, death: WorkerDied, timeout: float) -> bool:
    """Note the crash, and say whether to run the check again without that step.

    Only an announced step is known to be the subject's doing, and has a repro to show it.
    """
    attempt = progress.attempt or {}
    doing = attempt.get("doing", "the check")
    repro = attempt.get("repro")
    if repro and death.killed:
        repro = _WITH_TIME_LIMIT.format(seconds=timeout, repro=repro)
    elif repro and death.status == 0:
        repro = _TO_THE_END.format(repro=repro)
    last_words = death.output.strip().splitlines()[-2:]
    progress.crashes[doing] = Finding(
        Status.FAIL if attempt else Status.ERROR,
        f"{doing} {death}",
        members=attempt.get("members", ()),
        repro=repro,
        sides={"last output": clip(" ".join(map(str.strip, last_words)))} if last_words else {},
        cause=f"{'hang' if death.killed else 'crash'}:{attempt.get('cause') or doing}",
    ).to_result(check, progress.subject.name)
    if not attempt or death.killed or len(progress.crashes) >= _MOST_CRASHES:
        return False
    progress.results, progress.attempt = [], None
    return True
