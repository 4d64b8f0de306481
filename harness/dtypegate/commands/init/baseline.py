"""Waivers for today's failures, each as narrow as it can be and still hold tomorrow."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dtypegate.authoring import SubjectInfo
from dtypegate.causes import portable
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.run import judge
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.engine.staleness import stale_waivers
from dtypegate.model.results import Result, Status
from dtypegate.model.wording import clip
from dtypegate.registry import registry


@dataclass(frozen=True)
class Baseline:
    waivers: list[Waiver]
    #: What no waiver can cover: checks that could not run, and waivers that are stale.
    unwaivable: list[Result]


def take_baseline(settings: Settings, on_progress: OnProgress) -> Baseline:
    with Runner(settings) as runner:
        plan = runner.plan()
        found = [*runner.load_errors, *runner.run(plan.pairs, on_progress), *plan.unrun]
    results = judge(found, runner.subjects, settings)
    errors = [result for result in results if result.status is Status.ERROR]
    stale = [r for r in stale_waivers(found, runner.subjects, settings) if r.status is Status.FAIL]
    waivers = list(_waivers(results, found, runner.subjects))
    return Baseline(waivers, errors + stale)


def _waivers(
    results: Sequence[Result], found: Sequence[Result], subjects: Sequence[SubjectInfo]
) -> Iterator[Waiver]:
    by_name = {subject.name: subject for subject in subjects}
    memberless = {(each.check, each.subject, each.cause) for each in found if not each.members}
    for result in results:
        if result.status is not Status.FAIL:
            continue
        waiver = Waiver(
            check=result.check,
            subject=result.subject,
            cause=portable(result.cause or result.message),
            reason=f"Baseline: {clip(portable(result.message), 160)}",
        )
        is_whole = (result.check, result.subject, result.cause) in memberless
        if is_whole or not _members_say_more(result, by_name[result.subject]):
            yield waiver
        else:
            # Without a cause the message stands in, which is too exact where members can serve.
            yield dataclasses.replace(
                waiver, members=result.members, cause=portable(result.cause) or None
            )


def _members_say_more(result: Result, subject: SubjectInfo) -> bool:
    if registry().checks[result.check].shared and subject.implementation:
        return False  # tomorrow the probe may run on a look-alike, and name none of these
    # A fault of every member is the type's, and a member that is added later brings no new one.
    return len(result.members) < subject.member_count
