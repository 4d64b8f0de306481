"""Finding the waivers that have outlived their faults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from dtypegate.authoring import Finding, SubjectInfo
from dtypegate.causes import ids_for
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.plan import could_run_elsewhere
from dtypegate.model.results import Result, Status, all_skipped
from dtypegate.model.wording import listing
from dtypegate.registry import LOAD, STALE_WAIVER, registry

_STILL_THERE = """\
import pathlib, tomllib

text = pathlib.Path({file!r}).read_text("utf-8-sig", "replace")
waivers = tomllib.loads(text)["tool"]["dtypegate"].get("waiver", [])
for waiver in waivers if isinstance(waivers, list) else [waivers]:
    assert not {keys!r}.items() <= waiver.items(), waiver
"""


def staleness_of(
    waiver: Waiver, found: Sequence[Result], subjects: Mapping[str, SubjectInfo], settings: Settings
) -> Iterator[Result]:
    """A failure if it covers nothing, and a warning for a member or subject named in vain."""

    def result(status: Status, cause: str, subject: str, problem: str) -> Result:
        return Finding(
            status,
            f"stale waiver: {problem}",
            sides={"its reason": waiver.reason},
            repro=_repro(waiver),
            # With the waiver's number, so that a report has an entry for each.
            cause=f"{cause}:{settings.waivers.index(waiver) + 1}",
        ).to_result(STALE_WAIVER, subject)

    if _names_no_subject(waiver, found, subjects, settings):
        problem = f"{waiver.subject} is no subject. Mend the name, or delete the waiver."
        yield result(Status.WARN, "unknown-subject", waiver.subject, problem)
    versions = {name: subject.version for name, subject in subjects.items()}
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
        # `auto` now knows recipes that release 0.1.0 took for faults, which must not fail a run.
        is_auto = (subject := subjects.get(seen[0].subject)) and subject.spec.recipe == "auto"
        is_ours = (
            is_auto and waiver.cause and ids_for(seen[0].suite, waiver.cause) != {waiver.cause}
        )
        status = Status.WARN if is_ours else Status.FAIL
        yield result(status, "covers-nothing", seen[0].subject, problem)
    elif idle := waiver.members_beyond(failing):
        problem = f"{what} for {listing(idle)}. Shorten the waiver's `members`."
        yield result(Status.WARN, "unused-members", covered[0].subject, problem)


def _has_run_in_full(waiver: Waiver, seen: Sequence[Result], settings: Settings) -> bool:
    """Whether nothing that the waiver may cover was left out of this run."""
    if all_skipped(seen):
        return False
    if any(each.status is Status.ERROR or could_run_elsewhere(each) for each in seen):
        return False
    suites = {check.suite for check in registry().matching(waiver.check) if check.run}
    if settings.narrows_suites and not suites <= set(settings.suites):
        return False
    named = {each.subject for each in seen} | {spec.target for spec in settings.subjects}
    return not settings.narrows_subjects or waiver.subject in named


def _names_no_subject(
    waiver: Waiver, found: Sequence[Result], subjects: Iterable[str], settings: Settings
) -> bool:
    # `diff` and `bench` have subjects of their own, such as a removed type or a statement.
    is_for_check = any(check.run for check in registry().matching(waiver.check))
    all_are_known = not settings.narrows_subjects and all(each.check != LOAD.id for each in found)
    is_named = any(map(waiver.names_subject, subjects))
    return is_for_check and all_are_known and not is_named


def _repro(waiver: Waiver) -> str | None:
    """It fails for as long as the config holds the waiver as it is."""
    keys: dict[str, object] = {key: getattr(waiver, key) for key in ("check", "subject", "reason")}
    if len(waiver.members) > 1:
        keys["members"] = list(waiver.members)
    return waiver.file and _STILL_THERE.format(file=waiver.file, keys=keys)
