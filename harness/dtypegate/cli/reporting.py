"""The commands that end in a report: `check`, `diff`, `bench`, `bisect` and `report`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dtypegate.cli import options
from dtypegate.cli.options import New, Old, Targets
from dtypegate.model.errors import UsageError
from dtypegate.model.wording import log_line

_COMMON = options.SUITES | options.RUNNING | options.REPORT

Wanted = Annotated[str, options.option("--check", "ID", "A check, a suite or a timed operation.")]
SavedReport = Annotated[
    str, typer.Argument(metavar="FILE", help="What check, diff or bench wrote with --format json.")
]


@options.takes(options.CHECKED_SUBJECT, _COMMON)
def check(targets: Targets = None, **given: Any) -> None:
    """Check dtypes, quantizers, kernels and checkpoints."""
    from dtypegate.cli.output import run_and_report
    from dtypegate.commands.check import run_checks

    run_and_report("check", run_checks, targets, given)


@options.takes(options.WITH, options.CHECKED_SUBJECT, _COMMON)
def diff(old: Old, new: New, targets: Targets = None, **given: Any) -> None:
    """Show what breaks when you move from version OLD to version NEW.

    Either may also be a snapshot file, whose subjects are used if no target is named.
    For two checkpoints, it shows which layers changed format or values.
    """
    from dtypegate.cli.output import run_and_report
    from dtypegate.commands.versions.data import kind_of_data
    from dtypegate.commands.versions.diff import run_diff

    suites, is_named = given["suites"] or (), bool(targets or given["profile"])
    base = given.pop("base") if not is_named and kind_of_data(old, new) else None
    work = partial(run_diff, old, new, named_suites=suites, named_subjects=is_named, base=base)
    run_and_report("diff", work, targets, given)


@options.takes(options.OVERHEAD, options.WITH, options.SUBJECT, _COMMON)
def bench(old: Old, new: New, targets: Targets = None, **given: Any) -> None:
    """Fail if common operations are slower in version NEW than in version OLD."""
    from dtypegate.cli.output import run_and_report
    from dtypegate.commands.bench.command import run_bench
    from dtypegate.commands.bench.listing import SUITE
    from dtypegate.registry import registry

    if others := {registry().suite(name).name for name in given["suites"] or ()} - {SUITE}:
        raise UsageError(f"bench runs the {SUITE} suite. For {min(others)}, use check or diff.")
    run_and_report("bench", partial(run_bench, old, new), targets, given)


@options.takes(options.WITH, options.CHECKED_SUBJECT, options.OVERHEAD, _COMMON)
def bisect(old: Old, new: New, check: Wanted, targets: Targets = None, **given: Any) -> None:
    """Find the first release or commit in which a check or an operation goes wrong.

    OLD and NEW are two releases of one package, or two git refs.
    """
    from dtypegate.cli.output import finish, reporting_interrupts, settings_for
    from dtypegate.commands.versions.bisect import run_bisect

    settings = settings_for(targets, given)
    with reporting_interrupts("bisect", settings):
        report = run_bisect(
            old, new, check, settings, lambda it: typer.echo(log_line(it), err=True)
        )
    finish(report, settings)


@options.takes(options.FORMAT, options.OUTPUT)
def report(file: SavedReport, **given: Any) -> None:
    """Show a saved run in another format, and exit with that run's status."""
    from dtypegate.cli.destination import reserve
    from dtypegate.cli.output import finish
    from dtypegate.config.settings import Settings
    from dtypegate.config.tables import read_table
    from dtypegate.reports.json import read

    # Ignore the config's `format` and `output`, which may name the file being read.
    chosen = {key: value for key, value in given.items() if value}
    saved, settings = read(Path(file)), Settings(**read_table(chosen, Settings, "options"))
    if settings.output:
        reserve(settings.output)
    finish(saved, settings)
