"""`dtypegate history` and `dashboard`."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from dtypegate.cli import options
from dtypegate.cli.options import option
from dtypegate.model.errors import UsageError
from dtypegate.model.wording import count, listing, printable

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="A requirement such as name==1.2, git:REF, a folder, or python:PATH.",
    ),
]
Results = Annotated[
    str | None, option("--results", "DIR", "The folder of results. Default: results.")
]


@options.takes(options.STATEMENTS, options.WITH, options.SUBJECT, options.RUNNING)
def history(
    sources: Sources,
    targets: Annotated[
        list[str] | None,
        option("--target", "TARGET", "What to time. Repeats. Default: the config's."),
    ] = None,
    between: Annotated[
        bool, option("--between", None, "Also every release or commit between the sources.")
    ] = False,
    name: Annotated[
        str | None, option("--name", "NAME", "The history's name. Default: the package's.")
    ] = None,
    machine: Annotated[
        str | None, option("--machine", "NAME", "Default: the processor and core count.")
    ] = None,
    samples: Annotated[
        int, typer.Option(metavar="N", min=1, help="Take the median of this many fresh processes.")
    ] = 5,
    results: Results = None,
    **given: Any,
) -> None:
    """Record the overhead of releases or commits for the dashboard."""
    from dtypegate.commands.history import History
    from dtypegate.config.gather import gather_settings
    from dtypegate.dashboard.project import Project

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
        if recorded.skipped:
            typer.echo(f"  not timed, because it fails: {printable(listing(recorded.skipped))}")
        for problem in recorded.problems:
            failed = True
            typer.echo(f"dtypegate: error: {label}: {printable(problem, multiline=True)}", err=True)
    if history.folder.exists():
        typer.echo(f"The results are in {history.folder}; `dtypegate dashboard` publishes them.")
    raise typer.Exit(2 if failed else 0)


def dashboard(
    results: Results = None,
    output: Annotated[
        str | None, option("--output -o", "DIR", "The site's folder. Default: .asv/html.")
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it on 127.0.0.1.")] = False,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="Serve on this port, not on a free one."),
    ] = None,
) -> None:
    """Publish recorded results as an asv site that needs no network."""
    from dtypegate.dashboard.gpu import GpuRun
    from dtypegate.dashboard.project import Project
    from dtypegate.dashboard.server import LOOPBACK, listen
    from dtypegate.dashboard.site import publish

    project = Project.here(results)
    if not (recorded := project.recorded()):
        raise UsageError(
            f"{project.results} holds no results. Record some with `dtypegate history`, "
            "or name their folder with --results."
        )
    folder = Path(output).absolute() if output else project.site()
    if project.results.resolve().is_relative_to(folder.resolve()):
        raise UsageError(
            f"publishing would replace {project.results}. Name another folder with -o."
        )
    publish(recorded, folder)
    for each in recorded:
        if isinstance(each, GpuRun):
            cases = {case.name for case in each.device_time}
            typer.echo(f"{printable(each.name)}: {count(len(cases), 'case')}")
            continue
        sizes = count(len(each.benchmarks), "benchmark"), count(len(each.labels), each.axis)
        typer.echo(f"{printable(each.name)}: {', '.join(sizes)}")
        if outdated := printable(listing(each.outdated)):
            typer.echo(f"  left out: results from before a change to the code of {outdated}")
    typer.echo(f"Published {folder / 'index.html'}")
    if serve or port is not None:
        with listen(folder, port or 0) as server, contextlib.suppress(KeyboardInterrupt):
            typer.echo(f"Serving http://{LOOPBACK}:{server.server_port}/ until Ctrl-C")
            server.serve_forever()
