"""What the compiler suites share: small programs that run on a subject and on the control.

A probe executes the same source text that its repro holds.
"""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dtypegate.authoring import Context, EnumSubject, Finding, Member, Status, subject_named

_CONTROL = "dtypegate_suites.enums.control:Control"
_serial = itertools.count()


@dataclass(frozen=True)
class Snippet:
    """One way for a member to meet a compiler.

    In both texts, `{a}` and `{b}` stand for two members and `{type}` for their type. `source`
    defines `f`, and `call(f, d)`, which sends the member `d` through it.
    """

    label: str
    source: str
    #: Whether to send all members through, or only a few.
    thorough: bool = False
    #: The gravest status that a refusal to compile gets.
    severity: Status = Status.FAIL

    def written_for(self, subject: EnumSubject, text: str, members: Sequence[Member]) -> str:
        """One of this form's texts, filled in."""
        listed = ", ".join(member.expr for member in members)
        # A compiler may refuse the `getattr` that spells a member such as `None`.
        named = [each for each in members if not each.expr.startswith("getattr(")] or members
        b = named[min(1, len(named) - 1)]
        return text.format(a=named[0].expr, b=b.expr, type=subject.expr, members=listed)


@dataclass(frozen=True)
class Fault:
    #: Faults with the same manner are "the same way" for the control, and one cause in a report.
    manner: str
    message: str
    repro: str
    status: Status = Status.FAIL
    members: Sequence[str] = ()
    sides: dict[str, str] = field(default_factory=dict)
    #: Another form in which the control may show the same fault.
    akin_to: Snippet | None = None
    remedy: str = ""


class NotApplicable(Exception):
    """Plain Python refuses this form too, so the compiler has nothing to answer for."""


Probe = Callable[[EnumSubject, Snippet, Context], Fault | None]


def execute(program: str) -> dict[str, Any]:
    """Run a program as a module of its own; compilers look globals up by the module's name."""
    module = types.ModuleType(f"_probe_{next(_serial)}")
    sys.modules[module.__name__] = module
    path = list(sys.path)
    try:
        exec(program, vars(module))
    finally:
        sys.path[:] = path
    return vars(module)


def run_forms(
    subject: EnumSubject, context: Context, forms: Sequence[Snippet], probe: Probe, upstream: str
) -> Iterator[Finding]:
    refusals = []
    for form in forms:
        try:
            fault = probe(subject, form, context)
        except NotApplicable as refusal:
            refusals.append(str(refusal))
            continue
        if fault:
            on_control = (_control_manner(probe, each) for each in (form, fault.akin_to) if each)
            is_upstream = fault.manner in on_control
            yield Finding(
                Status.WARN if is_upstream else fault.status,
                fault.message,
                members=fault.members,
                sides=fault.sides,
                repro=fault.repro,
                cause=f"{fault.manner}, as for a plain IntEnum" if is_upstream else fault.manner,
                upstream=upstream if is_upstream else None,
                remedy="" if is_upstream else fault.remedy,
            )
    if len(refusals) == len(forms):
        yield Finding(
            Status.SKIP, refusals[0], cause="the type does not offer this in plain Python"
        )


@functools.cache
def _control_manner(probe: Probe, form: Snippet) -> str | None:
    control = subject_named({"target": _CONTROL}, _CONTROL)
    assert isinstance(control, EnumSubject)
    fault = probe(control, form, Context())
    return fault.manner if fault else None
