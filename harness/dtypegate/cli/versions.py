"""`dtypegate snapshot` and `cache`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from dtypegate.cli import options
from dtypegate.model.errors import UsageError


@options.takes(options.OUTPUT, options.SUITES, options.CHECKED_SUBJECT, options.RUNNING)
def snapshot(
    targets: options.Targets = None,
    # Accepted and hidden, so that scripts can pass the same options to every command.
    strict: Annotated[bool, typer.Option("--strict", hidden=True)] = False,
    format: Annotated[str, typer.Option("--format", hidden=True)] = "json",
    **given: Any,
) -> None:
    """Record members, behaviour and pickles, for `diff` to compare with later."""
    from dtypegate.cli import destination
    from dtypegate.cli.output import progress
    from dtypegate.commands.versions.snapshot import take_snapshot
    from dtypegate.commands.versions.snapshot_file import dumps
    from dtypegate.config.gather import gather_settings
    from dtypegate.model.wording import count

    if format not in ("json", "text"):
        raise UsageError(f"a snapshot is always JSON. Leave out --format {format}.")
    settings = gather_settings(targets or (), **given)
    if output := given["output"]:  # the config's `output` is for reports
        destination.reserve(output, settings.subjects)
    with progress() as on_progress:
        taken = take_snapshot(settings, given["suites"] or (), on_progress)
    if output is None:
        typer.echo(dumps(taken), nl=False)
    else:
        destination.write(output, dumps(taken))
        typer.echo(f"Recorded {count(len(taken.subjects), 'subject')} in {output}", err=True)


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
