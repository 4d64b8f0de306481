"""The objects and pairs that the equality laws are tested on, and the record of a broken law."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from dtypegate.authoring import Context, EnumSubject, Finding, Member, Status, count
from dtypegate_suites.enums.flags import flag_values
from dtypegate_suites.enums.repros import members_source, program
from dtypegate_suites.enums.sampling import by_value

# Half a million pairs take under a second even with an `__eq__` written in Python.
MOST_OPERANDS_IN_FULL = 1000
_RANDOM_PARTNERS = 24
_MOST_LOOKALIKES = 8
_COMPARE_ALL = """\
members = {members}
for a in members:
    a.__hash__ and hash(a)
    for b in members:
        a == b, a != b
"""

Pair = tuple[Member, Member]


@dataclasses.dataclass(frozen=True)
class BrokenLaw:
    """How an ordered pair breaks a law. Most are never reported, so it holds no repro yet."""

    cause: str
    message: str
    #: Code that fails for `a` and `b`.
    statement: str
    status: Status = Status.FAIL
    sides: dict[str, str] = dataclasses.field(default_factory=dict)

    def finding(
        self, subject: EnumSubject, a: Member, b: Member | str, imports: str = ""
    ) -> Finding:
        """`b` is a member, or the source of a foreign operand."""
        names, source = ([a.name], b) if isinstance(b, str) else ([a.name, b.name], b.expr)
        repro = program(subject, f"a, b = {a.expr}, {source}\n{self.statement}", imports)
        return Finding(
            self.status,
            self.message,
            members=names,
            sides=self.sides,
            cause=self.cause,
            repro=repro,
        )


def own_operands(subject: EnumSubject) -> list[Member]:
    """Each member, plus any new object from constructing it again or looking it up by value."""
    operands = list(subject.members)
    twins = [dataclasses.replace(each, obj=each.make()) for each in operands if each.make]
    if subject.family in ("pybind11", "registry"):
        numbered = (each for each in subject.distinct if each.value is not None and not each.make)
        twins += [by_value(subject, each) for each in numbered]
    known = {id(member.obj) for member in operands}
    return operands + [twin for twin in twins if id(twin.obj) not in known]


def operands_of(subject: EnumSubject) -> list[Member]:
    return own_operands(subject) + (own_operands(subject.mirror) if subject.mirror else [])


def ordered_pairs(operands: Sequence[Member]) -> Iterator[Pair]:
    return (each for pair in _pairs(operands) for each in (pair, pair[::-1]))


def flag_pairs(subject: EnumSubject) -> Iterator[Pair]:
    """A combined and an empty flag, each with itself and with every member, in both orders."""
    for value in flag_values(subject):
        if all(value.identity != member.identity for member in subject.members):
            for other in (value, *subject.distinct):
                yield from ((value, other), (other, value))


def _pairs(operands: Sequence[Member]) -> Iterator[Pair]:
    """Every unordered pair, each operand with itself included; for a huge type, a sample."""
    if len(operands) <= MOST_OPERANDS_IN_FULL:
        yield from itertools.combinations_with_replacement(operands, 2)
        return
    # Faults are most likely between neighbours, and between operands with something in common.
    yield from zip(operands, operands, strict=True)
    yield from itertools.pairwise(operands)
    keys: list[Callable[[Member], object]] = [
        lambda each: each.name,
        lambda each: each.value,
        lambda each: (each.value or 0) & 0xFF,
        lambda each: hash_or_none(each.obj),
    ]
    for key in keys:
        groups: dict[object, list[Member]] = defaultdict(list)
        for operand in operands:
            group = groups[key(operand)]
            yield from ((earlier, operand) for earlier in group[-_MOST_LOOKALIKES:])
            group.append(operand)
    draw = random.Random(0)
    for operand in operands:
        yield from ((operand, other) for other in draw.choices(operands, k=_RANDOM_PARTNERS))


def sampling_note(operands: Sequence[Member]) -> Iterator[Finding]:
    if len(operands) > MOST_OPERANDS_IN_FULL:
        message = (
            f"pairs were sampled: each of {count(len(operands), 'operand')} against itself, its "
            f"neighbours, its look-alikes and {_RANDOM_PARTNERS} others"
        )
        yield Finding(Status.PASS, message)


def equal(left: object, right: object) -> bool | None:
    """`left == right`, or None if that raises, which `equality.comparable` reports."""
    try:
        return bool(left == right)
    except Exception:
        return None


def hash_or_none(obj: object) -> int | None:
    try:
        return hash(obj)
    except Exception:
        return None


def attempt_on_all(subject: EnumSubject, context: Context) -> bool:
    """Announce that members are about to be compared with each other, and hashed."""
    body = _COMPARE_ALL.format(members=members_source(subject))
    repro = program(subject, body)
    return context.attempt("comparing or hashing members", repro, cause="compare-members")


class Reported:
    """Reports each member once per cause, so that output grows with members rather than pairs."""

    def __init__(self) -> None:
        self._reported: set[tuple[str, str]] = set()

    def is_new(self, cause: str, *operands: Member) -> bool:
        keys = {(cause, operand.name) for operand in operands}
        is_new = not keys <= self._reported
        self._reported |= keys
        return is_new
