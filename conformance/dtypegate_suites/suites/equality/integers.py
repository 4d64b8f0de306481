"""Converting a member to an integer, as a call into C does."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import suppress

from dtypegate.authoring import Context, EnumSubject, Finding, Member, Status, check
from dtypegate_suites.enums.repros import loop_over, program

_CONVERSIONS = {"int": (int, "__int__"), "operator.index": (operator.index, "__index__")}
_CONVERT_ALL = """\
for convert in (int, operator.index):
        with contextlib.suppress(Exception):
            convert(member)"""


def _integers(member: Member) -> dict[str, int]:
    """What each conversion gives, if the type defines it and it does not raise."""
    found = {}
    for name, (convert, method) in _CONVERSIONS.items():
        with suppress(Exception):
            if hasattr(type(member.obj), method):
                found[name] = convert(member.obj)
    return found


@check(
    "equality.integer",
    why="Native code gets the converted number, while checkpoints and `T(value)` use the value.",
    remedy="Return the value from `__int__` and `__index__`. Give any other number, such as a "
    "width, a property of its own.",
)
def integer(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """`int(member)` and `operator.index(member)` give the member's value.

    It is only a warning if the member is not an `int`, has only `__int__`, and no mirror or header
    is declared.
    """
    repro = program(subject, loop_over(subject, _CONVERT_ALL), "contextlib, operator")
    if not context.attempt("converting members to integers", repro, cause="convert-members"):
        return
    converted = {each: _integers(each) for each in subject.distinct if each.value is not None}
    if not any(converted.values()):
        yield Finding(Status.SKIP, "the members do not convert to integers")
    is_synced = bool(subject.spec.mirror or subject.spec.header)
    for member, integers in converted.items():
        if wrong := [name for name, number in integers.items() if number != member.value]:
            # Python calls `__index__` unasked, but `__int__` alone may be meant as another number.
            is_harmful = is_synced or "operator.index" in integers
            call = f"{wrong[0]}({member.expr})"
            yield Finding(
                Status.FAIL if is_harmful else Status.WARN,
                f"{call} is {integers[wrong[0]]}, but its value is {member.value}",
                members=[member.name],
                cause="converts-to-another-number",
                repro=program(subject, f"assert {call} == {member.value}", "operator"),
            )


CHECKS = (integer,)
