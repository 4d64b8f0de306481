"""Comparing a member with things that are not members."""

from __future__ import annotations

import enum
import importlib
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Member,
    Reference,
    Status,
    check,
    describe,
    integer_of,
    resolve,
    show,
)
from dtypegate_suites.enums.forks import status_in_fork
from dtypegate_suites.enums.repros import members_source, program
from dtypegate_suites.enums.roles import target_of
from dtypegate_suites.search import smallest_example
from dtypegate_suites.suites.equality.operands import BrokenLaw, equal, hash_or_none

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_WHY = "`dtype == None`, `dtype in (None, 'auto')` and dicts with mixed keys are everyday code."
_REMEDY = (
    "Test the operand's type in `__eq__` and `__ne__`, and return `NotImplemented` for any other. "
    "In pybind11, take a `py::object` or mark the overload `py::is_operator()`."
)
_OPERATORS = {"==": (operator.eq, "__eq__"), "!=": (operator.ne, "__ne__")}
_MOST_MEMBERS_AGAINST_GENERATED = 1000


@dataclass(frozen=True)
class _Operand:
    """A foreign operand as source text, in which `{v}` is the member's value, `{n}` its name."""

    source: str
    imports: str = ""
    #: Whether a member may equal it, provided that the hashes agree.
    may_equal: bool = True
    #: `==` on it is elementwise, so the result is not a truth value.
    is_array: bool = False
    severity: Status = Status.FAIL

    def source_for(self, value: str, name: str) -> str:
        return self.source.format(v=value, n=name)


_PLAIN = (
    _Operand("None", may_equal=False),
    _Operand("object()", may_equal=False),
    _Operand("[]", may_equal=False),
    _Operand("int", may_equal=False),
    _Operand("{v}"),
    _Operand("{v} + 1"),
    _Operand("{v} + 2**32"),
    _Operand("{v} + 2**64"),
    _Operand("True"),
    _Operand("{n}"),
    _Operand("{n}.lower()"),
    _Operand("str({v})"),
    _Operand("''"),
    _Operand("'no such member'", may_equal=False),
    _Operand("b'x'", may_equal=False),
    _Operand("{v} + 0.0"),
    _Operand("{v} + 0.5", may_equal=False),
    _Operand("float('nan')"),
    _Operand("float('inf')"),
    _Operand("({v},)"),
    _Operand("('no', 'such', 'member')", may_equal=False),
    _Operand("enum.Enum('Stranger', {{'X': {v}}}).X", "enum"),
    _Operand("enum.IntEnum('Stranger', {{'X': {v}}}).X", "enum"),
)
_TENSORS = (
    _Operand("torch.float32", "torch"),
    _Operand("torch.tensor(1)", "torch", is_array=True),
    _Operand("torch.ones(2)", "torch", is_array=True, severity=Status.WARN),
)


def _judge(member: Member, other: Any, source: str, kind: _Operand) -> BrokenLaw | None:
    answers = {}
    for symbol, (compare, method) in _OPERATORS.items():
        for order, left, right in (("a {} b", member.obj, other), ("b {} a", other, member.obj)):
            try:
                answer = compare(left, right)
                answers[order.format(symbol)] = None if kind.is_array else bool(answer)
            except Exception as error:
                if kind.is_array and not _raises(getattr(member.obj, method), other):
                    continue  # it was the array that refused
                operands = (member.expr, source) if left is member.obj else (source, member.expr)
                message = f"{f' {symbol} '.join(operands)} raises {describe(error)}"
                statement = ("{}" if kind.is_array else "bool({})").format(order.format(symbol))
                return BrokenLaw("foreign-raises", message, statement, kind.severity)
    if kind.is_array:
        return None

    shown = f"{member.expr} == {source}"
    is_equal = answers["a == b"]
    if is_equal == answers["a != b"] or answers["b == a"] == answers["b != a"]:
        statement = "assert (a == b) != (a != b) and (b == a) != (b != a)"
        message = f"{shown} and the same with != are both {is_equal}"
        return BrokenLaw("ne-disagrees", message, statement)
    # Tables keyed by the integer are common; other operands seldom share a dict with members.
    status = Status.FAIL if type(other) is int else Status.WARN
    if is_equal != answers["b == a"]:
        message = f"{shown} is {is_equal}, but {not is_equal} the other way round"
        return BrokenLaw("foreign-not-symmetric", message, "assert (a == b) == (b == a)", status)
    if is_equal and not kind.may_equal and not _has_value(member, other):
        if _is_spelling_of(member, other):
            message = f"{shown} is True: as in NumPy, == converts its operand to a dtype"
            return BrokenLaw("equals-unrelated", message, "assert not a == b", Status.WARN)
        return BrokenLaw("equals-unrelated", f"{shown} is True", "assert not a == b")
    hashes = {hash_or_none(member.obj), hash_or_none(other)}
    if is_equal and len(hashes - {None}) == 2:
        cause = "int-hash-differs" if type(other) is int else "foreign-hash-differs"
        message = f"{shown}, but their hashes differ, so one does not find the other in a dict"
        return BrokenLaw(cause, message, "assert not a == b or hash(a) == hash(b)", status)
    return None


def _has_value(member: Member, other: object) -> bool:
    """Whether `other` is the member's value, as `value + 0.5` is beyond 2**52."""
    values = (
        getattr(member.obj, "value", member),
        member if member.value is None else member.value,
    )
    return other in values


def _is_spelling_of(member: Member, other: object) -> bool:
    """Whether `other` is a Python type, or something that the dtype's class converts to it."""
    if member.value is not None or isinstance(member.obj, (type, enum.Enum)):
        return False
    classes = type(member.obj).__mro__[:-1]
    return isinstance(other, type) or not status_in_fork(
        lambda: any(_converts(cls, other, member.obj) for cls in classes)
    )


