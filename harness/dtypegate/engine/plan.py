"""The planner: which checks run on which subjects, and a skip for each that does not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from dtypegate.authoring import Check, Finding, SubjectInfo, SubjectKind, Suite
from dtypegate.config.settings import Settings
from dtypegate.model.results import Result, Status
from dtypegate.registry import registry

#: A subject's name and a check's id.
Key = tuple[str, str]
#: A skip that says why the check cannot run on a subject of its kind, or None if it can.
Obstacle = Callable[[SubjectInfo, Check], Finding | None]

_NOT_INSTALLED, _OTHER_DEVICE = "not-installed", "other-device"


@dataclass(frozen=True)
class Pair:
    subject: SubjectInfo
    check: Check

    @property
    def key(self) -> Key:
        return self.subject.name, self.check.id


@dataclass(frozen=True)
class Plan:
    pairs: list[Pair] = field(default_factory=list)
    #: Skips with their reasons, and errors for required suites that cannot run. A result for a
    #: whole suite has the check id `suite.*`.
    unrun: list[Result] = field(default_factory=list)

    def names_for(self, check: Check) -> list[str]:
        return [pair.subject.name for pair in self.pairs if pair.check.id == check.id]


def choose_checks(
    settings: Settings, named: Sequence[str] = (), *, comparing: bool = False
) -> list[Check]:
    """The checks to run on one version or, if `comparing`, on two.

    If any suites are `named`, only those are used.
    """
    listed = {*settings.suites, *(name for spec in settings.subjects for name in spec.suites)}

    def is_chosen(suite: Suite) -> bool:
        if named:
            return suite.name in named
        # A config's `suites` is written for `check`, so it does not exclude diff-only suites.
        can_leave_out = not comparing or (suite.default and has_own_runs(suite.name))
        if settings.suites and can_leave_out:
            return suite.name in settings.suites
        return suite.default or suite.name in listed or (comparing and suite.in_diff)

    suites = filter(is_chosen, registry().suites.values())
    return [c for suite in suites for c in suite.checks if c.run or (comparing and c.comparison)]


def has_own_runs(suite: str) -> bool:
    """Whether any of its checks looks at one version, and so runs in `check`."""
    return any(check.run for check in registry().suites[suite].checks)


def make_plan(
    checks: Sequence[Check],
    subjects: Collection[SubjectInfo],
    obstacle: Obstacle,
    *,
    opt_in: Collection[str] = (),
    required: Collection[str] = (),
) -> Plan:
    """Pair the checks with the subjects.

    An `opt_in` suite runs only on subjects that list it. A `required` suite that can run on no
    subject gives an error.
    """
    plan = Plan()
    for suite in dict.fromkeys(check.suite for check in checks):
        own, suite_checks = Plan(), [check for check in checks if check.suite == suite]
        for subject in subjects:
            is_wanted = suite not in opt_in or suite in subject.spec.suites
            if is_wanted and (suite in required or not _is_unrelated(subject, suite_checks)):
                _add_subject(own, subject, suite_checks, obstacle)
        plan.pairs.extend(own.pairs)
        if suite in required and own.unrun and not own.pairs:
            plan.unrun.append(cannot_run(own.unrun))
        else:
            plan.unrun.extend(own.unrun)
    return plan


def unplanned(plan: Plan, subjects: Iterable[SubjectInfo]) -> list[Result]:
    """A skip for each subject that the plan does not mention, which would else vanish unchecked."""
    mentioned = {pair.subject.name for pair in plan.pairs} | {each.subject for each in plan.unrun}
    kinds = registry().kinds
    return [
        Result(
            check="run.*",
            suite="run",
            subject=subject.name,
            status=Status.SKIP,
            message=f"no suite in the config's `suites` applies to {kinds[subject.kind].noun}",
        )
        for subject in subjects
        if subject.name not in mentioned
    ]


def _is_unrelated(subject: SubjectInfo, checks: list[Check]) -> bool:
    """Whether the suite is for data and the subject is code, or vice versa.

    No skip is shown then.
    """
    kinds = registry().kinds
    involved = [kinds[name] for name in (subject.kind, checks[0].kind) if name in kinds]
    applies = any(check.applies_to(involved[0]) for check in checks)
    return not applies and any(kind.holds_data for kind in involved)


def _add_subject(plan: Plan, subject: SubjectInfo, checks: list[Check], obstacle: Obstacle) -> None:
    kinds = registry().kinds
    kind = kinds[subject.kind]
    skips = [(check, obstacle(subject, check)) for check in checks if check.applies_to(kind)]
    plan.pairs.extend(Pair(subject, check) for check, skip in skips if not skip)
    results = [skip.to_result(check, subject.name) for check, skip in skips if skip]
    if not skips:
        why_not = kinds.get(checks[0].kind, SubjectKind).why_not.format(kind.noun)
        results = [Finding(Status.SKIP, why_not).to_result(checks[0], subject.name)]
    if len(results) >= len(skips):  # the whole suite is skipped: report that once
        results = [replace(results[0], check=f"{checks[0].suite}.*")]
    plan.unrun.extend(results)


def find_obstacle(
    subject: SubjectInfo, check: Check, device: str, missing: Collection[str]
) -> Finding | None:
    """A skip if the check cannot run on the subject, else None.

    `missing` lists the modules that the worker's interpreter lacks.
    """
    if subject.spec.suites and check.suite not in subject.spec.suites:
        return Finding(Status.SKIP, "the subject's `suites` leaves it out")
    if check.skip_reason and (reason := check.skip_reason(subject)):
        return Finding(Status.SKIP, reason)
    if absent := next((name.partition(".")[0] for name in check.needs if name in missing), None):
        cause = f"{_NOT_INSTALLED}:{absent}"
        return Finding(Status.SKIP, f"{absent} is not installed", cause=cause)
    return needs_device(subject.spec.device, device) or needs_device(check.device, device)


def needs_device(needed: str | None, device: str) -> Finding | None:
    if needed in (None, device):
        return None
    return Finding(Status.SKIP, f"it needs --device {needed}", cause=f"{_OTHER_DEVICE}:{needed}")


def could_run_elsewhere(result: Result) -> bool:
    """Whether a check was skipped only because this machine lacks a package or a device."""
    is_lack = result.cause.partition(":")[0] in (_NOT_INSTALLED, _OTHER_DEVICE)
    return result.status is Status.SKIP and is_lack


def cannot_run(skips: Sequence[Result]) -> Result:
    """The error for a required suite whose results are all skips."""
    suite, reasons = skips[0].suite, "; ".join(dict.fromkeys(skip.message for skip in skips))
    return Result(
        check=f"{suite}.*",
        suite=suite,
        subject=skips[0].subject,
        status=Status.ERROR,
        message=f"the {suite} suite was asked for, but can run on no subject: {reasons}",
    )
