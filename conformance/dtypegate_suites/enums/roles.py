"""Telling a package's dtype enums from the other enums that a scan finds."""

from __future__ import annotations

import functools

from dtypegate.authoring import EnumSubject, Status, are_dtypes


def target_of(subject: EnumSubject) -> tuple[str, str]:
    """The module that offers the type, and its name there."""
    module, _, name = (subject.name if subject.discovered else subject.spec.target).partition(":")
    return module, name


@functools.lru_cache(maxsize=1)
def is_dtype(subject: EnumSubject) -> bool:
    return are_dtypes([member.name for member in subject.members])


def is_side_enum(subject: EnumSubject) -> bool:
    """Whether it is not a dtype, and was found in a submodule of the one that was named."""
    is_below = subject.discovered and target_of(subject)[0] != subject.spec.target
    return is_below and not is_dtype(subject)


def status_of_refusal(subject: EnumSubject, error: Exception) -> Status:
    """The status if hashing or pickling raises. An internal enum need not support either."""
    is_optional = subject.is_internal and type(error) is TypeError and not is_dtype(subject)
    return Status.WARN if is_optional else Status.FAIL