def _converts(cls: type, other: object, obj: object) -> bool:
    with suppress(Exception):
        return show(made := cls(other)) == show(obj) and bool(made == obj)
    return False


def _raises(function: Callable[[object], object], argument: object) -> bool:
    try:
        function(argument)
    except Exception:
        return True
    return False


def _attempt(subject: EnumSubject, context: Context, source: str, imports: str = "") -> bool:
    loop = f"b = {source}\nfor a in {members_source(subject)}:\n    a == b, b == a, a != b"
    repro = program(subject, loop, imports)
    return context.attempt(f"comparing with {source}", repro, cause="compare-foreign")


def _against(
    subject: EnumSubject, context: Context, kinds: Sequence[_Operand]
) -> Iterator[Finding]:
    members = _members(subject)
    for kind in kinds:
        generic = kind.source_for("v", "n")
        example = kind.source_for(repr(members[0].value or 0), repr(members[0].name))
        if not _attempt(subject, context, example, kind.imports):
            continue
        code = compile(generic, "<operand>", "eval")
        modules = {kind.imports: importlib.import_module(kind.imports)} if kind.imports else {}
        for member in members:
            value = member.value or 0
            if abs(value) > 2**1000:
                continue  # beyond a float
            other = eval(code, {**modules, "v": value, "n": member.name})
            source = kind.source_for(repr(value), repr(member.name))
            if broken := _judge(member, other, source, kind):
                yield broken.finding(subject, member, source, kind.imports)


def _members(subject: EnumSubject) -> list[Member]:
    return subject.distinct + (subject.mirror.distinct if subject.mirror else [])


@check("equality.foreign", why=_WHY, remedy=_REMEDY)
def foreign(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Comparing with `None`, a number, a string or another enum never raises, and obeys the laws.

    Equality with a string, a float or another enum under a different hash is only a warning.
    """
    yield from _against(subject, context, _PLAIN)
    yield from _against_other_enums(subject, context)


def _against_other_enums(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A binding generator may give all its enums one `__eq__`, which looks only at the number."""
    ours = {each.value: each for each in subject.distinct if not isinstance(each.obj, int)}
    ours.pop(None, None)
    for other in _enums_beside(subject) if ours else ():
        for name, b in other.obj.__members__.items():
            if isinstance(b, int) or not (a := ours.get(integer_of(b))):
                continue
            source = f"{other.expr}.__members__[{name!r}]"
            repro = subject.program(f"assert not {a.expr} == {source}", uses=[other])
            doing = f"comparing with a member of {other.name}"
            if context.attempt(doing, repro, cause="compare-foreign") and equal(a.obj, b):
                yield Finding(
                    Status.WARN,
                    f"{a.expr} equals {name} of the unrelated {other.name}, which has its number",
                    members=[a.name],
                    cause="equals-other-enum",
                    repro=repro,
                    remedy="In general: compare the types as well as the numbers, as pybind11 does "
                    "for an `enum class`.",
                )
                return
            break


def _enums_beside(subject: EnumSubject) -> Iterator[Reference]:
    """The module's other enums, except any that shares a member's name and may be a mirror."""
    module, _ = target_of(subject)
    names = {member.name for member in subject.members}
    mirror = subject.mirror.obj if subject.mirror else None
    for name, cls in list(vars(sys.modules[module]).items()) if module in sys.modules else ():
        members = getattr(cls, "__members__", None) if type in type(cls).__mro__ else None
        is_other = isinstance(members, Mapping) and names.isdisjoint(members) and cls is not mirror
        if is_other and name.isidentifier() and not name.startswith("_"):
            yield resolve(f"{module}:{name}", "Stranger")


@check("equality.tensors", why=_WHY, remedy=_REMEDY, needs=("torch",))
def tensors(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Comparing with a torch dtype or a tensor never raises."""
    yield from _against(subject, context, _TENSORS)


def foreign_operands() -> SearchStrategy[object]:
    """Values of the built-in types, and containers of them."""
    from hypothesis import strategies as st

    scalars = st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(),
        st.text("01 .aAé\0\ud800", max_size=6),  # a full alphabet costs seconds to set up
        st.binary(max_size=4),
        st.complex_numbers(),
    )
    return scalars | st.tuples(scalars, scalars) | st.lists(scalars, max_size=2)


def _source_of(value: object) -> str:
    """Like `repr`, but valid source for NaN and infinity too."""
    if isinstance(value, (float, complex)):
        return f"{type(value).__name__}({str(value)!r})"
    if isinstance(value, (list, tuple)):
        return f"{type(value).__name__}([{', '.join(map(_source_of, value))}])"
    return ascii(value)


@check(
    "equality.generated",
    why=_WHY,
    remedy=_REMEDY,
    needs=("hypothesis.strategies",),
    shared=True,
    random=True,
)
def generated(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """The laws of `equality.foreign` hold for operands that Hypothesis generates."""
    members = _members(subject)
    sampled = members[:: 1 + (len(members) - 1) // _MOST_MEMBERS_AGAINST_GENERATED]

    def failures(other: object) -> Iterator[Finding]:
        source = _source_of(other)
        kind = _Operand(source)
        for member in sampled if _attempt(subject, context, source) else ():
            if (broken := _judge(member, other, source, kind)) and broken.status is Status.FAIL:
                yield broken.finding(subject, member, source)

    operands = foreign_operands().map(lambda other: [other])  # boxed, since None is an operand too
    if found := smallest_example(operands, lambda box: any(failures(*box))):
        yield from failures(*found)
    if len(sampled) < len(members):
        yield Finding(Status.PASS, f"{len(sampled):,} members were sampled")


CHECKS = (foreign, tensors, generated)
