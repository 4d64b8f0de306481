"""The enums that `dtypegate mirror` copies or registers, as plain data."""

from __future__ import annotations

import dataclasses
import enum
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dtypegate.model.subjects import EnumSubject
from dtypegate.model.target import last_name
from dtypegate.worker.subjects.loaded import subjects_of


@dataclass(frozen=True)
class Original:
    #: The type's own name, without its module or scopes.
    name: str
    #: None for a member that is no integer.
    members: dict[str, int | None]
    #: Empty for an enum of a header.
    target: str = ""
    is_standard: bool = False
    #: Whether it has all that Numba asks of an enum.
    can_register: bool = False


def describe_originals(spec: dict[str, Any]) -> list[dict[str, Any]]:
    enums = [each for each in subjects_of(spec).values() if isinstance(each, EnumSubject)]
    return [dataclasses.asdict(_original(each)) for each in enums]


def _original(subject: EnumSubject) -> Original:
    name = last_name(subject.name)
    return Original(
        name=(name.rstrip("*_") or "DType") if subject.family == "constants" else name,
        members={member.name: member.value for member in subject.members},
        target=subject.name,
        is_standard=isinstance(subject.obj, enum.EnumMeta),
        can_register=_can_register(subject),
    )


def _can_register(subject: EnumSubject) -> bool:
    """Numba reads `__members__`, a member's attribute and `value`, and calls the class with one."""
    with suppress(Exception):
        return isinstance(subject.obj, type) and all(
            member.name in subject.obj.__members__  # type: ignore[attr-defined]
            and isinstance(getattr(subject.obj, member.name).value, int)
            and subject.obj(member.value).value == member.value
            for member in subject.members
        )
    return False
