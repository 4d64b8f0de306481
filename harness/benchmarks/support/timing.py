"""Timing the `overhead` suite's operations in this process, with the loop that `bench` uses.

asv's own timer calls a Python function for each repetition, which costs more than most of these
operations do. So the benchmarks are of its `track` kind, and hand it their own samples.
"""

import random

from dtypegate.commands.bench.listing import operations_of
from dtypegate.model.spec import SubjectSpec
from dtypegate.worker.subjects.loaded import load
from dtypegate.worker.timing import meters
from dtypegate.worker.timing.loops import Loop

BLOCK_SECONDS = 0.002
SAMPLES, BLOCKS_PER_SAMPLE = 5, 10
COPIES = 6


def benchmark(title):
    """Marks a `track` method that returns samples of seconds."""

    def mark(method):
        # With two rounds, asv lets commits take turns, so that a noisy moment is no regression.
        vars(method).update(pretty_name=title, unit="seconds", rounds=2)
        return method

    return mark


def operations(target, **spec):
    """A subject's operations by name."""
    (subject,) = load(SubjectSpec(target=target, **spec))
    return {operation.name: operation for _, operation in operations_of(subject)}


def block_timer(operation):
    """A function that runs one short block, and returns the seconds of one operation."""
    loop, calls = Loop(operation.statement, operation.setup), 1
    loop.measure(1, meters.seconds)  # A first call may fill caches.
    while calls * loop.measure(calls, meters.seconds) < BLOCK_SECONDS:
        calls *= 2
    return lambda: loop.measure(calls, meters.seconds)


def as_samples(seconds):
    """The form in which asv takes samples, and computes intervals from them."""
    return {"samples": list(seconds), "number": 1}


def sample(operation):
    """Each sample is the fastest of a few blocks, as other work only ever adds time."""
    block = block_timer(operation)
    return as_samples(min(block() for _ in range(BLOCKS_PER_SAMPLE)) for _ in range(SAMPLES))


def interleaved(named_operations, rounds):
    """The fastest block of each operation. Every round runs them all, in another order."""
    # Where a loop and its data lie in memory can cost nanoseconds, so each has several copies.
    copies = {
        name: [block_timer(operation) for _ in range(COPIES)]
        for name, operation in named_operations.items()
    }
    fastest, order = dict.fromkeys(copies, float("inf")), random.Random(0)
    for turn in range(rounds):
        for name in order.sample(list(copies), len(copies)):
            fastest[name] = min(fastest[name], copies[name][turn % COPIES]())
    return fastest
