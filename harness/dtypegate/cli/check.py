"""`dtypegate check`."""

from __future__ import annotations

from typing import Any

from dtypegate.cli import options


@options.takes(options.SUITES, options.CHECKED_SUBJECT, options.RUNNING, options.REPORT)
def check(targets: options.Targets = None, **given: Any) -> None:
    """Run the suites on enums and quantizers."""
    from dtypegate.cli.output import finish, working
    from dtypegate.commands.check import run_checks
    from dtypegate.config.gather import gather_settings

    settings = gather_settings(targets or (), **given)
    with working(settings) as on_progress:
        report = run_checks(settings, on_progress)
    finish(report, settings)
