"""Turning measurements, and failures to measure, into results."""

from __future__ import annotations

import statistics
from collections import Counter
from typing import Any

from dtypegate.commands.bench.cases import Case
from dtypegate.commands.bench.comparing import Measurement
from dtypegate.commands.bench.listing import STATEMENT, Listed
from dtypegate.commands.bench.method import Method
from dtypegate.commands.bench.statistics import Verdict
from dtypegate.model.results import Result, Status
from dtypegate.model.wording import count, listing
from dtypegate.worker.client import WorkerDied

SIDES = ("OLD", "NEW")

_STATUSES = {Verdict.WITHIN: Status.PASS, Verdict.SLOWER: Status.FAIL, Verdict.OPEN: Status.WARN}


def result_for(listed: Listed, status: Status, message: str, **fields: Any) -> Result:
    return Result(
        check=listed.check,
        suite=listed.check.partition(".")[0],
        subject=listed.subject,
        status=status,
        message=message,
        operation=listed.operation.name,
        **fields,
    )


def measured(case: Case, measurement: Measurement, method: Method) -> Result:
    sides = {"old": method.show(case.cost(0)), "new": method.show(case.cost(1))}
    if case.control_samples:
        sides["IntEnum"] = method.show(statistics.median(case.control_samples))
    message = f"`{case.operation.name}` {_change(case, measurement, method)}"
    return result_for(
        case.listed[-1],
        _STATUSES[measurement.verdict],
        message,
        sides=sides,
        cause=measurement.verdict.name.lower(),
        ratio=measurement.ratio,
        interval=measurement.interval,
    )


def _change(case: Case, measurement: Measurement, method: Method) -> str:
    allowed = f"{100 * (measurement.limit - 1):.3g}%"
    costs = f"costs {measurement.ratio:.2f} times what it did"
    if measurement.verdict is Verdict.SLOWER:
        return f"{costs}, where {allowed} more is allowed. {_explanation(case)}"
    if measurement.verdict is Verdict.OPEN:
        pairs = count(len(case.samples), "process pair")
        return f"{costs}, but {pairs} leave open whether it is over {allowed}. {method.advice}"
    return f"{costs}, within the {allowed} more that is allowed."


def _explanation(case: Case) -> str:
    old, new = case.dry_runs[0], case.dry_runs[1]
    if case.operation.once:
        modules = new.modules.keys() - old.modules.keys()
        # List a new package, but not its submodules.
        if added := sorted(name for name in modules if name.rpartition(".")[0] not in modules):
            added.sort(key=lambda name: (name[0] == "_", -sum(m.startswith(name) for m in modules)))
            return f"NEW imports modules that OLD does not: {listing(added)}."
        return "NEW imports no module that OLD does not, so their own code does more."
    extra = Counter(new.calls) - Counter(old.calls)
    if not extra:
        return "NEW makes no Python call that OLD does not: look in native code, or in the bodies."
    calls = [name if times == 1 else f"{name} ({times:,} times)" for name, times in extra.items()]
    return f"NEW makes calls that OLD does not: {listing(calls, most=8)}."


def unmeasured(case: Case) -> Result:
    """The result for a case that could not be measured.

    For a statement or an import that is an error. A built-in operation is skipped if it fails in
    OLD, and is a warning or a failure if it fails only in NEW.
    """
    listed = case.listed[-1]
    culprit = "the statement or its setup" if listed.check == STATEMENT else "it"
    problems = {side: f"{culprit} {problem}" for side, problem in case.problems.items()}
    if len(case.listed) == 1:
        what = problems[0]
    elif problems.get(0) == problems.get(1):
        what = f"on both sides, {problems[0]}"
    else:
        what = "; ".join(f"in {SIDES[side]}, {problems[side]}" for side in sorted(problems))

    if listed.check == STATEMENT or case.operation.once or len(case.dry_runs) == len(case.listed):
        status = Status.ERROR
    elif 0 in problems:
        status = Status.SKIP
    else:  # raising may be deliberate, and `diff` reports it; a crash or a hang never is
        status = Status.FAIL if isinstance(case.problems[1], WorkerDied) else Status.WARN
    message = f"`{case.operation.name}` was not measured: {what}"
    return result_for(listed, status, message, cause="" if status is Status.ERROR else "unmeasured")
