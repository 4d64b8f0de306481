"""Types and members that were removed, renamed, renumbered or added."""

from __future__ import annotations

from collections.abc import Iterator

from dtypegate.authoring import Change, Finding, Status, listing
from dtypegate_suites.enums.member_table import is_only_sentinel, is_unstable, new_name, tables_of
from dtypegate_suites.enums.source import SOURCE
from dtypegate_suites.suites.members.record import compares


def _finding(change: Change, name: str, cause: str, message: str) -> Finding:
    # The cause names the subject, so that two enums that each lose a member get two entries.
    status = Status.WARN if cause == "sentinel-moved" else Status.FAIL
    return Finding(status, message, members=[name], cause=f"{cause}:{change.subject}")


@compares(
    "members.types",
    also_for=(SOURCE,),
    role="presence",
    why="Code that imports it stops working, and so does every pickle that names it.",
    remedy="Keep the old name as an alias for at least a release.",
)
def types(change: Change, unmatched: list[Change]) -> Iterator[Finding]:
    """Every type and function of OLD is still there, under its name."""
    if change.old is None:
        yield Finding(Status.PASS, "new in this version", cause="added")
    elif change.new is None:
        successors = (each.subject for each in unmatched if each.new and each.new == change.old)
        if successor := next(successors, None):
            fate = f"was renamed: its members are now those of {successor}"
            cause = f"type-renamed:{successor}"
        elif change.problem:
            fate = f"was removed, or no longer loads: {change.problem}"
            # All types that are lost to one failed import become one entry, named after the first.
            first = next(each for each in unmatched if each.problem == change.problem)
            cause = f"type-not-loaded:{first.subject}"
        else:
            fate, cause = "was removed", "type-removed"
        yield Finding(Status.FAIL, f"{change.subject.split(':', 1)[-1]} {fate}", cause=cause)


@compares(
    "members.removed",
    also_for=(SOURCE,),
    why="Code that names it raises, and files that hold it no longer load.",
    remedy="Keep the member, deprecated if need be, and never give its number to another.",
)
def removed(change: Change) -> Iterator[Finding]:
    """No member was removed."""
    old, new = tables_of(change)
    for name, value in old.values.items():
        if name not in new.values and not new_name(name, old, new):
            number = "" if value is None else f" = {value}"
            yield _finding(change, name, "removed", f"{name}{number} was removed")


@compares(
    "members.renamed",
    also_for=(SOURCE,),
    why="Code and config files that use the old name stop working.",
    remedy="Keep the old name as an alias of the new one.",
)
def renamed(change: Change) -> Iterator[Finding]:
    """Every member keeps its name."""
    old, new = tables_of(change)
    for name, value in old.values.items():
        if name not in new.values and (successor := new_name(name, old, new)):
            yield _finding(change, name, "renamed", f"{name} = {value} was renamed to {successor}")


@compares(
    "members.renumbered",
    also_for=(SOURCE,),
    why="Checkpoints and compiled extensions store the number, which now silently means a "
    "different member. A moved sentinel such as COUNT is only a warning.",
    remedy="Give the members explicit values, and add new ones only at the end. If the values are "
    "allowed to change, list the members in the subject's `unstable_values`.",
)
def renumbered(change: Change) -> Iterator[Finding]:
    """Every member keeps its value."""
    old, new = tables_of(change)
    unresolved = old.unresolved | new.unresolved
    if unknown := [name for name in old.values if name in unresolved and name in new.values]:
        yield Finding(
            Status.ERROR,
            f"the value is unresolved for {listing(unknown)}. Name the --header or --mirror that "
            "it comes from, or compare the imported modules",
            members=unknown,
        )
    for name, before in old.values.items():
        if name in unresolved:
            continue
        # A member that had no value cannot have been stored by value.
        if before is None or (after := new.values.get(name, before)) == before:
            continue
        message = f"{name} changed from {before} to {'no value' if after is None else after}"
        if is_unstable(name, old, new):
            note = f"{message}, which `unstable_values` allows"
            yield Finding(Status.PASS, note, members=[name], cause=f"unstable:{change.subject}")
            continue
        if is_only_sentinel(name, old, new):
            yield _finding(change, name, "sentinel-moved", f"the sentinel {message}")
            continue
        if successors := new.names_with(before):
            message += f", and a stored {before} now means {successors[0]}"
        yield _finding(change, name, "renumbered", message)


@compares(
    "members.added",
    also_for=(SOURCE,),
    why="Tables and `match` statements in the users' code may need a new entry.",
    remedy="None is needed.",
    severity="warn",
)
def added(change: Change) -> Iterator[Finding]:
    """New members are listed; adding one breaks nothing."""
    old, new = tables_of(change)
    successors = {new_name(name, old, new) for name in old.values if name not in new.values}
    if names := [name for name in new.values if name not in old.values and name not in successors]:
        yield Finding(Status.PASS, f"added {listing(names)}", members=names)


CHECKS = (types, removed, renumbered, renamed, added)
