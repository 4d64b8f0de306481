"""Comparing a Python table or function with what the compiler computes for each member."""

from __future__ import annotations

import ast
import math
import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dtypegate.authoring import (
    Computed,
    Context,
    EnumSubject,
    Finding,
    Member,
    Status,
    SubjectInfo,
    UsageError,
    check,
    compute,
    identifiers,
    integer_of,
    listing,
    show,
    unknown,
)
from dtypegate_suites.enums.source import SOURCE, why_unresolved
from dtypegate_suites.suites.sync.definitions import holds_source, includes_not_found
from dtypegate_suites.suites.sync.tables import (
    CRASHED,
    NoEntry,
    Table,
    expected_members,
    no_entries,
    table_named,
)

_SYNTAX = re.compile(r"\s*([^=\[]+?)\s*((?:\[[^\]]+\])*)\s*=\s*(\S.*)", re.DOTALL)
_FIELD = re.compile(r"\{([a-z]+)\}")
_NAME_WITH_FIELD = re.compile(r"(?:\w*\{[a-z]+\})+\w*")
_FIELDS: dict[str, Callable[[Member], str]] = {
    "name": lambda member: member.name,
    "lower": lambda member: member.name.lower(),
    "upper": lambda member: member.name.upper(),
    "title": lambda member: member.name.title().replace("_", ""),
    "value": lambda member: str(member.value),
}
# A float in C may have single precision.
_CLOSE = 2**-23


@dataclass(frozen=True)
class Fact:
    table: str
    #: The indices to apply to each entry.
    keys: tuple[int | str, ...]
    expression: str

    @classmethod
    def parse(cls, text: str) -> Fact:
        found = _SYNTAX.fullmatch(text)
        try:
            keys = tuple(map(ast.literal_eval, re.findall(r"\[(.+?)\]", found[2] if found else "")))
        except (SyntaxError, ValueError):
            found = None
        if not found or ":" not in found[1]:
            raise UsageError(
                f"{text!r} is not a fact. Write TABLE=C_EXPRESSION, as in "
                "'mylib:BYTES=sizeof(block_{lower})' or 'mylib:SIZES[1]=bytes_of(Kind::{name})'."
            )
        for field in _FIELD.findall(found[3]):
            if field not in _FIELDS:
                raise UsageError(f"the fact {text!r}: {unknown('field', field, _FIELDS)}")
        return cls(found[1], keys, found[3])

    @property
    def index(self) -> str:
        return "".join(f"[{key!r}]" for key in self.keys)


def _without_facts(subject: SubjectInfo) -> str | None:
    return None if subject.spec.facts else "it declares no --fact"


