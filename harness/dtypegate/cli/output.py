"""Progress on standard error, and the report on standard output or in a file."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import typer
from rich.console import Console

from dtypegate.cli import destination
from dtypegate.cli.signals import INTERRUPTED, hold_signals
from dtypegate.config.gather import gather_settings
from dtypegate.config.settings import Settings
from dtypegate.engine.interrupts import Interrupted
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import Report
from dtypegate.reports import render, text

_LOG_EVERY_SECONDS = 15


def settings_for(targets: list[str] | None, given: dict[str, Any]) -> Settings:
    """Gather the settings, and refuse a bad `-o` before any work starts."""
    settings = gather_settings(targets or (), **given)
    if settings.output:
        destination.reserve(settings.output, settings.subjects)
    return settings


def run_and_report(
    command: str, work: Callable[..., Report], targets: list[str] | None, given: dict[str, Any]
) -> NoReturn:
    settings = settings_for(targets, given)
    with reporting_interrupts(command, settings), progress() as on_progress:
        report = work(settings, on_progress=on_progress)
    finish(report, settings)


@contextlib.contextmanager
def reporting_interrupts(command: str, settings: Settings) -> Iterator[None]:
    """On an interrupt, deliver the partial report and exit.

    An empty report is written too, so that `-o` does not keep the report of an earlier run.
    """
    started = time.monotonic()
    try:
        yield
    except KeyboardInterrupt as stop:
        # `bisect` runs other commands, and must not report their partial results as its own.
        if not (isinstance(stop, Interrupted) and stop.report.command == command):
            stop = Interrupted(Report(command, [], {}))
        _deliver(dataclasses.replace(stop.report, seconds=time.monotonic() - started), settings)
        raise typer.Exit(INTERRUPTED) from None


def progress() -> contextlib.AbstractContextManager[OnProgress]:
    return _bar() if sys.stderr.isatty() else _log_lines()


@contextlib.contextmanager
def _bar() -> Iterator[OnProgress]:
    from rich import progress

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("importing", total=None)
        yield lambda done, total, doing: bar.update(
            task, completed=done, total=total, description=doing
        )


@contextlib.contextmanager
def _log_lines() -> Iterator[OnProgress]:
    """A line now and then, for a CI log, where a bar cannot redraw itself."""
    last = time.monotonic()

    def log(done: int, total: int, doing: str) -> None:
        nonlocal last
        if time.monotonic() - last > _LOG_EVERY_SECONDS:
            last = time.monotonic()
            print(f"[{done}/{total}] {doing}", file=sys.stderr, flush=True)

    yield log


def finish(report: Report, settings: Settings) -> NoReturn:
    """Deliver the report and exit with its status."""
    _deliver(report, settings)
    raise typer.Exit(report.exit_status)


def _deliver(report: Report, settings: Settings) -> None:
    hold_signals()
    if settings.output:
        try:
            destination.write(settings.output, render(report, settings.format))
        finally:
            _print_text(report, Console(stderr=True))  # a red CI job should still say why
    elif settings.format == "text":
        _print_text(report, Console())
    else:
        sys.stdout.buffer.write(render(report, settings.format).encode("utf-8", "backslashreplace"))
        sys.stdout.flush()


def _print_text(report: Report, console: Console) -> None:
    console.print(text.styled(report), soft_wrap=True)  # a wrapped repro could not be pasted
