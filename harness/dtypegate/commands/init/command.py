"""The whole of `dtypegate init`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dtypegate.commands.init.baseline import Baseline, take_baseline
from dtypegate.commands.init.proposal import propose
from dtypegate.commands.init.scan import Scan, scan_package
from dtypegate.commands.init.writing import add_to_config
from dtypegate.config.file import nearest_pyproject, read_config
from dtypegate.config.gather import gather_settings
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.runner import OnProgress, Runner
from dtypegate.files import require_writable
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import Target
from dtypegate.model.wording import count, listing, printable


@dataclass
class ConfigWriter:
    """Extends one config file. `options` are the command's, as `gather_settings` takes them."""

    file: Path
    options: Mapping[str, Any]
    scan: Scan = field(default_factory=Scan)

    @classmethod
    def of(cls, config: str | None, options: Mapping[str, Any]) -> ConfigWriter:
        file = Path(config or nearest_pyproject() or "pyproject.toml").absolute()
        require_writable(file)
        return cls(file, options)

    def settings(self) -> Settings:
        if self._written():
            return gather_settings(config=self.file, **self.options)
        return dataclasses.replace(gather_settings(**self.options), subjects=(), waivers=())

    def add_subjects(self, packages: Sequence[str], on_progress: OnProgress) -> list[SubjectSpec]:
        for package in packages:
            self._scan(package, on_progress)
        if not any(each.is_own for each in self.scan.enums):
            raise UsageError(self._nothing_found(packages))
        settings = self.settings()
        subjects = self._loadable(propose(self.scan.enums, settings.subjects), settings)
        tables = [_table(target=spec.target, mirror=spec.mirror) for spec in subjects]
        add_to_config(self.file, {**self._run_keys(), "subject": tables})
        return subjects

    def add_baseline(self, on_progress: OnProgress) -> Baseline:
        baseline = take_baseline(self.settings(), on_progress)
        add_to_config(self.file, {"waiver": list(map(_waiver_table, baseline.waivers))})
        return baseline

    def _written(self) -> dict[str, Any]:
        return read_config(self.file, required=False) if self.file.exists() else {}

    def _scan(self, package: str, on_progress: OnProgress) -> None:
        if Target.parse(package).path:
            raise UsageError(f"init takes a package, such as {package.partition(':')[0]}.")
        try:
            scan = scan_package(package, self.settings(), on_progress)
        except UsageError:
            source, paths = self.file.parent / "src", self.options.get("path") or []
            if source in paths or not (source / package.partition(".")[0]).is_dir():
                raise
            self.options = {**self.options, "path": [*paths, source]}  # not installed yet
            scan = scan_package(package, self.settings(), on_progress)
        self.scan.enums += scan.enums
        self.scan.modules += scan.modules
        self.scan.failures.update(scan.failures)

    def _loadable(self, subjects: list[SubjectSpec], settings: Settings) -> list[SubjectSpec]:
        """Some modules import only after another one has, which the scan happened to do first."""
        with Runner(dataclasses.replace(settings, subjects=tuple(subjects))) as runner:
            failures = {label: str(error) for label, error in runner.load_failures.items()}
        self.scan.failures.update(failures)
        if failures and not runner.subjects and not settings.subjects:
            raise UsageError(next(iter(failures.values())))
        return [spec for spec in subjects if spec.label not in failures]

    def _run_keys(self) -> dict[str, list[str]]:
        """The options that later runs need too. What the config already says stands."""
        written = self._written()
        folders = dict.fromkeys(os.path.abspath(each) for each in self.options.get("path") or ())  # noqa: PTH100
        return {
            "path": [
                os.path.relpath(folder, self.file.parent)
                for folder in folders
                if folder not in written.get("path", ())
            ],
            "suites": [] if "suites" in written else list(self.options.get("suites") or ()),
        }

    def _nothing_found(self, packages: Sequence[str]) -> str:
        message = (
            f"found no enum-like type in {listing(packages)} "
            f"({count(len(self.scan.modules), 'module')} read), so nothing was written. "
            "Constants and quantize functions need a [[tool.dtypegate.subject]] written by hand."
        )
        return "\n".join([message, *list(self.scan.failures.values())[:5]])


def _waiver_table(waiver: Waiver) -> dict[str, Any]:
    # TOML cannot hold a lone surrogate, so such a name is written as reports show it.
    return _table(
        check=waiver.check,
        subject=waiver.subject,
        members=list(map(printable, waiver.members)),
        cause=waiver.cause and printable(waiver.cause),
        reason=waiver.reason,
    )


def _table(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
