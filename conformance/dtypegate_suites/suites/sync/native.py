"""Checks of declared native functions, called with members and with invalid arguments."""

from __future__ import annotations

from collections.abc import Iterator

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Member,
    Reference,
    Status,
    SubjectInfo,
    UsageError,
    check,
    describe,
    integer_of,
    show,
)
from dtypegate_suites.enums.repros import value_source

_RETURNS = """\
result = {call}
assert not isinstance(result, bool) and {same}, result
"""
_REFUSES = """\
try:
    result = {call}
except SystemError:
    raise
except Exception:
    pass
else:
    raise SystemExit(f"accepted, as {{result!r}}")
"""


def _without_functions(subject: SubjectInfo) -> str | None:
    return None if subject.spec.roundtrip else "it declares no `roundtrip` function"


@check(
    "sync.roundtrip",
    why="Two enums can have the same members while the code that converts between them drops or "
    "changes one, as an outdated lookup table does.",
    remedy="Convert by value in both directions, and size any table from the enum itself.",
    skip_reason=_without_functions,
)
def roundtrip(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A member that goes through a declared native function comes back with the same value."""
    for function in _functions(subject):
        for enum in filter(None, (subject, subject.mirror)):
            for member in enum.distinct:
                if fault := _send(member, enum, function, context, may_refuse=enum is not subject):
                    yield fault


@check(
    "sync.refusal",
    why="A missing setting arrives as `None`, and a misplaced argument often as a bool. A type "
    "caster that accepts them crashes on `None`, and reads a bool as member 0 or 1.",
    remedy="Raise TypeError for None and for bool before the caster tries anything else.",
    skip_reason=_without_functions,
)
def refusal(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A declared native function raises an exception for `None`, `True` and `False`."""
    for function in _functions(subject):
        for argument in (None, True, False):
            doing = f"{function.name}({argument})"
            repro = function.program(_REFUSES.format(call=f"{function.expr}({argument})"))
            cause = f"bad-argument:{function.name}:{type(argument).__name__}"
            if not context.attempt(doing, repro, cause=cause):
                continue
            try:
                fault = f"is accepted, and returns {show(function.obj(argument))}"
            except SystemError as error:  # Python raises this for a broken extension.
                fault = f"raises {describe(error)}"
            except Exception:
                continue
            yield Finding(Status.FAIL, f"{doing} {fault}", repro=repro, cause=cause)


def _functions(subject: EnumSubject) -> tuple[Reference, ...]:
    for function in subject.roundtrip:
        if not callable(function.obj):
            raise UsageError(f"`roundtrip` names {function.name}, which is not a function.")
    return subject.roundtrip


def _send(
    member: Member, enum: EnumSubject, function: Reference, context: Context, *, may_refuse: bool
) -> Finding | None:
    """Send one member through.

    The function may refuse the mirror's members, but not change them.
    """
    doing, call = f"{function.name}({member.expr})", f"{function.expr}({member.expr})"
    if member.value is None:
        same = f"result == {member.expr}"
    else:
        expected = value_source(member.obj, member.expr)
        same = f"getattr(result, 'value', result) == {expected}"
    repro = enum.program(_RETURNS.format(call=call, same=same), uses=[function])
    if not context.attempt(doing, repro, members=[member.name], cause=f"call:{function.name}"):
        return None
    try:
        result = function.obj(member.obj)
    except Exception as error:
        if may_refuse:
            return None
        fault, cause = f"raises {describe(error)}", f"raises:{function.name}:{type(error).__name__}"
    else:
        if _is_same(result, member):
            return None
        fault, cause = f"returns {show(result)}, not {show(member.obj)}", f"changes:{function.name}"
    return Finding(Status.FAIL, f"{doing} {fault}", members=[member.name], repro=repro, cause=cause)


def _is_same(result: object, member: Member) -> bool:
    if member.value is None:
        return result is member.obj or bool(result == member.obj)
    return not isinstance(result, bool) and integer_of(result) == member.value
