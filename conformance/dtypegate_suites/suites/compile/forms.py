"""The ways in which a dtype tag flows through compiled code."""

from __future__ import annotations

from dtypegate.authoring import Status
from dtypegate_suites.enums.probing import Snippet

_TABLE = "TABLE = {{d: float(i) for i, d in enumerate([{members}])}}\n\n"
_CALL = "\ndef call(f, d):\n    return f(torch.zeros(1), d)\n"

_GLOBAL = """\
def f(x):
    return x + 1 if CURRENT == {b} else x + 2

def call(f, d):
    global CURRENT
    CURRENT = d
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
_CONSTRUCTION = """\
def f(x, number):
    return x + 1 if {type}(number) == {b} else x + 2

def call(f, d):
    return f(torch.zeros(1), getattr(d, "value", d))
"""
_CUSTOM_OP = """\
@torch.library.custom_op(f"probe::op{{__name__}}", mutates_args=())
def op(x: torch.Tensor, tag: int) -> torch.Tensor:
    return x + tag % 1000

op.register_fake(lambda x, tag: torch.empty_like(x))

"""


def _function(
    label: str, result: str, setup: str = "", thorough: bool = False, severity: Status = Status.FAIL
) -> Snippet:
    source = f"{setup}def f(x, d):\n    return {result}\n{_CALL}"
    return Snippet(label, source, thorough, severity)


def _branch(test: str, thorough: bool = False) -> Snippet:
    return _function(test, f"x + 1 if {test} else x + 2", thorough=thorough)


ARGUMENT = (_branch("d == {b}", thorough=True),)
GLOBAL = (Snippet("CURRENT == {b}", _GLOBAL),)
ATTRIBUTE = (Snippet("self.tag == {b}", _MODULE % "x + 1 if self.tag == {b} else x + 2"),)
COMPARISON = tuple(
    _branch(test)
    for test in ("d != {b}", "{b} == d", "d is {b}", "{b} is d", "d in ({a}, {b})", "d in {{{b}}}")
)
#: Where torch loses the guard on a member, this form shows it even on a plain `IntEnum`.
UNGUARDED = COMPARISON[1]
TABLE_KEY = (
    _function("TABLE[d]", "x + TABLE[d]", _TABLE, thorough=True),
    Snippet("TABLE[self.tag]", _TABLE + _MODULE % "x + TABLE[self.tag]"),
)
# The remainder keeps a huge number exact in float32, so that neighbours still differ.
INT = (_function("int(d)", "x + int(d) % 1000", severity=Status.WARN),)
VALUE = (_function("d.value", "x + 1, d.value", thorough=True, severity=Status.WARN),)
CONSTRUCTION = (Snippet("{type}(number)", _CONSTRUCTION, severity=Status.WARN),)
CUSTOM_OP = (_function("op(x, d)", "op(x, d)", _CUSTOM_OP, severity=Status.WARN),)
RETURN = (_function("return d, {b}", "x + 1, d, {b}", severity=Status.WARN),)
#: These run more of a type's code than its `==` and `hash`.
CONVERSIONS = (*INT, *VALUE, *CUSTOM_OP)
