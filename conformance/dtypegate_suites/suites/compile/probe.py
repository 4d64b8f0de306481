"""Sending members through one compiled function, and comparing with eager."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from types import DynamicClassAttribute
from typing import Any

from dtypegate.authoring import Context, EnumSubject, Member, Status, UsageError, describe, show
from dtypegate_suites.enums.probing import NotApplicable, ProbeFailure, Snippet, execute
from dtypegate_suites.enums.repros import listed
from dtypegate_suites.enums.sampling import by_value, sample
from dtypegate_suites.suites.compile import dynamo

# Dynamo compiles once per member.
_MOST_MEMBERS = 32
_MOST_WITH_OWN_OPERATORS = 512
_FEW_MEMBERS = 4
_DEFAULT_RECOMPILE_LIMIT = 8
_ENDLESS = "endless-recompiles"
_LOOK_UP_BY_NAME = (
    'In compiled code write `Kind["NAME"]`, or a global that holds the member, for `Kind.NAME`. '
    "The class keeps the member behind an `enum.property`, which Dynamo takes for another object. "
    "This was tried on the type, and works."
)

_COMPARE = """
compiled = torch.compile(f, fullgraph=True, backend="eager"{options})
for d in [{order}]:
    got, expected = call(compiled, d), call(f, d)
    assert repr(got) == repr(expected), (d, got, expected)
"""
_COUNT = """
graphs, counts = [], []
count = lambda graph, _: graphs.append(graph) or graph.forward
compiled = torch.compile(f, fullgraph=True, backend=count{options})
for _ in range(3):
    results = [call(compiled, d) for d in [{order}]]
    counts.append(len(graphs))
assert counts[1] == counts[2], counts
"""


def function(label: str, result: str, setup: str = "", **fields: Any) -> Snippet:
    """A snippet that returns `result`, an expression on the tensor `x` and the member `d`."""
    call = "def call(f, d):\n    return f(torch.zeros(1), d)\n"
    return Snippet(label, f"{setup}def f(x, d):\n    return {result}\n\n{call}", **fields)


def branch(test: str, **fields: Any) -> Snippet:
    return function(test, f"x + 1 if {test} else x + 2", **fields)


ARGUMENT = branch("d == {b}", thorough=True)
# Where torch loses the guard on a member, this shows it even on a plain `IntEnum`.
_UNGUARDED = branch("{b} == d")


def most_members(subject: EnumSubject, snippet: Snippet) -> int:
    """How many members to try, besides any that the type's code treats specially."""
    if not snippet.thorough:
        return _FEW_MEMBERS
    is_exposed = snippet is ARGUMENT and subject.has_own_operators
    return _MOST_WITH_OWN_OPERATORS if is_exposed else _MOST_MEMBERS


def probe(subject: EnumSubject, snippet: Snippet, context: Context) -> ProbeFailure | None:
    members = sample(subject, context, most_members(subject, snippet))
    # One unhashable member would make the snippet fail in eager mode, and skip it for all.
    if snippet.uses == "hash":
        members = [each for each in members if isinstance(each.obj, Hashable)] or members
    run = _SnippetRun(subject, snippet, members)
    if not context.attempt(f"compiling `{run.label}`", run.repro(members), cause="compiling"):
        return None
    run.run_eagerly()
    # A guard may be missing on one branch only, so each branch gets to be compiled first.
    for order in (members, members[1:3] + members[:1]):
        if fault := run.run_compiled(order):
            sent = [m for i, m in enumerate(order) if i < _FEW_MEMBERS or m.name in fault.members]
            works_by_name = _works_by_name(run, sent)
            return dataclasses.replace(fault, remedy=_LOOK_UP_BY_NAME) if works_by_name else fault
    return run.run_on_new_objects() if subject.family == "pybind11" else None


def _works_by_name(run: _SnippetRun, sent: Sequence[Member]) -> bool:
    """Whether `sent` compiles correctly if members are looked up by name, not as attributes."""
    attributes = getattr(run.subject.obj, "__dict__", {})
    members = [
        dataclasses.replace(each, expr=f"{run.subject.expr}[{each.name!r}]")
        if isinstance(attributes.get(each.name), DynamicClassAttribute)
        else each
        for each in run.members
    ]
    by_name = _SnippetRun(run.subject, run.snippet, members)
    if by_name.source == run.source:
        return False
    try:
        by_name.run_eagerly()
    except NotApplicable:
        return False
    return by_name.run_compiled(sent) is None


