"""Loads the subjects in one interpreter and runs (subject, check) pairs there, in parallel."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dtypegate.authoring import Check, Finding, SubjectInfo
from dtypegate.config.settings import Settings
from dtypegate.engine.batch import run_batch
from dtypegate.engine.plan import Key, Pair, Plan, make_plan
from dtypegate.engine.pool import Pool
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Result, Status
from dtypegate.registry import LOAD, registry
from dtypegate.worker import tasks
from dtypegate.worker.client import SETUP_TIMEOUT
from dtypegate.worker.interpreter import Interpreter, find_python

#: Told the number of steps done, their total, and what was just done. May be called from threads.
OnProgress = Callable[[int, int, str], None]


def interpreter_for(settings: Settings) -> Interpreter:
    """The interpreter that the settings name, with their folders and the current one importable."""
    paths = tuple(dict.fromkeys([*settings.path, str(Path.cwd())]))
    interpreter = Interpreter(paths=paths, packages=registry().packages)
    if settings.python is None:
        return interpreter
    executable = find_python(settings.python)
    return dataclasses.replace(interpreter, executable=executable, inherit_path=False)


class Runner:
    """A context manager: entering loads the subjects, leaving ends every worker."""

    def __init__(self, settings: Settings, interpreter: Interpreter | None = None) -> None:
        self.settings = settings
        self.pool = Pool(interpreter or interpreter_for(settings), settings.timeout)
        self.subjects: list[SubjectInfo] = []
        #: One error for each declared subject that did not load.
        self.load_errors: list[Result] = []
        self.environment: dict[str, Any] = {}
        #: The modules that checks need and this interpreter lacks.
        self.missing: list[str] = []

    def __enter__(self) -> Runner:
        try:
            self._survey()
            self._load()
        except BaseException:
            self.pool.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.close()

    def _survey(self) -> None:
        needs = sorted({name for check in registry().checks.values() for name in check.needs})
        with self.pool.worker() as worker:
            self.environment = worker.ask(tasks.survey, {"needs": needs}, timeout=SETUP_TIMEOUT)
        self.missing = self.environment.pop("missing")

    def _load(self) -> None:
        found: dict[str, SubjectInfo] = {}
        for spec in self.settings.subjects:
            try:
                loaded = self.pool.add(spec)
            except UsageError as error:
                finding = Finding(Status.ERROR, str(error))
                self.load_errors.append(finding.to_result(LOAD, spec.label))
                continue
            for subject in loaded:
                # A type's own entry, with its own settings, wins over its module's.
                if subject.name not in found or subject.name == spec.label:
                    found[subject.name] = subject
        self.subjects = list(found.values())
        versions = {each.package: each.version for each in self.subjects if each.version}
        self.environment["packages"] = {**versions, **self.environment["packages"]}

    def plan(self) -> Plan:
        return make_plan(self.subjects, self.settings, self.missing)

    def run(self, pairs: Sequence[Pair], on_progress: OnProgress | None = None) -> list[Result]:
        """The pairs' results in the pairs' order, before waivers and not yet merged by cause."""
        done: dict[Key, list[Result]] = {}
        stand_ins = _stand_ins(pairs)
        self._probe([pair for pair in pairs if stand_ins[pair.key] is pair], done, on_progress)
        # Nobody is blamed for a look-alike's fault: each type needs its own members and repro.
        suspects = [
            pair
            for pair in pairs
            if pair.key not in done and any(map(self._blames, done[stand_ins[pair.key].key]))
        ]
        self._probe(suspects, done, on_progress)
        return [
            result
            for pair in pairs
            for result in done.get(pair.key)
            or (as_shared(each, pair.subject) for each in done[stand_ins[pair.key].key])
        ]

    def _blames(self, result: Result) -> bool:
        if result.status is Status.WARN:
            return self.settings.strict and not result.upstream
        return result.status in (Status.FAIL, Status.ERROR)

    def _probe(
        self, pairs: Sequence[Pair], done: dict[Key, list[Result]], on_progress: OnProgress | None
    ) -> None:
        """Run the pairs, and add their results to `done`."""
        total = len(done) + len(pairs)

        def run_one(batch: tuple[Check, list[SubjectInfo]]) -> None:
            check, subjects = batch
            for subject, results in run_batch(self.pool, check, subjects, self.settings):
                done[subject.name, check.id] = results
                if on_progress:
                    on_progress(len(done), total, check.id)

        with ThreadPoolExecutor(self.settings.jobs) as threads:
            try:
                list(threads.map(run_one, _batches(pairs, self.settings.jobs)))
            except BaseException:
                self.pool.close()  # or leaving this block would wait for the running checks
                raise


def _stand_ins(pairs: Sequence[Pair]) -> dict[Key, Pair]:
    """For each pair, the one that runs in its place: itself, or its largest look-alike."""

    def group(pair: Pair) -> Key:
        may_share = pair.check.shared and not pair.subject.is_bespoke
        return (may_share and pair.subject.implementation) or pair.subject.name, pair.check.id

    largest = {group(pair): pair for pair in sorted(pairs, key=lambda p: p.subject.member_count)}
    return {pair.key: largest[group(pair)] for pair in pairs}


def as_shared(result: Result, subject: SubjectInfo) -> Result:
    note = f"probed on {result.subject}, which shares this type's implementation"
    return dataclasses.replace(
        result,
        subject=subject.name,
        shared_with=result.subject,
        members=(),
        cause=result.cause or result.message,
        message=f"{result.message} ({note})" if result.message else note,
    )


def _batches(pairs: Sequence[Pair], jobs: int) -> Iterator[tuple[Check, list[SubjectInfo]]]:
    """One batch a check, split only where there are too few checks to keep every job busy."""
    subjects: dict[str, list[SubjectInfo]] = defaultdict(list)
    for pair in pairs:
        subjects[pair.check.id].append(pair.subject)
    for check in {pair.check.id: pair.check for pair in pairs}.values():
        parts = math.ceil(2 * jobs / len(subjects)) if jobs > 1 else 1
        for start in range(min(parts, len(subjects[check.id]))):
            yield check, subjects[check.id][start::parts]
