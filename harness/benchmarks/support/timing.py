"""Timing the `overhead` suite's operations in this process, with the loop that `bench` uses.

A machine's speed changes from minute to minute. So each benchmark is of asv's `track` kind, and
records a ratio: its time over that of a control, which no commit can change. The two take turns.
"""

import itertools
import statistics

from dtypegate.commands.bench.listing import operations_of
from dtypegate.model.spec import SubjectSpec
from dtypegate.worker.subjects.loaded import load
from dtypegate.worker.timing import meters
from dtypegate.worker.timing.loops import Loop

SAMPLES = 5
_TURNS_PER_SAMPLE = 12
_BLOCK_SECONDS = 3e-4
_COPIES = 6
_PROCESSES = 3


def benchmark(title, unit):
    """Marks a `track` method that returns `as_samples`."""

    def mark(method):
        vars(method).update(pretty_name=title, unit=unit, rounds=_PROCESSES)
        return method

    return mark


def times(control):
    """The unit of a ratio to this control."""
    return f"\N{MULTIPLICATION SIGN} {control}"


def as_samples(values):
    """The form in which asv takes samples, and computes intervals from them."""
    return {"samples": list(values), "number": 1}


def operations(target, **spec):
    """A subject's operations by name."""
    (subject,) = load(SubjectSpec(target=target, **spec))
    return {operation.name: operation for _, operation in operations_of(subject)}


def timer(operation):
    """A function that runs a short block of calls, and returns the seconds of one."""
    # Where a loop and its data lie in memory can cost nanoseconds, so copies of it take turns.
    loops = [Loop(operation.statement, operation.setup) for _ in range(_COPIES)]
    calls = 1
    for loop in loops:
        loop.measure(1, meters.seconds)  # A first call may fill caches.
        while calls * loop.measure(calls, meters.seconds) < _BLOCK_SECONDS:
            calls *= 2
    turns = itertools.cycle(loops)
    return lambda: next(turns).measure(calls, meters.seconds)


def ratios(subject, control, turns=_TURNS_PER_SAMPLE):
    """Samples of one timer's reading over another's."""
    medians = (
        statistics.median(subject() / control() for _ in range(turns)) for _ in range(SAMPLES)
    )
    return as_samples(round(each, 4) for each in medians)  # asv prints every digit
