"""Judging what a member that one version saved loads as in the other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Saved,
    Status,
    describe,
    integer_of,
    show,
)
from dtypegate_suites.enums.member_table import MEMBERS, MemberTable, is_only_sentinel, is_unstable
from dtypegate_suites.suites.pickle.restricted import Refused

_SILENT = "changes-meaning"


def silent_first(findings: Iterable[Finding]) -> list[Finding]:
    """Put files that load as something else before files that fail to load."""
    return sorted(findings, key=lambda finding: not finding.cause.startswith(f"{_SILENT}:"))


class MemberFinder:
    """Identifies which member an object is. Create it before loading, which may alter members."""

    def __init__(self, subject: EnumSubject) -> None:
        self._types = {type(member.obj) for member in subject.members}
        self._by_object = {id(member.obj): member.name for member in subject.members}
        self._by_value: dict[Hashable, list[Any]] = defaultdict(list)
        for member in subject.distinct:
            self._by_value[show(member.obj) if member.value is None else member.value].append(
                member
            )

    def name_of(self, obj: object, expected: str) -> str | None:
        """Where several members look alike and equal it, `expected` wins."""
        if id(obj) in self._by_object:
            return self._by_object[id(obj)]
        if type(obj) in self._types or type(obj) is int:  # which is how constants are saved
            value = integer_of(obj)
            alike = self._by_value.get(show(obj) if value is None else value, ())
            for member in sorted(alike, key=lambda each: each.name != expected):
                with suppress(Exception):
                    if obj == member.obj:
                        return str(member.name)
        return None


class LoadChecker:
    """Runs in the version that loads. With `backwards` that is OLD, and faults are warnings."""

    def __init__(
        self, subject: EnumSubject, context: Context, saved: Saved, backwards: bool
    ) -> None:
        self.subject = subject
        self.writer = MemberTable(saved.records)
        self.reader = MemberTable({MEMBERS.name: MEMBERS.take(subject, context)})
        self.finder = MemberFinder(subject)
        self.backwards = backwards

    def matters(self, name: str) -> bool:
        """Whether to check the member. Sentinels and `unstable_values` are not checked."""
        may_move = self._is_sentinel(name) or is_unstable(name, self.writer, self.reader)
        return name in self.writer.values and not may_move

    def loaded(self, name: str, obj: object) -> Finding | None:
        became = self.finder.name_of(obj, name)
        names = self.reader.names_like(became) if became else []
        if not names or (self._is_new(name) and all(map(self._is_sentinel, names))):
            return self._unreadable(
                name, f"loads as {show(obj)}, which is not a member", "no-member"
            )
        if name in names or (name not in self.reader.values and self._was_alias(name, names)):
            return None
        if name not in self.reader.values and not any(map(self.matters, names)):
            message = f"loads as {became}, which has taken its place"
            return self._finding(name, message, "replaced", self.subject.name, status=Status.WARN)
        message = f"silently changes meaning: it loads as {names[0]}"
        return self._finding(name, message, _SILENT, self.subject.name)

    def raised(self, name: str, error: BaseException) -> Finding:
        if not isinstance(error, Refused):
            message = (
                f"{'does not load' if self.backwards else 'no longer loads'}: {describe(error)}"
            )
            return self._unreadable(name, message, "does-not-load", type(error).__name__)
        if error.is_own:
            message = (
                f"is not loaded: it calls {error}, which this version's own pickles do not use. "
                "Compare with the release itself to try it"
            )
            return self._finding(name, message, "untrusted-reducer", status=Status.WARN)
        message = f"is refused: it uses {error}, which is none of the subject's types or reducers"
        return self._finding(name, message, "refused-pickle")

    def _is_sentinel(self, name: str) -> bool:
        return is_only_sentinel(name, self.writer, self.reader)

    def _is_new(self, name: str) -> bool:
        return self.backwards and name not in self.reader.values

    def _was_alias(self, name: str, names: list[str]) -> bool:
        """Whether it was one of that member's aliases where it was saved."""
        return not set(names).isdisjoint(self.writer.names_like(name))

    def _unreadable(self, name: str, message: str, cause: str, *details: str) -> Finding:
        if self._is_new(name):
            note = "OLD cannot read the members that NEW has added"
            return Finding(Status.PASS, note, members=[name])
        # A lost member gets an entry for its type. A lost reducer gets one entry for all types.
        lost_by = [] if name in self.reader.values else [self.subject.name]
        return self._finding(name, message, cause, *details, *lost_by)

    def _finding(
        self, name: str, message: str, cause: str, *details: str, status: Status = Status.FAIL
    ) -> Finding:
        writer, reader = ("NEW", "OLD") if self.backwards else ("OLD", "NEW")
        return Finding(
            Status.WARN if self.backwards else status,
            f"in {reader}, a checkpoint of {name} from {writer} {message}",
            members=[name],
            cause=":".join([cause, reader, *details]),
        )