@dataclasses.dataclass
class _SnippetRun:
    """One snippet on one subject, under one value of `torch.compile`'s `dynamic`."""

    subject: EnumSubject
    snippet: Snippet
    members: Sequence[Member]
    dynamic: bool | None = None
    names: dict[str, Any] = dataclasses.field(default_factory=dict)
    expected: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.label, self.source = self.snippet.written_for(self.subject, self.members)

    def repro(self, order: Sequence[Member], driver: str = _COMPARE) -> str:
        options = "" if self.dynamic is None else f", dynamic={self.dynamic}"
        body = self.source + driver.format(order=listed(order), options=options)
        if len(order) > _DEFAULT_RECOMPILE_LIMIT or driver is _COUNT:
            body = f"{dynamo.RAISE_RECOMPILE_LIMIT}\n{body}"
        return self.subject.program(body, imports="torch")

    def run_eagerly(self) -> None:
        try:
            self.names = execute(self.subject.program(self.source, imports="torch"))
            for member in self.members:
                self.expected[member.name] = self._call(self.names["f"], member)
        except Exception as error:
            raise NotApplicable(f"`{self.label}` raises even in eager: {describe(error)}") from None

    def _call(self, function: object, member: Member) -> str:
        return show(self.names["call"](function, member.obj))

    def run_compiled(
        self, order: Sequence[Member], *, new_objects: bool = False
    ) -> ProbeFailure | None:
        import torch

        graphs = []

        def count(graph: Any, inputs: object) -> Any:
            graphs.append(graph)
            return graph.forward

        counts = []
        with dynamo.clean_slate():
            f = torch.compile(self.names["f"], fullgraph=True, backend=count, dynamic=self.dynamic)
            # Dynamo may generalize once in the second round. New graphs in the third mean it never
            # stops.
            for round in range(3):
                sent = [by_value(self.subject, each) for each in order] if new_objects else order
                for place, member in enumerate(sent):
                    history = [*sent, member] if round else sent[: place + 1]
                    try:
                        got = self._call(f, member)
                    except Exception as error:
                        return self._graph_break(error, history)
                    if got != self.expected[member.name]:
                        return self._wrong_result(got, history)
                counts.append(len(graphs))
        if not graphs:
            raise UsageError(dynamo.NOT_COMPILED)
        return self._endless_recompiles(counts, sent) if counts[2] > counts[1] else None

    def run_on_new_objects(self) -> ProbeFailure | None:
        """Native code returns a `py::enum_` as a new object each time, which `is` cannot match."""
        if self.snippet.uses == "identity":
            return None
        fault = self.run_compiled(self.members[:2], new_objects=True)
        if fault is None or fault.cause != _ENDLESS:
            return fault
        return dataclasses.replace(
            fault,
            cause="recompiles-per-object",
            message=f"`{self.label}` compiles again for each new object of a member, such as "
            "native code returns",
            status=Status.WARN,
        )

    def _graph_break(self, error: Exception, sent: Sequence[Member]) -> ProbeFailure:
        reason, explanation = dynamo.reason_for(error)
        status, message = self.snippet.severity, f"`{self.label}` breaks the graph: {reason}"
        status = Status.WARN if self.subject.is_outside_torch else status
        static = dataclasses.replace(self, dynamic=False)
        if _follows_another(sent) and static.run_compiled(sent[-1:]):
            sent = sent[-1:]
            message = f"`{self.label}` breaks the graph for {sent[0].expr}: {reason}"
        elif _follows_another(sent) and self.dynamic is None:
            # After the first member, Dynamo makes integers symbolic, which it cannot always follow.
            if fault := static.run_compiled(self.members):
                return fault
            status, message = Status.WARN, f"{message} (it compiles with dynamic=False)"
        return ProbeFailure(
            status,
            message,
            cause=f"graph-break:{':'.join(reason.split(':')[:2])}",
            repro=self.repro(sent),
            members=[sent[-1].name],
            sides={"Dynamo": explanation} if explanation else {},
        )

    def _wrong_result(self, got: str, sent: Sequence[Member]) -> ProbeFailure:
        member = sent[-1]
        is_stale = _follows_another(sent) and not self.run_compiled([member])
        source = next((each for each in sent if self.expected[each.name] == got), None)
        what = "a stale result" if is_stale else "a wrong result"
        if is_stale and source:
            what += f", that of {source.expr},"
        # Which comparisons lose their guard depends on how the type was built, which is not its
        # fault.
        runs_own_code = self.subject.has_own_operators or self.snippet.uses == "number"
        return ProbeFailure(
            Status.FAIL,
            f"compiled `{self.label}` gives {what} for {member.expr}, with no error",
            cause="wrong-result",
            repro=self.repro(sent),
            members=[member.name],
            sides={"eager": self.expected[member.name], "compiled": got},
            also_try=_UNGUARDED if is_stale and not runs_own_code else None,
        )

    def _endless_recompiles(self, counts: list[int], sent: Sequence[Member]) -> ProbeFailure:
        return ProbeFailure(
            Status.FAIL,
            f"`{self.label}` recompiles without end, for members that it has already seen",
            cause=_ENDLESS,
            repro=self.repro(sent, _COUNT),
            sides={"graphs after each round": ", ".join(map(str, counts))},
        )


def _follows_another(sent: Sequence[Member]) -> bool:
    return any(each.name != sent[-1].name for each in sent)
