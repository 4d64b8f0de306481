"""`dtypegate report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from dtypegate.cli import options

Saved = Annotated[
    str, typer.Argument(metavar="FILE", help="What check, diff or bench wrote with --format json.")
]


def report(file: Saved, format: options.Format = None, output: options.Output = None) -> None:
    """Show a saved run in another format, and exit with that run's status."""
    from dtypegate.cli.output import finish
    from dtypegate.config.settings import Settings
    from dtypegate.config.tables import read_table
    from dtypegate.reports.json import read

    # Not the config's `format` and `output`: they name the very file that is being read.
    given = {"format": format or "text"} | ({"output": output} if output else {})
    finish(read(Path(file)), Settings(**read_table(given, Settings, "options")))
