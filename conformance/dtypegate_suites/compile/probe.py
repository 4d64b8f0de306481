"""Sending members through one compiled function, and comparing with eager."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dtypegate.authoring import Context, EnumSubject, Member, Status, describe, show
from dtypegate_suites.compile import dynamo
from dtypegate_suites.probing import Fault, Form, NotApplicable, execute, spread

# Dynamo compiles once a member, at some 30 ms each.
MOST_MEMBERS = 32
_FEW_MEMBERS = 4
_DEFAULT_RECOMPILE_LIMIT = 8

_COMPARE = """
compiled = torch.compile(f, fullgraph=True, backend="eager")
for d in [{order}]:
    got, expected = call(compiled, d), call(f, d)
    assert repr(got) == repr(expected), (d, got, expected)
"""
_COUNT = """
graphs, counts = [], []
compiled = torch.compile(f, fullgraph=True, backend=lambda g, _: graphs.append(g) or g.forward)
for _ in range(3):
    results = [call(compiled, d) for d in [{order}]]
    counts.append(len(graphs))
assert counts[1] == counts[2], counts
"""


def probe(subject: EnumSubject, form: Form, context: Context) -> Fault | None:
    members = spread(subject.distinct, MOST_MEMBERS if form.thorough else _FEW_MEMBERS)
    # A member that cannot key a table would hide the form from all the others.
    if "TABLE" in form.source or "{{" in form.label:
        members = [each for each in members if type(each.obj).__hash__] or members
    trial = _Trial(subject, form, members)
    if not context.attempt(f"compiling `{trial.label}`", trial.repro(members), cause="compiling"):
        return None
    trial.run_eagerly()
    # A guard may be missing on one branch only, so each branch gets to be compiled first.
    for order in (members, members[1:3] + members[:1]):
        if fault := trial.run_compiled(order):
            return fault
    return None


class _Trial:
    """One form on one subject."""

    def __init__(self, subject: EnumSubject, form: Form, members: Sequence[Member]) -> None:
        self._subject = subject
        self._form = form
        self._members = members
        self._source = form.written_for(subject, form.source, members)
        self.label = form.written_for(subject, form.label, members)
        self._names: dict[str, Any] = {}
        self._expected: dict[str, str] = {}

    def repro(self, order: Sequence[Member], driver: str = _COMPARE) -> str:
        body = self._source + driver.format(order=", ".join(member.expr for member in order))
        if len(order) > _DEFAULT_RECOMPILE_LIMIT or driver is _COUNT:
            body = f"{dynamo.RAISE_RECOMPILE_LIMIT}\n{body}"
        return self._subject.program(body, imports="torch")

    def run_eagerly(self) -> None:
        try:
            self._names = execute(self._subject.program(self._source, imports="torch"))
            for member in self._members:
                self._expected[member.name] = self._call(self._names["f"], member)
        except Exception as error:
            raise NotApplicable(f"`{self.label}` raises even in eager: {describe(error)}") from None

    def _call(self, function: object, member: Member) -> str:
        return show(self._names["call"](function, member.obj))

    def run_compiled(self, order: Sequence[Member], dynamic: bool | None = None) -> Fault | None:
        import torch

        graphs = []

        def count(graph: Any, inputs: object) -> Any:
            graphs.append(graph)
            return graph.forward

        counts = []
        with dynamo.clean_slate():
            f = torch.compile(self._names["f"], fullgraph=True, backend=count, dynamic=dynamic)
            # Dynamo may generalize once on the second round; growth on the third has no end.
            for round in range(3):
                sent = [self._anew(member) for member in order] if round else order
                for place, member in enumerate(sent):
                    history = [*order, member] if round else order[: place + 1]
                    try:
                        got = self._call(f, member)
                    except Exception as error:
                        return self._graph_break(error, history, dynamic)
                    if got != self._expected[member.name]:
                        return self._wrong_result(got, history)
                counts.append(len(graphs))
        return self._runaway(counts, sent) if counts[2] > counts[1] else None

    def _anew(self, member: Member) -> Member:
        """As native code returns it: for `py::enum_`, a new object every time."""
        if self._subject.family == "pybind11" and " is " not in self.label:
            with suppress(Exception):
                expr = f"{self._subject.expr}({member.value})"
                return dataclasses.replace(member, obj=self._subject.obj(member.value), expr=expr)
        return member

    def _graph_break(self, error: Exception, sent: Sequence[Member], dynamic: bool | None) -> Fault:
        reason, explanation = dynamo.reason_for(error)
        status, message = self._form.severity, f"`{self.label}` breaks the graph: {reason}"
        # After the first member, Dynamo makes integers symbolic, which it cannot always follow.
        if dynamic is None and len(sent) > 1 and not self.run_compiled(sent, dynamic=False):
            status, message = Status.WARN, f"{message} (it compiles with dynamic=False)"
        return Fault(
            f"a graph break: {':'.join(reason.split(':')[:2])}",
            message,
            self.repro(sent),
            status,
            members=[sent[-1].name],
            sides={"Dynamo": explanation} if explanation else {},
        )

    def _wrong_result(self, got: str, sent: Sequence[Member]) -> Fault:
        *earlier, member = sent
        source = next((each for each in earlier if self._expected[each.name] == got), None)
        what = f"a stale result, that of {source.expr}," if source else "a wrong result"
        return Fault(
            "a result that differs from eager",
            f"compiled `{self.label}` gives {what} for {member.expr}, with no error",
            self.repro(sent),
            members=[member.name],
            sides={"eager": self._expected[member.name], "compiled": got},
        )

    def _runaway(self, counts: list[int], sent: Sequence[Member]) -> Fault:
        return Fault(
            "runaway recompiles",
            f"`{self.label}` recompiles without end, for members that it has already seen",
            self.repro(sent, _COUNT),
            sides={"graphs after each round": ", ".join(map(str, counts))},
        )
