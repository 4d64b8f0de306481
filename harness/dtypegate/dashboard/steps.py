"""Cancelling the machine's drift, and finding the steps that are left. Every page shows these."""

from __future__ import annotations

import copy
import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dtypegate.dashboard.series import Json, Key, Run, Series

#: The smallest change that counts as a step, as a share of the smaller figure.
THRESHOLD = 0.2
#: A result with no control may be off by this factor, beside one whose drift is cancelled.
MOST_DRIFT = 2


@dataclass(frozen=True)
class Step:
    #: The last run that is a whole step away from `run`, so the cause lies between the two.
    previous: Run
    run: Run
    #: The median of the figures since the step before or, if they crept, the first of them.
    before: float
    after: float

    @property
    def is_worse(self) -> bool:
        return self.after > self.before

    def is_undone_by(self, later: Step) -> bool:
        is_back = later.after < self.before or not _differ(self.before, later.after)
        return is_back and not later.is_worse

    def has_faded_to(self, figure: float) -> bool:
        """A spike that only just counts can pass with no step down."""
        return figure < (self.before + self.after) / 2 and not _differ(self.before, figure)


@dataclass(frozen=True)
class Line:
    """One benchmark with one choice of parameters, on one machine and in one environment."""

    benchmark: Json
    key: Key
    #: Oldest first.
    values: dict[Run, float]
    #: Other people's code, timed for comparison. It has no steps, as no commit is to blame.
    is_peer: bool
    steps: list[Step]

    @property
    def latest(self) -> float:
        return next(reversed(self.values.values()))

    @property
    def regressions(self) -> list[Step]:
        """The steps for the worse, less those that are undone or have faded."""
        return [
            step
            for place, step in enumerate(self.steps)
            if step.is_worse
            and not step.has_faded_to(self.latest)
            and not any(step.is_undone_by(each) for each in self.steps[place:])
        ]


def without_drift(series: Series) -> Series:
    """Scale each time that has a control to the fastest that the control has ever run there."""
    runs = {run: Run(copy.deepcopy(run.document)) for run in series.runs}
    for comparable in series.by_place().values():
        for name in series.benchmarks:
            controls = {run: run.controls[name] for run in comparable if name in run.controls}
            for run, control in controls.items():
                runs[run].scale(name, min(controls.values()) / control)
    return dataclasses.replace(series, runs=list(runs.values()))


def lines_of(series: Series, runs: Sequence[Run]) -> Iterator[Line]:
    """`runs` are those of one place."""
    for name, benchmark in series.benchmarks.items():
        results = {run: run.values(benchmark) for run in runs}
        for key in dict.fromkeys(key for each in results.values() for key in each):
            values = {run: each[key] for run, each in results.items() if key in each}
            is_peer = any(each.match(full_name(name, key)) for each in series.peers)
            steps = [] if is_peer else list(_steps(name, values))
            yield Line(benchmark, key, values, is_peer, steps)


def full_name(name: str, key: Key) -> str:
    """As asv spells it."""
    return f"{name}({', '.join(key)})" if key else name


def _steps(name: str, values: dict[Run, float]) -> Iterator[Step]:
    level: list[Run] = []
    for run, value in values.items():
        if level:
            is_alike = (name in run.controls) == (name in level[-1].controls)
            allowance = 1 if is_alike else MOST_DRIFT
            before = _level_left([values[each] for each in level], value, allowance)
            if before is not None:
                far = [each for each in level if _differ(values[each], value, allowance)]
                yield Step(far[-1], run, before, value)
                level = []
            elif not is_alike:
                level = []
        level.append(run)


def _level_left(figures: Sequence[float], value: float, allowance: float) -> float | None:
    """What `value` is a step away from, if anything. `figures` are those since the last step."""
    if _differ(median := statistics.median(figures), value, allowance):
        return median
    # The median follows a slow creep, and the first figure does not. Noise seldom strays twice.
    has_crept = all(_differ(figures[0], each, allowance) for each in (figures[-1], value))
    return figures[0] if has_crept else None


def _differ(one: float, other: float, allowance: float = 1) -> bool:
    least = ((1 + THRESHOLD) * allowance - 1) * min(abs(one), abs(other))
    return one != other and abs(one - other) >= least
