"""Deciding which members may be equal although they are separate objects."""

from __future__ import annotations

import enum

from dtypegate.authoring import EnumSubject, Member, are_different_dtypes
from dtypegate_suites.enums.roles import is_dtype


def may_be_equal(subject: EnumSubject, a: Member, b: Member) -> bool:
    """Whether two members may be equal.

    Those declared in `values` may. So may two names of one dtype, such as `half` and `float16`.
    """
    if a.name in subject.spec.values or b.name in subject.spec.values:
        return True
    if subject.family != "instances" or a.value is not None or b.value is not None:
        return False
    names = (each.name.removesuffix("()") for each in (a, b))
    return is_dtype(subject) and not are_different_dtypes(*names)


def is_separate_alias(member: Member, other: object) -> bool:
    """nanobind makes each name of a value an object of its own, and lookup gives the first."""
    if not isinstance(member.obj, enum.Enum) or type(other) is not type(member.obj):
        return False
    values = [each._value_ for each in type(member.obj).__members__.values() if each is not other]
    is_listed = len(values) < len(type(member.obj).__members__)
    value = member.obj._value_
    # If all names have the same value, they are not aliases: the values were lost.
    return is_listed and vars(other)["_value_"] == value and any(each != value for each in values)
