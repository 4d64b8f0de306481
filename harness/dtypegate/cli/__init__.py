"""The command line.

Each command imports its implementation only when it is called, which keeps `--help` quick.
"""

from __future__ import annotations

import os
import sys
from typing import Annotated

import typer

import dtypegate
from dtypegate.cli import catalogue, history, init, mirror, reporting, versions
from dtypegate.cli.process import leave_ascii_locale, open_streams
from dtypegate.cli.signals import unwind_on_signals
from dtypegate.model.errors import UsageError
from dtypegate.model.wording import printable
from dtypegate.worker import reads

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("check")(reporting.check)
app.command("snapshot")(versions.snapshot)
app.command("diff")(reporting.diff)
app.command("bench")(reporting.bench)
app.command("bisect")(reporting.bisect)
app.command("history")(history.history)
app.command("dashboard")(history.dashboard)
app.command("mirror")(mirror.mirror)
app.command("init")(init.init)
app.command("report")(reporting.report)
app.command("list")(catalogue.list_checks)
app.command("explain")(catalogue.explain)
app.add_typer(versions.cache, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dtypegate {dtypegate.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Find broken dtypes, quantize kernels and quantized checkpoints before your users do.

    Checking a package runs its code. Exit status: 1 if a check fails; 2 if one could not run, none
    ran, or the input is bad; otherwise 0.
    """
    reads.forget()


def main() -> None:
    leave_ascii_locale()
    unwind_on_signals()
    open_streams()
    try:
        try:
            app(prog_name="dtypegate")
        finally:
            sys.stdout.flush()
    except UsageError as error:
        _exit_with(f"error: {error}")
    except Exception as error:
        if os.environ.get("DTYPEGATE_DEBUG"):
            raise
        _exit_with(
            f"internal error: {type(error).__name__}: {error}\n"
            "Set DTYPEGATE_DEBUG=1 for a traceback, and please report it."
        )


def _exit_with(message: str) -> None:
    print(f"dtypegate: {printable(message, multiline=True)}", file=sys.stderr)
    sys.exit(2)
