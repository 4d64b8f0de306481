"""The operations that any enum has. One that raises on both sides is reported as skipped."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from dtypegate.authoring import Context, EnumSubject, Member, Operation
from dtypegate_suites.suites.overhead.programs import measures

_TABLE_SIZE = 8
_INHERIT = "Inherit the method from `int`: one written in Python costs a frame on every use."
_measures = functools.partial(measures, shared=True)


def _sample(subject: EnumSubject) -> list[Member]:
    """The first few members. One that is zero goes last, as it often takes a path of its own."""
    return sorted(subject.distinct[:_TABLE_SIZE], key=lambda member: member.value == 0)


def _on_member(
    subject: EnumSubject, name: str, statement: str, setup: str = "", imports: str = ""
) -> Operation:
    body = f"member = {_sample(subject)[0].expr}\n{setup}"
    return Operation(name, statement, subject.program(body, imports=imports))


@_measures(
    "member_access",
    "Reading a member from its type",
    why="Code that dispatches on a dtype names a member in every branch.",
    remedy="Keep members as plain class attributes, behind no `__getattr__` or descriptor.",
)
def member_access(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    yield _on_member(subject, "member_access", _sample(subject)[0].expr)


@_measures(
    "eq",
    "Comparing two members with `==`",
    why="A chain of dtype tests runs several comparisons in every call.",
    remedy=_INHERIT,
)
def eq(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    yield _on_member(subject, "eq", "member == other", f"other = {_sample(subject)[-1].expr}")


@_measures(
    "hash",
    "Hashing a member",
    why="Every cache that is keyed on a dtype hashes it in every call.",
    remedy=_INHERIT,
)
def hashing(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    yield _on_member(subject, "hash", "hash(member)")


@_measures(
    "dict_lookup",
    "Looking a member up in a dict",
    why="Tables from a dtype to a size, a kernel or another dtype are read in every call.",
    remedy="Inherit `__hash__` and `__eq__` from `int`, and give each member a hash of its own.",
)
def dict_lookup(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    keys = ", ".join(member.expr for member in _sample(subject))
    yield _on_member(subject, "dict_lookup", "table[member]", f"table = dict.fromkeys([{keys}])")


@_measures(
    "int",
    "Converting a member with `int()`",
    why="This is how a dtype is passed to native code that takes a plain integer.",
    remedy=_INHERIT,
)
def to_int(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    yield _on_member(subject, "int", "int(member)")


@_measures(
    "value",
    "Reading a member's `.value`",
    why="Bindings read it for every dtype argument.",
    remedy="Store it as an attribute of the member; a property costs a frame on every read.",
)
def value(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    yield _on_member(subject, "value", "member.value")


@_measures(
    "lookup_by_value",
    "Finding a member by its value",
    why="Every dtype that native code returns as an integer goes through this lookup.",
    remedy="Try a dict from value to member before anything else in the metaclass's `__call__`.",
)
def lookup_by_value(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    if subject.family in ("constants", "protobuf"):  # their members are the values
        return
    setup = f"value = getattr(member, 'value', {_sample(subject)[0].value!r})"
    yield _on_member(subject, "lookup_by_value", f"{subject.expr}(value)", setup)


@_measures(
    "pickle",
    "Pickling a member and loading it",
    why="Data loaders and distributed jobs send dtypes between processes with every batch.",
    remedy="Reduce a member to its type and its name or value, and nothing more.",
)
def pickling(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    yield _on_member(subject, "pickle", "pickle.loads(pickle.dumps(member))", imports="pickle")


@_measures(
    "native_call",
    "Passing a member into a `roundtrip` function and out again",
    why="Every native call that takes or returns a dtype pays for the conversion.",
    remedy="Make the binding's type caster read the integer directly, and return members from a "
    "table.",
    shared=False,
)
def native_call(subject: EnumSubject, context: Context) -> Iterator[Operation]:
    for function in subject.roundtrip:
        body = f"member = {_sample(subject)[0].expr}\nfunction = {function.expr}"
        setup = subject.program(body, uses=[function])
        yield Operation(f"native_call({function.name})", "function(member)", setup)


CHECKS = (
    member_access,
    eq,
    hashing,
    dict_lookup,
    to_int,
    value,
    lookup_by_value,
    pickling,
    native_call,
)
