"""The values of a flag type that are not among its members."""

from __future__ import annotations

import functools
import operator
from contextlib import suppress
from typing import Any

from dtypegate.authoring import EnumSubject, Member, integer_of


def flag_values(subject: EnumSubject) -> list[Member]:
    """A combination of flags, and the empty flag. None if the type is not a flag."""
    values = []
    if subject.family == "flag":
        some = subject.distinct[:3]
        with suppress(Exception):
            combined = functools.reduce(operator.or_, (member.obj for member in some))
            name, expr = (" | ".join(getattr(m, key) for m in some) for key in ("name", "expr"))
            values.append(_as_member(name, combined, f"({expr})"))
            values.append(_as_member("0", subject.obj(0), f"{subject.expr}(0)"))
    return values


def _as_member(name: str, obj: Any, expr: str) -> Member:
    identity = "value", obj._value_
    return Member(name=name, obj=obj, expr=expr, value=integer_of(obj), identity=identity)
