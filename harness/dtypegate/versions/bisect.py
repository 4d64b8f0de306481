"""The whole of `dtypegate bisect`."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dtypegate.authoring import Check
from dtypegate.config.settings import Settings
from dtypegate.environments import (
    InstallError,
    Source,
    describe_pair,
    parse_source,
    prepare_pair,
    sources_between,
)
from dtypegate.errors import UsageError, unknown
from dtypegate.measure.flow import compare_overhead, method_for
from dtypegate.registry import matches, registry
from dtypegate.results import Report, Result, Status
from dtypegate.running.flow import require_subjects
from dtypegate.running.runner import interpreter_for
from dtypegate.versions.comparing import compare_sides
from dtypegate.versions.diff import judged, open_sides
from dtypegate.wording import listing

_FAULTS = (Status.FAIL, Status.WARN)


@dataclass(frozen=True)
class Trial:
    """One release or commit, held against OLD."""

    results: Sequence[Result] = ()
    environment: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    is_bad: bool = False
    #: Why it says nothing either way.
    obstacle: str | None = None


def run_bisect(
    old: str, new: str, wanted: str, settings: Settings, tell: Callable[[str], object]
) -> Report:
    """`wanted` is a check's id, a suite, a pattern or an operation; `tell` gets a line a step."""
    started = time.monotonic()
    attempt = _trial_for(wanted, settings)
    line = sources_between(
        parse_source(old), parse_source(new), interpreter_for(settings).executable
    )
    last = attempt(line[0], line[-1])
    if last.obstacle:
        raise UsageError(f"cannot compare {old} with {new} on {wanted}: {last.obstacle}")
    if last.is_bad:
        tell(f"{new}: bad")
        return _search(line, last, attempt, wanted, tell, started)
    if inherited := [result for result in last.results if result.preexisting]:
        raise UsageError(
            f"OLD is already bad: {inherited[0].check} goes wrong on {inherited[0].subject} in "
            f"{old} as it does in {new}. Start from an older one."
        )
    return Report(
        "bisect",
        last.results,
        last.environment,
        time.monotonic() - started,
        conclusion=f"NEW is good: {wanted} does not go wrong in {new}.",
        details={"first_bad": None, "last_good": new, "untested": []},
    )


def _search(
    line: list[Source],
    bad: Trial,
    attempt: Callable[[Source, Source], Trial],
    wanted: str,
    tell: Callable[[str], object],
    started: float,
) -> Report:
    low, high = 0, len(line) - 1
    stepped_over: set[int] = set()
    while untried := [place for place in range(low + 1, high) if place not in stepped_over]:
        place = untried[len(untried) // 2]
        try:
            trial = attempt(line[0], line[place])
        except InstallError as error:
            trial = Trial(obstacle=" ".join(str(error).split()))
        if trial.obstacle:
            stepped_over.add(place)
            tell(f"{line[place].label}: stepped over: {trial.obstacle[:300]}")
            continue
        tell(f"{line[place].label}: {'bad' if trial.is_bad else 'good'}")
        low, high, bad = (low, place, trial) if trial.is_bad else (place, high, bad)

    first, good = _name(line[high]), _name(line[low])
    untested = [_name(source) for source in line[low + 1 : high]]
    conclusion = f"{wanted} first goes wrong in {first}. The last good one is {good}."
    if untested:
        conclusion += (
            f" The fault may have come with {listing(untested)}, which could not be tested."
        )
    results = [
        dataclasses.replace(result, message=f"first in {first}: {result.message}")
        if result.status in _FAULTS and not result.preexisting
        else result
        for result in bad.results
    ]
    details = {"first_bad": first, "last_good": good, "untested": untested}
    seconds = time.monotonic() - started
    return Report("bisect", results, bad.environment, seconds, conclusion, details)


def _name(source: Source) -> str:
    """A ref moves, so a commit goes by its hash."""
    return f"git:{source.value}" if source.kind == "git" else source.label


def _trial_for(wanted: str, settings: Settings) -> Callable[[Source, Source], Trial]:
    known = registry().checks.values()
    named = [check for check in known if matches(check.id, wanted)]
    if checks := [check for check in named if check.run or check.comparison]:
        require_subjects(settings)
        return lambda old, new: _try_checks(old, new, checks, settings)
    operations = {check.id.partition(".")[2] for check in known if check.operations}
    if not named and wanted.partition("(")[0] not in operations and wanted not in settings.stmt:
        raise unknown("check", wanted, [*(check.id for check in known), *operations])
    method_for(settings)
    return lambda old, new: _try_overhead(old, new, wanted, settings)


def _try_checks(old: Source, new: Source, checks: list[Check], settings: Settings) -> Trial:
    with open_sides(old, new, settings, {}) as (before, after):
        found = compare_sides(before, after, checks)
    ids, suites = {c.id for c in checks}, {f"{c.suite}.*" for c in checks}
    results = judged(found, before, after, settings)
    own = [result for result in results if result.check in ids | suites]
    is_bad = any(
        result.status in _FAULTS
        and (result.preexisting is False or registry().checks[result.check].comparison)
        for result in own
    )
    # A version that does not import, or lacks the subject, cannot show that the check holds.
    doubts = [absence.message for absence in after.absences.values()]
    doubts += [result.message for result in results if result.status is Status.ERROR]
    doubts += [r.message for r in own if r.status in _FAULTS and r.preexisting is None]
    if all(result.status is Status.SKIP for result in own):
        doubts += [result.message for result in (*own, *results)] or ["nothing was compared"]
    environment = describe_pair(before.description, after.description)
    return Trial(own, environment, is_bad, None if is_bad else next(iter(doubts), None))


def _try_overhead(old: Source, new: Source, wanted: str, settings: Settings) -> Trial:
    before, after = prepare_pair(old, new, settings)
    report = compare_overhead(settings, before.interpreter, after.interpreter, only=wanted)
    timed = [result for result in report.results if result.ratio is not None]
    is_bad = any(result.status is Status.FAIL for result in timed)
    doubts = [r.message for r in report.results if r.status is Status.ERROR or not timed]
    doubts += [f"the timing stays open: {r.message}" for r in timed if r.status is Status.WARN]
    environment = describe_pair(
        before.describe(report.environment["old"]), after.describe(report.environment["new"])
    )
    return Trial(report.results, environment, is_bad, None if is_bad else next(iter(doubts), None))
