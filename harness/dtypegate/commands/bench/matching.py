"""Pairing the operations of OLD and NEW, with a result for each one that has no pair."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dtypegate.authoring import SubjectInfo
from dtypegate.commands.bench.cases import Case
from dtypegate.commands.bench.listing import (
    SUITE,
    Listed,
    list_operations,
    member_names,
    plan_operations,
)
from dtypegate.commands.bench.verdicts import SIDES, result_for
from dtypegate.config.settings import Settings
from dtypegate.engine.plan import Pair
from dtypegate.engine.runner import Runner
from dtypegate.model.results import Result, Status
from dtypegate.registry import registry
from dtypegate.worker.interpreter import Interpreter

#: Called with each side's runner before anything is measured.
OnLoaded = Callable[[Sequence[Runner]], None]


@dataclass
class Matched:
    environments: list[dict[str, Any]]
    #: NEW's subjects, then those that only OLD has.
    subjects: list[SubjectInfo]
    errors: list[Result]
    #: A result for each subject and operation that cannot be compared.
    unmatched: list[Result]
    cases: list[Case] = field(default_factory=list)
    #: By case, the other types that get its result because they share its implementation.
    shared_with: dict[Case, list[SubjectInfo]] = field(default_factory=dict)


def match_operations(
    settings: Settings, old: Interpreter, new: Interpreter, on_loaded: OnLoaded | None = None
) -> Matched:
    with Runner(settings, old) as before, Runner(settings, new) as after:
        runners, olds, news = (before, after), before.subjects, after.subjects
        if on_loaded:
            on_loaded(runners)
        errors = list(_load_errors(before.load_errors, after.load_errors))
        subjects = [*news.values(), *(each for each in olds.values() if each.name not in news)]
        both, unloaded = olds.keys() & news.keys(), {error.subject for error in errors}
        wanted = [each for each in subjects if each.name in both or each.spec.label not in unloaded]
        plan = plan_operations(after, wanted)
        pairs = [(p.subject.name, p.check) for p in plan.pairs if p.subject.name in both]
        members = _common_members(*map(member_names, runners))
        listings = [
            list_operations(runner, [Pair(own[name], check) for name, check in pairs], members)
            for runner, own in ((before, olds), (after, news))
        ]
    matched = Matched([runner.environment for runner in runners], subjects, errors, plan.unrun)
    alone = dict.fromkeys(p.subject.name for p in plan.pairs if p.subject.name not in both)
    matched.unmatched += [_on_one_side(name, is_new=name in news) for name in alone]
    _pair_up(matched, listings, olds, news)
    return matched


def _on_one_side(name: str, *, is_new: bool) -> Result:
    result = functools.partial(Result, check=f"{SUITE}.*", suite=SUITE, subject=name)
    if is_new:
        message = "only NEW has this type, so there is nothing to compare it with"
        return result(status=Status.SKIP, message=message)
    message = "NEW lacks this type; `dtypegate diff` says what that breaks"
    return result(status=Status.WARN, message=message, cause="subject-removed")


def _common_members(
    old: Mapping[str, Sequence[str]], new: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """By subject, the members that both sides have, so that both time the same ones."""
    kept = {subject: set(names) for subject, names in new.items()}
    return {
        subject: [name for name in names if name in kept.get(subject, ())]
        for subject, names in old.items()
    }


def _load_errors(*sides: Sequence[Result]) -> Iterator[Result]:
    for side, errors in enumerate(sides):
        for error in errors:
            if error not in sides[1 - side]:
                yield dataclasses.replace(error, message=f"in {SIDES[side]}, {error.message}")
            elif side == 0:
                yield dataclasses.replace(error, message=f"on both sides, {error.message}")


def _pair_up(
    matched: Matched,
    listings: Sequence[Sequence[Listed]],
    olds: Mapping[str, SubjectInfo],
    news: Mapping[str, SubjectInfo],
) -> None:
    before, after = ({each.key: each for each in listing} for listing in listings)
    alike: dict[object, list[Case]] = defaultdict(list)
    for key, listed in {**after, **before}.items():
        if key not in before or key not in after:
            status, side = (Status.WARN, "NEW") if key in before else (Status.SKIP, "OLD")
            message = f"`{listed.operation.name}` was not measured: {side} has no such operation"
            cause = f"operation-removed:{listed.operation.name}" if key in before else ""
            matched.unmatched.append(result_for(listed, status, message, cause=cause))
            continue
        owner: object = listed.subject
        # Only types discovered in a module share a measurement; a named type gets its own.
        if registry().checks[listed.check].shared and listed.subject in news:
            old, new = olds[listed.subject], news[listed.subject]
            if old.implementation and new.implementation and new.name != new.spec.label:
                owner = (old.implementation, new.implementation)
        alike[listed.check, listed.operation.name, owner].append(Case((before[key], after[key])))

    for group in alike.values():
        if len(group) > 1:
            group.sort(key=lambda case: -news[case.listed[0].subject].member_count)
        matched.cases.append(group[0])
        matched.shared_with[group[0]] = [news[case.listed[0].subject] for case in group[1:]]
