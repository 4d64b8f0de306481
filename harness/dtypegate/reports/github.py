"""GitHub Actions annotations: one for each cause, gravest first, since a run shows only a few."""

from __future__ import annotations

import os
from pathlib import Path

from dtypegate.model.results import Report, Status, all_skipped
from dtypegate.model.wording import inert, log_line, printable
from dtypegate.reports.digest import (
    Entry,
    entries,
    environment_lines,
    measurements,
    ratio_text,
    tally,
)
from dtypegate.reports.text import entry_text

_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_MESSAGE = str.maketrans(_MESSAGE_ESCAPES)
_PROPERTY = str.maketrans({**_MESSAGE_ESCAPES, ":": "%3A", ",": "%2C"})


def render(report: Report) -> str:
    lines = [log_line(line) for line in environment_lines(report.environment)]
    lines += [_annotation(entry) for entry in entries(report.results) if entry.needs_attention]
    lines += [
        log_line(f"{result.status.name} {result.subject} {result.operation}: {ratio_text(result)}")
        for result in measurements(report)
    ]
    if all_skipped(report.results):
        reasons = dict.fromkeys(printable(result.message) for result in report.results)
        message = "\n".join(["No check ran.", *reasons])
        lines.append(_command("error", f"dtypegate {report.command}", message))
    return "\n".join([*lines, log_line(tally(report))]) + "\n"


def _annotation(entry: Entry) -> str:
    result = entry.example
    level = "warning" if result.status is Status.WARN else "error"
    place = {"file": _in_repository(result.file), "line": result.line or 1} if result.file else {}
    return _command(level, f"{result.check} on {result.subject}", entry_text(entry), **place)


def _in_repository(file: str) -> str:
    """GitHub finds a file by its path from the repository's root."""
    here, path = Path.cwd(), Path(file).resolve()
    tops = (folder for folder in (here, *here.parents) if (folder / ".git").exists())
    roots = [*tops, Path(os.environ.get("GITHUB_WORKSPACE", here)).resolve(), here]
    # What ran may be a copy that was installed from this repository.
    if "site-packages" in path.parts:
        inner = Path(*path.parts[path.parts.index("site-packages") + 1 :])
        copies = (root / folder / inner for root in (here, *roots) for folder in ("", "src"))
        path = next(filter(Path.is_file, copies), path)
    return next((str(path.relative_to(root)) for root in roots if path.is_relative_to(root)), file)


def _command(level: str, title: str, message: str, **place: object) -> str:
    given = {**place, "title": title}.items()
    properties = ",".join(f"{k}={log_line(str(v)).translate(_PROPERTY)}" for k, v in given)
    return f"::{level} {properties}::{inert(message).translate(_MESSAGE)}"
