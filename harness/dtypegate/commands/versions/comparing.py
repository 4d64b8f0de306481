"""Two loaded sides in, results out: matching their subjects, and running each kind of check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dtypegate.authoring import Check, Finding
from dtypegate.commands.versions import changes
from dtypegate.commands.versions.regressions import regressions
from dtypegate.commands.versions.side import Side, applies, comparisons
from dtypegate.engine.plan import Key, cannot_run
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import Result, Status
from dtypegate.registry import LOAD, registry


def compare_sides(
    old: Side, new: Side, checks: Sequence[Check], on_progress: OnProgress | None = None
) -> list[Result]:
    """Before waivers. Lost types and saved files come first, being the gravest."""
    _match(old, new)
    results = list(_load_errors(old, new))
    if not old.subjects and results:
        return results
    common = [name for name in old.subjects if name in new.subjects]
    runnable, skips = _plan(old, new, checks, common)
    steps = sorted(comparisons(checks), key=lambda pair: not pair[1].replay)
    for done, (check, comparison) in enumerate(steps):
        if on_progress:
            on_progress(done, len(steps), check.id)
        if comparison.replay:
            results += changes.replayed(old, new, check, comparison, runnable[check.id])
        elif comparison.compare:
            results += changes.compared(old, new, check, comparison, runnable[check.id])
    results[:0] = _presence(old, new, checks)
    keys: list[Key] = [(name, c.id) for c in checks if c.run for name in runnable[c.id]]
    return [*results, *regressions(old, new, keys, on_progress), *skips]


def _match(old: Side, new: Side) -> None:
    for side, other in ((new, old), (old, new)):
        for name, subject in list(other.subjects.items()):
            absence = side.absences.get(subject.spec.label)
            if name not in side.subjects and (not absence or absence.missing == "name"):
                side.look_for(subject)


def _load_errors(old: Side, new: Side) -> Iterator[Result]:
    """A subject that only NEW fails to load is a loss, and one that only OLD lacks is new."""
    # The settings describe NEW; OLD may well be from before it had a mirror.
    for label, defect in new.defects.items():
        yield Finding(Status.ERROR, f"in NEW ({new.label}), {defect}").to_result(LOAD, label)
    for label, absence in old.absences.items():
        if label in new.absences:
            same = new.absences[label].message == absence.message
            message = f"it loads on neither side: {absence.message}"
            sides = {} if same else {"new": new.absences[label].message}
            yield Finding(Status.ERROR, message, sides=sides).to_result(LOAD, label)
        elif absence.missing is None or (absence.missing == "module" and not old.subjects):
            message = f"it does not load in OLD ({old.label}): {absence.message}"
            yield Finding(Status.ERROR, message).to_result(LOAD, label)


def _presence(old: Side, new: Side, checks: Sequence[Check]) -> Iterator[Result]:
    """Whatever suites are chosen, a subject that is gone must not drop out of the run unseen."""
    problems = {
        name: f"in NEW ({new.label}), {absence.message}"
        for name, subject in old.subjects.items()
        if (absence := new.absences.get(subject.spec.label))
    }
    for check, comparison in comparisons(list(registry().checks.values())):
        if comparison.presence:
            for result in changes.presence(old, new, check, comparison, problems):
                if check in checks or result.status is not Status.PASS:
                    yield result


def _plan(
    old: Side, new: Side, checks: Sequence[Check], names: Sequence[str]
) -> tuple[dict[str, list[str]], list[Result]]:
    """The subjects for each check, and skips: one for a suite where none of its checks can run."""
    runnable: dict[str, list[str]] = defaultdict(list)
    skips: list[Result] = []
    for suite in dict.fromkeys(check.suite for check in checks):
        own = [
            c for c in checks if c.suite == suite and not (c.comparison and c.comparison.presence)
        ]
        for name in names:
            fitting = [c for c in own if all(applies(c, s.subjects[name]) for s in (old, new))]
            reasons = {check.id: _obstacle(old, new, name, check) for check in fitting}
            for id in (id for id, reason in reasons.items() if not reason):
                runnable[id].append(name)
            if own and all(reasons.values()):
                unfit = f"it does not apply to {new.subjects[name].kind}s"
                reasons = {f"{suite}.*": next(iter(reasons.values()), unfit)}
            skips += [
                Result(check=id, suite=suite, subject=name, status=Status.SKIP, message=reason)
                for id, reason in reasons.items()
                if reason
            ]
    return runnable, skips


def _obstacle(old: Side, new: Side, name: str, check: Check) -> str | None:
    before, after = old.obstacle(name, check), new.obstacle(name, check)
    if before and after:
        return after
    return (before and f"in OLD, {before}") or (after and f"in NEW, {after}")


def unrunnable_suites(results: Sequence[Result], required: Sequence[str]) -> Iterator[Result]:
    """An error for each suite that the user named, where nothing of it ran."""
    for suite in required:
        own = [result for result in results if result.suite == suite]
        if own and all(result.status is Status.SKIP for result in own):
            yield cannot_run(registry().suite(suite), own)
