"""`dtypegate history`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from dtypegate.cli import options
from dtypegate.cli.dashboard import Results


@options.takes(options.STATEMENTS, options.WITH, options.SUBJECT, options.RUNNING)
def history(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A requirement such as name==1.2, git:REF, a folder, or python:PATH.",
        ),
    ],
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target", metavar="TARGET", help="What to time. Repeats. Default: the config's."
        ),
    ] = None,
    between: Annotated[
        bool, typer.Option("--between", help="Also every release or commit between the sources.")
    ] = False,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The history's name. Default: the package's."),
    ] = None,
    machine: Annotated[
        str | None,
        typer.Option("--machine", metavar="NAME", help="Default: the processor and core count."),
    ] = None,
    samples: Annotated[
        int, typer.Option(metavar="N", min=1, help="Keep the fastest of this many fresh processes.")
    ] = 5,
    results: Results = None,
    **given: Any,
) -> None:
    """Record the overhead of releases or commits for the dashboard."""
    from dtypegate.commands.history import History
    from dtypegate.config.gather import gather_settings
    from dtypegate.dashboard.project import Project
    from dtypegate.model.wording import count, printable

    settings = gather_settings(targets or (), **given)
    project = Project.here(results)
    history = History(
        sources, settings, project, name=name, machine=machine, between=between, samples=samples
    )
    failed = False
    for recorded in history.record():
        label = printable(recorded.source.label)
        if recorded.timed:
            typer.echo(f"{label}: recorded {count(recorded.timed, 'operation')}")
        elif not recorded.problems:
            typer.echo(f"{label}: already recorded")
        for problem in recorded.problems:
            failed = True
            typer.echo(f"dtypegate: error: {label}: {printable(problem, multiline=True)}", err=True)
    if history.folder.exists():
        typer.echo(f"The results are in {history.folder}; `dtypegate dashboard` publishes them.")
    raise typer.Exit(2 if failed else 0)
