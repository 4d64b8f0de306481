"""Pickling and copying within one process."""

from __future__ import annotations

import copy
import io
import pickle
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from dtypegate.authoring import (
    PUT_OFF,
    Context,
    EnumSubject,
    Finding,
    Member,
    Status,
    check,
    describe,
    show,
)
from dtypegate_suites.enums.aliases import is_separate_alias
from dtypegate_suites.enums.forks import status_in_fork
from dtypegate_suites.enums.repros import loop_over
from dtypegate_suites.enums.roles import status_of_refusal
from dtypegate_suites.suites.pickle.copies import (
    DIFFERENCES,
    assert_same,
    difference,
    values_to_store,
)
from dtypegate_suites.suites.pickle.remedies import tried_remedy


@dataclass(frozen=True)
class _RoundTrip:
    """A way to pickle or copy `member`, as an expression."""

    name: str
    source: str
    #: The prefix of the cause, so that trips of one group that fail alike are one entry.
    group: str
    #: A clean refusal is only a warning.
    is_obsolete: bool = False

    @property
    def module(self) -> str:
        return self.source.partition(".")[0]

    def __call__(self, member: object) -> object:
        return eval(self.source, {"pickle": pickle, "copy": copy, "member": member})


# The default protocols come first, so that they are the example where all fail.
_PICKLES = tuple(
    _RoundTrip(
        f"pickling at protocol {protocol}",
        f"pickle.loads(pickle.dumps(member, {protocol}))",
        "old-pickling" if protocol < 2 else "pickling",
        is_obsolete=protocol < 2,
    )
    for protocol in (2, 3, 4, 5, 0, 1)
)
_COPIES = (
    _RoundTrip("copy.copy", "copy.copy(member)", "copying"),
    _RoundTrip("copy.deepcopy", "copy.deepcopy(member)", "copying"),
)
_REDUCERS = ("__reduce__", "__reduce_ex__")


def _attempt(subject: EnumSubject, context: Context, trip: _RoundTrip) -> bool:
    repro = subject.program(loop_over(subject, trip.source), imports=trip.module)
    names = [member.name for member in subject.members]
    return context.attempt(trip.name, repro, members=names, cause=trip.group)


def _round_trips(
    subject: EnumSubject, context: Context, trips: tuple[_RoundTrip, ...]
) -> Iterator[Finding]:
    failed: set[tuple[str, str]] = set()
    findings: list[Finding] = []
    members, aborting = values_to_store(subject), []
    for trip in trips:
        if trip.is_obsolete and _pybind11_aborts(subject, context, trip):
            aborting.append(trip)
        elif _attempt(subject, context, trip):
            faults = list(_faults(subject, members, trip, failed))
            if trip.is_obsolete:
                faults = [_after(findings, each) if _is_refusal(each) else each for each in faults]
            is_faulty = any(each.status is not Status.SKIP for each in faults)
            remedy = tried_remedy(subject, members, trip) if is_faulty else ""
            findings += [replace(fault, remedy=remedy) for fault in faults]
    if aborting:
        yield _after(findings, _abort(subject, aborting[0], is_only_fault=not findings))
    yield from findings


def _is_refusal(finding: Finding) -> bool:
    return "-raises:" in finding.cause


def _after(earlier: list[Finding], fault: Finding) -> Finding:
    """Skip a fault at the old protocols if those members already fail at the default ones.

    The skip keeps the cause, so that a waiver for it is not stale.
    """
    broken = {
        name
        for each in earlier
        if each.cause.startswith("pickling-raises:")
        for name in each.members
    }
    if not broken.issuperset(fault.members):
        return fault
    message = "protocols 0 and 1 fail too, and are judged once the others work"
    return Finding(Status.SKIP, message, members=fault.members, cause=PUT_OFF + fault.cause)


def _faults(
    subject: EnumSubject, members: list[Member], trip: _RoundTrip, failed: set[tuple[str, str]]
) -> Iterator[Finding]:
    for member in members:
        status, sides, how = Status.FAIL, {}, None
        try:
            back = trip(member.obj)
        except Exception as error:
            kind, problem = f"raises:{type(error).__name__}", f"raises {describe(error)}"
            status = Status.WARN if trip.is_obsolete else status_of_refusal(subject, error)
        else:
            if (how := difference(member, back)) is None:
                continue
            kind, problem = f"gives:{how}", f"gives back {DIFFERENCES[how]}"
            if is_separate_alias(member, back):
                status, problem = Status.WARN, "gives back its alias, which is not equal to it"
            sides = {"in": show(member.obj), "out": show(back)}
        if (member.name, kind) in failed:
            continue  # an earlier trip has said so
        failed.add((member.name, kind))
        body = f"member = {member.expr}\nback = {trip.source}\n{assert_same(member, how)}"
        yield Finding(
            status,
            f"{member.expr}: {trip.name} {problem}",
            members=[member.name],
            sides=sides,
            cause=f"{trip.group}-{kind}",
            repro=subject.program(body, imports=trip.module),
        )


