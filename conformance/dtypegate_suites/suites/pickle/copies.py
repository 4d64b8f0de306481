"""Whether what came back is the member that went in."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
from contextlib import suppress
from typing import Any

from dtypegate.authoring import EnumSubject, Member, integer_of, show
from dtypegate_suites.enums.repros import value_source

#: What a member is asked about itself, so a copy must be able to answer too.
_FACTS = ("name", "value")
_ANOTHER = "another member"
_HAS_LOST = "a copy that has lost its"
_ASSERT_EQUAL = "assert back is member or (type(back) is type(member) and back == member), back"


def values_to_store(subject: EnumSubject) -> list[Member]:
    """The members, and for a flag the empty and a combined value, which users store too."""
    members = list(subject.members)
    if subject.family == "flag":
        some = subject.distinct[:3]
        with suppress(Exception):
            combined = functools.reduce(operator.or_, (member.obj for member in some))
            name, expr = (" | ".join(getattr(m, key) for m in some) for key in ("name", "expr"))
            members.append(_derived(some[0], name, combined, f"({expr})"))
            members.append(_derived(some[0], "0", subject.obj(0), f"{subject.expr}(0)"))
    return members


def _derived(like: Member, name: str, obj: object, expr: str) -> Member:
    return dataclasses.replace(like, name=name, obj=obj, expr=expr, value=integer_of(obj))


def difference(member: Member, back: Any) -> str | None:
    """How `back` is not the member, as the end of a sentence; None if it is."""
    if back is member.obj:
        return None
    if type(back) is not type(member.obj):
        return "another type"
    if integer_of(back) != member.value:
        return _ANOTHER
    if lost := [fact for fact in _facts(member.obj) if fact not in _facts(back)]:
        return f"{_HAS_LOST} {lost[0]}"
    with suppress(Exception):
        if back == member.obj:
            return "a copy that `is` tells from the member" if _is_singleton(member) else None
    return "a look-alike that is not equal" if show(back) == show(member.obj) else _ANOTHER


def assert_same(member: Member, problem: str) -> str:
    """A statement on `member` and `back` that fails for a problem which ends in a `difference`."""
    if _is_singleton(member):
        return "assert back is member, back"
    for fact in _FACTS:
        if problem.endswith(f"{_HAS_LOST} {fact}"):
            return f"assert back.{fact} is not None"
    if problem.endswith(_ANOTHER) and member.value is not None:
        same = (value_source(member.obj, name) for name in ("back", "member"))
        return f"assert {' == '.join(same)}, back"
    return _ASSERT_EQUAL


def _is_singleton(member: Member) -> bool:
    """The standard library promises this, and its users compare with `is`."""
    return isinstance(member.obj, enum.Enum)


def _facts(obj: object) -> list[str]:
    found = []
    for fact in _FACTS:
        with suppress(Exception):
            if getattr(obj, fact) is not None:
                found.append(fact)
    return found
