"""Sampling members for a slow probe, including any that the type treats specially."""

from __future__ import annotations

import dataclasses
import functools
import gc
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any

from dtypegate.authoring import Context, EnumSubject, Member
from dtypegate_suites.enums.repros import members_source, program

_USES = ("a == a", "a == b", "a != b", "hash(a)", "int(a)", "a.value", "type(a)(a.value)")
_REPRO = """\
members = {members}
for a, b in zip(members, members[-1:] + members):
    for use in {uses!r}:
        with contextlib.suppress(Exception):
            eval(use)
"""
_MOST_OUTLIERS = 12


def by_value(subject: EnumSubject, member: Member) -> Member:
    """The result of lookup by value, which may be a new object.

    The member itself if that raises.
    """
    with suppress(Exception):
        expr = f"{subject.expr}({member.value})"
        return dataclasses.replace(member, obj=subject.obj(member.value), expr=expr)
    return member


def spread(members: Sequence[Member], most: int) -> list[Member]:
    """The first two members, and others at even steps up to the last."""
    if len(members) <= most:
        return list(members)
    step = (len(members) - 2) / (most - 2)
    return [members[0], *(members[1 + round(i * step)] for i in range(most - 1))]


def sample(subject: EnumSubject, context: Context, most: int) -> list[Member]:
    """Evenly spaced members, plus one for each other code path that the type takes."""
    chosen = spread(members := subject.distinct, most)
    if len(chosen) == len(members):
        return chosen
    body = _REPRO.format(members=members_source(subject), uses=_USES)
    repro = program(subject, body, "contextlib")
    if not context.attempt("using the members in plain Python", repro, cause="plain-python"):
        return chosen
    paths = _code_paths(subject)
    known = {paths[member] for member in chosen}
    outliers = {path: member for member, path in paths.items() if path not in known}
    return chosen + list(outliers.values())[:_MOST_OUTLIERS]


@functools.lru_cache(maxsize=1)
def _code_paths(subject: EnumSubject) -> dict[Member, Hashable]:
    """For each member, the type of its value and the Python code that common uses of it run."""
    members = subject.distinct
    uses = [eval(f"lambda a, b: {use}") for use in _USES]
    return {
        a: (type(getattr(a.obj, "_value_", None)), *(_trace(use, a.obj, b.obj) for use in uses))
        for a, b in zip(members, [members[-1], *members], strict=False)
    }


def _trace(function: Callable[..., object], *arguments: object) -> frozenset[tuple[int, int]]:
    """The instructions that a call executes."""
    steps = set()

    def note(frame: FrameType, event: str, argument: object) -> Any:
        frame.f_trace_opcodes = True
        steps.add((id(frame.f_code), frame.f_lasti))
        return note

    previous = sys.gettrace()
    with suppress(Exception):
        collecting = gc.isenabled()
        gc.disable()  # a collection runs callbacks and finalizers, which would count as steps
        sys.settrace(note)
        try:
            function(*arguments)
        finally:
            sys.settrace(previous)
            if collecting:
                gc.enable()
    return frozenset(steps)
