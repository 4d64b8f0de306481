"""`dtypegate bisect`: find the first release or commit in which a check fails."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable

from dtypegate.commands.versions.bisect_step import Step, TakeStep, stepper_for
from dtypegate.commands.versions.provenance import WrongCode
from dtypegate.config.settings import Settings
from dtypegate.engine.runner import interpreter_for
from dtypegate.environments import InstallError, Source, parse_source, sources_between
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Report
from dtypegate.model.wording import clip, listing

_LONGEST_REASON = 300


def run_bisect(
    old: str, new: str, wanted: str, settings: Settings, tell: Callable[[str], object]
) -> Report:
    """Bisect on `wanted`: a check's id, a suite, a pattern or an operation.

    `tell` is called with one line of progress for each step.
    """
    started = time.monotonic()
    take_step = stepper_for(wanted, settings)
    line = sources_between(
        parse_source(old), parse_source(new), interpreter_for(settings).executable
    )
    last = take_step(line[0], line[-1])
    if last.faults:
        tell(f"{new}: bad")
        report = _search(line, last, take_step, wanted, tell)
    elif last.obstacle:
        raise UsageError(f"cannot compare {old} with {new} on {wanted}: {last.obstacle}")
    elif inherited := [result for result in last.results if result.preexisting]:
        raise UsageError(
            f"OLD is already bad: {inherited[0].check} goes wrong on {inherited[0].subject} in "
            f"{old} as it does in {new}. Start from an older one."
        )
    else:
        report = Report(
            "bisect",
            last.results,
            last.environment,
            conclusion=f"NEW is good: {wanted} does not go wrong in {new}.",
            details={"first_bad": None, "last_good": new, "untested": []},
        )
    return dataclasses.replace(report, seconds=time.monotonic() - started)


def _search(
    line: list[Source], last: Step, take_step: TakeStep, wanted: str, tell: Callable[[str], object]
) -> Report:
    low, high, bad = 0, len(line) - 1, last
    stepped_over: set[int] = set()
    while untried := [place for place in range(low + 1, high) if place not in stepped_over]:
        place = untried[len(untried) // 2]
        try:
            step = take_step(line[0], line[place])
        except (InstallError, WrongCode) as error:
            step = Step(caveats=[" ".join(str(error).split())])
        if step.is_as_bad_as(last):
            high, bad, verdict = place, step, "bad"
        elif step.obstacle:
            stepped_over.add(place)
            verdict = f"stepped over: {clip(step.obstacle, _LONGEST_REASON)}"
        else:
            low, verdict = place, "good"
        tell(f"{line[place].label}: {verdict}")

    first, good = _name(line[high]), _name(line[low])
    untested = [_name(source) for source in line[low + 1 : high]]
    conclusion = f"{wanted} first goes wrong in {first}. The last good one is {good}."
    if untested:
        conclusion += (
            f" The fault may have come with {listing(untested)}, which could not be tested."
        )
    results = [
        dataclasses.replace(result, message=f"first in {first}: {result.message}")
        if result in bad.faults
        else result
        for result in bad.results
    ]
    details = {"first_bad": first, "last_good": good, "untested": untested}
    return Report("bisect", results, bad.environment, conclusion=conclusion, details=details)


def _name(source: Source) -> str:
    """A source's name in the report. A commit is named by its hash, because refs move."""
    return f"git:{source.value}" if source.kind == "git" else source.label
