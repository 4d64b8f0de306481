import gc
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from dtypegate.authoring import Operation
from dtypegate.commands.bench.cases import Case, DryRun
from dtypegate.commands.bench.counting import instructions
from dtypegate.commands.bench.listing import Listed
from dtypegate.commands.bench.method import blocks_of
from dtypegate.worker.timing import meters
from dtypegate.worker.timing.loops import Loop


@pytest.mark.parametrize("calls", [1, 9, 10, 257])
def test_a_reading_is_divided_by_the_calls_that_were_made(calls):
    loop = Loop("total += 3", "total = 0")

    def total(work):
        work()
        return loop.namespace["total"]

    assert loop.measure(calls, total) == 3
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("statement", "setup"),
    [
        ("assert sqrt(4) == 2", "from math import *"),
        ("text = '''a\nb'''\nassert text == 'a\\nb'", ""),
        ("x: int = 2", "x = 1"),
        ("assert [n * x for x in (1,)] == [2]", "n = 2"),
        ("pickle.dumps(Kind())", "import pickle\nclass Kind: pass"),
        ("# only a comment", ""),
    ],
)
def test_a_statement_means_what_it_would_in_a_script(statement, setup):
    assert Loop(statement, setup).measure(20, meters.seconds) > 0


def test_calls_are_named_and_counted():
    loop = Loop("f(); f()", "def f(): len('')")
    assert {name.rpartition(".")[2]: n for name, n in loop.calls_made().items()} == {
        "f": 2,
        "len": 2,
    }


def test_sleeping_counts_as_time():
    assert meters.seconds(lambda: time.sleep(0.01)) > 0.0099


@pytest.mark.parametrize(
    ("before", "during", "after"), [(0, 0, 0), (7, 0, 0), (0, 7, 0), (0, 0, 7), (3, 50, 7)]
)
def test_waiting_for_the_cpu_does_not_count_wherever_it_falls(monkeypatch, before, during, after):
    now = queued = 0
    waits = iter([(0, before), (after, 0)])

    def spend(working=0, waiting=0):
        nonlocal now, queued
        now, queued = now + working + waiting, queued + waiting

    def read_queue_clock():
        earlier, later = next(waits)
        spend(waiting=earlier)
        reading = queued
        spend(waiting=later)
        return reading

    monkeypatch.setattr(meters, "time", SimpleNamespace(perf_counter_ns=lambda: now))
    monkeypatch.setattr(meters, "_queue_clock", lambda: nullcontext(read_queue_clock))
    assert meters.seconds(lambda: spend(working=10, waiting=during)) == 10e-9


def test_a_poor_first_estimate_does_not_set_the_sides_apart():
    operation = Operation("f()", "f()")
    listed = Listed("overhead.statement", "statements", operation)
    case = Case((listed, listed), {0: DryRun(operation, 1e-4), 1: DryRun(operation, 9e-4)})
    old, new = blocks_of(case)
    assert (old.calls, old.is_quick) == (new.calls, new.is_quick)


def test_counts_leave_out_the_allocator_and_add_no_callee_twice():
    dump = """
        events: Ir
        summary: 1187
        fn=list_repeat
        10 100
        +2 20
        cfn=malloc
        calls=3 40
        * 1000
        -1 7
        +1
        fn=malloc
        40 600
        fn=_int_free'2
        9 300
        fn=unlink_chunk.constprop.0
        9 100
        fn=freeze
        1 60
        totals: 1187
    """
    assert instructions(line.strip() for line in dump.splitlines()) == 187
