"""Deciding whether a loaded or copied object is the original member."""

from __future__ import annotations

import enum
from contextlib import suppress
from typing import Any

from dtypegate.authoring import EnumSubject, Member, integer_of, show
from dtypegate_suites.enums.aliases import is_separate_alias
from dtypegate_suites.enums.flags import flag_values
from dtypegate_suites.enums.repros import value_source

#: A copy must have each of these that the member has.
_ATTRIBUTES = ("name", "value")
#: The ways in which a copy can differ from the member, keyed by their ids in a cause.
DIFFERENCES = {
    "another-type": "another type",
    "another-member": "another member",
    "lost-name": "a copy that has lost its name",
    "lost-value": "a copy that has lost its value",
    "not-identical": "an equal copy, not the member itself",
    "not-equal": "a look-alike that is not equal",
}


def values_to_store(subject: EnumSubject) -> list[Member]:
    """The members, and for a flag the empty and a combined value, which users store too."""
    return [*subject.members, *flag_values(subject)]


def difference(member: Member, back: Any) -> str | None:
    """How `back` differs from the member, as a key of `DIFFERENCES`. None if it does not."""
    if back is member.obj:
        return None
    if type(back) not in (type(member.obj), _public_type(member.obj)):
        return "another-type"
    if integer_of(back) != member.value:
        return "another-member"
    if lost := [name for name in _attributes(member.obj) if name not in _attributes(back)]:
        return f"lost-{lost[0]}"
    with suppress(Exception):
        if back == member.obj:
            is_copy = _is_singleton(member) and not is_separate_alias(member, back)
            return "not-identical" if is_copy else None
    return "not-equal" if show(back) == show(member.obj) else "another-member"


def assert_same(member: Member, how: str | None) -> str:
    """A statement on `member` and `back` that fails for that `difference`."""
    if _is_singleton(member):
        return "assert back is member, back"
    for name in _ATTRIBUTES:
        if how == f"lost-{name}":
            return f"assert back.{name} is not None"
    if how == "another-member" and member.value is not None:
        same = (value_source(member.obj, each) for each in ("back", "member"))
        return f"assert {' == '.join(same)}, back"
    is_typed = "type(back) is type(member)"
    if _public_type(member.obj) is not type(member.obj):
        is_typed = "isinstance(member, type(back))"
    return f"assert back is member or ({is_typed} and back == member), back"


def _public_type(obj: object) -> type:
    """The object's public class, skipping private subclasses that add nothing public."""
    public = next(
        cls
        for cls in type(obj).__mro__
        if not all(name.startswith("_") for name in (cls.__name__, *vars(cls)))
    )
    package, own = (str(cls.__module__).partition(".")[0] for cls in (public, type(obj)))
    return public if package == own else type(obj)


def _is_singleton(member: Member) -> bool:
    """The standard library's enum members are singletons, and users compare them with `is`."""
    return isinstance(member.obj, enum.Enum)


def _attributes(obj: object) -> list[str]:
    found = []
    for name in _ATTRIBUTES:
        with suppress(Exception):
            if getattr(obj, name) is not None:
                found.append(name)
    return found
