"""What the compiler suites share: small programs that run on a subject and on the control.

A probe executes the same source text that its repro holds.
"""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from dtypegate.authoring import Context, EnumSubject, Finding, Member, Status, subject_named
from dtypegate_suites.enums.repros import listed

_CONTROL = "dtypegate_suites.enums.control:Control"
_serial = itertools.count()


@dataclass(frozen=True)
class Snippet:
    """A small program that uses a member under a compiler.

    In both texts, `{a}` and `{b}` stand for two members and `{type}` for their type. `source`
    defines `f`, and `call(f, d)`, which sends the member `d` through it.
    """

    label: str
    source: str
    #: Whether to send all members through, or only a few.
    thorough: bool = False
    #: The status to report if it does not compile.
    severity: Status = Status.FAIL
    #: What it needs of a member, besides `==`.
    uses: Literal["hash", "identity", "number"] | None = None

    def written_for(self, subject: EnumSubject, members: Sequence[Member]) -> tuple[str, str]:
        """The label and the source, filled in."""
        # A compiler may refuse the `getattr` that spells a member such as `None`.
        named = [each for each in members if not each.expr.startswith("getattr(")] or members
        pair = {"a": named[0], "b": named[min(1, len(named) - 1)]}
        words = {key: member.expr for key, member in pair.items()}
        words.update(type=subject.expr, members=listed(members))
        label, setup = self.label.format(**words), ""
        for key, member in pair.items():
            if member.make:  # compile the value, not the call that makes it
                words[key] = f"VALUE_{key.upper()}"
                setup += f"{words[key]} = {member.expr}\n"
        return label, setup + self.source.format(**words)


@dataclass(frozen=True)
class ProbeFailure(Finding):
    """A snippet's failure. It is the compiler's fault if the control fails with the same cause."""

    #: Another snippet in which the control may show the same fault.
    also_try: Snippet | None = None


class NotApplicable(Exception):
    """The snippet fails in plain Python too, so there is nothing to check."""


Probe = Callable[[EnumSubject, Snippet, Context], ProbeFailure | None]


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


def run_snippets(
    subject: EnumSubject, context: Context, snippets: Sequence[Snippet], probe: Probe, upstream: str
) -> Iterator[Finding]:
    refusals = []
    for snippet in snippets:
        try:
            fault = probe(subject, snippet, context)
        except NotApplicable as refusal:
            refusals.append(str(refusal))
            continue
        if not fault:
            continue
        if fault.cause in (
            _control_cause(probe, each) for each in (snippet, fault.also_try) if each
        ):
            cause = f"upstream-{fault.cause}"
            fault = replace(fault, status=Status.WARN, cause=cause, upstream=upstream, remedy="")
        yield fault
    if len(refusals) == len(snippets):
        yield Finding(Status.SKIP, refusals[0], cause="not-in-plain-python")


@functools.cache
def _control_cause(probe: Probe, snippet: Snippet) -> str | None:
    control = subject_named({"target": _CONTROL}, _CONTROL)
    assert isinstance(control, EnumSubject)
    fault = probe(control, snippet, Context())
    return fault.cause if fault else None
