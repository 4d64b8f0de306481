"""The laws of an equivalence relation and of `hash`, over members and pairs of members."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from dtypegate.authoring import (
    Check,
    Context,
    EnumSubject,
    Finding,
    Member,
    Status,
    check,
    describe,
    pair_names,
)
from dtypegate_suites.enums.aliases import may_be_equal
from dtypegate_suites.enums.repros import program
from dtypegate_suites.enums.roles import status_of_refusal
from dtypegate_suites.suites.equality.operands import (
    BrokenLaw,
    Pair,
    Reported,
    attempt_on_all,
    equal,
    flag_pairs,
    hash_or_none,
    operands_of,
    ordered_pairs,
    own_operands,
    sampling_note,
)

_DROP_THE_OVERRIDE = (
    "An `IntEnum` with no `__eq__` or `__hash__` of its own is correct, and fastest."
)


_Law = Callable[[Member, Member], BrokenLaw | None]


def _over_pairs(subject: EnumSubject, context: Context, judge: _Law) -> Iterator[Finding]:
    if not attempt_on_all(subject, context):
        return
    operands, reported = operands_of(subject), Reported()

    def findings(pairs: Iterable[Pair]) -> list[Finding]:
        return [
            broken.finding(subject, a, b)
            for a, b in pairs
            if (broken := judge(a, b)) and reported.is_new(broken.cause, a, b)
        ]

    # If the members break a law, their combinations would only repeat it.
    yield from findings(ordered_pairs(operands)) or findings(flag_pairs(subject))
    yield from sampling_note(operands)


def _pair_check(id: str, *, why: str, remedy: str) -> Callable[[_Law], Check]:
    """Like `check`, for a function that judges one ordered pair."""

    def record(judge: _Law) -> Check:
        def run(subject: EnumSubject, context: Context) -> Iterator[Finding]:
            return _over_pairs(subject, context, judge)

        return Check(id=id, law=judge.__doc__ or id, why=why, remedy=remedy, run=run)

    return record


@_pair_check(
    "equality.comparable",
    why="A comparison that raises turns an ordinary `if` or dict lookup into a crash.",
    remedy="Return `NotImplemented` from `__eq__` and `__ne__` for an unknown operand.",
)
def comparable(a: Member, b: Member) -> BrokenLaw | None:
    """Any two members can be compared with `==` and `!=`."""
    symbol = "=="
    try:
        bool(a.obj == b.obj)
        symbol = "!="
        bool(a.obj != b.obj)
    except Exception as error:
        message = f"{a.expr} {symbol} {b.expr} raises {describe(error)}"
        return BrokenLaw(f"compare-raises:{type(error).__name__}", message, f"bool(a {symbol} b)")
    return None


@_pair_check(
    "equality.reflexive",
    why="`if dtype == DType.E4M3` is never taken for a member that differs from itself.",
    remedy=f"Compare the underlying integers. {_DROP_THE_OVERRIDE}",
)
def reflexive(a: Member, b: Member) -> BrokenLaw | None:
    """Every member equals itself, also when it is looked up by value or constructed again."""
    is_same = a.obj is b.obj or (a.name == b.name and type(a.obj) is type(b.obj))
    if is_same and equal(a.obj, b.obj) is False:
        return BrokenLaw("not-reflexive", f"{a.expr} == {b.expr} is False", "assert a == b")
    return None


@_pair_check(
    "equality.symmetric",
    why="The answer depends on which operand is written first, and a dict may ask either way.",
    remedy="Return `NotImplemented`, not `False`, for another type: Python then asks that one.",
)
def symmetric(a: Member, b: Member) -> BrokenLaw | None:
    """`a == b` and `b == a` agree."""
    if equal(a.obj, b.obj) and equal(b.obj, a.obj) is False:
        return BrokenLaw(
            "not-symmetric",
            f"{a.expr} == {b.expr} is True, but False the other way round",
            "assert (a == b) == (b == a)",
            sides={f"{a.expr} == {b.expr}": "True", f"{b.expr} == {a.expr}": "False"},
        )
    return None


@check(
    "equality.transitive",
    why="Which entries a set keeps depends on the order in which they were added.",
    remedy=f"Compare one key, such as the integer, for equality. {_DROP_THE_OVERRIDE}",
)
def transitive(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """If `a == b` and `b == c`, then `a == c`."""
    if not attempt_on_all(subject, context):
        return
    operands, reported = operands_of(subject), Reported()
    equals: dict[Member, dict[Member, None]] = defaultdict(dict)
    for a, b in ordered_pairs(operands):
        if a is not b and equal(a.obj, b.obj):
            equals[a][b] = None
    for a, c, b in _open_triangles(equals):
        if equal(a.obj, c.obj) is False and reported.is_new("", a, b, c):
            body = f"a, b, c = {a.expr}, {b.expr}, {c.expr}\nassert a == c or not a == b == c"
            yield Finding(
                Status.FAIL,
                f"{a.expr} == {b.expr} == {c.expr}, but the first and the last differ",
                members=[a.name, b.name, c.name],
                cause="not-transitive",
                repro=program(subject, body),
            )
    yield from sampling_note(operands)


def _open_triangles(
    equals: dict[Member, dict[Member, None]],
) -> Iterator[tuple[Member, Member, Member]]:
    """Each (a, c, b) where a equals b and b equals c, but a is not known to equal c."""
    for a, partners in equals.items():
        for b in partners:
            if equals.get(b, {}).keys() - partners.keys() - {a}:
                yield from ((a, c, b) for c in equals[b] if c is not a and c not in partners)


@_pair_check(
    "equality.negation",
    why="`if a != b` and `if not a == b` take different branches.",
    remedy="Define `__ne__` as well as `__eq__`. Otherwise a subclass of `int` keeps `int.__ne__`.",
)
def negation(a: Member, b: Member) -> BrokenLaw | None:
    """`a != b` is the opposite of `a == b`."""
    try:
        same, different = bool(a.obj == b.obj), bool(a.obj != b.obj)
    except Exception:
        return None
    if same != different:
        return None
    message = f"{a.expr} == {b.expr} and {a.expr} != {b.expr} are both {same}"
    return BrokenLaw("ne-disagrees", message, "assert bool(a == b) != bool(a != b)")


@check(
    "equality.distinct",
    why="Code meant for one dtype runs on another, and a dict keeps one entry for both.",
    remedy=f"Compare the number, not a property such as the width. {_DROP_THE_OVERRIDE}",
)
def distinct(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Members that are not aliases of each other are not equal."""
    own = {member.expr for member in own_operands(subject)}

    def judge(a: Member, b: Member) -> BrokenLaw | None:
        if (a.expr in own) == (b.expr in own):
            differ = a.identity != b.identity and a.name != b.name
        else:  # `sync` checks whether a mirror's names and numbers match
            differ = a.name != b.name and None not in (a.value, b.value) and a.value != b.value
        if differ and equal(a.obj, b.obj) and not may_be_equal(subject, a, b):
            message = f"{a.expr} == {b.expr} is True, though they are different members"
            return BrokenLaw("not-distinct", message, "assert not a == b")
        return None

    yield from _over_pairs(subject, context, judge)