def _pybind11_aborts(subject: EnumSubject, context: Context, trip: _RoundTrip) -> bool:
    """Python's old protocols make an instance of pybind11's base class, which throws in C++."""
    if not _attempt(subject, context, _PICKLES[0]):
        return False
    bound: list[object] = []

    class Finder(pickle.Pickler):
        """Finds pybind11 objects, also where a member merely holds one as its value or a field."""

        def persistent_id(self, obj: object) -> None:
            cls = type(obj)
            if any(base.__name__ == "pybind11_object" for base in cls.__mro__) and all(
                getattr(cls, name) is getattr(object, name) for name in _REDUCERS
            ):
                bound.append(obj)

    with suppress(Exception):
        Finder(io.BytesIO(), 2).dump([member.obj for member in subject.members])
    return bool(bound) and status_in_fork(lambda: trip(bound[0])) == -signal.SIGABRT


def _abort(subject: EnumSubject, trip: _RoundTrip, *, is_only_fault: bool) -> Finding:
    return Finding(
        Status.WARN,
        f"{trip.name} aborts the process" + (", though 2 to 5 work" if is_only_fault else ""),
        members=[member.name for member in subject.members],
        cause=f"crash:{trip.group}",
        upstream="pybind11",
        repro=subject.program(loop_over(subject, trip.source), imports=trip.module),
        remedy=tried_remedy(subject, values_to_store(subject), trip),
    )


@check(
    "pickle.roundtrip",
    why="Checkpoints, `multiprocessing` and `torch.distributed` all pickle the configs that hold "
    "a dtype. A stock `py::enum_` aborts the process at protocols 0 and 1.",
    remedy="Give the type a `__reduce_ex__` that rebuilds a member from plain data at every "
    "protocol, and make it importable under its own `__module__` and `__qualname__`.",
)
def roundtrip(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Every member comes back from a pickle as itself, at protocols 0 to 5."""
    yield from _round_trips(subject, context, _PICKLES)


@check(
    "pickle.copy",
    why="`copy.deepcopy(model)` copies every dtype that its modules hold.",
    remedy="Return `self` from `__copy__` and `__deepcopy__`, or fix the reducer that they use.",
)
def copies(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A copy or deep copy of a member is that member."""
    yield from _round_trips(subject, context, _COPIES)


_STATE = "repr({0}), getattr({0}, 'name', None), getattr({0}, 'value', None)"


def _state(obj: object) -> str:
    with suppress(Exception):
        return show((repr(obj), getattr(obj, "name", None), getattr(obj, "value", None)))
    return show(obj)


@check(
    "pickle.side_effects",
    why="Members are shared by the whole process, so one deep copy can rename a member everywhere.",
    remedy="Keep instance state out of the reducer. Loading writes it onto the member that lookup "
    "by value returns, which for an alias is a different member.",
)
def side_effects(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Copying or unpickling a member changes no member."""
    before = {member: _state(member.obj) for member in subject.members}
    by_object = {id(member.obj): member for member in subject.members}
    has_run = False
    for trip in (*_COPIES, _PICKLES[0], _PICKLES[3]):
        if not _attempt(subject, context, trip):
            continue
        for member in subject.members:
            try:
                back = trip(member.obj)
            except Exception:
                continue  # the other checks report this
            has_run = True
            # Looked at straight away, because the next copy may write the old state back.
            for other in (member, by_object.get(id(back), member)):
                if (now := _state(other.obj)) != before[other]:
                    state = _STATE.format("watched")
                    body = (
                        f"member, watched = {member.expr}, {other.expr}\n"
                        f"before = {state}\n{trip.source}\nassert before == ({state})"
                    )
                    yield Finding(
                        Status.FAIL,
                        f"{trip.name} of {member.expr} changes {other.expr} for the whole process",
                        members=[other.name],
                        sides={"before": before[other], "after": now},
                        cause="mutates-member",
                        repro=subject.program(body, imports=trip.module),
                    )
                    before.update({each: now for each in before if each.obj is other.obj})
    if not has_run:
        yield Finding(Status.SKIP, "no member can be copied or pickled")


CHECKS = (roundtrip, copies, side_effects)
