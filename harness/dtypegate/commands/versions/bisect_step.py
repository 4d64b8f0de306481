"""One step of a bisection: a release or a commit, compared with OLD."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dtypegate.authoring import Check
from dtypegate.commands.bench.command import method_for, run_bench
from dtypegate.commands.versions.comparing import compare_sides
from dtypegate.commands.versions.diff import judged, open_sides
from dtypegate.config.settings import Settings
from dtypegate.engine.run import require_subjects
from dtypegate.environments import Source, describe_pair
from dtypegate.model.errors import unknown
from dtypegate.model.results import FAULTS, Result, Status, all_skipped
from dtypegate.registry import matches, registry


@dataclass(frozen=True, kw_only=True)
class Step:
    results: Sequence[Result] = ()
    environment: Mapping[str, Any] = field(default_factory=dict)
    #: The results that show a fault which OLD does not have.
    faults: Sequence[Result] = ()
    #: Reasons why this step is inconclusive if it has no faults.
    caveats: Sequence[str] = ()
    #: By label, why each subject failed to load.
    load_failures: Mapping[str, str] = field(default_factory=dict)

    def is_as_bad_as(self, last: Step) -> bool:
        """Whether this step has the fault that NEW, the `last` step, has.

        A warning does not count if NEW has a failure, and neither does a commit that fails to
        import.
        """
        if self.load_failures.keys() - last.load_failures.keys():
            return False
        sought = {Status.FAIL} if _has_failure(last.faults) else set(FAULTS)
        return any(fault.status in sought for fault in self.faults)

    @property
    def obstacle(self) -> str | None:
        """Why this step cannot be called good, or None if it can."""
        return next(iter((*self.load_failures.values(), *self.caveats)), None)


TakeStep = Callable[[Source, Source], Step]


def stepper_for(wanted: str, settings: Settings) -> TakeStep:
    known = registry().checks.values()
    named = [check for check in known if matches(check.id, wanted)]
    if checks := [check for check in named if check.run or check.comparison]:
        require_subjects(settings)
        return lambda old, new: _try_checks(old, new, checks, settings)
    operations = registry().operation_names
    if not named and wanted.partition("(")[0] not in operations and wanted not in settings.stmt:
        raise unknown("check", wanted, [*(check.id for check in known), *operations])
    method_for(settings)
    return lambda old, new: _try_overhead(old, new, wanted, settings)


def _has_failure(results: Sequence[Result]) -> bool:
    return any(result.status is Status.FAIL for result in results)


def _try_checks(old: Source, new: Source, checks: list[Check], settings: Settings) -> Step:
    with open_sides(old, new, settings, {}) as (before, after):
        found = compare_sides(before, after, checks)
    wanted = {name for check in checks for name in (check.id, f"{check.suite}.*")}
    comparisons = {check.id for check in checks if check.comparison}
    results = judged(found, before, after, settings)
    own = [result for result in results if result.check in wanted]
    wrong = [result for result in own if result.status in FAULTS]
    faults = [each for each in wrong if each.preexisting is False or each.check in comparisons]
    caveats = [result for result in results if result.status is Status.ERROR]
    caveats += [
        each for each in wrong if each.preexisting is None and each.check not in comparisons
    ]
    if all_skipped(own):
        caveats += [*own, *results]
    return Step(
        results=own,
        environment=describe_pair(before.description, after.description),
        faults=faults,
        caveats=[each.message for each in caveats] if results else ["nothing was compared"],
        load_failures={label: str(error) for label, error in after.load_failures.items()},
    )


def _try_overhead(old: Source, new: Source, wanted: str, settings: Settings) -> Step:
    report = run_bench(old, new, settings, only=wanted)
    timed = [result for result in report.results if result.ratio is not None]
    caveats = [r.message for r in report.results if r.status is Status.ERROR or not timed]
    caveats += [
        f"the timing is inconclusive: {r.message}" for r in timed if r.status is Status.WARN
    ]
    return Step(
        results=report.results,
        environment=report.environment,
        faults=[result for result in timed if result.status is Status.FAIL],
        caveats=caveats,
    )
