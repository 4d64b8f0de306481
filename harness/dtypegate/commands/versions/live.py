"""A side whose code runs."""

from __future__ import annotations

import dataclasses
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dtypegate.authoring import Check, Recording, Saved, SubjectInfo, SubjectSpec
from dtypegate.commands.versions.side import Absence, Mishap, only_compares
from dtypegate.engine.plan import Key, Pair, skip_reason
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.environments import Environment
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Result
from dtypegate.registry import registry
from dtypegate.worker import comparing as tasks
from dtypegate.worker import tasks as running_tasks
from dtypegate.worker.client import SETUP_TIMEOUT, TaskFailed, WorkerDied


class LiveSide:
    """Call `load` first and `close` last. Checks that share a recording take it once."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.label = environment.label
        self.description: Mapping[str, Any] = {}
        self.subjects: dict[str, SubjectInfo] = {}
        self.absences: dict[str, Absence] = {}
        self.defects: dict[str, str] = {}
        self._settings = environment.settings
        self._runner = Runner(environment.settings, environment.interpreter)
        self._records: dict[str, dict[str, Any]] = defaultdict(dict)

    def load(self) -> None:
        self._runner.__enter__()
        self.description = self.environment.describe(self._runner.environment)
        self.subjects = {subject.name: subject for subject in self._runner.subjects}
        specs = {spec.label: spec for spec in self._settings.subjects}
        for error in self._runner.load_errors:
            spec = specs[error.subject]
            if _bare(spec) != spec and self._add(_bare(spec)):
                self.defects[spec.label] = error.message
            else:
                self.absences[spec.label] = self._absence(spec, error.message)

    def close(self) -> None:
        self._runner.pool.close()

    def look_for(self, subject: SubjectInfo) -> None:
        if subject.name != subject.spec.label:  # a scan found it, so its name is a target
            self._add(dataclasses.replace(_bare(subject.spec), target=subject.name, name=None))

    def uses_its_source(self) -> bool:
        """Whether loading the subjects imported anything that the source holds."""
        with self._runner.pool.worker() as worker:
            modules = sorted(self.environment.modules)
            return bool(worker.ask(tasks.imports_any, {"modules": modules}, timeout=SETUP_TIMEOUT))

    def obstacle(self, name: str, check: Check) -> str | None:
        subject = self.subjects[name]
        if only_compares(check.suite):
            spec = dataclasses.replace(subject.spec, suites=())
            subject = dataclasses.replace(subject, spec=spec)
        return skip_reason(check, subject, self._settings, self._runner.missing)

    def records(self, check: Check, recording: Recording, names: Sequence[str]) -> dict[str, Any]:
        known = self._records[recording.name]
        jobs = {name: {"recording": recording.name} for name in names if name not in known}
        known.update(self._for_each(check, jobs))
        return {name: known[name] for name in names}

    def replay(self, check: Check, saved: Mapping[str, Saved]) -> dict[str, list[Result] | Mishap]:
        answers = self._for_each(check, {name: {"saved": vars(s)} for name, s in saved.items()})
        return {
            name: answer if isinstance(answer, Mishap) else list(map(Result.from_json, answer))
            for name, answer in answers.items()
        }

    def verdicts(
        self, keys: Sequence[Key], on_progress: OnProgress | None = None
    ) -> dict[Key, list[Result]]:
        verdicts: dict[Key, list[Result]] = {key: [] for key in keys}
        pairs = [Pair(self.subjects[name], registry().checks[id]) for name, id in keys]
        for result in self._runner.run(pairs, on_progress):
            verdicts[result.subject, result.check].append(result)
        return verdicts

    def _add(self, spec: SubjectSpec) -> bool:
        try:
            found = self._runner.pool.add(spec)
        except UsageError:
            return False
        for subject in found:
            self.subjects.setdefault(subject.name, subject)
        return True

    def _absence(self, spec: SubjectSpec, message: str) -> Absence:
        missing = None
        if not message.startswith("importing"):  # which could hang or crash a second time
            with suppress(WorkerDied, TaskFailed), self._runner.pool.worker() as worker:
                arguments = {"target": spec.target}
                missing = worker.ask(tasks.missing_part, arguments, timeout=self._settings.timeout)
        if missing == "module":
            module = spec.target.partition(":")[0]
            message = f"there is no module {module}."
            source = Path(self.environment.source.value)
            if source.name == module.partition(".")[0] and (source / "__init__.py").is_file():
                message += " A source is the folder that holds a package, not the package itself."
        return Absence(message, missing)

    def _for_each(self, check: Check, jobs: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        """Carry on after a subject that crashes or hangs."""
        answers: dict[str, Any] = {}
        waiting = deque(
            {"name": name, "spec": self.subjects[name].spec.to_json(), **job}
            for name, job in jobs.items()
        )
        while waiting:
            try:
                self._until_crash(check, waiting, answers)
            except WorkerDied as death:
                if waiting:
                    mishap = Mishap(str(death), crashed=True, killed=death.killed)
                    answers[waiting.popleft()["name"]] = mishap
            except (UsageError, TaskFailed) as error:
                mishap = Mishap(error.args[0], crashed=False)
                return {**dict.fromkeys(jobs, mishap), **answers}
        return answers

    def _until_crash(
        self, check: Check, waiting: deque[dict[str, Any]], answers: dict[str, Any]
    ) -> None:
        which = {"source": registry().sources[check.id], "check_id": check.id}
        timeout = self._settings.timeout
        arguments = {"jobs": list(waiting), "device": self._settings.device, "timeout": timeout}
        with self._runner.pool.worker() as worker:
            try:
                worker.ask(running_tasks.prepare, which, timeout=max(timeout, SETUP_TIMEOUT))
            except WorkerDied as death:
                raise UsageError(f"importing what it needs {death}") from None
            for item in worker.stream(
                tasks.for_each, which | arguments, timeout=timeout, fork=True
            ):
                answer = Mishap(item["raised"], False) if "raised" in item else item["answer"]
                answers[waiting.popleft()["name"]] = answer
            if not worker.forked:
                worker.close()  # unpickling may have changed the subject for good


def _bare(spec: SubjectSpec) -> SubjectSpec:
    return dataclasses.replace(
        spec, mirror=None, header=(), enum=None, include=(), roundtrip=(), maps=()
    )
