"""The stopping rule, on seeded noise that is worse than a busy machine's."""

import math
import random
from pathlib import Path

import pytest

from dtypegate.authoring import Operation
from dtypegate.commands.bench import comparing
from dtypegate.commands.bench.cases import Case
from dtypegate.commands.bench.listing import Listed
from dtypegate.commands.bench.processes import Bench
from dtypegate.commands.bench.statistics import Verdict, counting_bounds, timing_bounds, verdict
from dtypegate.commands.bench.timing import Timing


class Simulated(Timing):
    """Each pair errs by a few percent, and one in twenty by far more."""

    def __init__(self, seed, ratio, spread=0.025, cost=1.0):
        self.random, self.ratio, self.spread, self.cost = random.Random(seed), ratio, spread, cost

    def sample(self, bench, cases, number):
        for case in cases:
            spread = self.spread * (10 if self.random.random() < 0.05 else 1)
            ratio = self.ratio * math.exp(self.random.gauss(0, spread))
            case.samples.append((self.cost, self.cost * ratio))


def run(method, operations=1, once=False):
    listed = Listed("overhead.statement", "statements", Operation("f()", "f()", once=once))
    thresholds = {Case((listed, listed)): 5.0 for _ in range(operations)}
    return comparing.compare(method, Bench((), Path(), 1), thresholds)


def verdicts(method, operations=1, once=False):
    return [measurement.verdict for measurement in run(method, operations, once).values()]


def test_equal_code_passes():
    assert {verdicts(Simulated(seed, 1.0))[0] for seed in range(300)} == {Verdict.WITHIN}


def test_ten_percent_is_caught_in_few_pairs():
    runs = [next(iter(run(Simulated(seed, 1.1)).items())) for seed in range(300)]
    assert sum(measurement.verdict is Verdict.SLOWER for _, measurement in runs) >= 297
    assert sum(len(case.samples) for case, _ in runs) < 13 * 300
    assert sum(low < 1.1 < high for low, high in (o.interval for _, o in runs)) >= 285


@pytest.mark.parametrize(("operations", "runs"), [(1, 300), (40, 40)])
def test_operations_right_at_the_threshold_rarely_fail_a_run(operations, runs):
    alarms = [Verdict.SLOWER in verdicts(Simulated(seed, 1.05), operations) for seed in range(runs)]
    assert sum(alarms) <= math.ceil(0.01 * runs)


def test_more_operations_need_more_evidence():
    assert verdict(timing_bounds([1.2] * 8, operations=1), 1.05) is Verdict.SLOWER
    assert verdict(timing_bounds([1.2] * 8, operations=40), 1.05) is Verdict.OPEN
    assert verdict(timing_bounds([1.2] * 14, operations=40), 1.05) is Verdict.SLOWER


def test_hopeless_noise_stays_open_after_every_pair():
    ((case, measurement),) = run(Simulated(0, 1.05, spread=0.5)).items()
    assert (measurement.verdict, len(case.samples)) == (Verdict.OPEN, Timing.most_pairs)


def test_running_out_of_time_never_hides_a_regression(monkeypatch):
    monkeypatch.setattr(comparing, "_PATIENCE_SECONDS", -1)
    assert set(verdicts(Simulated(0, 3.0), operations=40)) == {Verdict.SLOWER}
    ((case, _),) = run(Simulated(0, 1.05, spread=0.5)).items()
    assert len(case.samples) < Timing.most_pairs


def test_a_small_import_may_double_and_a_large_one_may_not():
    assert verdicts(Simulated(0, 2.0, cost=2e-4), once=True) == [Verdict.WITHIN]
    assert verdicts(Simulated(0, 2.0, cost=2e-2), once=True) == [Verdict.SLOWER]


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ([1.5], Verdict.OPEN),
        ([1.03, 1.03], Verdict.SLOWER),
        ([1.0, 1.001], Verdict.WITHIN),
        ([1.0, 1.19], Verdict.OPEN),
        ([1.0, 1.19, 1.0, 1.0], Verdict.WITHIN),
    ],
)
def test_one_hash_collision_decides_no_count(ratios, expected):
    assert verdict(counting_bounds(ratios, 1), 1.02) is expected
