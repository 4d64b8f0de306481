"""`dtypegate list` and `dtypegate explain`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from dtypegate.cli import options


@options.takes(options.SUITES)
def list_checks(
    format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="text, json or markdown.")
    ] = "text",
    **given: Any,
) -> None:
    """List the suites, their checks, and the profiles."""
    from dtypegate.model.errors import unknown
    from dtypegate.registry import registry
    from dtypegate.reports.catalogue import FORMATS

    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    names = given["suites"] or registry().suites
    typer.echo(FORMATS[format]([registry().suite(name) for name in names]))


def explain(
    id: Annotated[str, typer.Argument(metavar="ID", help="A check's id, or a suite's name.")],
) -> None:
    """Say what a check requires, why it matters, and how to fix a failure."""
    from dtypegate.registry import registry
    from dtypegate.reports.catalogue import explanation

    typer.echo("\n\n".join(map(explanation, registry().matching(id))))
