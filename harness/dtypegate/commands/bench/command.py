"""`dtypegate bench`: measure each operation in OLD and in NEW, and report the ratios."""

from __future__ import annotations

import dataclasses
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from dtypegate.commands.bench.cases import Case
from dtypegate.commands.bench.comparing import compare, settled
from dtypegate.commands.bench.counting import Counting
from dtypegate.commands.bench.dry_run import dry_run
from dtypegate.commands.bench.listing import Listed, statements
from dtypegate.commands.bench.matching import OnLoaded, match_operations
from dtypegate.commands.bench.method import Method
from dtypegate.commands.bench.processes import Bench
from dtypegate.commands.bench.timing import Timing
from dtypegate.commands.bench.verdicts import measured, unmeasured
from dtypegate.commands.versions.provenance import require_own_code
from dtypegate.commands.versions.tracing import Provenance, trace
from dtypegate.config.settings import Settings
from dtypegate.engine.interrupts import Interrupted, unfinished
from dtypegate.engine.run import judge
from dtypegate.engine.runner import OnProgress, Runner, as_shared
from dtypegate.environments import Source, describe_pair, prepare_pair
from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.results import Report, Result
from dtypegate.registry import matches
from dtypegate.worker.interpreter import Interpreter


def method_for(settings: Settings) -> Method:
    """The method to measure with. Call it before installing anything, as it may raise."""
    if not settings.subjects and not settings.stmt:
        raise UsageError(
            "nothing to measure. Name a target such as mylib:DType, give a statement with --stmt, "
            "pass --profile, or write [tool.dtypegate] with `dtypegate init PACKAGE`."
        )
    return Counting() if settings.method == "instructions" else Timing()


def run_bench(
    old: Source | str,
    new: Source | str,
    settings: Settings,
    *,
    only: str | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    method_for(settings)
    before, after = prepare_pair(old, new, settings)
    traced: list[Provenance] = []

    def on_loaded(runners: Sequence[Runner]) -> None:
        for environment, runner in zip((before, after), runners, strict=True):
            traced.append(trace(environment, runner, settings.stmt))
        require_own_code(traced)

    sides = before.interpreter, after.interpreter
    report = compare_overhead(
        settings, *sides, only=only, on_progress=on_progress, on_loaded=on_loaded
    )
    described = describe_pair(*(side.describe() for side in traced))
    return dataclasses.replace(report, environment={**report.environment, **described})


def compare_overhead(
    settings: Settings,
    old: Interpreter,
    new: Interpreter,
    *,
    only: str | None = None,
    on_progress: OnProgress | None = None,
    on_loaded: OnLoaded | None = None,
) -> Report:
    """Measure NEW against OLD. `only` selects an operation by name, or checks by id or pattern."""
    method = method_for(settings)
    started = time.monotonic()
    matched = match_operations(settings, old, new, on_loaded)
    cases = [*matched.cases, *(Case((each, each)) for each in statements(settings))]
    unmatched = matched.unmatched
    if only is not None:
        cases = _chosen(cases, only, has_errors=bool(matched.errors))
        unmatched = [each for each in unmatched if each.operation == only]

    with tempfile.TemporaryDirectory(prefix="dtypegate-") as scratch:
        bench = dry_run(Bench((old, new), Path(scratch), settings.timeout), cases)
        thresholds = {case: _threshold(case.listed[-1], settings) for case in cases}
        # Noted now, because an interrupt kills the processes and so makes healthy cases fail.
        measurable, undone = {case for case in cases if not case.problems}, None
        try:
            measurements = compare(method, bench, thresholds, on_progress)
        except KeyboardInterrupt:
            measurements = settled(method, thresholds)
            undone = measurable - measurements.keys()

    def results() -> Iterator[Result]:
        for case in cases:
            if case in measurements:
                result = measured(case, measurements[case], method)
            elif undone and case in undone:
                listed = case.listed[-1]
                (result,) = unfinished([(listed.subject, listed.check)], case.operation.name)
            else:
                result = unmeasured(case)
            yield result
            yield from (as_shared(result, other) for other in matched.shared_with.get(case, ()))

    found = judge([*matched.errors, *results(), *unmatched], matched.subjects, settings)
    order = {subject.name: place for place, subject in enumerate(matched.subjects)}
    found.sort(key=lambda result: order.get(result.subject, len(order)))
    sides = dict(zip(("old", "new"), matched.environments, strict=True))
    environment = {**sides["new"], "method": settings.method, **sides}
    report = Report("bench", found, environment, time.monotonic() - started)
    if undone is not None:
        raise Interrupted(report)
    return report


def _chosen(cases: Sequence[Case], only: str, *, has_errors: bool) -> list[Case]:
    chosen = [c for c in cases if c.operation.name == only or matches(c.listed[0].check, only)]
    if not chosen and not has_errors:
        raise unknown("operation", only, {case.operation.name for case in cases})
    return chosen


def _threshold(listed: Listed, settings: Settings) -> float:
    for name in (listed.operation.name, listed.check.partition(".")[2]):
        if name in settings.thresholds:
            return settings.thresholds[name]
    return settings.threshold
