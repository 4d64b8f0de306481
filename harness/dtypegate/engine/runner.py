"""Loads the subjects in one interpreter and runs (subject, check) pairs there, in parallel."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from dtypegate.authoring import Check, Finding, SubjectInfo, SubjectSpec
from dtypegate.config.settings import Settings
from dtypegate.engine.batch import run_batch
from dtypegate.engine.discovery import Discovered, discover, is_module
from dtypegate.engine.plan import Key, Pair, find_obstacle, needs_device
from dtypegate.engine.pool import LoadError, Pool, in_threads
from dtypegate.model.results import Result, Status
from dtypegate.registry import DISCOVERY, LOAD, registry
from dtypegate.worker import tasks
from dtypegate.worker.interpreter import Interpreter, find_python

#: Called with the number of steps done, their total, and the last step. May be called from threads.
OnProgress = Callable[[int, int, str], None]


def interpreter_for(settings: Settings) -> Interpreter:
    """The interpreter that the settings name, with their folders and the current one importable."""
    paths = tuple(dict.fromkeys([*settings.path, str(Path.cwd())]))
    known = registry()
    interpreter = Interpreter(paths=paths, packages=known.packages, kind_sources=known.kind_sources)
    if settings.python is None:
        return interpreter
    executable = find_python(settings.python)
    return dataclasses.replace(interpreter, executable=executable, inherit_path=False)


class Runner:
    """A context manager: entering loads the subjects, leaving ends every worker."""

    def __init__(self, settings: Settings, interpreter: Interpreter | None = None) -> None:
        self.settings = settings
        self.pool = Pool(interpreter or interpreter_for(settings), settings.timeout)
        self.subjects: dict[str, SubjectInfo] = {}
        #: By the label of each declared subject that did not load.
        self.load_failures: dict[str, LoadError] = {}
        #: What discovery left out of the modules among the subjects.
        self.left_out: list[Result] = []
        self.environment: dict[str, Any] = {}
        #: Each finished pair's results, before waivers.
        self.found: dict[Key, list[Result]] = {}
        self._missing: list[str] = []

    def __enter__(self) -> Self:
        try:
            self.load()
        except BaseException:
            self.pool.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.close()

    def load(self) -> None:
        needs = sorted({name for check in registry().checks.values() for name in check.needs})
        self.environment = self.pool.ask("listing the packages", tasks.survey, needs=needs)
        self._missing = self.environment.pop("missing")
        for spec in self.settings.subjects:
            if error := self.add(spec):
                self.load_failures[spec.label] = error
        versions = {each.package: each.version for each in self.subjects.values() if each.version}
        self.environment["packages"] = {**versions, **self.environment["packages"]}

    def add(self, spec: SubjectSpec) -> LoadError | None:
        """Load the spec's subjects, or say why not."""
        choice = Discovered()
        try:
            if is_module(spec) and not spec.found:
                choice = discover(self.pool, spec)
                spec = dataclasses.replace(spec, found=tuple(choice.targets))
            loaded = self.pool.add(spec)
        except LoadError as error:
            return error
        notes = choice.notes_after({subject.name for subject in loaded})
        self.left_out += [each.to_result(DISCOVERY, spec.label) for each in notes]
        for subject in loaded:
            # The most specific entry wins: the type's own, then its module's, then its package's.
            earlier = self.subjects.get(subject.name)
            if not earlier or _specificity(subject) > _specificity(earlier):
                names = choice.targets.get(subject.name, ())
                self.subjects[subject.name] = dataclasses.replace(subject, other_names=names)
        return None

    @property
    def load_errors(self) -> list[Result]:
        """An error for each load failure, or a skip if the subject needs another device."""
        devices = {spec.label: spec.device for spec in self.settings.subjects}
        return [
            (
                needs_device(devices.get(label), self.settings.device)
                or Finding(Status.ERROR, str(error))
            ).to_result(LOAD, label)
            for label, error in self.load_failures.items()
        ]

    def obstacle(self, subject: SubjectInfo, check: Check) -> Finding | None:
        return find_obstacle(subject, check, self.settings.device, self._missing)

    def run(
        self,
        pairs: Sequence[Pair],
        on_progress: OnProgress | None = None,
        representatives: Mapping[Key, Pair] | None = None,
    ) -> None:
        """Put the pairs' results in `found`. No pair runs twice."""
        probed_by = representatives or choose_representatives(pairs)
        self._probe((probed_by[pair.key] for pair in pairs), on_progress)
        for pair in pairs:
            results = self.found[probed_by[pair.key].key]
            # Share only results without a fault: a failing type needs its own members and repro.
            if pair.key not in self.found and not any(map(self._is_subject_fault, results)):
                self.found[pair.key] = [as_shared(each, pair.subject) for each in results]
        self._probe(pairs, on_progress)

    def _is_subject_fault(self, result: Result) -> bool:
        if result.status is Status.WARN:
            return self.settings.strict and not result.upstream
        return result.status in (Status.FAIL, Status.ERROR)

    def _probe(self, pairs: Iterable[Pair], on_progress: OnProgress | None) -> None:
        waiting = {pair.key: pair for pair in pairs if pair.key not in self.found}
        total, jobs = len(self.found) + len(waiting), self.settings.jobs

        def run_one(batch: tuple[Check, list[SubjectInfo]]) -> None:
            check, subjects = batch
            for name, results in run_batch(self.pool, check, subjects, self.settings):
                self.found[name, check.id] = results
                if on_progress:
                    on_progress(len(self.found), total, check.id)

        serial = [pair for pair in waiting.values() if pair.check.process == "serial"]
        others = [pair for pair in waiting.values() if pair.check.process != "serial"]
        in_threads(run_one, _batches(others, jobs), jobs, self.pool)
        # The pool lends the most recently returned worker, so these all run in the same one.
        in_threads(run_one, _batches(serial, 1), 1, self.pool)


def _specificity(subject: SubjectInfo) -> tuple[bool, int]:
    return subject.name == subject.spec.label, len(subject.spec.target)


def choose_representatives(pairs: Sequence[Pair]) -> dict[Key, Pair]:
    """For each pair, the pair to run in its place.

    That is itself or, for a shared check, the largest type with the same implementation.
    """

    def group(pair: Pair) -> Key:
        may_share = pair.check.shared and not pair.subject.is_bespoke
        return (may_share and pair.subject.implementation) or pair.subject.name, pair.check.id

    largest = {group(pair): pair for pair in sorted(pairs, key=lambda p: p.subject.member_count)}
    return {pair.key: largest[group(pair)] for pair in pairs}


def as_shared(result: Result, subject: SubjectInfo) -> Result:
    """A copy of the result for another type with the same implementation."""
    note = f"probed on {result.subject}, which shares this type's implementation"
    return dataclasses.replace(
        result,
        subject=subject.name,
        shared_with=result.subject,
        members=(),
        file=None,
        line=None,
        cause=result.cause or result.message,
        message=f"{result.message} ({note})" if result.message else note,
    )


def _batches(pairs: Iterable[Pair], jobs: int) -> Iterator[tuple[Check, list[SubjectInfo]]]:
    """One batch per check, split only if there are too few checks to keep every job busy."""
    subjects: dict[str, list[SubjectInfo]] = defaultdict(list)
    for pair in pairs:
        subjects[pair.check.id].append(pair.subject)
    for check_id, own in subjects.items():
        parts = math.ceil(2 * jobs / len(subjects)) if jobs > 1 else 1
        for start in range(min(parts, len(own))):
            yield registry().checks[check_id], own[start::parts]
