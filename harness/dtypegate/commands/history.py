"""The whole of `dtypegate history`: sources in, result files out."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from dtypegate.commands.bench.listing import all_operations
from dtypegate.commands.versions.provenance import require_own_code
from dtypegate.commands.versions.tracing import trace
from dtypegate.config.settings import Settings
from dtypegate.dashboard import points
from dtypegate.dashboard.machine import describe_machine
from dtypegate.dashboard.project import Project, package_name
from dtypegate.dashboard.sampling import take_readings
from dtypegate.dashboard.series import plain_name, read_series
from dtypegate.dashboard.store import Slot, unwritable
from dtypegate.engine.runner import Runner, interpreter_for
from dtypegate.environments import Environment, Source, prepare
from dtypegate.environments.building import parse_extra
from dtypegate.environments.installed import installation_of, name_of
from dtypegate.files import try_writing_in
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Status
from dtypegate.model.spec import SubjectSpec


@dataclass(frozen=True)
class Recorded:
    source: Source
    #: The number of operations timed: 0, with no problems, if all had been recorded before.
    timed: int = 0
    problems: Sequence[str] = ()
    #: Built-in operations that fail, as `int` does on a plain `Enum`.
    skipped: Sequence[str] = ()


class History:
    """One package's history, and the sources to add to it."""

    def __init__(
        self,
        sources: Sequence[str],
        settings: Settings,
        project: Project,
        *,
        name: str | None = None,
        machine: str | None = None,
        between: bool = False,
        samples: int,
    ) -> None:
        if not settings.subjects and not settings.stmt:
            raise UsageError(
                "nothing to time. Pass --target mylib:DType, --stmt CODE or --profile, or write "
                "[tool.dtypegate] with `dtypegate init PACKAGE`."
            )
        self._settings, self._project, self._samples = settings, project, samples
        self._machine = describe_machine(machine)
        self._python = interpreter_for(settings).executable
        self._sources = points.parse_sources(sources, self._python, between=between)
        self.folder = project.history(plain_name(name or self._default_name()))
        _require_writable(self.folder)
        read_series(self.folder, "")  # a damaged file is refused before any time is spent

    def record(self) -> Iterator[Recorded]:
        """Each source is saved once it is timed, and one that fails does not stop the rest."""
        for source in self._sources:
            try:
                yield self._record(source)
            except UsageError as error:
                yield Recorded(source, problems=[str(error)])

    def _default_name(self) -> str:
        packages = sorted(filter(None, {points.package_of(each) for each in self._sources}))
        if len(packages) > 1:
            raise UsageError(
                f"a history is of one package, not of {' and '.join(packages)}. Record each by "
                "itself, add a dependency with --with, or put them on one axis with --name."
            )
        modules = [spec.target.partition(":")[0].split(".")[0] for spec in self._settings.subjects]
        if named := [*packages, *modules]:
            return canonicalize_name(named[0])
        # Release 0.1.0 named a history of statements after the folder. Such a history goes on.
        released = plain_name(canonicalize_name(self._project.root.name))
        if self._project.history(released).exists():
            return released
        return canonicalize_name(package_name(self._project.root) or "statements")

    def _record(self, source: Source) -> Recorded:
        point = points.fixed_point(source, self._python)
        if point and _is_empty(_missing(self._slot(source, point), self._settings)):
            return Recorded(source)
        environment = prepare(source, self._settings)
        if point is None:
            point = points.local_point(source, _release_in(environment), self._project)
        elif point.release is None:
            point = dataclasses.replace(point, release=_release_in(environment))
        slot = self._slot(source, point)
        if _is_empty(settings := _missing(slot, environment.settings)):
            return Recorded(source)

        with Runner(settings, environment.interpreter) as runner:
            require_own_code([trace(environment, runner, settings.stmt)])
            operations = all_operations(runner)
        readings, untimed = take_readings(
            operations, environment.interpreter, self._samples, settings.timeout
        )
        errors = [*runner.load_errors, *(each for each in untimed if each.status is Status.ERROR)]
        problems = [f"{each.subject}: {each.message}" for each in errors]
        if not readings:
            return Recorded(source, problems=problems or ["no operation could be timed."])
        # What met an error is tried again next time.
        covers = [
            _subject_key(spec)
            for spec in settings.subjects
            if not any(each.subject.startswith(spec.label) for each in errors)
        ]
        timed = {listed.operation.statement for listed in readings}
        covers += [_statement_key(each) for each in settings.stmt if each in timed]
        slot.add(readings, covers)
        skipped = [f"{each.subject} {each.operation}" for each in untimed if each not in errors]
        return Recorded(source, len(readings), problems, skipped)

    def _slot(self, source: Source, point: points.Point) -> Slot:
        python = installation_of(source.value if source.kind == "python" else self._python)
        return Slot(
            folder=self.folder,
            point=point,
            machine=self._machine,
            python=python.version.rpartition(".")[0],
            requirements=dict(map(_requirement, self._settings.extras)),
        )


def _require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise unwritable(folder, f"{nearest} is a file")
    try:
        try_writing_in(nearest)
    except OSError as error:
        raise unwritable(folder, error.strerror) from None


def _requirement(extra: str) -> tuple[str, str]:
    """A value of `--with` as a name and a version, without any path or address."""
    wanted = parse_extra(extra)
    if isinstance(wanted, Path):
        return plain_name(wanted.name), ""
    return name_of(wanted), str(wanted.specifier).removeprefix("==")


def _release_in(environment: Environment) -> str | None:
    if environment.interpreter.paths:  # loose modules have no version
        return None
    with Runner(environment.settings, environment.interpreter) as runner:
        return next((each.version for each in runner.subjects.values() if each.version), None)


def _missing(slot: Slot, settings: Settings) -> Settings:
    covered = slot.covered()
    return dataclasses.replace(
        settings,
        subjects=tuple(each for each in settings.subjects if _subject_key(each) not in covered),
        stmt=tuple(each for each in settings.stmt if _statement_key(each) not in covered),
    )


def _is_empty(settings: Settings) -> bool:
    return not settings.subjects and not settings.stmt


def _subject_key(spec: SubjectSpec) -> str:
    return points.digest("\0".join([spec.label, *spec.roundtrip]))[:12]


def _statement_key(statement: str) -> str:
    return points.digest(f"\0{statement}")[:12]
