"""The report of an interrupted run: its finished results, and an error for each other check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dtypegate.model.results import NOTHING_RAN, Report, Result, Status
from dtypegate.model.wording import count

_CAUSE = "interrupted"
_WHOLE_RUN = replace(NOTHING_RAN, message="The run was interrupted.", cause=_CAUSE)


class Interrupted(KeyboardInterrupt):
    """An interrupt that carries the partial report.

    It is a `KeyboardInterrupt`, so no baseline, snapshot or bisection mistakes it for a full run.
    """

    def __init__(self, report: Report) -> None:
        super().__init__()
        results = list(report.results)
        conclusion = _WHOLE_RUN.message
        if left := sum(result.cause == _CAUSE and result != _WHOLE_RUN for result in results):
            conclusion = f"The run was interrupted with {count(left, 'check')} still to do."
        elif _WHOLE_RUN not in results:
            results.append(_WHOLE_RUN)
        #: It always has an error, so its exit status is never 0.
        self.report = replace(report, results=results, conclusion=conclusion)


def unfinished(keys: Iterable[tuple[str, str]], operation: str | None = None) -> list[Result]:
    """An error for each (subject name, check id) pair that did not run."""
    return [
        Result(
            check=check,
            suite=check.partition(".")[0],
            subject=subject,
            status=Status.ERROR,
            message="not checked, because the run was interrupted",
            cause=_CAUSE,
            operation=operation,
        )
        for subject, check in keys
    ]
