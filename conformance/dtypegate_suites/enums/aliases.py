"""Telling which members may rightly be equal, though they are separate objects."""

from __future__ import annotations

import functools

from dtypegate.authoring import EnumSubject, Member, are_different_dtypes, are_dtypes


def may_be_equal(subject: EnumSubject, a: Member, b: Member) -> bool:
    """Values may. So may `half` and `float16`, or a native `INT32` and `I32LE`."""
    if a.name in subject.spec.values or b.name in subject.spec.values:
        return True
    if subject.family != "instances" or a.value is not None or b.value is not None:
        return False
    names = (each.name.removesuffix("()") for each in (a, b))
    return _has_dtype_names(subject) and not are_different_dtypes(*names)


@functools.lru_cache(maxsize=1)
def _has_dtype_names(subject: EnumSubject) -> bool:
    return are_dtypes([member.name for member in subject.members])
