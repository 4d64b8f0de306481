"""A first, unmeasured run of every operation.

It compiles the bytecode, finds the operations that raise, hang or crash, and sizes the blocks.
"""

from __future__ import annotations

import dataclasses
import os
import sys
from collections import deque
from collections.abc import Sequence

from dtypegate.authoring import Operation
from dtypegate.commands.bench.cases import Case, DryRun
from dtypegate.commands.bench.processes import Bench
from dtypegate.engine.jobs import Job, run_jobs
from dtypegate.engine.pool import Pool, in_threads
from dtypegate.model.errors import UsageError
from dtypegate.worker.client import CallFailed
from dtypegate.worker.timing import sampler


def dry_run(bench: Bench, cases: Sequence[Case]) -> Bench:
    """Run each case once on each side, and store the dry run or the error in the case.

    Returns the bench with its `shared` packages filled in.
    """
    pools = [Pool(each, bench.timeout) for each in bench.with_bytecode_cache()]

    def run_side(side: int) -> None:
        # Imports go first, while nothing is imported, and each in a fork of its own.
        for case in sorted(cases, key=lambda case: not case.operation.once):
            listed = case.listed[side]
            if isinstance(found := _first_run(pools[side], listed.operation), DryRun):
                case.dry_runs[side] = found
            else:
                case.stop(side, found)
            if listed.control and side == len(pools) - 1:
                found = _first_run(pools[side], listed.control)
                case.control = found if isinstance(found, DryRun) else None
        pools[side].close()

    in_threads(run_side, range(len(pools)), len(pools), *pools)
    return dataclasses.replace(bench, shared=_shared_packages(cases))


def _first_run(pool: Pool, operation: Operation) -> DryRun | CallFailed | UsageError:
    arguments = {"statement": operation.statement, "setup": operation.setup, "once": operation.once}
    waiting = deque([Job(operation, arguments)])
    (job,) = run_jobs(
        pool, sampler.dry_run, waiting, process="fork" if operation.once else "worker"
    )
    return job.error or DryRun(operation, **job.items[0])


def _shared_packages(cases: Sequence[Case]) -> list[str]:
    """The third-party packages, such as torch, that every import loads from the same files."""
    imports = [case for case in cases if case.operation.once and not case.problems]
    loaded = [
        {(name, os.path.realpath(file)) for name, file in each.modules.items() if "." not in name}
        for case in imports
        for each in case.dry_runs.values()
    ]
    own = {case.listed[0].subject.partition(".")[0] for case in imports}
    names = {name for name, _ in set.intersection(*loaded)} if loaded else set()
    return sorted(name for name in names - own - sys.stdlib_module_names if name[0] != "_")
