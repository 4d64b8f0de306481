"""Finding the waivers that have outlived their faults."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dtypegate.authoring import Finding, SubjectInfo
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.plan import could_run_elsewhere
from dtypegate.model.results import Result, Status
from dtypegate.model.wording import listing
from dtypegate.registry import LOAD, STALE_WAIVER, registry

_STILL_THERE = """\
import pathlib, tomllib

text = pathlib.Path({file!r}).read_text("utf-8-sig", "replace")
waivers = tomllib.loads(text)["tool"]["dtypegate"].get("waiver", [])
for waiver in waivers if isinstance(waivers, list) else [waivers]:
    assert not {keys!r}.items() <= waiver.items(), waiver
"""


def stale_waivers(
    found: Sequence[Result], subjects: Sequence[SubjectInfo], settings: Settings
) -> list[Result]:
    """What is wrong with the settings' waivers, given the results from before they apply."""
    return [
        result
        for waiver in settings.waivers
        for result in staleness_of(waiver, found, subjects, settings)
    ]


def staleness_of(
    waiver: Waiver, found: Sequence[Result], subjects: Sequence[SubjectInfo], settings: Settings
) -> Iterator[Result]:
    """A failure if it covers nothing, and a warning for a member or subject named in vain."""
    if _names_no_subject(waiver, found, subjects, settings):
        problem = f"{waiver.subject} is no subject. Mend the name, or delete the waiver."
        yield _result(waiver, Status.WARN, waiver.subject, problem)
    versions = {subject.name: subject.version for subject in subjects}
    seen = [each for each in found if waiver.applies_to(each, versions.get(each.subject))]
    if not _has_run_in_full(waiver, seen, settings):
        return
    covered = list(filter(waiver.covers, seen))
    failing = waiver.among([name for each in covered for name in each.members])
    what = f"{waiver.check} no longer fails on {waiver.subject}"
    if not covered:
        members = f" for {', '.join(waiver.members)}" if waiver.members else ""
        cause = f" with the cause {waiver.cause!r}" if waiver.cause else ""
        problem = f"{what}{members}{cause}. Delete the waiver from the config."
        yield _result(waiver, Status.FAIL, seen[0].subject, problem)
    elif idle := waiver.members_beyond(failing):
        problem = f"{what} for {listing(idle)}. Shorten the waiver's `members`."
        yield _result(waiver, Status.WARN, covered[0].subject, problem)


def _has_run_in_full(waiver: Waiver, seen: Sequence[Result], settings: Settings) -> bool:
    """Whether nothing that the waiver may cover was left out of this run."""
    if all(each.status is Status.SKIP for each in seen):
        return False
    if any(each.status is Status.ERROR or could_run_elsewhere(each) for each in seen):
        return False
    suites = {check.suite for check in registry().matching(waiver.check) if check.run}
    if settings.narrows_suites and not suites <= set(settings.suites):
        return False
    named = {each.subject for each in seen} | {spec.target for spec in settings.subjects}
    return not settings.narrows_subjects or waiver.subject in named


def _names_no_subject(
    waiver: Waiver, found: Sequence[Result], subjects: Sequence[SubjectInfo], settings: Settings
) -> bool:
    # `diff` and `bench` have subjects of their own, such as a removed type or a statement.
    is_for_check = any(check.run for check in registry().matching(waiver.check))
    all_are_known = not settings.narrows_subjects and all(each.check != LOAD.id for each in found)
    is_named = any(waiver.names_subject(subject.name) for subject in subjects)
    return is_for_check and all_are_known and not is_named


def _result(waiver: Waiver, status: Status, subject: str, problem: str) -> Result:
    """Its repro fails for as long as the config holds the waiver as it is."""
    keys: dict[str, object] = {key: getattr(waiver, key) for key in ("check", "subject", "reason")}
    if len(waiver.members) > 1:
        keys["members"] = list(waiver.members)
    return Finding(
        status,
        f"stale waiver: {problem}",
        sides={"its reason": waiver.reason},
        repro=waiver.file and _STILL_THERE.format(file=waiver.file, keys=keys),
    ).to_result(STALE_WAIVER, subject)
