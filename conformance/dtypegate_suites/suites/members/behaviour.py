"""Changes in the results of common expressions, for the members that both versions have."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dtypegate.authoring import Change, Finding, Status
from dtypegate_suites.enums.member_table import (
    MEMBERS,
    MemberTable,
    is_only_sentinel,
    is_unstable,
    tables_of,
)
from dtypegate_suites.suites.members.record import compares
from dtypegate_suites.suites.members.traits import (
    ALIAS,
    BEHAVIOUR,
    EQUAL,
    ITSELF,
    RAISES,
    TYPE_TRAITS,
    expand,
)

_LOOKUPS = ("T.NAME", 'T["NAME"]', "T(value)", "list(T)", "T.__members__")
_TEXTS = ("str(m)", 'f"{m}"', "repr(m)")
_IS_INT = "isinstance(m, int)"
_INTEGER = (_IS_INT, "int(m)", "operator.index(m)", "m == value", "m <= m", "m | m")
_OTHERS = ("bool(m)", "m.name", "m.value", "isinstance(m, str)", "m in {m}")
_MEANINGS = {
    'T["NAME"]': "lookup by name, {},",
    "T(value)": "lookup by value, {},",
    "bool(m)": "the truth of a member, {},",
}
_VARIABLE = re.compile(r"\b(T|NAME|m|(?<!\.)value)\b")


_check = functools.partial(compares, recordings=(MEMBERS, BEHAVIOUR))


@dataclass(frozen=True)
class _Difference:
    trait: str
    #: The trait's expression, written out for this type and member.
    example: str
    #: None for a trait of the type as a whole.
    member: str | None
    before: str
    after: str
    #: The difference is only in which of a member's names is the main one.
    is_of_alias: bool = False

    @property
    def is_gain(self) -> bool:
        now_holds = (self.before, self.after) == ("False", "True") and self.trait != "bool(m)"
        now_found = self.after == ITSELF or (self.after == EQUAL and self.before != ITSELF)
        return self.before.startswith(RAISES) or now_holds or now_found

    def finding(self, status: Status) -> Finding:
        if self.is_of_alias:
            cause, what = "now-alias", "now gives an alias"
        elif self.after.startswith(RAISES):
            cause, what = "now-raises", f"now raises {self.after.removeprefix(RAISES)}"
        else:
            cause, what = "changed", f"changed from {self.before} to {self.after}"
        return Finding(
            status,
            f"{_MEANINGS.get(self.trait, '{}').format(f'`{self.example}`')} {what}",
            members=[self.member] if self.member else [],
            sides={"old": self.before, "new": self.after} if self.is_of_alias else {},
            cause=f"{cause}:{self.trait}",
        )


def _differences(change: Change, traits: tuple[str, ...]) -> Iterator[_Difference]:
    old, new = tables_of(change)
    before, after = change.old[BEHAVIOUR.name], change.new[BEHAVIOUR.name]
    # Leave out renumbered members: `members.renumbered` reports those.
    kept = [
        name
        for name, value in old.values.items()
        if name in new.values and value in (None, new.values[name])
        if not is_only_sentinel(name, old, new)
    ]
    for trait in (t for t in traits if t in before["usually"] and t in after["usually"]):
        for name in [None] if trait in TYPE_TRAITS else kept:
            was, now = _outcome(before, old, trait, name), _outcome(after, new, trait, name)
            if was != now and not (was.startswith(RAISES) and now.startswith(RAISES)):
                names = {*old.names_like(name), *new.names_like(name)} if name else set()
                example = _example(trait, change.subject, name, old)
                yield _Difference(trait, example, name, was, now, _swaps_names(was, now, names))


def _example(trait: str, subject: str, name: str | None, table: MemberTable) -> str:
    cls = subject.rpartition(":")[2]
    words = {"T": cls, "NAME": name, "m": f"{cls}.{name}", "value": table.values.get(name or "")}
    return _VARIABLE.sub(lambda found: str(words[found[1]]), trait)


def _outcome(record: Any, table: MemberTable, trait: str, name: str | None) -> str:
    form = record["except"].get(trait, {}).get(name, record["usually"][trait])
    return expand(form, name, table.values[name]) if name else str(form)


def _swaps_names(was: str, now: str, names: set[str]) -> bool:
    """Whether the outcomes differ only in which of a member's names they show."""
    if now.startswith(ALIAS):
        return True
    for name in sorted(names, key=len, reverse=True) if len(names) > 1 else ():
        was, now = was.replace(name, "\0"), now.replace(name, "\0")
    return was == now


