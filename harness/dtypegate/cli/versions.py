"""`dtypegate snapshot`, `diff`, `bisect` and `cache`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from dtypegate.cli import options
from dtypegate.model.errors import UsageError


@options.takes(options.OUTPUT, options.SUITES, options.CHECKED_SUBJECT, options.RUNNING)
def snapshot(
    targets: options.Targets = None,
    # So that one list of options serves every command.
    strict: Annotated[bool, typer.Option("--strict", hidden=True)] = False,
    format: Annotated[str, typer.Option("--format", hidden=True)] = "json",
    **given: Any,
) -> None:
    """Record members, behaviour and pickles, for `diff` to compare with later."""
    import dataclasses
    from pathlib import Path

    from dtypegate.cli.output import working
    from dtypegate.commands.versions.snapshot import take_snapshot
    from dtypegate.commands.versions.snapshot_file import dumps
    from dtypegate.config.gather import gather_settings
    from dtypegate.files import write_atomically
    from dtypegate.model.wording import count

    if format not in ("json", "text"):
        raise UsageError(f"a snapshot is always JSON. Leave out --format {format}.")
    settings = gather_settings(targets or (), **given)
    output = given["output"]  # the config's `output` is where reports go
    with working(dataclasses.replace(settings, output=output)) as on_progress:
        taken = take_snapshot(settings, given["suites"] or (), on_progress)
    if output is None:
        typer.echo(dumps(taken), nl=False)
    else:
        write_atomically(Path(output), dumps(taken))
        typer.echo(f"Recorded {count(len(taken.subjects), 'subject')} in {output}", err=True)


@options.takes(
    options.WITH, options.SUITES, options.CHECKED_SUBJECT, options.RUNNING, options.REPORT
)
def diff(old: options.Old, new: options.New, targets: options.Targets = None, **given: Any) -> None:
    """Show what a user of OLD loses on moving to NEW.

    Either may also be a snapshot file, which brings its own subjects if no target is named.
    """
    from dtypegate.cli.output import finish, working
    from dtypegate.commands.versions.diff import run_diff
    from dtypegate.config.gather import gather_settings

    settings = gather_settings(targets or (), **given)
    with working(settings) as on_progress:
        report = run_diff(
            old,
            new,
            settings,
            named_suites=given["suites"] or (),
            named_subjects=bool(targets or given["profile"]),
            on_progress=on_progress,
        )
    finish(report, settings)


@options.takes(
    options.WITH,
    options.SUITES,
    options.CHECKED_SUBJECT,
    options.OVERHEAD,
    options.RUNNING,
    options.REPORT,
)
def bisect(
    old: options.Old,
    new: options.New,
    check: Annotated[
        str, typer.Option("--check", metavar="ID", help="A check, a suite or a timed operation.")
    ],
    targets: options.Targets = None,
    **given: Any,
) -> None:
    """Find the first release or commit in which a check or an operation goes wrong.

    OLD and NEW are two releases of one package, or two git refs.
    """
    from pathlib import Path

    from dtypegate.cli.output import finish
    from dtypegate.commands.versions.bisect import run_bisect
    from dtypegate.config.gather import gather_settings
    from dtypegate.files import require_writable
    from dtypegate.model.wording import printable
    from dtypegate.reports.digest import inert

    settings = gather_settings(targets or (), **given)
    if settings.output:
        require_writable(Path(settings.output))
    report = run_bisect(
        old, new, check, settings, lambda line: typer.echo(inert(printable(line)), err=True)
    )
    finish(report, settings)


cache = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Find or clear the cached environments."
)


@cache.command("dir")
def cache_dir() -> None:
    """Print the cache's folder. DTYPEGATE_CACHE_DIR sets it."""
    from dtypegate.environments.cache import folder

    typer.echo(folder())


@cache.command("clear")
def cache_clear() -> None:
    """Remove every cached environment and checkout."""
    from dtypegate.environments.cache import clear, folder

    typer.echo(f"Removed {clear()} from {folder()}")
