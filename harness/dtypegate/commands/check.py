"""`dtypegate check`, and the `dtypegate.check` function."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from dtypegate.config.gather import gather_settings
from dtypegate.config.settings import Settings
from dtypegate.engine.interrupts import Interrupted, unfinished
from dtypegate.engine.run import CheckRun, require_subjects
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.model.results import MEMBERS, Report, Result
from dtypegate.registry import LOAD


def check(*targets: str, suites: Iterable[str] | None = None, **options: Any) -> list[Result]:
    """Run the suites on the targets, as `dtypegate check` does, and return every result.

    `options` are the command's options by their long names, such as `mirror`, `recipe`, `path`,
    `config` and `profile`. Bad settings raise `UsageError`; a subject that does not load is a
    result with the status `error`.
    """
    names = [suites] if isinstance(suites, str) else list(suites or ())
    return list(run_checks(gather_settings(targets, suites=names, **options)).results)


def run_checks(settings: Settings, on_progress: OnProgress | None = None) -> Report:
    started = time.monotonic()
    run = finished_run(settings, on_progress)
    subjects = run.runner.subjects.values()
    members = {each.name: list(each.member_names) for each in subjects if each.member_names}
    seconds = time.monotonic() - started
    return Report(
        "check", run.results(), run.runner.environment, seconds, details={MEMBERS: members}
    )


def finished_run(settings: Settings, on_progress: OnProgress | None = None) -> CheckRun:
    """Load the subjects and run every check. An interrupt is raised as `Interrupted`."""
    require_subjects(settings)
    runner, run = Runner(settings), None
    runner.pool.on_progress = on_progress
    try:
        with runner:
            run = CheckRun(runner)
            run.execute(run.plan.pairs, on_progress)
    except KeyboardInterrupt:
        results = [*run.results(), *run.left_undone()] if run else _while_loading(runner)
        raise Interrupted(Report("check", results, runner.environment)) from None
    return run


def _while_loading(runner: Runner) -> list[Result]:
    labels = (spec.label for spec in runner.settings.subjects)
    left = unfinished((label, LOAD.id) for label in labels if label not in runner.load_failures)
    return [*runner.load_errors, *left]