def _losses(change: Change, traits: tuple[str, ...]) -> Iterator[_Difference]:
    return (d for d in _differences(change, traits) if not d.is_gain and not d.is_of_alias)


@_check(
    "members.lookup",
    why="Config loaders find members with `T[name]`, and checkpoints with `T(value)`.",
    remedy="Give the metaclass `__getitem__`, `__call__` and `__iter__` as `enum` has them.",
)
def lookup(change: Change) -> Iterator[Finding]:
    """Members can still be found by name, by value and by iteration."""
    for each in _losses(change, _LOOKUPS):
        yield each.finding(Status.WARN if each.after == EQUAL else Status.FAIL)


@_check(
    "members.integer",
    why="Callers index with them, order them and pass them to C. `m == 3` turns false with "
    "no error.",
    remedy="Keep deriving from `int`, as `IntEnum` does.",
)
def integer(change: Change) -> Iterator[Finding]:
    """Members that could be used as integers still can."""
    losses = list(_losses(change, _INTEGER))
    # If a member is no longer an `int`, report the operations that it lost as part of that change.
    no_longer_int = {each.member for each in losses if each.trait == _IS_INT}
    effects = dict.fromkeys(
        f"`{each.trait}`"
        for each in losses
        if each.member in no_longer_int and each.trait != _IS_INT
    )
    for each in losses:
        if each.trait == _IS_INT and effects:
            yield replace(each.finding(Status.FAIL), sides={"also lost": ", ".join(effects)})
        elif each.trait == _IS_INT or each.member not in no_longer_int:
            yield each.finding(Status.FAIL)


@_check(
    "members.behaviour",
    why="`if dtype:` takes the other branch for the member numbered 0, with no error.",
    remedy="Define `__bool__`, `name`, `value` and `__hash__` as the old type had them.",
)
def behaviour(change: Change) -> Iterator[Finding]:
    """A member's truth, `name`, `value` and hashability stay as they were."""
    return (each.finding(Status.FAIL) for each in _losses(change, _OTHERS))


@_check(
    "members.text",
    why="That text ends up in file names, cache keys, command lines and doctests.",
    remedy="Define `__str__`, `__format__` and `__repr__` to give the old text.",
    severity="warn",
)
def text(change: Change) -> Iterator[Finding]:
    """`str`, `repr` and format strings give the same text."""
    seen = set()
    for each in _losses(change, _TEXTS):
        # A format string usually follows `str`, and that is one change.
        if (key := (each.member, each.before, each.after)) not in seen:
            seen.add(key)
            yield each.finding(Status.FAIL if each.after.startswith(RAISES) else Status.WARN)


@_check(
    "members.base",
    why="Serializers, argument parsers and compilers choose their path with "
    "`isinstance(m, enum.Enum)`.",
    remedy="Keep the base class, or offer a plain twin: `dtypegate mirror TARGET` prints one.",
    severity="warn",
)
def base(change: Change) -> Iterator[Finding]:
    """Members keep their standard base classes."""
    before, after = (each[BEHAVIOUR.name]["bases"] for each in (change.old, change.new))
    if lost := [name for name in before if name not in after]:
        yield Finding(
            Status.WARN,
            f"its base class changed: members are no longer instances of {' or '.join(lost)}",
            cause=f"lost-base:{', '.join(lost)}",
            sides={"old": ", ".join(before), "new": ", ".join(after) or "no standard enum class"},
        )
    elif gained := [name for name in after if name not in before]:
        yield Finding(Status.PASS, f"its base class changed: it gained {', '.join(gained)}")


@_check(
    "members.aliases",
    why="`T(28) is T.E4M3` turns false, and logs and saved names change, though every "
    "number is the same.",
    remedy="Make an alias the very same object as the member that was defined first.",
)
def aliases(change: Change) -> Iterator[Finding]:
    """Aliases stay aliases, and lookup by value still gives the main name."""
    old, new = tables_of(change)

    def is_promised(name: str) -> bool:
        may_move = is_only_sentinel(name, old, new) or is_unstable(name, old, new)
        return name in new.values and not may_move

    for name in old.values:
        if not is_promised(name):
            continue
        first = next(filter(is_promised, old.names_like(name)))
        if new.names_like(name) is not new.names_like(first):
            yield Finding(
                Status.FAIL,
                f"{name} is no longer an alias of {first}",
                members=[name],
                cause="alias-split",
            )
    for each in _differences(change, ("T(value)", "m.name")):
        if each.is_of_alias and not each.is_gain:
            yield each.finding(Status.FAIL if each.before == ITSELF else Status.WARN)


CHECKS = (aliases, lookup, integer, behaviour, text, base)
