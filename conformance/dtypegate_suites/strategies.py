"""Hypothesis strategies for your own properties. They load their types in your process."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Any

from hypothesis import strategies as st

from dtypegate.authoring import EnumSubject, SubjectSpec, UsageError, pair_names, subjects_of
from dtypegate_suites.suites.equality import foreign

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.strategies import hard_tensors

__all__ = ["equal_pairs", "foreign_operands", "hard_tensors", "members"]


def members(enum: type | str) -> st.SearchStrategy[Any]:
    """Any member of a type, or of a target such as `"torch:dtype"`."""
    return st.sampled_from(list(_members_of(enum).values()))


def equal_pairs(
    enum: type | str, mirror: type | str, *, strip_prefix: str | Iterable[str] = ()
) -> st.SearchStrategy[tuple[Any, Any]]:
    """A member and the mirror's member of the same name, which should be equal.

    They pair by name, never by value or `==`, so a broken comparison cannot hide a pair.
    """
    ours, theirs = _members_of(enum), _members_of(mirror)
    prefixes = (strip_prefix,) if isinstance(strip_prefix, str) else tuple(strip_prefix)
    names = pair_names(list(ours), list(theirs), SubjectSpec(target="", strip_prefix=prefixes))
    if not names:
        raise UsageError(f"{enum} and {mirror} share no member's name. Try `strip_prefix`.")
    return st.sampled_from([(ours[name], theirs[other]) for name, other in names.items()])


def foreign_operands() -> st.SearchStrategy[object]:
    """Things to compare a member with: `None`, numbers, text, containers and other enums."""
    return foreign.foreign_operands() | st.integers(-1, 64).flatmap(_other_enum_members)


def _other_enum_members(value: int) -> st.SearchStrategy[object]:
    types: list[Any] = [Enum, IntEnum]
    return st.sampled_from(types).map(lambda base: base("Stranger", {"X": value}).X)


def _members_of(enum: type | str) -> dict[str, Any]:
    if listed := getattr(enum, "__members__", None):
        return dict(listed)
    if isinstance(enum, type):
        enum = f"{enum.__module__}:{enum.__qualname__}"
    if not isinstance(enum, str) or ":" not in enum:
        raise UsageError(f"{enum!r} is not one enum. Give the type, or its name as pkg.mod:Name.")
    (subject,) = subjects_of(SubjectSpec(target=enum).to_json()).values()
    if not isinstance(subject, EnumSubject):
        raise UsageError(f"{enum} is not an enum-like type.")
    return {member.name: member.obj for member in subject.members}


def __getattr__(name: str) -> Any:
    # Only this strategy needs torch.
    if name != "hard_tensors":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dtypegate_suites.quantizers.strategies import hard_tensors

    return hard_tensors
