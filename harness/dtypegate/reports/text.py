"""The report for a terminal: an entry for each cause, headed by the law that it breaks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from dtypegate.model.results import Report, Status, by_suite
from dtypegate.model.wording import count, inert, listing, log_line, printable
from dtypegate.reports.digest import (
    Entry,
    entries,
    environment_lines,
    identities,
    measurements,
    ratio_text,
    tally,
)

_COLOURS = {
    Status.FAIL: "red",
    Status.ERROR: "magenta",
    Status.WARN: "yellow",
    Status.WAIVED: "cyan",
    Status.PASS: "green",
    Status.SKIP: "bright_black",
}
_MOST_NOTES = 12


def render(report: Report) -> str:
    return styled(report).plain + "\n"


def styled(report: Report) -> Text:
    """Built from plain strings, so nothing that a subject says is read as markup."""
    grouped = entries(report.results)
    blocks = [
        [_line(line, "dim") for line in environment_lines(report.environment)],
        [_line(line, "bold") for line in identities(report)],
        *(list(_entry_lines(entry)) for entry in grouped if entry.needs_attention),
        list(_measurements(report)),
        list(_quiet_lines(grouped)),
        list(_suite_table(report)),
        [_line(tally(report), "bold green" if report.exit_status == 0 else "bold red")],
    ]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def entry_text(entry: Entry) -> str:
    """One entry as the terminal shows it, for the formats that carry plain text."""
    return "\n".join(line.plain for line in _entry_lines(entry))


def _entry_lines(entry: Entry) -> Iterator[Text]:
    result, law = entry.example, entry.law
    yield Text.assemble(_badge(result.status), (f" {result.check}", "bold"), law and f"  {law}")
    yield from _block(f"{printable(result.subject)}: {result.message}", indent=2)

    rows = entry.facts
    if entry.remedy:
        rows["remedy"] = entry.remedy
    width = max(map(len, rows), default=0)
    for label, value in rows.items():
        first, *rest = printable(value, multiline=True).split("\n")
        yield Text.assemble((inert(f"    {printable(label):<{width}}  "), "dim"), inert(first))
        yield from (_line(" " * (width + 6) + line) for line in rest)
    if result.repro and result.status is Status.FAIL:
        yield _line("    repro", "dim")
        yield from _block(result.repro.rstrip(), indent=6, style="cyan")


def _measurements(report: Report) -> Iterator[Text]:
    timed = measurements(report)
    width = max((len(printable(result.operation or "")) for result in timed), default=0)
    subject = None
    for result in timed:
        if result.subject != subject:
            yield _line(subject := result.subject, "bold")
        ratio, _, interval = ratio_text(result).partition(" ")
        sides = "  ".join(f"{k} {v}" for k, v in result.sides.items() if "\n" not in v)
        row = f" {printable(result.operation or ''):<{width}}  {ratio:>8} {interval:<16}  {sides}"
        yield Text.assemble("  ", _badge(result.status), _line(row.rstrip()))


def _quiet_lines(grouped: list[Entry]) -> Iterator[Text]:
    """Waivers, notes and skips, a line each."""
    passes = 0
    for entry in (each for each in grouped if each.is_note):
        result = entry.example
        passes += result.status is Status.PASS
        if result.status is not Status.PASS or passes <= _MOST_NOTES:
            where = f"{listing(entry.checks, most=2)} on {listing(entry.subjects, most=1)}"
            said = result.waiver or result.message
            yield Text.assemble(_badge(result.status), _line(f" {where}: {said}"))
    if passes > _MOST_NOTES:
        yield _line(f"({passes - _MOST_NOTES} more notes; --format json has them all)", "dim")


def _suite_table(report: Report) -> Iterator[Text]:
    suites = by_suite(report.results)
    width = max(map(len, suites), default=0)
    for suite, results in suites.items():
        counts = Counter(result.status for result in results)
        cells = [Text(f"{counts[s]:,} {s}", _COLOURS[s]) for s in Status if counts[s]]
        row = Text.assemble(f"{suite:<{width}}  ", Text(", ").join(cells))
        if sharing := {result.subject for result in results if result.shared_with}:
            probed = {result.shared_with for result in results if result.shared_with}
            note = f"{count(len(sharing), 'type')} shared costly probes with {len(probed)}"
            row.append(f"  ({note} of the same implementation)", "dim")
        yield row


def _badge(status: Status) -> tuple[str, str]:
    return status.name, f"bold {_COLOURS[status]}"


def _block(text: str, indent: int, style: str = "") -> Iterator[Text]:
    for line in printable(text, multiline=True).split("\n"):
        yield _line((" " * indent + line).rstrip(), style)


def _line(text: str, style: str = "") -> Text:
    return Text(log_line(text), style)
