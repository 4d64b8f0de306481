"""The `numba` suite: members inside `numba.njit`, really compiled and compared with Python."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from dtypegate.authoring import (
    Check,
    Context,
    EnumSubject,
    Member,
    Status,
    Suite,
    UsageError,
    clip,
    describe,
    show,
)
from dtypegate_suites.enums.probing import (
    NotApplicable,
    ProbeFailure,
    Snippet,
    execute,
    run_snippets,
)
from dtypegate_suites.enums.repros import listed
from dtypegate_suites.enums.sampling import spread

_MOST_IN_A_REPRO = 256
_EXACT_IN_ANY_NUMBER_TYPE = 2**53

_FOLDERS = re.compile(r"(?<=')/[^']*/")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")

_COMPARE = """
compiled = numba.njit(f)
for d in [{order}]:
    got, expected = call(compiled, d), call(f, d)
    assert got == expected, (d, got, expected)
"""


def _function(label: str, result: str, setup: str = "", **fields: Any) -> Snippet:
    """A thorough snippet takes the member as `d`; any other names one in its text."""
    d = "d" if fields.get("thorough") else ""
    source = f"{setup}def f({d}):\n    return {result}\n\ndef call(f, d):\n    return f({d})\n"
    return Snippet(label, source, **fields)


def _probe(subject: EnumSubject, snippet: Snippet, context: Context) -> ProbeFailure | None:
    import numba

    members = _members_for(subject, snippet)  # one compilation serves them all
    label, source = snippet.written_for(subject, members)

    def repro(sent: Sequence[Member]) -> str:
        return subject.program(source + _COMPARE.format(order=listed(sent)), imports="numba")

    in_general = repro(spread(members, _MOST_IN_A_REPRO))
    if not context.attempt(f"compiling `{label}`", in_general, cause="compiling"):
        return None
    try:
        names = execute(subject.program(source))
        expected = [names["call"](names["f"], member.obj) for member in members]
    except Exception as error:
        raise NotApplicable(f"`{label}` raises even in Python: {describe(error)}") from None

    compiled = numba.njit(names["f"])
    if compiled is names["f"]:
        raise UsageError(
            "numba.njit compiles nothing here, so nothing is checked. Look for what sets "
            "`numba.config.DISABLE_JIT`, such as a .numba_config.yaml."
        )
    for member, wanted in zip(members, expected, strict=True):
        try:
            got = names["call"](compiled, member.obj)
        except Exception as error:
            # An unknown type raises a different error in each form, but is one fault.
            is_known = _is_known_to_numba(type(member.obj))
            why = _reason(error) if is_known else "Numba does not know the type as an enum"
            return ProbeFailure(
                Status.FAIL,
                f"`{label}` does not compile under numba.njit: {why}",
                cause="does-not-compile",
                repro=repro([member]),
                sides={} if is_known else {"Numba": _reason(error)},
            )
        if not got == wanted:  # noqa: SIM201 - a broken `!=` is for the equality suite
            return ProbeFailure(
                Status.FAIL,
                f"under numba.njit, `{label}` gives a wrong result for {member.expr}",
                cause="wrong-result",
                repro=repro([member]),
                members=[member.name],
                sides={"Python": show(wanted), "Numba": show(got)},
            )
        if not snippet.thorough:
            break
    return None


def _is_known_to_numba(kind: type) -> bool:
    import numba

    try:
        numba.typeof(kind)
    except Exception:
        return False
    return True


def _members_for(subject: EnumSubject, snippet: Snippet) -> list[Member]:
    if snippet.uses != "number":
        return subject.distinct
    numbers = [
        member
        for member in subject.distinct
        if isinstance(member.obj, int) and abs(member.value or 0) < _EXACT_IN_ANY_NUMBER_TYPE
    ]
    if not numbers:
        raise NotApplicable("the members are not integers")
    return numbers


def _reason(error: Exception) -> str:
    """The useful line of Numba's error. Its first line only names the stage that failed."""
    lines = [line.strip() for line in _COLOUR.sub("", str(error)).splitlines() if line.strip()]
    lines = [_FOLDERS.sub("", line) for line in lines]
    first, *rest = [line for line in lines if not line.startswith("Failed in ")] or [""]
    signature = rest[0].removeprefix(">>>") if first.endswith(":") and rest else ""
    return clip(f"{type(error).__name__}: {first}{signature}".removesuffix(": "))


def _warm_up() -> None:
    import numba

    numba.njit(lambda x: x + 1)(1)


def _record(name: str, law: str, why: str, *snippets: Snippet) -> Check:
    return Check(
        id=f"numba.{name}",
        law=f"{law} compiles under `numba.njit` and agrees with Python.",
        why=f"{why} Numba knows only the standard library's enums, so a faster enum class breaks "
        "its users' kernels.",
        remedy="`dtypegate mirror TARGET --numba` prints the lines that register the type with "
        "Numba; `dtypegate mirror TARGET` prints a plain `IntEnum` twin.",
        run=lambda subject, context: run_snippets(subject, context, snippets, _probe, "numba"),
        needs=("numba",),
        warm_up=_warm_up,
        shared=True,
    )


_NAMED = _function("{b}", "{b}, {a} == {b}")
_CONSTANT = _function("MEMBER = {b}", "MEMBER, MEMBER == MEMBER", "MEMBER = {b}\n\n")
_RETURN = _function("return d", "d", thorough=True)
_EQUAL = _function("d == {b}", "d == {b}, d != {b}", thorough=True)
_VALUE = _function("d.value", "d.value", thorough=True)
_ARITHMETIC = _function("d + 1", "d + 1, d * 2, d > 0", thorough=True, uses="number")

SUITE = Suite(
    "numba",
    "Members compile under `numba.njit`. Runs when named, and in `diff` if both sides have Numba.",
    (
        _record("class_attribute", "`Kind.X`", "Kernels name members.", _NAMED),
        _record("constant", "A member in a global", "Kernels freeze globals.", _CONSTANT),
        _record("argument", "A member as an argument", "Kernels branch on a tag.", _RETURN, _EQUAL),
        _record("value", "A member's `.value`", "Kernels index by the number.", _VALUE),
        _record(
            "arithmetic",
            "Arithmetic on an int-based member",
            "Kernels treat such members as numbers.",
            _ARITHMETIC,
        ),
    ),
    default=False,
    in_diff=True,
)