@check(
    "sync.facts",
    why="A wrong size in a Python table makes code silently read or allocate the wrong number of "
    "bytes.",
    remedy="Correct the entry, or take it from the native library. List members that have none in "
    "`unmapped`.",
    skip_reason=_without_facts,
    also_for=(SOURCE,),
)
def facts(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Each entry of a declared table is what the compiler computes for that member."""
    members = expected_members(subject)
    for fact in map(Fact.parse, subject.spec.facts):
        try:
            table = table_named(subject, fact.table, context)
            yield from _compare(subject, fact, table, members)
        except UsageError as error:
            yield Finding(Status.ERROR, f"{fact.table}: {error}")


def _compare(
    subject: EnumSubject, fact: Fact, table: Table, members: Sequence[Member]
) -> Iterator[Finding]:
    name = table.name + fact.index
    expressions, computed, recased = _computed(subject, fact, members)
    wrong: dict[Member, tuple[Any, Any]] = {}
    absent: dict[Member, NoEntry] = {}
    unresolved: dict[Member, str] = {}
    for member, theirs in zip(members, computed.values, strict=True):
        if (entry := table.entry(member)) is CRASHED:
            continue
        if isinstance(theirs, str):
            unresolved[member] = f"for `{expressions[member]}`, {theirs}"
        elif isinstance(entry, NoEntry):
            absent[member] = entry
        elif isinstance(ours := _number(entry, fact), str):
            unresolved[member] = f"for {member.name}, {ours}"
        elif not _is_same(ours, theirs):
            wrong[member] = ours, theirs
    if wrong:
        first, (ours, theirs) = next(iter(wrong.items()))
        items = [f"{member.name}={a} vs {b}" for member, (a, b) in wrong.items()]
        imports, holds = holds_source(
            computed.command, subject.spec.header, computed.missing_includes
        )
        claims = (_claim(expressions[m], table.of(m) + fact.index, wrong[m]) for m in wrong)
        yield Finding(
            Status.FAIL,
            f"{name} gives {ours} for {first.name}, but {expressions[first]} is {theirs}",
            members=[member.name for member in wrong],
            cause=f"wrong-fact:{name}:{', '.join(items)}",
            sides={"table vs compiler": listing(items)} if len(items) > 1 else {},
            repro=table.program(holds + "\n".join([*claims][:8]), imports=imports),
            place=table.place(first),
        )
    if absent:
        yield no_entries(table, absent)
    if names := [member.name for member in unresolved]:
        yield Finding(
            Status.ERROR,
            f"{name} is unresolved for {listing(names)}: {next(iter(unresolved.values()))}",
            members=names,
            sides={"hint": "list the members that the fact is not about in --unmapped"},
            place=table.place(),
        )
    if recased:
        yield Finding(Status.PASS, f"matched despite their case: {listing(recased)}")
    if missing := computed.missing_includes:
        yield includes_not_found(missing)
    if not members:
        yield Finding(Status.SKIP, "every member is `unmapped`")


def _computed(
    subject: EnumSubject, fact: Fact, members: Sequence[Member]
) -> tuple[dict[Member, str], Computed, list[str]]:
    """Fill in and compute the expressions. `block_{lower}` finds `block_q4_K` if that is unique."""
    spec = subject.spec
    options: dict[str, Any] = {"include_dirs": spec.include, "defines": spec.define}
    known: dict[str, list[str]] = defaultdict(list)
    for each in identifiers(spec.header, **options):
        known[each.lower()].append(each)
    recased = []

    def filled(member: Member, template: str) -> str:
        word = _FIELD.sub(lambda field: _FIELDS[field[1]](member), template)
        alike = known.get(word.lower(), [])
        # A bare field is never recased: in another case it could mean something else.
        if len(alike) != 1 or word in alike or _FIELD.fullmatch(template):
            return word
        recased.append(alike[0])
        return alike[0]

    def expression(member: Member) -> str:
        return _NAME_WITH_FIELD.sub(lambda found: filled(member, found[0]), fact.expression)

    expressions = {member: expression(member) for member in members}
    computed = compute(spec.header, list(expressions.values()), **options)
    return expressions, computed, list(dict.fromkeys(recased))


def _number(entry: Any, fact: Fact) -> int | float | str:
    """The entry as a number, or a message that says why it is not one."""
    try:
        for key in fact.keys:
            entry = entry if why_unresolved(entry) else entry[key]
    except (LookupError, TypeError):
        return f"{show(entry)} has no item {fact.index}"
    if reason := why_unresolved(entry):
        return reason
    if isinstance(entry, numbers.Real) and not isinstance(entry, numbers.Integral):
        return float(entry)
    if (number := integer_of(entry)) is not None:
        return number
    step = f". Take one item, as in {fact.table}[0]" if isinstance(entry, (tuple, list)) else ""
    return f"{show(entry)} is not a number{step}"


def _is_same(ours: float, theirs: float) -> bool:
    if isinstance(theirs, int):
        return ours == theirs
    return math.isclose(ours, theirs, rel_tol=_CLOSE) or (ours != ours and theirs != theirs)


def _claim(expression: str, entry: str, values: tuple[Any, Any]) -> str:
    expression = expression.replace("%", "%%")
    if all(isinstance(each, int) for each in values):
        return f"assert holds({f'(__int128)({expression}) == %d'!r} % {entry})"
    claim = f"__builtin_fabs(({expression}) - %r) <= {_CLOSE} * __builtin_fabs({expression})"
    return f"assert holds({claim!r} % float({entry}))"
