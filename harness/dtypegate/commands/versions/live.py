"""A side of a comparison, OLD or NEW, that runs code rather than reading a snapshot."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dtypegate.authoring import Check, Finding, Recording, Saved, SubjectInfo, SubjectSpec
from dtypegate.engine.batch import call_for_each
from dtypegate.engine.plan import Key, Pair, has_own_runs
from dtypegate.engine.pool import LoadError
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.environments import Environment
from dtypegate.model.results import Result
from dtypegate.registry import registry
from dtypegate.worker import tasks
from dtypegate.worker.client import Task


class LiveSide(Runner):
    """A runner in one source's environment. Checks that share a recording take it once."""

    def __init__(self, source: Environment) -> None:
        super().__init__(source.settings, source.interpreter)
        self.source, self.label = source, source.label
        #: `source`, `python` and `packages`, and for a comparison `origins`.
        self.description: Mapping[str, Any] = {}
        #: By label: why a subject loaded only without its mirror, header or maps.
        self.partial_loads: dict[str, LoadError] = {}
        self._records: dict[str, dict[str, Any]] = defaultdict(dict)

    def load(self) -> None:
        super().load()
        self.description = self.source.describe(self.environment)
        for spec in self.settings.subjects:
            if not (error := self.load_failures.get(spec.label)):
                continue
            if _bare(spec) != spec and not self.add(_bare(spec)):
                self.partial_loads[spec.label] = self.load_failures.pop(spec.label)
            elif error.missing == "module":
                self.load_failures[spec.label] = LoadError(self._no_module(spec), "module")

    def _no_module(self, spec: SubjectSpec) -> str:
        """The message for a missing module, without `check`'s advice to install it."""
        module, folder = spec.target.partition(":")[0], Path(self.source.source.value)
        message = f"there is no module {module}."
        if folder.name == module.partition(".")[0] and (folder / "__init__.py").is_file():
            message += " A source is the folder that holds a package, not the package itself."
        return message

    def look_for(self, subject: SubjectInfo) -> None:
        """Try to load by name a subject that the other side discovered and this side did not."""
        if subject.name != subject.spec.label:  # a scan found it, so its name is a target
            self.add(dataclasses.replace(_bare(subject.spec), found=(subject.name,)))

    def lacks(self, target: str) -> LoadError | None:
        """Why the target does not load, if it does not."""
        try:
            self.pool.add(SubjectSpec(target=target))
        except LoadError as error:
            return error
        return None

    def obstacle(self, subject: SubjectInfo, check: Check) -> Finding | None:
        if not has_own_runs(check.suite):  # a subject's `suites` restricts only `check`
            spec = dataclasses.replace(subject.spec, suites=())
            subject = dataclasses.replace(subject, spec=spec)
        return super().obstacle(subject, check)

    def records(self, check: Check, recording: Recording, names: Sequence[str]) -> dict[str, Any]:
        """Each subject's record, or the exception that kept it from being taken."""
        known = self._records[recording.name]
        calls = {name: {"recording": recording.name} for name in names if name not in known}
        known.update(self._answers(check, tasks.take_record, calls))
        return {name: known[name] for name in names}

    def replay(self, check: Check, saved: Mapping[str, Saved]) -> dict[str, Any]:
        """Each subject's results as JSON, or the exception that stopped it."""
        return self._answers(check, tasks.replay, {n: {"saved": vars(s)} for n, s in saved.items()})

    def verdicts(
        self, keys: Sequence[Key], on_progress: OnProgress | None = None
    ) -> dict[Key, list[Result]]:
        """The results of checks that look at one version."""
        checks = registry().checks
        self.run([Pair(self.subjects[name], checks[id]) for name, id in keys], on_progress)
        return {key: self.found[key] for key in keys}

    def _answers(self, check: Check, task: Task, calls: Mapping[str, Any]) -> dict[str, Any]:
        subjects = [(self.subjects[name], arguments) for name, arguments in calls.items()]
        # Unpickling may change a subject permanently, so each batch runs in a fork.
        options = {"process": "fork", "taints_worker": lambda job: True}
        jobs = call_for_each(self.pool, self.settings, check, task, subjects, **options)
        return {job.key: job.error or job.items[0] for job in jobs}


def _bare(spec: SubjectSpec) -> SubjectSpec:
    """The spec without its mirror, headers and maps."""
    return dataclasses.replace(
        spec, mirror=None, header=(), enum=None, include=(), roundtrip=(), maps=()
    )
