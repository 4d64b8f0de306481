"""Markdown for a job summary or a pull request.

A subject's text goes only into code spans and code blocks. Escaping would not do: GitHub makes
links, mentions and emoji of plain text.
"""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dtypegate.model.results import LAW, REMEDY, Report, Status, by_suite
from dtypegate.model.wording import clip, inert, listing, log_line, printable
from dtypegate.reports.digest import (
    Entry,
    entries,
    environment_lines,
    gravity,
    identities,
    measurements,
    ratio_text,
    tally,
    verdict,
)

# GitHub drops the whole summary of a step that writes more than 1 MiB.
_MOST_BYTES = 900_000
_LONGEST_BLOCK = 20_000
_MOST_ROWS = 300
_MARKS = {
    Status.FAIL: "❌",
    Status.ERROR: "⛔",
    Status.WARN: "⚠️",
    Status.WAIVED: "☑️",
    Status.PASS: "✅",
    Status.SKIP: "⏭️",
}


def render(report: Report) -> str:
    kept, size = [], 0
    for block in filter(None, _blocks(report)):
        size += len(block.encode()) + 2
        if size > _MOST_BYTES:
            kept.append("The rest does not fit in a job summary. `--format html` has it all.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    grouped = entries(report.results)
    mark = _MARKS[(Status.PASS, Status.FAIL, Status.ERROR)[report.exit_status]]
    command = report.command if report.command.isalpha() else _span(report.command)
    yield f"## {mark} dtypegate {command}: {verdict(report)}"
    yield f"**{tally(dataclasses.replace(report, conclusion=''))}**"
    yield report.conclusion and _fenced(report.conclusion, "text")
    yield "\n".join(f"- {_span(line)}" for line in environment_lines(report.environment))
    yield "\n".join(f"- {_span(line)}" for line in identities(report))
    yield _suite_table(report)
    yield from (_finding(entry) for entry in grouped if entry.needs_attention)
    yield _ratio_table(report)
    yield _reasons("Waived", [each for each in grouped if each.example.status is Status.WAIVED])
    yield _reasons("Skipped", [each for each in grouped if each.example.status is Status.SKIP])


def _suite_table(report: Report) -> str:
    suites = by_suite(report.results)
    counts = {suite: Counter(result.status for result in own) for suite, own in suites.items()}
    seen = [status for status in Status if any(own[status] for own in counts.values())]
    rows = [
        [_span(suite), *(f"{own[status]:,}" if own[status] else "" for status in seen)]
        for suite, own in counts.items()
    ]
    return _table(["suite", *(f"{_MARKS[status]} {status}" for status in seen)], rows)


def _finding(entry: Entry) -> str:
    result = entry.example
    rows, remedy = entry.facts, entry.remedy
    if remedy and REMEDY in result.sides:  # like all of a result's text, it must not become markup
        rows[REMEDY], remedy = remedy, ""
    facts = "".join(f"\n  {label}: {value}" for label, value in rows.items())
    parts = [
        f"### {_MARKS[result.status]} {_span(result.check)} on {_span(result.subject)}",
        _span(entry.law) if LAW in result.sides else entry.law,
        _fenced(result.message + facts, "text"),
        remedy and f"**Remedy.** {remedy}",
        result.repro and _folded("Repro", _fenced(result.repro, "python")),
    ]
    return "\n\n".join(filter(None, parts))


def _ratio_table(report: Report) -> str:
    rows = [
        [
            f"{_MARKS[result.status]} {result.status}",
            _span(result.subject),
            _span(result.operation or result.check),
            ratio_text(result),
            *(_span(result.sides.get(side, "")) for side in ("old", "new")),
        ]
        for result in sorted(measurements(report), key=gravity)
    ]
    table = _table(["status", "subject", "operation", "new / old", "old", "new"], rows)
    return table and f"### Overhead\n\n{table}"


def _reasons(title: str, quiet: Sequence[Entry]) -> str:
    rows = [
        [
            _span(listing(entry.checks, most=3)),
            _span(listing(entry.subjects, most=2)),
            _span(entry.example.waiver or entry.example.message),
        ]
        for entry in quiet
    ]
    total = sum(len(entry.results) for entry in quiet)
    table = _table(["check", "subject", "reason"], rows)
    return table and _folded(f"{title} ({total:,})", table)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    if not rows:
        return ""
    table = "\n".join(map(line, [head, ["---"] * len(head), *rows[:_MOST_ROWS]]))
    hidden = len(rows) - _MOST_ROWS
    return f"{table}\n\nAnd {hidden:,} more." if hidden > 0 else table


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _span(text: str) -> str:
    text = log_line(clip(text.strip()))
    ticks = _more_ticks_than_in(text)
    return text and (f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`")


def _fenced(text: str, language: str) -> str:
    lines = printable(clip(text.rstrip(), _LONGEST_BLOCK), multiline=True).split("\n")
    fence = _more_ticks_than_in(text).ljust(3, "`")
    return "\n".join([fence + language, *map(inert, lines), fence])


def _more_ticks_than_in(text: str) -> str:
    return "`" + max(re.findall("`+", text), key=len, default="")
