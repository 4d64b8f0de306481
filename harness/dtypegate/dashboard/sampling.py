"""Timing operations for the record, each in turns with a control that shows the machine's speed."""

from __future__ import annotations

import dataclasses
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dtypegate.authoring import Operation
from dtypegate.commands.bench.cases import Case
from dtypegate.commands.bench.dry_run import dry_run
from dtypegate.commands.bench.listing import Listed
from dtypegate.commands.bench.processes import Bench
from dtypegate.commands.bench.timing import Timing
from dtypegate.commands.bench.verdicts import unmeasured
from dtypegate.model.results import Result
from dtypegate.worker.interpreter import Interpreter

# Stored results hold the times of these two controls, so they must never change.
_PYTHON_CODE = Operation(
    "control",
    "lookup(box)",
    setup="""
class Box:
    def __init__(self, key):
        self.key = key

def lookup(box, table={"a": 1, "b": 2}):
    return Box(table[box.key] + len(box.key)) if isinstance(box, Box) else None

box = Box("b")
""",
)
_MODULE_LOADING = Operation(
    "control",
    "exec(marshal.loads(code), {})",
    setup="""
import marshal
source = "class C{0}(dict):\\n def f{0}(self, x={0}): return x\\n names = dict(a{0}=[1], b={0})\\n"
code = marshal.dumps(compile("".join(map(source.format, range(500))), "module", "exec"))
""",
    once=True,
)
# The sides of a case. The control has its own process, so that no subject can slow it.
_CONTROL, _SUBJECT = 0, 1


@dataclass(frozen=True)
class Reading:
    """The seconds of one call, and those of its control at the same moment."""

    seconds: float
    control: float


def take_readings(
    operations: Sequence[Listed], interpreter: Interpreter, samples: int, timeout: float
) -> tuple[dict[Listed, Reading], list[Result]]:
    """A reading of each operation from this many fresh processes, or why there is none."""
    cases = {listed: _case(listed) for listed in operations}
    with tempfile.TemporaryDirectory(prefix="dtypegate-") as scratch:
        bench = dry_run(Bench([interpreter] * 2, Path(scratch), timeout), list(cases.values()))
        while wanted := [c for c in cases.values() if not c.problems and len(c.samples) < samples]:
            Timing().sample(bench, wanted, 0)
    readings = {listed: _reading(case) for listed, case in cases.items() if not case.problems}
    return readings, [_problem(case) for case in cases.values() if case.problems]


def _case(listed: Listed) -> Case:
    """The control of an enum's operation is the same operation on a plain `IntEnum`."""
    control = listed.control or (_MODULE_LOADING if listed.operation.once else _PYTHON_CODE)
    subject = dataclasses.replace(listed, control=None)
    return Case((dataclasses.replace(subject, operation=control), subject))


def _reading(case: Case) -> Reading:
    control = min(sample[_CONTROL] for sample in case.samples)
    return Reading(control * statistics.median(case.ratios), control)


def _problem(case: Case) -> Result:
    """Worded for the subject alone: the user knows of no second side."""
    ran = {0: case.dry_runs[_SUBJECT]} if _SUBJECT in case.dry_runs else {}
    problem = case.problems.get(_SUBJECT) or case.problems[_CONTROL]
    return unmeasured(Case((case.listed[_SUBJECT],), ran, problems={0: problem}))
