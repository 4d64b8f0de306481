"""Changes in what everyday expressions give, for the members that both versions have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dtypegate.authoring import Change, Check, Comparison, Finding, Status
from dtypegate_suites.enums.member_table import MEMBERS, MemberTable, is_only_sentinel
from dtypegate_suites.suites.members.traits import (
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


@dataclass(frozen=True)
class _Difference:
    trait: str
    #: The trait's expression, written out for this type and member.
    example: str
    #: None for a trait of the type as a whole.
    member: str | None
    before: str
    after: str
    #: It follows from which of a member's names is the main one.
    is_of_alias: bool = False

    @property
    def is_gain(self) -> bool:
        now_holds = (self.before, self.after) == ("False", "True") and self.trait != "bool(m)"
        now_found = self.after == ITSELF or (self.after == EQUAL and self.before != ITSELF)
        return self.before.startswith(RAISES) or now_holds or now_found

    def finding(self, status: Status) -> Finding:
        if self.is_of_alias:
            verb, detail = "now gives an alias", ""
        elif self.after.startswith(RAISES):
            verb, detail = "now raises", f" {self.after.removeprefix(RAISES)}"
        else:
            verb, detail = "changed", f" from {self.before} to {self.after}"
        return Finding(
            status,
            f"{_MEANINGS.get(self.trait, '{}').format(f'`{self.example}`')} {verb}{detail}",
            members=[self.member] if self.member else [],
            sides={"old": self.before, "new": self.after} if self.is_of_alias else {},
            cause=f"{self.trait} {verb}",
        )


def _differences(change: Change, traits: tuple[str, ...]) -> Iterator[_Difference]:
    old, new = MemberTable.of(change.old), MemberTable.of(change.new)
    before, after = change.old[BEHAVIOUR.name], change.new[BEHAVIOUR.name]
    # What follows from a new number is the renumbering's fault, and is reported as that.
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
    if now.startswith("its alias"):
        return True
    for name in sorted(names, key=len, reverse=True) if len(names) > 1 else ():
        was, now = was.replace(name, "\0"), now.replace(name, "\0")
    return was == now


def _losses(change: Change, traits: tuple[str, ...]) -> Iterator[_Difference]:
    return (d for d in _differences(change, traits) if not d.is_gain and not d.is_of_alias)


def _lookup(change: Change) -> Iterator[Finding]:
    for each in _losses(change, _LOOKUPS):
        yield each.finding(Status.WARN if each.after == EQUAL else Status.FAIL)


def _integer(change: Change) -> Iterator[Finding]:
    losses = list(_losses(change, _INTEGER))
    # What a member can no longer do because it is no `int` is part of that one change.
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


def _behaviour(change: Change) -> Iterator[Finding]:
    return (each.finding(Status.FAIL) for each in _losses(change, _OTHERS))


def _text(change: Change) -> Iterator[Finding]:
    seen = set()
    for each in _losses(change, _TEXTS):
        # A format string usually follows `str`, and that is one change.
        if (key := (each.member, each.before, each.after)) not in seen:
            seen.add(key)
            yield each.finding(Status.FAIL if each.after.startswith(RAISES) else Status.WARN)


def _base(change: Change) -> Iterator[Finding]:
    before, after = (side[BEHAVIOUR.name]["bases"] for side in (change.old, change.new))
    if lost := [name for name in before if name not in after]:
        yield Finding(
            Status.WARN,
            f"its base class changed: members are no longer instances of {' or '.join(lost)}",
            sides={"old": ", ".join(before), "new": ", ".join(after) or "no standard enum class"},
        )
    elif gained := [name for name in after if name not in before]:
        yield Finding(Status.PASS, f"its base class changed: it gained {', '.join(gained)}")


def _aliases(change: Change) -> Iterator[Finding]:
    old, new = MemberTable.of(change.old), MemberTable.of(change.new)
    for name in old.values:
        if name not in new.values or is_only_sentinel(name, old, new):
            continue
        twins = (each for each in old.names_like(name) if each in new.values)
        first = next(each for each in twins if not is_only_sentinel(each, old, new))
        if new.names_like(name) is not new.names_like(first):
            yield Finding(
                Status.FAIL,
                f"{name} is no longer an alias of {first}",
                members=[name],
                cause="an alias became a member of its own",
            )
    for each in _differences(change, ("T(value)", "m.name")):
        if each.is_of_alias and not each.is_gain:
            yield each.finding(Status.FAIL if each.before == ITSELF else Status.WARN)


def _check(id: str, compare: Any, **fields: Any) -> Check:
    comparison = Comparison(recordings=(MEMBERS, BEHAVIOUR), compare=compare)
    return Check(id=f"members.{id}", comparison=comparison, **fields)


CHECKS = (
    _check(
        "aliases",
        _aliases,
        law="Aliases stay aliases, and lookup by value still gives the main name.",
        why="`T(28) is T.E4M3` turns false, and logs and saved names change, though every "
        "number is the same.",
        remedy="Make an alias the very same object as the member that was defined first.",
    ),
    _check(
        "lookup",
        _lookup,
        law="Members can still be found by name, by value and by iteration.",
        why="Config loaders find members with `T[name]`, and checkpoints with `T(value)`.",
        remedy="Give the metaclass `__getitem__`, `__call__` and `__iter__` as `enum` has them.",
    ),
    _check(
        "integer",
        _integer,
        law="Members that could be used as integers still can.",
        why="Callers index with them, order them and pass them to C. `m == 3` turns false with "
        "no error.",
        remedy="Keep deriving from `int`, as `IntEnum` does.",
    ),
    _check(
        "behaviour",
        _behaviour,
        law="A member's truth, `name`, `value` and hashability stay as they were.",
        why="`if dtype:` takes the other branch for the member numbered 0, with no error.",
        remedy="Define `__bool__`, `name`, `value` and `__hash__` as the old type had them.",
    ),
    _check(
        "text",
        _text,
        law="`str`, `repr` and format strings give the same text.",
        why="That text ends up in file names, cache keys, command lines and doctests.",
        remedy="Define `__str__`, `__format__` and `__repr__` to give the old text.",
        severity="warn",
    ),
    _check(
        "base",
        _base,
        law="Members keep their standard base classes.",
        why="Serializers, argument parsers and compilers choose their path with "
        "`isinstance(m, enum.Enum)`.",
        remedy="Keep the base class, or offer a plain twin: `dtypegate mirror TARGET` prints one.",
        severity="warn",
    ),
)
