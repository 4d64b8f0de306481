"""Finding stale waivers, whose faults no longer occur."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dtypegate.authoring import Finding, SubjectInfo
from dtypegate.causes import ids_for, is_cause_of
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver, is_random
from dtypegate.engine.plan import could_run_elsewhere
from dtypegate.model.results import PUT_OFF, Result, Status, all_skipped
from dtypegate.model.wording import listing
from dtypegate.registry import LOAD, STALE_WAIVER, registry

_REPRO = """\
import pathlib, tomllib

text = pathlib.Path({file!r}).read_text("utf-8-sig", "replace")
waivers = tomllib.loads(text)["tool"]["dtypegate"].get("waiver", [])
for waiver in waivers if isinstance(waivers, list) else [waivers]:
    assert not {keys!r}.items() <= waiver.items(), waiver
"""


class Staleness:
    """Judges the waivers of one run. `settled` holds the results that need no running."""

    def __init__(
        self, settings: Settings, subjects: Mapping[str, SubjectInfo], settled: Sequence[Result]
    ) -> None:
        self._settings, index = settings, settings.waiver_index
        self._targets = {spec.target for spec in settings.subjects}
        self._auto = {name for name, each in subjects.items() if each.spec.recipe == "auto"}
        self._with_a_subject = {waiver for name in subjects for waiver in index.naming(name)}
        self._all_loaded = all(each.check != LOAD.id for each in settled)
        self._settled: dict[Waiver, list[Result]] = defaultdict(list)
        for each in settled:
            version = subjects[each.subject].version if each.subject in subjects else None
            for waiver in index.applying(each.check, each.subject, version):
                self._settled[waiver].append(each)

    def of(self, waiver: Waiver, found: Sequence[Result]) -> Iterator[Result]:
        """A failure if the waiver covers nothing; a warning for an unused member or subject.

        `found` holds the results of the pairs that the waiver applies to.
        """

        def result(status: Status, cause: str, subject: str, problem: str) -> Result:
            return Finding(
                status,
                f"stale waiver: {problem}",
                sides={"its reason": waiver.reason},
                repro=_repro(waiver),
                # With the waiver's number, so that a report has an entry for each.
                cause=f"{cause}:{self._settings.waiver_index.numbers[waiver]}",
            ).to_result(STALE_WAIVER, subject)

        if self._names_no_subject(waiver):
            problem = f"{waiver.subject} is not a subject. Fix the name, or delete the waiver."
            yield result(Status.WARN, "unknown-subject", waiver.subject, problem)
        seen = [*found, *self._settled[waiver]]
        if not self._has_run_in_full(waiver, seen):
            return
        covered = list(filter(waiver.covers, seen))
        failing = [name for each in covered for name in waiver.members_of(each) or ()]
        what = f"{waiver.check} no longer fails on {waiver.subject}"
        if not covered:
            members = f" for {', '.join(waiver.members)}" if waiver.members else ""
            cause = f" with the cause {waiver.cause!r}" if waiver.cause else ""
            problem = f"{what}{members}{cause}. Delete the waiver from the config."
            status = Status.WARN if self._predates_auto(waiver, seen[0]) else Status.FAIL
            yield result(status, "covers-nothing", seen[0].subject, problem)
        elif idle := waiver.members_beyond(failing):
            problem = f"{what} for {listing(idle)}. Shorten the waiver's `members`."
            yield result(Status.WARN, "unused-members", covered[0].subject, problem)

    def _predates_auto(self, waiver: Waiver, seen: Result) -> bool:
        """Whether it is a waiver from release 0.1.0 on a subject with `recipe = "auto"`.

        That release reported recipes which `auto` now recognises as faults, so such a waiver only
        warns.
        """
        cause = waiver.cause
        return seen.subject in self._auto and bool(cause and ids_for(seen.suite, cause) != {cause})

    def _has_run_in_full(self, waiver: Waiver, seen: Sequence[Result]) -> bool:
        """Whether everything that the waiver could cover was run."""
        # A random search can show that a fault exists, but never that it is gone.
        if all_skipped(each for each in seen if not is_random(each.check)):
            return False
        if any(each.status is Status.ERROR or could_run_elsewhere(each) for each in seen):
            return False
        put_off = (
            replace(each, cause=each.cause.removeprefix(PUT_OFF))
            for each in seen
            if each.cause.startswith(PUT_OFF)
        )
        if waiver.cause and any(is_cause_of(waiver.cause, each) for each in put_off):
            return False
        settings = self._settings
        suites = {check.suite for check in registry().matching(waiver.check) if check.run}
        if settings.narrows_suites and not suites <= set(settings.suites):
            return False
        is_named = waiver.subject in self._targets or any(r.subject == waiver.subject for r in seen)
        return not settings.narrows_subjects or is_named

    def _names_no_subject(self, waiver: Waiver) -> bool:
        # `diff` and `bench` have subjects of their own, such as a removed type or a statement.
        is_for_check = any(check.run for check in registry().matching(waiver.check))
        all_are_known = self._all_loaded and not self._settings.narrows_subjects
        return is_for_check and all_are_known and waiver not in self._with_a_subject


def _repro(waiver: Waiver) -> str | None:
    """A program that fails for as long as the config contains this waiver."""
    keys: dict[str, object] = {key: getattr(waiver, key) for key in ("check", "subject", "reason")}
    if len(waiver.members) > 1:
        keys["members"] = list(waiver.members)
    return waiver.file and _REPRO.format(file=waiver.file, keys=keys)
