"""The whole of `dtypegate check`: settings in, report out."""

from __future__ import annotations

import time

from dtypegate.config.settings import Settings
from dtypegate.engine.run import Run, require_subjects
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.model.results import Report


def run_checks(settings: Settings, on_progress: OnProgress | None = None) -> Report:
    started = time.monotonic()
    run = finished_run(settings, on_progress)
    return Report("check", run.results(), run.runner.environment, time.monotonic() - started)


def finished_run(settings: Settings, on_progress: OnProgress | None = None) -> Run:
    require_subjects(settings)
    with Runner(settings) as runner:
        run = Run(runner)
        run.execute(run.plan.pairs, on_progress)
    return run
