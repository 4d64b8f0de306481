"""Remedies for a type that does not pickle. Each is tested on the type before it is offered."""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable, Sequence
from typing import Any

from dtypegate.authoring import EnumSubject, Member
from dtypegate_suites.enums.forks import status_in_fork
from dtypegate_suites.enums.roles import target_of
from dtypegate_suites.suites.pickle.copies import difference

_TRIED = "This was tried on these members, and works."
_REDUCE = "Give the type a `__reduce_ex__` that returns `{}` at every protocol."
_ARGUMENTS = ("int(self)", "self.value", "str(self)", "self.name")
_RENAME = "Set the type's `__module__` and `__qualname__` to the names under which it is imported."
_BY_NAME = (
    "Pickle each member by name: `__reduce_ex__` returns `(find, (name,))`, where `find` is a "
    "module-level function that gives the member of that name."
)

Trip = Callable[[object], object]
# What `_find` looks in. Only a fork fills it.
_by_name: dict[str, object] = {}


def tried_remedy(subject: EnumSubject, members: Sequence[Member], trip: Trip) -> str:
    """The simplest change after which all the members survive the trip. Empty if none does."""
    classes = list({type(member.obj): None for member in members})
    if any(issubclass(cls, type) for cls in classes):
        return ""

    def works(*changes: Callable[[], object]) -> bool:
        def attempt() -> bool:
            for change in changes:
                change()
            return not any(difference(member, trip(member.obj)) for member in members)

        return status_in_fork(attempt) == 0

    rename = functools.partial(_rename, subject)
    if works(rename):
        return f"{_RENAME} {_TRIED}"
    for source in (f"(type(self), ({argument},))" for argument in _ARGUMENTS):
        reduce = functools.partial(_install, classes, eval(f"lambda self: {source}"))
        if works(reduce):
            return f"{_REDUCE.format(source)} {_TRIED}"
        if works(rename, reduce):
            return f"{_REDUCE.format(source)} {_RENAME} {_TRIED}"
    names = {id(member.obj): member.name for member in members}
    # A member that a factory call creates has no name to be pickled by.
    if not any(member.make for member in members) and works(
        lambda: _by_name.update({member.name: member.obj for member in members}),
        lambda: _install(classes, lambda self: (_find, (names[id(self)],))),
    ):
        return f"{_BY_NAME} {_TRIED}"
    return ""


def _install(classes: Sequence[type], reducer: Callable[[Any], Any]) -> None:
    """Through `copyreg`, since a native class may refuse a new method."""
    for cls in classes:
        copyreg.pickle(cls, reducer)


def _rename(subject: EnumSubject) -> None:
    if not isinstance(subject.obj, type):
        raise TypeError("only a class can be renamed")
    subject.obj.__module__, subject.obj.__qualname__ = target_of(subject)


def _find(name: str) -> object:
    return _by_name[name]
