"""What every report for people shows: entries grouped by cause, and the lines around them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dtypegate.authoring import Check
from dtypegate.model.evidence import evidence
from dtypegate.model.results import FAULTS, IDENTITY, LAW, REMEDY, Report, Result, Status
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
        """The result whose text and repro are shown: the first that is not a copy of another."""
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
    def is_note(self) -> bool:
        """A waiver, a skip's reason, or what a passing check has to say."""
        result = self.example
        is_shown_elsewhere = self.needs_attention or result.ratio or result.shared_with
        return bool(result.waiver or result.message) and not (
            is_shown_elsewhere or result.cause == IDENTITY
        )

    @property
    def law(self) -> str:
        """Empty for an error, which breaks no law."""
        if self.example.status is Status.ERROR:
            return ""
        return self.example.sides.get(LAW) or (self.record.law if self.record else "")

    @property
    def remedy(self) -> str:
        """The finding's own remedy, or else its check's, which does not fit an upstream fault."""
        result = self.example
        if result.status not in (*FAULTS, Status.WAIVED):
            return ""
        if own := result.sides.get(REMEDY):
            return own
        if self.record is None or result.upstream:
            return ""
        # The enum suites try remedies out, and give a finding the one that works.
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
    results = list(results)
    for each, quoted in zip(results, evidence(results), strict=True):
        fault = (each.suite, each.cause or each.message, quoted, each.upstream, each.operation)
        advice = (each.sides.get(LAW), each.sides.get(REMEDY))
        groups[each.status, fault, advice, each.waiver].append(each)
    ordered = sorted(
        groups.values(),
        key=lambda group: (gravity(group[0]), all(each.harmless for each in group)),
    )
    return [Entry(group) for group in ordered]


def identities(report: Report) -> list[str]:
    """A line for each subject whose format or recipe a check has identified."""
    return [f"{each.subject}: {each.message}" for each in report.results if each.cause == IDENTITY]


def measurements(report: Report) -> list[Result]:
    """Every operation that was timed, passed or not, since a speed-up is news too."""
    return [result for result in report.results if result.ratio and not result.shared_with]


def gravity(result: Result) -> int:
    """Sorts the gravest first."""
    return _GRAVITY[result.status]


def gravest(results: Iterable[Result]) -> Status:
    return min(results, key=gravity).status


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
