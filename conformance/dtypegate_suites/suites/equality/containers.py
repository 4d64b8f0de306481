"""Members as keys: dicts and sets must behave as a search by `==` would."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from dtypegate.authoring import Context, EnumSubject, Finding, Member, Status, check, describe
from dtypegate_suites.enums.aliases import may_be_equal
from dtypegate_suites.enums.repros import program
from dtypegate_suites.search import smallest_example
from dtypegate_suites.suites.equality.operands import (
    attempt_on_all,
    equal,
    hash_or_none,
    operands_of,
    own_operands,
)

Step = tuple[str, Member]

_UNHASHABLE = "the members cannot be hashed (see equality.hashable)"
_REMEDY = "Make `__hash__` agree with `__eq__`; the other equality checks show where they differ."

# The check runs this very text, so the repro cannot drift from it.
_REPLAY = """\
def replay(steps):
    keys, table, model = set(), {}, []
    for operation, key in steps:
        others = [each for each in model if not (each is key or each == key)]
        assert (key in keys) == (key in table) == (len(others) < len(model))
        if operation == "add":
            keys.add(key)
            table[key] = None
            model = model if len(others) < len(model) else [*model, key]
        elif operation == "remove":
            keys.discard(key)
            table.pop(key, None)
            model = others
        assert len(keys) == len(table) == len(model)
"""


def _hashable(operands: Sequence[Member]) -> list[Member]:
    return [each for each in operands if hash_or_none(each.obj) is not None]


@check(
    "equality.containers",
    why="Dispatch tables are dicts keyed by member; a wrong entry runs the wrong kernel.",
    remedy=_REMEDY,
)
def containers(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A dict keyed by the members gives each member its own entry."""
    if not attempt_on_all(subject, context):
        return
    keys = _hashable(subject.distinct)
    if not keys:
        yield Finding(Status.SKIP, _UNHASHABLE)
        return
    owners = {member.identity: member for member in keys}
    table: dict[object, Member] = {}
    for member in [*keys, *_hashable(own_operands(subject))]:
        owner = owners.get(member.identity)
        if owner is None or (member.name != owner.name and member.obj is not owner.obj):
            continue  # an alias that is an object of its own need not equal the original
        try:
            found = table.setdefault(member.obj, member)
            is_own = found is owner or (found is not member and may_be_equal(subject, found, owner))
            if is_own and member.obj in table:
                continue
            cause = "lookup-misses" if found is member else "lookup-finds-another"
            problem = "finds no entry" if found is member else f"finds the entry of {found.expr}"
        except Exception as error:
            found, problem = member, f"raises {describe(error)}"
            cause = f"lookup-raises:{type(error).__name__}"
        entries = {found.expr: 0, owner.expr: 1}
        source = ", ".join(f"{key}: {value}" for key, value in entries.items())
        body = f"table = {{{source}}}\nassert len(table) == {len(entries)}\ntable[{member.expr}]"
        yield Finding(
            Status.FAIL,
            f"looking up {member.expr} in a dict of all members {problem}",
            members=[member.name],
            cause=cause,
            repro=program(subject, body),
        )


@check(
    "equality.container_sequences",
    why="If a key is added as a member and removed as its equal twin, it stays behind in a cache.",
    remedy=_REMEDY,
    needs=("hypothesis.strategies",),
    shared=True,
    random=True,
)
def container_sequences(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Any sequence of adds, lookups and removals leaves a dict and a set as `==` predicts."""
    from hypothesis import strategies as st

    if not attempt_on_all(subject, context):
        return
    lookalikes: dict[object, list[Member]] = {}
    for each in _hashable(operands_of(subject)):
        key: object = each.name if each.value is None else each.value
        if each.make:  # values that are written differently may be equal
            key = next((k for k, (a, *_) in lookalikes.items() if equal(a.obj, each.obj)), key)
        lookalikes.setdefault(key, []).append(each)
    if not lookalikes:
        yield Finding(Status.SKIP, _UNHASHABLE)
        return

    namespace: dict[str, Any] = {}
    exec(_REPLAY, namespace)

    def misbehaves(steps: list[Step]) -> bool:
        try:
            namespace["replay"]([(operation, key.obj) for operation, key in steps])
        except Exception:
            return True
        return False

    # Keys come from two groups at a time, so that twins meet however large the type is.
    groups = st.sampled_from(list(lookalikes.values()))
    operations = st.sampled_from(["add", "find", "remove"])
    sequences = st.tuples(groups, groups).flatmap(
        lambda two: st.lists(st.tuples(operations, st.sampled_from(two[0] + two[1])), max_size=8)
    )
    if steps := smallest_example(sequences, misbehaves):
        source = ", ".join(f'("{operation}", {key.expr})' for operation, key in steps)
        yield Finding(
            Status.FAIL,
            "a dict or set disagrees with == after: "
            + ", ".join(f"{operation} {key.expr}" for operation, key in steps),
            members=[key.name for _, key in steps],
            cause="container-disagrees",
            repro=program(subject, f"{_REPLAY}\nreplay([{source}])"),
        )


CHECKS = (containers, container_sequences)
