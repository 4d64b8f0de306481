"""What an interrupted run has to show: the results that it finished, and an error for the rest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dtypegate.model.results import NOTHING_RAN, Report, Result, Status
from dtypegate.model.wording import count

_CAUSE = "interrupted"
_WHOLE_RUN = replace(NOTHING_RAN, message="The run was interrupted.", cause=_CAUSE)


class Interrupted(KeyboardInterrupt):
    """Still an interrupt, so that no baseline, snapshot or bisection takes half a run for one."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        results = list(report.results)
        conclusion = _WHOLE_RUN.message
        if left := sum(result.cause == _CAUSE and result != _WHOLE_RUN for result in results):
            conclusion = f"The run was interrupted with {count(left, 'check')} still to do."
        elif _WHOLE_RUN not in results:
            results.append(_WHOLE_RUN)
        #: It is never green.
        self.report = replace(report, results=results, conclusion=conclusion)


def unfinished(keys: Iterable[tuple[str, str]], operation: str | None = None) -> list[Result]:
    """An error for each subject's name and check's id."""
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
