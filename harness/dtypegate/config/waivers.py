"""Waivers: known faults that do not fail the run, for as long as they last."""

from __future__ import annotations

import dataclasses
import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dtypegate.authoring import SubjectInfo
from dtypegate.causes import is_cause_of
from dtypegate.model.results import FAULTS, Result, Status
from dtypegate.model.wording import printable
from dtypegate.registry import matches


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """One `[[tool.dtypegate.waiver]]` table."""

    #: An id, a suite's name, or a pattern with `*`.
    check: str
    #: A subject's name, a module (all its subjects), or a pattern with `*`.
    subject: str
    reason: str
    #: Empty means every member.
    members: tuple[str, ...] = ()
    #: Only the fault whose result has this `cause` or, lacking one, this message.
    cause: str | None = None
    #: A range such as `<2.0`, held against the version of the subject's package.
    versions: str | None = None
    #: The config file that holds it.
    file: str | None = field(default=None, compare=False, metadata={"key": None})

    def applies_to(self, result: Result, version: str | None) -> bool:
        return self.names(result.check, result.subject, version)

    def names(self, check: str, subject: str, version: str | None) -> bool:
        return (
            matches(check, self.check) and self.names_subject(subject) and self._includes(version)
        )

    def names_subject(self, subject: str) -> bool:
        is_exact = self.subject in (subject, subject.partition(":")[0])
        return is_exact or fnmatch.fnmatchcase(subject, self.subject)

    def covers(self, result: Result) -> bool:
        """Given that it applies: whether this waives the result, or some of its members."""
        if result.status not in FAULTS:
            return False
        if self.cause and not is_cause_of(self.cause, result):
            return False
        return not self.members or bool(self.among(result.members))

    def among(self, names: Sequence[str]) -> set[str]:
        """The names that this waives. One that TOML cannot hold is written as reports show it."""
        own = set(map(printable, self.members))
        return {name for name in names if not own or printable(name) in own}

    def members_beyond(self, names: Iterable[str]) -> list[str]:
        """The listed members that are not among these."""
        known = set(map(printable, names))
        return [name for name in self.members if printable(name) not in known]

    def _includes(self, version: str | None) -> bool:
        if self.versions is None:
            return True
        from packaging.specifiers import SpecifierSet
        from packaging.version import InvalidVersion, Version

        try:
            return SpecifierSet(self.versions).contains(Version(version or ""), prereleases=True)
        except InvalidVersion:  # an unknown version is in no range
            return False


def apply_waivers(
    results: Iterable[Result], waivers: Sequence[Waiver], subjects: Iterable[SubjectInfo]
) -> Iterator[Result]:
    """Mark what is waived. A result with members inside and outside a waiver is split in two."""
    versions = {subject.name: subject.version for subject in subjects}
    for result in results:
        for waiver in waivers:
            if not (
                waiver.covers(result) and waiver.applies_to(result, versions.get(result.subject))
            ):
                continue
            named = waiver.among(result.members)
            waived = tuple(name for name in result.members if name in named)
            others = tuple(name for name in result.members if name not in named)
            yield dataclasses.replace(
                result, status=Status.WAIVED, members=waived, waiver=waiver.reason
            )
            if not others:
                break
            result = dataclasses.replace(result, members=others)
        else:
            yield result
