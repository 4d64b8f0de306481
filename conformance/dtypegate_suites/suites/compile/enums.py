"""The `compile` checks on enums: the ways in which a dtype tag flows through compiled code."""

from __future__ import annotations

from collections.abc import Iterator

from dtypegate.authoring import Check, Context, EnumSubject, Finding, Status
from dtypegate_suites.enums.probing import Snippet, run_snippets
from dtypegate_suites.suites.compile import dynamo
from dtypegate_suites.suites.compile.probe import ARGUMENT, branch, function, most_members, probe

_TABLE = "TABLE = {{d: float(i) for i, d in enumerate([{members}])}}\n\n"
_SET_GLOBAL = """\
def f(x):
    return x + 1 if CURRENT == {b} else x + 2

def call(f, d):
    global CURRENT
    CURRENT = d
    return f(torch.zeros(1))
"""
_SET_CLASS_ATTRIBUTE = """\
class Holder:
    tag = None

def f(x):
    return x + 1 if Holder.tag == {b} else x + 2

def call(f, d):
    Holder.tag = d
    return f(torch.zeros(1))
"""
_MODULE = """\
class Holder(torch.nn.Module):
    def forward(self, x):
        return %s

f = Holder.forward

def call(f, d):
    holder = Holder()
    holder.tag = d
    return f(holder, torch.zeros(1))
"""
_LOOK_UP = """\
def f(x, number):
    return x + 1 if {type}(number) == {b} else x + 2

def call(f, d):
    return f(torch.zeros(1), getattr(d, "value", d))
"""
_DEFINE_OP = """\
@torch.library.custom_op(f"probe::op{{__name__}}", mutates_args=())
def op(x: torch.Tensor, tag: int) -> torch.Tensor:
    return x + tag % 1000

op.register_fake(lambda x, tag: torch.empty_like(x))

"""
_COST = (
    "A graph break is an error under `fullgraph=True` and slow without it; a missing guard "
    "silently reuses another member's graph."
)
_REMEDY = (
    "Keep `__eq__`, `__hash__` and `__int__` free of native calls, or use a plain `IntEnum`: "
    "`dtypegate mirror` writes one."
)


def _record(name: str, where: str, usage: str, *snippets: Snippet, remedy: str = "") -> Check:
    def run(subject: EnumSubject, context: Context) -> Iterator[Finding]:
        has_run = True
        for finding in run_snippets(subject, context, snippets, probe, upstream="torch"):
            has_run = finding.status is not Status.SKIP
            yield finding
        most = most_members(subject, snippets[0])
        if has_run and snippets[0].thorough and len(subject.distinct) > most:
            message = f"{most} members were sampled, plus any that the type's code treats specially"
            yield Finding(Status.PASS, message)

    return Check(
        id=f"compile.{name}",
        law=f"A member {where} compiles into one graph that agrees with eager.",
        why=f"{usage} {_COST}",
        remedy=f"{_REMEDY} {remedy}".strip(),
        run=run,
        needs=dynamo.MODULES,
        warm_up=dynamo.warm_up,
        shared=True,
    )


_GLOBAL = Snippet("CURRENT == {b}", _SET_GLOBAL)
# The remainder keeps a huge number exact in float32, so that neighbours still differ.
_INT = function("int(d)", "x + int(d) % 1000", severity=Status.WARN, uses="number")
_VALUE = function("d.value", "x + 1, d.value", thorough=True, severity=Status.WARN, uses="number")
_RETURN = function("return d, {b}", "x + 1, d, {b}", severity=Status.WARN)

CHECKS = (
    _record("argument", "passed as an argument", "Kernels take the dtype.", ARGUMENT),
    _record("global", "held in a global", "Recipes are often set process-wide.", _GLOBAL),
    _record(
        "class_attribute",
        "held in a class attribute that is reassigned",
        "Global state is often kept on a manager class.",
        Snippet("Holder.tag == {b}", _SET_CLASS_ATTRIBUTE),
    ),
    _record(
        "attribute",
        "held by an `nn.Module`",
        "Layers keep their dtype, and share one compiled `forward`.",
        Snippet("self.tag == {b}", _MODULE % "x + 1 if self.tag == {b} else x + 2"),
    ),
    _record(
        "comparison",
        "in `!=`, `is`, `in` or a reversed `==`",
        "Dispatch code branches on the dtype.",
        *map(branch, ("d != {b}", "{b} == d")),
        *(branch(test, uses="identity") for test in ("d is {b}", "{b} is d")),
        branch("d in ({a}, {b})"),
        branch("d in {{{b}}}", uses="hash"),
        remedy="Where torch is at fault, write `d == Kind.X`, with the variable first.",
    ),
    _record(
        "table_key",
        "used as a dict key",
        "Tables give a dtype's largest value or its torch dtype.",
        function("TABLE[d]", "x + TABLE[d]", _TABLE, thorough=True, uses="hash"),
        Snippet("TABLE[self.tag]", _TABLE + _MODULE % "x + TABLE[self.tag]", uses="hash"),
        remedy="Where torch is at fault, key the table by `d.value`.",
    ),
    _record("int", "given to `int()`", "Native code takes the number.", _INT),
    _record("value", "asked for its `.value`", "Native code takes the number.", _VALUE),
    _record(
        "construction",
        "looked up by value",
        "Ops receive the number and convert it back to a member.",
        Snippet("{type}(number)", _LOOK_UP, severity=Status.WARN),
    ),
    _record(
        "custom_op",
        "passed to a custom op as an `int`",
        "Op schemas have no enum type.",
        function("op(x, d)", "op(x, d)", _DEFINE_OP, severity=Status.WARN, uses="number"),
    ),
    _record("return", "returned", "Quantize functions return the dtype too.", _RETURN),
)
