"""`dtypegate dashboard`."""

from __future__ import annotations

from typing import Annotated

import typer

Results = Annotated[
    str | None,
    typer.Option("--results", metavar="DIR", help="The folder of results. Default: results."),
]


def dashboard(
    results: Results = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The site's folder. Default: .asv/html."
        ),
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it on 127.0.0.1.")] = False,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="Serve on this port, not on a free one."),
    ] = None,
) -> None:
    """Publish recorded results as an asv site that needs no network."""
    import contextlib
    from pathlib import Path

    from dtypegate.dashboard.project import Project
    from dtypegate.dashboard.server import LOOPBACK, listen
    from dtypegate.dashboard.site import publish
    from dtypegate.model.errors import UsageError
    from dtypegate.model.wording import count, listing, printable

    project = Project.here(results)
    if not (all_series := project.series()):
        raise UsageError(
            f"{project.results} holds no results. Record some with `dtypegate history`, "
            "or name their folder with --results."
        )
    folder = Path(output).absolute() if output else project.site()
    publish(all_series, folder)
    for series in all_series:
        sizes = count(len(series.benchmarks), "benchmark"), count(len(series.labels), series.axis)
        typer.echo(f"{printable(series.name)}: {', '.join(sizes)}")
        if outdated := printable(listing(series.outdated)):
            typer.echo(f"  left out: results from before a change to the code of {outdated}")
    typer.echo(f"Published {folder / 'index.html'}")
    if serve or port is not None:
        with listen(folder, port or 0) as server, contextlib.suppress(KeyboardInterrupt):
            typer.echo(f"Serving http://{LOOPBACK}:{server.server_port}/ until Ctrl-C")
            server.serve_forever()
