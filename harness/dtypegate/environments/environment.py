"""Turning a source into an environment in which its code can run."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from dtypegate.config.settings import Settings
from dtypegate.engine.runner import interpreter_for
from dtypegate.environments import building, wheels
from dtypegate.environments.between import pinned
from dtypegate.environments.file_targets import only_reads, with_own_files
from dtypegate.environments.folders import modules_in
from dtypegate.environments.installed import added_paths, allows, installation_of, name_of
from dtypegate.environments.sources import Source, parse_source
from dtypegate.environments.tree import Tree, tracked_modules, tree_of
from dtypegate.environments.uv import InstallError
from dtypegate.model.errors import UsageError
from dtypegate.model.origins import CodeUnit
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import Target
from dtypegate.registry import registry
from dtypegate.worker import tasks
from dtypegate.worker.client import SETUP_TIMEOUT, Worker
from dtypegate.worker.interpreter import Interpreter
from dtypegate.worker.subjects.packages import in_site_packages


@dataclass(frozen=True, kw_only=True)
class Environment:
    """`Runner(environment.settings, environment.interpreter)` runs subjects in the source."""

    source: Source
    interpreter: Interpreter
    #: The caller's settings, with header paths moved into this source.
    settings: Settings
    #: The versions of the source's package and of those added to it.
    packages: Mapping[str, str]
    #: The top-level modules that the source itself holds.
    modules: frozenset[str]
    #: The files of a folder or a ref.
    tree: Tree | None = None

    @property
    def label(self) -> str:
        return self.source.label

    @property
    def is_plain_folder(self) -> bool:
        """Whether the source is only put first on the path, in front of the host's packages."""
        return bool(self.interpreter.paths)

    @property
    def is_installed(self) -> bool:
        return self.source.kind != "python" and not self.is_plain_folder

    def holds(self, unit: CodeUnit) -> bool:
        """Whether the unit belongs to this source."""
        place = Path(unit.place)
        root = self.tree.root if self.tree else None
        # A tree may contain a `.venv`, whose packages are not its own.
        if root and place.is_relative_to(root) and not in_site_packages(place.relative_to(root)):
            return True
        # The host's copy of a package that every worker gets shadows the installed one.
        is_lent = unit.top in self.interpreter.packages
        return unit.top in self.modules and not self.is_plain_folder and not is_lent

    def describe(self, surveyed: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The `old` or `new` entry of a report's environment.

        `surveyed` is a runner's environment.
        """
        if surveyed is None:
            with Worker(self.interpreter) as worker:
                surveyed = worker.ask(tasks.survey, {"needs": []}, timeout=SETUP_TIMEOUT)
        packages = {**self.packages, **surveyed["packages"]}
        return {"source": self.label, "python": surveyed["python"], "packages": packages}

    def blocking(self, modules: Collection[str]) -> Environment:
        """A copy in which importing any of these modules fails, unless the source itself has it."""
        lacking = set(modules) - self.modules - sys.stdlib_module_names
        interpreter = self.interpreter
        if self.is_plain_folder:
            interpreter = dataclasses.replace(
                interpreter, blocked=tuple(sorted({*interpreter.blocked, *lacking}))
            )
        fallback = {name: at for name, at in interpreter.fallback.items() if name not in lacking}
        return dataclasses.replace(
            self, interpreter=dataclasses.replace(interpreter, fallback=fallback)
        )


def describe_pair(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """A report's environment, from what `Environment.describe` says of each side."""
    return {"python": new["python"], "packages": new["packages"], "old": old, "new": new}


def current(settings: Settings) -> Environment:
    """The interpreter in which `check` would run."""
    interpreter = interpreter_for(settings)
    return Environment(
        source=Source("this environment", "python", interpreter.executable),
        interpreter=interpreter,
        settings=settings,
        packages={},
        modules=frozenset(),
    )


def prepare_pair(
    old: Source | str, new: Source | str, settings: Settings
) -> tuple[Environment, Environment]:
    """Prepare both sides. If only one source has a module, the other cannot import it elsewhere."""
    sources = [parse_source(each) if isinstance(each, str) else each for each in (old, new)]
    first, second = (prepare(each, settings, beside=sources) for each in sources)
    return _isolated_from(first, second), _isolated_from(second, first)


def _isolated_from(own: Environment, other: Environment) -> Environment:
    # An interpreter compared with a commit may import the working tree, as it does for `check`.
    if (own.source.kind, other.source.kind) == ("python", "git"):
        return own
    return own.blocking(other.modules)


def prepare(
    source: Source | str,
    settings: Settings,
    *,
    beside: Sequence[Source] = (),
) -> Environment:
    """Install the source and the `--with` extras, or find them in the cache.

    Raises `InstallError` where the installer fails, and `UsageError` for other bad input.
    """
    source = parse_source(source) if isinstance(source, str) else source
    if source.kind == "snapshot":
        raise UsageError(
            f"{source.label} is a file, and only `diff` takes a snapshot. For a module, name its "
            "folder; for an interpreter, write python:PATH."
        )
    added = [building.parse_extra(text) for text in settings.extras]
    tree = tree_of(source, beside) if source.kind in ("git", "folder") else None
    if tree and only_reads(settings):
        tree = dataclasses.replace(tree, project=None)
    settings = with_own_files(settings, tree)
    try:
        if tree and not tree.project:
            environment = _as_plain_folder(source, tree, settings, added)
        else:
            environment = _as_installed(source, tree, settings, added)
    except InstallError as error:
        what = " --with ".join([source.label, *settings.extras])
        raise InstallError(f"{what} does not install:\n{error}") from None
    if tree and source.kind == "git":
        return environment.blocking(_only_in_working_tree(tree, settings))
    if source.kind == "requirement":  # the release may not contain its module
        return environment.blocking([name_of(Requirement(source.value)).replace("-", "_")])
    return environment


def _as_plain_folder(
    source: Source, tree: Tree, settings: Settings, extras: Sequence[building.Installable]
) -> Environment:
    """The environment of a folder that is not a project.

    It uses the host's packages, like a script.
    """
    host = interpreter_for(settings)
    folders = [*_counterparts(tree, settings.path), *tree.import_roots]
    folders += tree.own_import_paths(added_paths(host))
    modules = modules_in(folders, top_modules(settings.subjects))
    built = _with_extras(host.executable, extras)
    own = {name: at for name, at in modules.items() if name not in sys.stdlib_module_names}
    interpreter = dataclasses.replace(
        host,
        executable=built.executable,
        paths=tuple(dict.fromkeys([*map(str, folders), *host.paths])),
        packages={**own, **host.packages},  # found ahead of any editable install
        fallback=modules_in(tree.member_roots(), top_modules(settings.subjects)),
    )
    return Environment(
        source=source,
        interpreter=interpreter,
        settings=tree.follow(settings),
        packages=built.packages,
        modules=frozenset(modules),
        tree=tree,
    )


def _as_installed(
    source: Source, tree: Tree | None, settings: Settings, extras: Sequence[building.Installable]
) -> Environment:
    """The environment of an installed source or of an interpreter.

    The user's folders are searched last, so that they never shadow the source's package.
    """
    host = interpreter_for(settings)
    if source.kind == "python":
        sites = map(Path, installation_of(source.value).sites)
        held = modules_in(sites).keys() & top_modules(settings.subjects)
        built = dataclasses.replace(_with_extras(source.value, extras), modules=sorted(held))
    else:
        wanted: building.Installable = Path(source.value)
        if source.kind == "requirement":
            wanted = Requirement(pinned(source, host.executable))
        elif tree and tree.project:
            wanted = tree.project
        installation, locate = (
            installation_of(host.executable),
            tree.locate if tree else wheels.beside,
        )
        built = building.isolated(installation, source.label, wanted, extras, locate)
    folders = [*(_counterparts(tree, host.paths) if tree else ()), *map(Path, host.paths)]
    interpreter = dataclasses.replace(
        host,
        executable=built.executable,
        inherit_path=False,
        paths=(),
        fallback=modules_in(folders),
    )
    return Environment(
        source=source,
        interpreter=interpreter,
        settings=tree.follow(settings) if tree else settings,
        packages=built.packages,
        modules=frozenset(built.modules),
        tree=tree,
    )


def _with_extras(executable: str, extras: Sequence[building.Installable]) -> building.Built:
    if not extras:
        return building.Built(executable, {}, [])
    installation = installation_of(executable)
    present = {
        name_of(each): found.version
        for each in extras
        if isinstance(each, Requirement) and not each.extras
        if (found := installation.distributions.get(name_of(each))) and allows(each, found)
    }
    if len(present) == len(extras):
        return building.Built(executable, present, [])
    return building.layered(installation, extras)


def _counterparts(tree: Tree, paths: Sequence[str]) -> list[Path]:
    return [moved for path in paths if (moved := tree.counterpart(path))]


def _only_in_working_tree(tree: Tree, settings: Settings) -> set[str]:
    """The subjects' modules that git tracks now but the commit lacks.

    Untracked ones stay importable.
    """
    paths = interpreter_for(settings).paths
    folders = [Path(path) for path in paths]
    tracked = tracked_modules(folders) & modules_in(folders, top_modules(settings.subjects)).keys()
    return tracked - modules_in(_counterparts(tree, paths)).keys()


def top_modules(specs: Iterable[SubjectSpec]) -> set[str]:
    targets = [spec.target for spec in specs if registry().kind_of(spec).is_importable]
    return {Target.parse(text).module.partition(".")[0] for text in targets}
