"""Deciding which checks run on which subjects, and accounting for each one that does not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dtypegate.authoring import Check, SubjectInfo, Suite
from dtypegate.config.settings import Settings
from dtypegate.model.results import Result, Status
from dtypegate.registry import registry

#: A subject's name and a check's id.
Key = tuple[str, str]

_NOT_INSTALLED = "is not installed"
_OTHER_DEVICE = "it needs --device"
_KIND_NEEDED = {
    "enum": "it needs a quantize function and --recipe, not an enum",
    "quantizer": "it applies to enums, not to a quantizer",
}


@dataclass(frozen=True)
class Pair:
    subject: SubjectInfo
    check: Check

    @property
    def key(self) -> Key:
        return self.subject.name, self.check.id


@dataclass(frozen=True)
class Plan:
    pairs: list[Pair]
    #: Skips with their reasons, and errors for named suites that cannot run. A result that
    #: speaks for a whole suite has the check id `suite.*`.
    unrun: list[Result]


def make_plan(
    subjects: Sequence[SubjectInfo], settings: Settings, missing: Collection[str]
) -> Plan:
    """`missing` holds the modules that the worker's interpreter lacks."""
    plan = Plan([], [])
    for suite in _chosen_suites(settings):
        own = _plan_suite(suite, subjects, settings, missing)
        plan.pairs.extend(own.pairs)
        if suite.name in settings.required_suites and own.unrun and not own.pairs:
            plan.unrun.append(cannot_run(suite, own.unrun))
        else:
            plan.unrun.extend(own.unrun)
    return plan


def _chosen_suites(settings: Settings) -> list[Suite]:
    named = {*settings.suites, *(name for spec in settings.subjects for name in spec.suites)}
    return [
        suite
        for suite in registry().suites.values()
        if any(check.run for check in suite.checks)
        and (suite.name in settings.suites or not settings.suites)
        and (suite.default or suite.name in named)
    ]


def _plan_suite(
    suite: Suite, subjects: Sequence[SubjectInfo], settings: Settings, missing: Collection[str]
) -> Plan:
    plan = Plan([], [])
    for subject in subjects:
        if not suite.default and suite.name not in (*settings.suites, *subject.spec.suites):
            continue
        checks = [check for check in suite.checks if check.run and check.kind == subject.kind]
        reasons = {check.id: skip_reason(check, subject, settings, missing) for check in checks}
        plan.pairs.extend(Pair(subject, check) for check in checks if not reasons[check.id])
        if all(reasons.values()):
            reasons = {f"{suite.name}.*": next(iter(reasons.values()), _KIND_NEEDED[subject.kind])}
        plan.unrun.extend(
            Result(
                check=id, suite=suite.name, subject=subject.name, status=Status.SKIP, message=why
            )
            for id, why in reasons.items()
            if why
        )
    return plan


def skip_reason(
    check: Check, subject: SubjectInfo, settings: Settings, missing: Collection[str]
) -> str | None:
    if subject.spec.suites and check.suite not in subject.spec.suites:
        return "the subject's `suites` leaves it out"
    if check.skip_reason and (reason := check.skip_reason(subject)):
        return reason
    if absent := [name for name in check.needs if name in missing]:
        return f"{absent[0].partition('.')[0]} {_NOT_INSTALLED}"
    for device in (subject.spec.device, check.device):
        if device not in (None, settings.device):
            return f"{_OTHER_DEVICE} {device}"
    return None


def could_run_elsewhere(result: Result) -> bool:
    """Whether a check was skipped only for what this machine lacks."""
    is_lack = result.message.endswith(_NOT_INSTALLED) or result.message.startswith(_OTHER_DEVICE)
    return result.status is Status.SKIP and is_lack


def cannot_run(suite: Suite, skips: list[Result]) -> Result:
    subjects = list(dict.fromkeys(skip.subject for skip in skips))
    reasons = "; ".join(dict.fromkeys(skip.message for skip in skips))
    return Result(
        check=f"{suite.name}.*",
        suite=suite.name,
        subject=subjects[0],
        status=Status.ERROR,
        message=f"the {suite.name} suite was asked for, but can run on no subject: {reasons}",
    )
