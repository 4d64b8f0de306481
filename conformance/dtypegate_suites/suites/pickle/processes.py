"""Pickles that cross into another process, where strings hash differently."""

from __future__ import annotations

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
    WorkerDied,
    check,
    describe,
    show,
    subject_named,
)
from dtypegate_suites.enums.repros import loop_over
from dtypegate_suites.suites.pickle.copies import assert_same, difference, values_to_store

_CHECKPOINT_PROTOCOL = 2  # what torch.save writes
# Where only two members come from a set, each seed has an even chance of leaving them in order.
_SEEDS = (1, 2, 3, 4)
_ASSERT_SAME_HASH = "assert not type(back).__hash__ or hash(back) == hash(member)"
_REPRO = """\
import os, subprocess, sys, tempfile

SETUP = {setup!r}
SAVE = "open(sys.argv[1], 'wb').write(pickle.dumps(member, 2))"
LOAD = '''back = pickle.load(open(sys.argv[1], 'rb'))
{same}
{same_hash}'''
with tempfile.NamedTemporaryFile() as file:
    for seed, step in (("0", SAVE), ("{seed}", LOAD)):
        env = {{**os.environ, "PYTHONHASHSEED": seed}}
        subprocess.run([sys.executable, "-c", SETUP + step, file.name], env=env, check=True)
"""


@check(
    "pickle.fresh_process",
    why="A checkpoint is read by another process. If numbers or hashes depend on the hash seed, "
    "it loads as another member with no error, and no test within one process can see that.",
    remedy="Write each member's number out; never take it from a set's order, `hash` or `id`. "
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
        with suppress(Exception):
            data = pickle.dumps(member.obj, _CHECKPOINT_PROTOCOL)
            if difference(member, pickle.loads(data)) is None:
                pickles[name] = data.hex()
    if not pickles:
        yield Finding(Status.SKIP, "no member survives even in one process (see pickle.roundtrip)")
        return

    for seed in _SEEDS:
        first = members[next(iter(pickles))]
        context.attempt(f"loading under hash seed {seed}", _repro(subject, first, seed))
        try:
            problems = context.in_fresh_interpreter(
                _load,
                hash_seed=seed,
                spec=subject.spec.to_json(),
                name=subject.name,
                pickles=pickles,
            )
        except WorkerDied as death:
            problems = {first.name: [str(death), ""]}
        for name, (problem, loaded) in problems.items():
            yield Finding(
                Status.FAIL,
                f"in another process, the pickle of {members[name].expr} {problem}",
                members=[name],
                sides={"saved": show(members[name].obj), "loaded": loaded} if loaded else {},
                cause=f"a pickle in another process {problem.partition(':')[0]}",
                repro=_repro(subject, members[name], seed, problem),
            )
        if problems:
            return


def _repro(subject: EnumSubject, member: Member, seed: int, problem: str = "") -> str:
    setup = subject.program(f"member = {member.expr}", imports="pickle, sys").replace("\n\n", "\n")
    same = assert_same(member, problem)
    return _REPRO.format(setup=setup, seed=seed, same=same, same_hash=_ASSERT_SAME_HASH)


def _load(spec: dict[str, Any], name: str, pickles: dict[str, str]) -> dict[str, tuple[str, str]]:
    """In the fresh interpreter: each member's problem, with what was loaded."""
    subject = subject_named(spec, name)
    assert isinstance(subject, EnumSubject)
    problems = {}
    for member in values_to_store(subject):
        if member.name not in pickles:
            continue
        try:
            back = pickle.loads(bytes.fromhex(pickles[member.name]))
        except Exception as error:
            problems[member.name] = f"raises {describe(error)}", ""
            continue
        if other := difference(member, back):
            problems[member.name] = f"silently loads as {other}", show(back)
        elif _hashes_differ(back, member.obj):
            problems[member.name] = "loads with a stale hash, so dicts miss it", show(back)
    return problems


def _hashes_differ(left: object, right: object) -> bool:
    with suppress(Exception):
        return left is not right and hash(left) != hash(right)
    return False


CHECKS = (fresh_process,)
