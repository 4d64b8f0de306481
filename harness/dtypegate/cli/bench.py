"""`dtypegate bench`."""

from __future__ import annotations

from typing import Any

from dtypegate.cli import options
from dtypegate.model.errors import UsageError


@options.takes(
    options.OVERHEAD, options.WITH, options.SUITES, options.SUBJECT, options.RUNNING, options.REPORT
)
def bench(
    old: options.Old, new: options.New, targets: options.Targets = None, **given: Any
) -> None:
    """Measure the Python overhead of NEW against OLD."""
    from dtypegate.cli.output import finish, working
    from dtypegate.commands.bench.command import run_bench
    from dtypegate.commands.bench.listing import SUITE
    from dtypegate.config.gather import gather_settings

    settings = gather_settings(targets or (), **given)
    if others := set(given["suites"] or ()) - {SUITE}:
        raise UsageError(f"bench runs the {SUITE} suite. For {min(others)}, use check or diff.")
    with working(settings) as on_progress:
        report = run_bench(old, new, settings, on_progress=on_progress)
    finish(report, settings)
