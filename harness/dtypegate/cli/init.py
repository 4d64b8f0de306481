"""`dtypegate init`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dtypegate.cli import options
from dtypegate.model.errors import UsageError
from dtypegate.model.wording import count, log_line

if TYPE_CHECKING:
    from dtypegate.commands.init.baseline import Baseline
    from dtypegate.commands.init.command import ConfigWriter
    from dtypegate.model.spec import SubjectSpec

Packages = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PACKAGE]...", help="The package to search, as you import it.", show_default=False
    ),
]
WithBaseline = Annotated[
    bool, typer.Option("--baseline", help="Waive today's failures, so that only new ones fail.")
]


@options.takes(options.SUITES, options.RUNNING, options.STRICT)
def init(packages: Packages = None, baseline: WithBaseline = False, **given: Any) -> None:
    """Find a package's dtypes, headers and quantizers, and add them to the config."""
    import os
    import shlex

    from dtypegate.cli.output import progress
    from dtypegate.commands.init.command import ConfigWriter

    if not packages and not baseline:
        raise UsageError("name the package to search, as in `dtypegate init mylib`.")
    config, python = given.pop("config"), given["python"]
    writer = ConfigWriter.of(config, given)
    file = os.path.relpath(writer.file)
    if packages:
        with progress() as on_progress:
            subjects = writer.add_subjects(packages, on_progress)
        _tell_of_subjects(subjects, writer, file)
    if baseline:
        with progress() as on_progress:
            taken = writer.add_baseline(on_progress)
        _tell_of_baseline(taken, file)
    command = ["dtypegate", "check"]
    for flag, value in {"--config": config, "--python": python}.items():
        command += [flag, value] if value else []
    _say(f"Next: {shlex.join(command)}")


def _tell_of_subjects(subjects: list[SubjectSpec], writer: ConfigWriter, file: str) -> None:
    _say(f"Read {count(len(writer.scan.modules), 'module')}.")
    for note in writer.notes:
        _say(f"  {note}")
    if not subjects:
        _say(f"{file} already has every subject that was found.")
        return
    _say(f"Added {count(len(subjects), 'subject')} to {file}:")
    for spec in subjects:
        parts = [spec.target if ":" in spec.target else f"{spec.target} (every enum in it)"]
        parts += [f"mirrored by {spec.mirror}"] if spec.mirror else []
        _say("  " + ", ".join([*parts, *(f"declared in {header}" for header in spec.header)]))


def _tell_of_baseline(baseline: Baseline, file: str) -> None:
    from dtypegate.commands.init.baseline import REASON
    from dtypegate.reports.digest import entries
    from dtypegate.reports.text import entry_text

    if baseline.waivers:
        _say(f"Waived {count(len(baseline.waivers), 'failure')} in {file}:")
    else:
        _say("No failure needs a new waiver.")
    for waiver in baseline.waivers:
        _say(f"  {waiver.check} on {waiver.subject}: {waiver.reason.removeprefix(REASON)}")
    if baseline.unwaivable:
        details = "\n\n".join(map(entry_text, entries(baseline.unwaivable)))
        raise UsageError(f"no waiver can cover these, so fix them by hand:\n\n{details}")


def _say(line: str) -> None:
    typer.echo(log_line(line))
