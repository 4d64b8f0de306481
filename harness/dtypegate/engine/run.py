"""The whole of `dtypegate check`: settings in, report out."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

from dtypegate.config.settings import Settings
from dtypegate.config.waivers import apply_waivers
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.engine.staleness import stale_waivers
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Report, Result, merge_by_cause, warnings_as_failures
from dtypegate.model.spec import SubjectInfo
from dtypegate.registry import registry


def run_checks(settings: Settings, on_progress: OnProgress | None = None) -> Report:
    require_subjects(settings)
    for name in settings.required_suites:
        if not any(check.run for check in registry().suite(name).checks):
            raise UsageError(
                f"the {name} suite compares versions: use `dtypegate diff` or `bench`."
            )
    started = time.monotonic()
    with Runner(settings) as runner:
        plan = runner.plan()
        found = [*runner.load_errors, *runner.run(plan.pairs, on_progress), *plan.unrun]
    results = judge(found, runner.subjects, settings)
    stale = stale_waivers(found, runner.subjects, settings)
    results += warnings_as_failures(stale) if settings.strict else stale
    order = {subject.name: place for place, subject in enumerate(runner.subjects)}
    results.sort(key=lambda result: order.get(result.subject, -1))
    return Report("check", results, runner.environment, time.monotonic() - started)


def require_subjects(settings: Settings) -> None:
    if not settings.subjects:
        raise UsageError(
            "nothing to check. Name a target such as mylib:DType, pass --profile, or write "
            "[tool.dtypegate] with `dtypegate init PACKAGE`."
        )


def judge(
    found: Iterable[Result], subjects: Sequence[SubjectInfo], settings: Settings
) -> list[Result]:
    """Apply the waivers and `strict`, and merge what shares a cause."""
    # Waivers go first, so that what is left speaks of a member that is not waived.
    results = merge_by_cause(apply_waivers(found, settings.waivers, subjects))
    return warnings_as_failures(results) if settings.strict else results
