"""Where the tests come from: the config's file, or a declaration in a test module."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from dtypegate.config.file import nearest_pyproject, read_config
from dtypegate.config.gather import gather_settings
from dtypegate.config.settings import Settings
from dtypegate.engine.run import CheckRun, require_subjects
from dtypegate.engine.runner import Runner
from dtypegate.model.errors import UsageError
from dtypegate.model.wording import printable
from dtypegate.registry import registry
from dtypegate.testing import Declaration
from dtypegate.testing.items import check_items, is_distributed
from dtypegate.testing.timing import benchmark_items

_LATEST_RUNNER = pytest.StashKey[Runner]()


class SubjectCollector(pytest.Collector):
    """Loads subjects in a worker, and makes their tests."""

    _runner: Runner | None = None

    def settings(self) -> Settings:
        raise NotImplementedError

    def kinds(self) -> Sequence[str]:
        raise NotImplementedError

    def collect(self) -> list[pytest.Item]:
        try:
            _register_markers(self.config)
            runner = self._runner = self._runner or self._load()
            items: list[pytest.Item] = []
            if "checks" in self.kinds():
                items += check_items(self, CheckRun(runner))
            if "benchmarks" in self.kinds():
                items += benchmark_items(self, runner)
        except UsageError as error:
            raise self.CollectError(_message(error)) from None
        return items

    def teardown(self) -> None:
        if self._runner:
            self._runner.pool.close()

    def _load(self) -> Runner:
        # A worker may hold torch in memory, so only the latest collector keeps its workers alive.
        if latest := self.config.stash.get(_LATEST_RUNNER, None):
            latest.pool.close()
        settings = self.settings()
        paths = (*settings.path, *_project_paths(self.config))
        jobs = 1 if is_distributed(self.config) else settings.jobs
        runner = Runner(dataclasses.replace(settings, path=paths, jobs=jobs))
        self.config.stash[_LATEST_RUNNER] = runner
        self.config.add_cleanup(runner.pool.close)
        runner.load()
        return runner


class DeclaredTests(SubjectCollector):
    def __init__(self, *, declaration: Declaration, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._declaration = declaration

    def settings(self) -> Settings:
        if not all(isinstance(target, str) for target in self._declaration.targets):
            raise UsageError("give each target as text, such as 'mylib:DType': workers import it.")
        options = {"config": _config_file(self.config), **self._declaration.options}
        with contextlib.chdir(self.config.rootpath):
            settings = gather_settings(self._declaration.targets, **options)
        require_subjects(settings)
        return settings

    def kinds(self) -> Sequence[str]:
        return [self._declaration.kind]


class ConfigFile(SubjectCollector, pytest.File):
    def __init__(self, *, plugin: ConfigPlugin, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin = plugin

    def settings(self) -> Settings:
        self._plugin.is_collected = True
        return self._plugin.settings

    def kinds(self) -> Sequence[str]:
        option = self.config.getoption
        if option("dtypegate_benchmarks") or option("benchmark_only", False):
            return ["checks", "benchmarks"] if option("dtypegate") else ["benchmarks"]
        return ["checks"]


class ConfigPlugin:
    """The hooks behind `--dtypegate`, registered only when it is given."""

    def __init__(self, config: pytest.Config) -> None:
        profile = config.getoption("dtypegate_profile")
        try:
            file = _config_file(config)
            self.settings = gather_settings(config=file, profile=profile)
            require_subjects(self.settings)
            _register_markers(config)
        except UsageError as error:
            raise pytest.UsageError(_message(error)) from None
        if profile or file is None:
            file = Path(f"{profile}.toml")
        # Test ids are relative to the root folder, so a file outside it lends only its name.
        is_inside = file.is_relative_to(config.rootpath)
        self._path = file if is_inside else config.rootpath / file.name
        self.is_collected = False

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ConfigFile | None:
        return self._collector(parent) if file_path == self._path else None

    @pytest.hookimpl(tryfirst=True)  # ahead of -k and -m
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        """The paths that pytest searches, such as `testpaths`, need not hold the config."""
        if not self.is_collected:
            items.extend(session.genitems(self._collector(session)))

    def _collector(self, parent: pytest.Collector) -> ConfigFile:
        return ConfigFile.from_parent(parent, path=self._path, plugin=self)


def _config_file(config: pytest.Config) -> Path | None:
    """The file in --dtypegate-config, else the nearest config from the current or root folder."""
    if named := config.getoption("dtypegate_config"):
        return Path(config.invocation_params.dir, named).resolve()
    for folder in (config.invocation_params.dir, config.rootpath):
        with contextlib.chdir(folder):
            if (file := nearest_pyproject()) and read_config(file, required=False):
                return file
    return None


def _project_paths(config: pytest.Config) -> Iterator[str]:
    """What `pythonpath`, a conftest.py or a test's own folder has made importable for tests."""
    for entry in sys.path:
        folder = Path(entry)
        is_ours = folder.is_relative_to(config.rootpath) or folder in config.getini("pythonpath")
        is_installed = any(map(folder.is_relative_to, (sys.prefix, sys.base_prefix)))
        if is_ours and not is_installed and folder.is_dir() and folder != Path.cwd():
            yield entry


def _register_markers(config: pytest.Config) -> None:
    markers = {"dtypegate": "every test that dtypegate makes"} | {
        name: f"dtypegate's {name} suite" for name in registry().suites
    }
    known = {line.partition(":")[0].partition("(")[0].strip() for line in config.getini("markers")}
    for name, meaning in markers.items():
        if name not in known:
            config.addinivalue_line("markers", f"{name}: {meaning}")


def _message(error: UsageError) -> str:
    return f"dtypegate: {printable(str(error), multiline=True)}"
