"""Waivers for the current failures, each as narrow as it can be without going stale by chance."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dtypegate.authoring import SubjectInfo
from dtypegate.causes import lists_members, portable
from dtypegate.commands.check import finished_run
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import Result, Status
from dtypegate.model.wording import clip
from dtypegate.registry import STALE_WAIVER, registry

#: How the reason of each waiver starts. The failure's message follows.
REASON = "Baseline: "


@dataclass(frozen=True)
class Baseline:
    waivers: list[Waiver]
    #: Results that no waiver can cover: errors, and stale waivers.
    unwaivable: list[Result]


def take_baseline(settings: Settings, on_progress: OnProgress) -> Baseline:
    run = finished_run(settings, on_progress)
    results = run.results()
    stale = [r for r in results if r.check == STALE_WAIVER.id and r.status is Status.FAIL]
    errors = [result for result in results if result.status is Status.ERROR]
    failures = [r for r in results if r.check != STALE_WAIVER.id and r.status is Status.FAIL]
    waivers = _waivers(failures, run.found(run.plan.pairs), run.runner.subjects)
    return Baseline(list(waivers), errors + stale)


def _waivers(
    failures: Sequence[Result], found: Sequence[Result], subjects: Mapping[str, SubjectInfo]
) -> Iterator[Waiver]:
    memberless = {(each.check, each.subject, each.cause) for each in found if not each.members}
    for result in failures:
        waiver = Waiver(
            check=result.check,
            subject=result.subject,
            cause=portable(result.cause or result.message),
            reason=REASON + clip(portable(result.message), 160),
        )
        is_whole = (result.check, result.subject, result.cause) in memberless
        if is_whole or not _should_name_members(result, subjects[result.subject]):
            yield waiver
        else:
            # Without a cause the waiver would hold the whole message; the members are more stable.
            yield dataclasses.replace(
                waiver, members=result.members, cause=portable(result.cause) or None
            )


def _should_name_members(result: Result, subject: SubjectInfo) -> bool:
    """Whether the waiver should name the failing members rather than cover the whole subject."""
    if lists_members(result):
        return True  # so that a fixed member is reported, and can be removed
    if registry().checks[result.check].shared and subject.implementation:
        return False  # a later run may probe another type with this implementation
    # If every member fails, the fault is the type's, and the waiver should cover future members.
    return len(result.members) < subject.member_count
