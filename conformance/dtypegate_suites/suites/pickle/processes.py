"""Pickles that cross into another process, where strings hash differently."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Member,
    Status,
    SubjectSpec,
    WorkerDied,
    check,
    describe,
    show,
    subject_named,
)
from dtypegate_suites.enums.repros import loop_over
from dtypegate_suites.enums.roles import is_side_enum
from dtypegate_suites.suites.equality.operands import hash_or_none
from dtypegate_suites.suites.pickle.copies import (
    DIFFERENCES,
    assert_same,
    difference,
    values_to_store,
)

_CHECKPOINT_PROTOCOL = 2  # what torch.save writes
# Where only two members come from a set, each seed has an even chance of leaving them in order.
_SEEDS = (1, 2, 3, 4)
_UNHASHABLE = "unhashable-copy"
_HASH_COPIES = "In general: give a copy its member's hash, or load it as the member itself."
_REPRO = """\
import os, subprocess, sys, tempfile

SETUP = {setup!r}
HASH = "expected = type(member).__hash__ and hash(member)\\n"
SAVE = "open(sys.argv[1], 'wb').write(pickle.dumps(member, 2))"
LOAD = '''back = pickle.load(open(sys.argv[1], 'rb'))
{same}
assert not type(back).__hash__ or hash(back) == expected'''
with tempfile.NamedTemporaryFile() as file:
    for seed, step in (("0", SAVE), ("{seed}", LOAD)):
        env = {{**os.environ, "PYTHONHASHSEED": seed}}
        program = SETUP + HASH + step
        subprocess.run([sys.executable, "-c", program, file.name], env=env, check=True)
"""
#: A cause, the end of a message, any `difference`, and what was loaded.
_Problem = tuple[str, str, str | None, str]


@check(
    "pickle.fresh_process",
    why="A checkpoint is read by another process. If numbers or hashes depend on the hash seed, "
    "it loads as another member with no error, and no test within one process can see that.",
    remedy="Give each member an explicit number, never one from a set's order, `hash` or `id`. "
    "Keep cached hashes out of the pickle.",
)
def fresh_process(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A pickle means the same member in a new interpreter under another hash seed."""
    members = {member.name: member for member in values_to_store(subject)}
    loop = loop_over(subject, "pickle.loads(pickle.dumps(member, 2))")
    doing = "pickling at protocol 2"
    if not context.attempt(doing, subject.program(loop, imports="pickle"), cause="pickling"):
        return
    pickles = {}
    for name, member in members.items():
        hash_or_none(member.obj)  # a hash may be cached on first use
        with suppress(Exception):
            data = pickle.dumps(member.obj, _CHECKPOINT_PROTOCOL)
            if difference(member, pickle.loads(data)) is None:
                pickles[name] = data.hex()
    if not pickles:
        yield Finding(Status.SKIP, "no member survives even in one process (see pickle.roundtrip)")
        return

    for seed, spec in _loads(subject):
        first = members[next(iter(pickles))]
        repro = _repro(subject, first, seed)
        context.attempt(f"loading under hash seed {seed}", repro, cause=f"hash-seed:{seed}")
        try:
            problems = context.in_fresh_interpreter(
                _load,
                hash_seed=seed,
                spec=spec.to_json(),
                name=subject.name,
                pickles=pickles,
            )
        except WorkerDied as death:
            cause = "hang:fresh-load" if death.killed else "crash:fresh-load"
            problems = {first.name: (cause, str(death), None, "")}
        for name, (cause, problem, how, loaded) in problems.items():
            yield Finding(
                Status.WARN if cause == _UNHASHABLE else Status.FAIL,
                f"in another process, the pickle of {members[name].expr} {problem}",
                members=[name],
                sides={"saved": show(members[name].obj), "loaded": loaded} if loaded else {},
                cause=cause,
                remedy=_HASH_COPIES if cause == _UNHASHABLE else "",
                repro=_repro(subject, members[name], seed, how),
            )
        if problems:
            return


def _loads(subject: EnumSubject) -> Iterator[tuple[int, SubjectSpec]]:
    """The seeds to try. Each imports the package again, so minor enums get only one."""
    first, *others = _SEEDS
    spec = subject.spec
    yield first, spec
    if is_side_enum(subject):
        return
    if subject.discovered and not (spec.mirror or spec.values):
        spec = dataclasses.replace(spec, found=(subject.name,))
    yield from ((seed, spec) for seed in others)


def _repro(subject: EnumSubject, member: Member, seed: int, how: str | None = None) -> str:
    setup = subject.program(f"member = {member.expr}", imports="pickle, sys").replace("\n\n", "\n")
    return _REPRO.format(setup=setup, seed=seed, same=assert_same(member, how))


def _load(spec: dict[str, Any], name: str, pickles: dict[str, str]) -> dict[str, _Problem]:
    """In the fresh interpreter: the problem of each member that has one."""
    subject = subject_named(spec, name)
    assert isinstance(subject, EnumSubject)
    stored = (each for each in values_to_store(subject) if each.name in pickles)
    return {each.name: found for each in stored if (found := _problem(each, pickles[each.name]))}


def _problem(member: Member, data: str) -> _Problem | None:
    expected = hash_or_none(member.obj)  # loading may write into the member itself
    try:
        back = pickle.loads(bytes.fromhex(data))
    except Exception as error:
        return f"fresh-load-raises:{type(error).__name__}", f"raises {describe(error)}", None, ""
    if how := difference(member, back):
        return f"fresh-load-gives:{how}", f"silently loads as {DIFFERENCES[how]}", how, show(back)
    # `equality.hashable` reports a hash that changes between calls.
    if (found := hash_or_none(back)) != expected and found == hash_or_none(back):
        if found is None:
            return _UNHASHABLE, "loads as an equal object that cannot be hashed", None, show(back)
        return "stale-hash", "loads with a stale hash, so dicts miss it", None, show(back)
    return None


CHECKS = (fresh_process,)
