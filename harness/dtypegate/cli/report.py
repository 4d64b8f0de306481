"""`dtypegate report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from dtypegate.cli import options

SavedReport = Annotated[
    str, typer.Argument(metavar="FILE", help="What check, diff or bench wrote with --format json.")
]


@options.takes(options.FORMAT, options.OUTPUT)
def report(file: SavedReport, **given: Any) -> None:
    """Show a saved run in another format, and exit with that run's status."""
    from dtypegate.cli.output import finish
    from dtypegate.config.settings import Settings
    from dtypegate.config.tables import read_table
    from dtypegate.reports.json import read

    # Not the config's `format` and `output`: they name the very file that is being read.
    chosen = {key: value for key, value in given.items() if value}
    finish(read(Path(file)), Settings(**read_table(chosen, Settings, "options")))
