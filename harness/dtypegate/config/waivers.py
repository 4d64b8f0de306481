"""Waivers: known faults that do not fail the run."""

from __future__ import annotations

import dataclasses
import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dtypegate.authoring import SubjectInfo
from dtypegate.causes import members_under
from dtypegate.model.results import FAULTS, Result, Status, members_but
from dtypegate.model.wording import listing, printable
from dtypegate.registry import matches, registry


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
    #: Waive only results with this `cause` or, if they have none, this message.
    cause: str | None = None
    #: A range such as `<2.0`, matched against the version of the subject's package.
    versions: str | None = None
    #: The config file that holds it.
    file: str | None = field(default=None, compare=False, metadata={"key": None})

    def applies(self, check: str, version: str | None) -> bool:
        """Whether it applies to this check and package version.

        The subject is matched elsewhere.
        """
        return matches(check, self.check) and self._includes(version)

    def covers(self, result: Result) -> bool:
        """Whether it waives the result or some of its members, assuming that it applies."""
        return self.members_of(result) is not None

    def members_of(self, result: Result) -> tuple[str, ...] | None:
        """The result's members that this waives, or None if it waives nothing of the result."""
        if result.status not in FAULTS:
            return None
        names = members_under(self.cause, result) if self.cause else result.members
        if names is None or not self.members:
            return names
        # A name that TOML cannot hold is written as reports show it.
        own = set(map(printable, self.members))
        return tuple(name for name in names if printable(name) in own) or None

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


class WaiverIndex:
    """Finds a subject's waivers without trying them all, since a baseline may hold thousands."""

    def __init__(self, waivers: Iterable[Waiver]) -> None:
        #: Each waiver's position in the config, from 1.
        self.numbers: dict[Waiver, int] = {}
        for number, waiver in enumerate(waivers, 1):
            self.numbers.setdefault(waiver, number)
        self._by_name: dict[str, list[Waiver]] = defaultdict(list)
        for waiver in self.numbers:
            self._by_name[waiver.subject].append(waiver)
        self._patterns = [name for name in self._by_name if not set(name).isdisjoint("*?[")]
        self._found: dict[str, list[Waiver]] = {}

    def naming(self, subject: str) -> list[Waiver]:
        """The waivers that name the subject, its module or a matching pattern, in config order."""
        if subject not in self._found:
            names = {subject, subject.partition(":")[0]}
            names.update(each for each in self._patterns if fnmatch.fnmatchcase(subject, each))
            found = (waiver for name in names for waiver in self._by_name.get(name, ()))
            self._found[subject] = sorted(found, key=self.numbers.__getitem__)
        return self._found[subject]

    def applying(self, check: str, subject: str, version: str | None) -> list[Waiver]:
        return [each for each in self.naming(subject) if each.applies(check, version)]


def apply_waivers(
    results: Iterable[Result], waivers: WaiverIndex, subjects: Iterable[SubjectInfo]
) -> Iterator[Result]:
    """Mark what is waived. A result with members inside and outside a waiver is split in two."""
    versions = {subject.name: subject.version for subject in subjects}
    results = list(results)
    for result in results:
        version = versions.get(result.subject)
        own = waivers.applying(result.check, result.subject, version)
        if result.status in FAULTS and is_random(result.check):
            own += _waivers_of_other_checks(result, results, waivers, version)
        yield from _waived(result, own)


def is_random(check: str) -> bool:
    return check in registry().checks and registry().checks[check].random


def _waivers_of_other_checks(
    fault: Result, results: Sequence[Result], waivers: WaiverIndex, version: str | None
) -> Iterator[Waiver]:
    """The waivers of the suite's other checks that also cover a random check's fault.

    One without a `cause` counts only if it waived a result with this fault's cause.
    """
    for check in registry().suites[fault.suite].checks:
        key = check.id, fault.subject, fault.cause
        for waiver in waivers.applying(check.id, fault.subject, version):
            met = (each for each in results if (each.check, each.subject, each.cause) == key)
            if waiver.cause or (fault.cause and any(map(waiver.covers, met))):
                yield waiver


def _waived(result: Result, waivers: Iterable[Waiver]) -> Iterator[Result]:
    whole = result
    for waiver in waivers:
        if (waived := waiver.members_of(result)) is None:
            continue
        yield dataclasses.replace(
            result, status=Status.WAIVED, members=waived, waiver=waiver.reason
        )
        if not (others := members_but(result, waived)):
            return
        result = dataclasses.replace(result, members=others)
    # The message may name a waived member, so say which are left. A result without a cause keeps
    # its message, because waivers match on that.
    if result is not whole and result.cause:
        message = f"no waiver covers {listing(result.members)} in this fault: {result.message}"
        result = dataclasses.replace(result, message=message)
    yield result