@check(
    "equality.hashable",
    why="An unhashable member cannot key a dispatch table, a cache or a set.",
    remedy="A class that defines `__eq__` loses its `__hash__`. Define it too, as in "
    "`__hash__ = int.__hash__`. In PyO3, write `hash` and `frozen` beside `eq`.",
)
def hashable(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Every member has a hash, and it does not change."""
    if not attempt_on_all(subject, context):
        return
    for member in operands_of(subject):
        try:
            if hash(member.obj) == hash(member.obj):
                continue
            cause, problem, status = "unstable-hash", "changes from call to call", Status.FAIL
        except Exception as error:
            cause, problem = f"not-hashable:{type(error).__name__}", f"raises {describe(error)}"
            status = status_of_refusal(subject, error)
        yield Finding(
            status,
            f"hash({member.expr}) {problem}",
            members=[member.name],
            cause=cause,
            repro=program(subject, f"a = {member.expr}\nassert hash(a) == hash(a)"),
        )


@_pair_check(
    "equality.hash",
    why="A dict misses a key that it holds, so a lookup with a member's twin raises `KeyError`.",
    remedy="Hash what `__eq__` compares. `Enum` hashes the name, so a type that equals its integer "
    "or its mirror must hash the integer.",
)
def equal_hashes(a: Member, b: Member) -> BrokenLaw | None:
    """Members that are equal have the same hash."""
    if a.obj is b.obj or not equal(a.obj, b.obj):
        return None
    hashes = hash_or_none(a.obj), hash_or_none(b.obj)
    if None in hashes or hashes[0] == hashes[1]:
        return None
    return BrokenLaw(
        "hashes-differ",
        f"{a.expr} == {b.expr}, but their hashes differ",
        "assert not a == b or hash(a) == hash(b)",
        sides={f"hash({a.expr})": str(hashes[0]), f"hash({b.expr})": str(hashes[1])},
    )


@check(
    "equality.mirror",
    why="Code that mixes the two types works for most members, and breaks on the one that differs.",
    remedy="Make both types compare by their integer, or make neither equal the other.",
    skip_reason=lambda subject: None if subject.has_mirror else "no mirror is declared",
)
def mirror(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Either every member equals its twin in the mirror, or none does."""
    assert subject.mirror is not None
    if not attempt_on_all(subject, context):
        return
    ours, theirs = ({m.name: m for m in each.members} for each in (subject, subject.mirror))
    names = pair_names(list(ours), list(theirs), subject.spec)
    pairs = [(ours[a], theirs[b]) for a, b in names.items() if ours[a].value == theirs[b].value]
    answers = {pair: equal(pair[0].obj, pair[1].obj) for pair in pairs}
    like = next((pair for pair in pairs if answers[pair]), None)
    if not pairs:
        yield Finding(Status.SKIP, "no member has a twin of the same name and value")
    elif like is None:
        yield Finding(Status.PASS, "no member equals its twin, so the two types must not be mixed")
    else:
        expected = f"{like[0].expr} == {like[1].expr}"
        for a, b in (pair for pair in pairs if answers[pair] is False):
            yield Finding(
                Status.FAIL,
                f"{expected}, but {a.expr} == {b.expr} is False",
                members=[a.name],
                cause="partly-equals-mirror",
                repro=program(subject, f"assert ({expected}) == ({a.expr} == {b.expr})"),
            )


CHECKS = (
    comparable,
    reflexive,
    symmetric,
    transitive,
    negation,
    distinct,
    hashable,
    equal_hashes,
    mirror,
)
