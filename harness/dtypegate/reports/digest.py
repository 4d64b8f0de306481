"""What every report for people shows: entries grouped by cause, and the lines around them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dtypegate.authoring import Check
from dtypegate.model.results import IDENTITY, LAW, REMEDY, Report, Result, Status
from dtypegate.model.wording import count, listing
from dtypegate.registry import registry

_GRAVITY = {status: place for place, status in enumerate(Status)}
_TALLIES = {
    Status.FAIL: "failed",
    Status.ERROR: "could not run",
    Status.WARN: "warned",
    Status.WAIVED: "waived",
    Status.PASS: "passed",
    Status.SKIP: "skipped",
}


@dataclass(frozen=True)
class Entry:
    """The results that share one cause, across members, subjects and the checks of a suite."""

    results: list[Result]

    @property
    def example(self) -> Result:
        """The result whose text and repro speak for all: one that was really probed."""
        return min(self.results, key=lambda result: result.shared_with is not None)

    @property
    def record(self) -> Check | None:
        return registry().checks.get(self.example.check)

    @property
    def checks(self) -> list[str]:
        return list(dict.fromkeys(result.check for result in (self.example, *self.results)))

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(result.subject for result in (self.example, *self.results)))

    @property
    def needs_attention(self) -> bool:
        return self.example.status in (Status.FAIL, Status.ERROR, Status.WARN)

    @property
    def law(self) -> str:
        """Empty for an error, which breaks no law."""
        if self.example.status is Status.ERROR:
            return ""
        return self.example.sides.get(LAW) or (self.record.law if self.record else "")

    @property
    def remedy(self) -> str:
        """Empty unless the subject has a fault of its own to mend, or a way round another's."""
        result = self.example
        is_own_fault = result.status in (Status.FAIL, Status.WARN, Status.WAIVED)
        if not is_own_fault:
            return ""
        if own := result.sides.get(REMEDY):
            return own
        if self.record is None or result.upstream:
            return ""
        is_untried = self.record.kind == "enum" and self.record.suite != "run"
        return f"In general: {self.record.remedy}" if is_untried else self.record.remedy

    @property
    def facts(self) -> dict[str, str]:
        """Labelled values to show under the message."""
        result = self.example
        rows = {label: value for label, value in result.sides.items() if label not in (REMEDY, LAW)}
        if result.ratio is not None:
            rows["new / old"] = ratio_text(result)
        if len(result.members) > 1:
            rows["members"] = listing(result.members)
        if len(self.subjects) > 1:
            rows["also in"] = listing(self.subjects[1:], most=3)
        if len(self.checks) > 1:
            rows["also breaks"] = listing(self.checks[1:])
        if result.upstream:
            control = (
                "any class that it binds" if result.upstream == "pybind11" else "a plain IntEnum"
            )
            rows["upstream"] = f"{result.upstream}: {control} fails in the same way"
        if result.waiver:
            rows["waived"] = result.waiver
        return rows


def entries(results: Iterable[Result]) -> list[Entry]:
    """Gravest first, harm before harmless differences, and otherwise in the results' order."""
    groups: dict[tuple[object, ...], list[Result]] = defaultdict(list)
    for each in results:
        cause = each.cause or each.message
        remedy = each.sides.get(REMEDY)
        groups[each.status, each.suite, cause, remedy, each.waiver, each.operation].append(each)
    ordered = sorted(
        groups.values(),
        key=lambda group: (_GRAVITY[group[0].status], all(each.harmless for each in group)),
    )
    return [Entry(group) for group in ordered]


def identities(report: Report) -> list[str]:
    """A line for each subject that a check has said what it is."""
    return [f"{each.subject}: {each.message}" for each in report.results if each.cause == IDENTITY]


def gravest(results: Iterable[Result]) -> Status:
    return min((result.status for result in results), key=_GRAVITY.__getitem__)


def verdict(report: Report) -> str:
    """The exit status in a word."""
    return ("passed", "failed", "incomplete")[report.exit_status]


def ratio_text(result: Result) -> str:
    """Such as "1.250x [1.210, 1.300]"; empty where nothing was measured."""
    if result.ratio is None:
        return ""
    interval = " [{:.3f}, {:.3f}]".format(*result.interval) if result.interval else ""
    return f"{result.ratio:.3f}x{interval}"


def tally(report: Report) -> str:
    """Such as "2 failed, 31 passed, 4 skipped on 3 subjects in 1.2 s"."""
    counts = Counter(result.status for result in report.results)
    parts = [f"{counts[status]:,} {word}" for status, word in _TALLIES.items() if counts[status]]
    if set(counts) <= {Status.SKIP}:
        parts.insert(0, "No check ran")
    subjects = count(len({result.subject for result in report.results}), "subject")
    line = f"{', '.join(parts)} on {subjects} in {report.seconds:.1f} s"
    return f"{line}. {report.conclusion}" if report.conclusion else line


def environment_lines(environment: Mapping[str, Any]) -> list[str]:
    """One line of versions; or for each side, that and a line of the files that it ran."""
    sides = [side for side in ("old", "new") if side in environment]
    if sides:
        return [
            f"{side}: {line}" for side in sides for line in environment_lines(environment[side])
        ]
    parts = [f"{name} {version}" for name, version in environment.get("packages", {}).items()]
    versions = ", ".join([*parts, f"Python {environment.get('python', 'unknown')}"])
    line = f"{environment['source']} ({versions})" if "source" in environment else versions
    files = {
        each["file"] + ("" if each["in_source"] else " (not in this source)"): None
        for origins in environment.get("origins", {}).values()
        for each in origins
    }
    return [line, f"ran {listing(list(files), most=3)}"] if files else [line]
