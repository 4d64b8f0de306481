"""A first, unmeasured run of every operation.

It compiles the bytecode, weeds out what raises, hangs or crashes, and sizes the blocks.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from collections.abc import Sequence

from dtypegate.authoring import Operation
from dtypegate.commands.bench.cases import Case, Rehearsal
from dtypegate.commands.bench.processes import Bench, CaseFailed, Group
from dtypegate.worker.timing import sampler


def rehearse(bench: Bench, cases: Sequence[Case]) -> Bench:
    """Give each case a rehearsal or a problem for each side; return the bench to measure on."""
    # Imports go first, while nothing is imported.
    ordered = sorted(cases, key=lambda case: not case.operation.once)
    sides = len(bench.interpreters)
    while any(len(case.rehearsals) + len(case.problems) < sides for case in cases):
        _rehearse_until_crash(bench, ordered)
    return dataclasses.replace(bench, shared=_shared_packages(cases))


def _rehearse_until_crash(bench: Bench, cases: Sequence[Case]) -> None:
    def run(side: int, case: Case, operation: Operation) -> Rehearsal:
        arguments = dataclasses.asdict(operation)
        del arguments["name"]
        return Rehearsal(operation, **group.ask(side, case, sampler.rehearse, arguments))

    def run_all(side: int) -> None:
        for case in cases:
            if side in case.rehearsals or side in case.problems or not group.workers[side].alive:
                continue
            with contextlib.suppress(CaseFailed):
                case.rehearsals[side] = run(side, case, case.listed[side].operation)
                if side == len(case.listed) - 1 and (control := case.listed[side].control):
                    # On a stand-in, as the control's problems are not the subject's.
                    case.control = run(side, Case(case.listed), control)

    with Group(bench, hash_seed=0) as group:
        group.at_once(run_all)


def _shared_packages(cases: Sequence[Case]) -> list[str]:
    """The third-party packages, such as a lent torch, that every import loads on every side."""
    imports = [case for case in cases if case.operation.once and not case.problems]
    loaded = [
        {(name, os.path.realpath(file)) for name, file in each.modules.items() if "." not in name}
        for case in imports
        for each in case.rehearsals.values()
    ]
    own = {case.listed[0].subject.partition(".")[0] for case in imports}
    names = {name for name, _ in set.intersection(*loaded)} if loaded else set()
    return sorted(name for name in names - own - sys.stdlib_module_names if name[0] != "_")
