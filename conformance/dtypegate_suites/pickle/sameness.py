"""Whether what came back is the member that went in."""

from __future__ import annotations

import dataclasses
import functools
import operator
from contextlib import suppress
from typing import Any

from dtypegate.authoring import EnumSubject, Member, integer_of, show

#: `difference` as a statement for repros, on `member` and `back`.
ASSERT_SAME = "assert back is member or (type(back) is type(member) and back == member), back"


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
        return "another member"
    with suppress(Exception):
        if back == member.obj:
            return None
    return "a look-alike that is not equal" if show(back) == show(member.obj) else "another member"


def loop_over(members: list[Member], statement: str, subject: EnumSubject) -> str:
    """Source that runs `statement` for each `member`."""
    if hasattr(subject.obj, "__members__"):
        return f"for member in {subject.expr}.__members__.values():\n    {statement}"
    return f"for member in [{', '.join(each.expr for each in members)}]:\n    {statement}"
