"""Types and members that were removed, renamed, renumbered or added."""

from __future__ import annotations

from collections.abc import Iterator

from dtypegate.authoring import Change, Check, Comparison, Finding, Status, listing
from dtypegate_suites.enums.member_table import MEMBERS, MemberTable, is_only_sentinel, new_name


def _types(change: Change, unmatched: list[Change]) -> Iterator[Finding]:
    if change.old is None:
        yield Finding(Status.PASS, "new in this version", cause="added")
    elif change.new is None:
        successors = (each.subject for each in unmatched if each.new and each.new == change.old)
        if successor := next(successors, None):
            fate = f"was renamed: its members are now those of {successor}"
        elif change.problem:
            fate = f"was removed, or no longer loads: {change.problem}"
        else:
            fate = "was removed"
        yield Finding(Status.FAIL, f"{change.subject.split(':', 1)[-1]} {fate}", cause=fate)


def _rosters(change: Change) -> tuple[MemberTable, MemberTable]:
    return MemberTable.of(change.old), MemberTable.of(change.new)


def _breach(change: Change, name: str, what: str, message: str, *, grave: bool = True) -> Finding:
    # The subject is in the cause: two enums that lose a member have two things to mend.
    status = Status.FAIL if grave else Status.WARN
    return Finding(status, message, members=[name], cause=f"{change.subject}: {what}")


def _removed(change: Change) -> Iterator[Finding]:
    old, new = _rosters(change)
    for name, value in old.values.items():
        if name not in new.values and not new_name(name, old, new):
            number = "" if value is None else f" = {value}"
            yield _breach(change, name, "removed", f"{name}{number} was removed")


def _renamed(change: Change) -> Iterator[Finding]:
    old, new = _rosters(change)
    for name, value in old.values.items():
        if name not in new.values and (successor := new_name(name, old, new)):
            yield _breach(change, name, "renamed", f"{name} = {value} was renamed to {successor}")


def _renumbered(change: Change) -> Iterator[Finding]:
    old, new = _rosters(change)
    for name, before in old.values.items():
        # A member that had no value at all cannot have been stored by it.
        if before is None or (after := new.values.get(name, before)) == before:
            continue
        message = f"{name} changed from {before} to {'no value' if after is None else after}"
        if is_only_sentinel(name, old, new):
            message = f"the sentinel {message}"
            yield _breach(change, name, "a sentinel moved", message, grave=False)
            continue
        if successors := new.names_with(before):
            message += f", and a stored {before} now means {successors[0]}"
        yield _breach(change, name, "renumbered", message)


def _added(change: Change) -> Iterator[Finding]:
    old, new = _rosters(change)
    successors = {new_name(name, old, new) for name in old.values if name not in new.values}
    if added := [name for name in new.values if name not in old.values and name not in successors]:
        yield Finding(Status.PASS, f"added {listing(added)}", members=added)


CHECKS = (
    Check(
        id="members.types",
        law="Every type and function of OLD is still there, under its name.",
        why="Code that imports it stops working, and so does every pickle that names it.",
        remedy="Keep the old name as an alias for at least a release.",
        kind="enum",
        comparison=Comparison(recordings=(MEMBERS,), presence=_types),
    ),
    Check(
        id="members.removed",
        law="No member was removed.",
        why="Code that names it raises, and files that hold it no longer load.",
        remedy="Keep the member, deprecated if need be, and never give its number to another.",
        comparison=Comparison(recordings=(MEMBERS,), compare=_removed),
    ),
    Check(
        id="members.renumbered",
        law="Every member keeps its value.",
        why="Checkpoints and compiled extensions hold the number, so it comes to mean another "
        "member with no error. A moved sentinel such as COUNT is only a warning.",
        remedy="Write the values out, and add members only at the end.",
        comparison=Comparison(recordings=(MEMBERS,), compare=_renumbered),
    ),
    Check(
        id="members.renamed",
        law="Every member keeps its name.",
        why="Code and config files that use the old name stop working.",
        remedy="Keep the old name as an alias of the new one.",
        comparison=Comparison(recordings=(MEMBERS,), compare=_renamed),
    ),
    Check(
        id="members.added",
        law="New members are listed; adding one breaks nothing.",
        why="Tables and `match` statements in the users' code may need a new entry.",
        remedy="None is needed.",
        severity="warn",
        comparison=Comparison(recordings=(MEMBERS,), compare=_added),
    ),
)
