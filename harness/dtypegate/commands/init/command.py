"""`dtypegate init`: find a package's subjects, and add them and a baseline to the config."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dtypegate.commands.init.baseline import Baseline, take_baseline
from dtypegate.commands.init.headers import find_headers
from dtypegate.commands.init.proposal import propose, propose_quantizers
from dtypegate.commands.init.writing import add_to_config
from dtypegate.config.file import nearest_pyproject, read_config
from dtypegate.config.gather import gather_settings
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.discovery import choose, notes_on
from dtypegate.engine.pool import Pool
from dtypegate.engine.runner import OnProgress, Runner, interpreter_for
from dtypegate.engine.walk import Walk, walk_all
from dtypegate.files import require_writable
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import Target
from dtypegate.model.wording import count, listing, printable

# Quantizers are slow to check, so if there are more than this the user chooses among them.
_MOST_QUANTIZERS_ADDED = 8
_ON_GPU = re.compile(r"cuda|triton")


@dataclass
class ConfigWriter:
    """Extends one config file. `options` are the command's, as `gather_settings` takes them."""

    file: Path
    options: Mapping[str, Any]
    scan: Walk = field(default_factory=Walk)
    #: Messages about what was found but not added, and how to add it.
    notes: list[str] = field(default_factory=list)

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
        settings = self.settings()
        quantizers = self._quantizers(settings)
        chosen = choose(self.scan, packages=())
        subjects = self._loadable(
            propose(self.scan.enums, settings.subjects) + quantizers, settings
        )
        self.notes[:0] = [note.message for note in notes_on(self.scan, chosen, most_failures=8)]
        if not chosen and all(each["needs"] for each in self.scan.quantizers):
            raise UsageError(self._nothing_found(packages))
        subjects = self._with_headers(subjects, settings)
        tables = list(map(_subject_table, subjects))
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
            scan = self._walk(package, on_progress)
        except UsageError:
            source, paths = self.file.parent / "src", self.options.get("path") or []
            if source in paths or not (source / package.partition(".")[0]).is_dir():
                raise
            self.options = {**self.options, "path": [*paths, source]}  # not installed yet
            scan = self._walk(package, on_progress)
        self.scan.extend(scan)

    def _walk(self, package: str, on_progress: OnProgress) -> Walk:
        settings = self.settings()
        with closing(Pool(interpreter_for(settings), settings.timeout)) as pool:
            return walk_all(pool, package, on_progress)

    def _quantizers(self, settings: Settings) -> list[SubjectSpec]:
        """The quantizers that take only a tensor. The others are listed in `notes`."""
        found = propose_quantizers(self.scan.quantizers, settings.subjects)
        ready = [target for target, needs in found.items() if not needs]
        if others := [
            f"{name} (needs {', '.join(needs)})" for name, needs in found.items() if needs
        ]:
            self.notes.append(
                f"left out {listing(others, most=20)}: they look like quantizers, and need more "
                "than a tensor. Name a function that passes the rest, or give the subject an `op`"
            )
        if len(ready) > _MOST_QUANTIZERS_ADDED:
            self.notes.append(
                f"left out {listing(ready, most=40)}: they look like quantizers, and are too many "
                "to add automatically. Add those that you want as subjects"
            )
            return []
        return [
            SubjectSpec(target=target, device="cuda" if _ON_GPU.search(target) else None)
            for target in ready
        ]

    def _with_headers(self, subjects: list[SubjectSpec], settings: Settings) -> list[SubjectSpec]:
        targets, folder = {spec.target for spec in subjects}, self.file.parent
        members = {
            each.target: each.members
            for each in self.scan.enums
            if each.target in targets and len(each.members) > 1
            if None not in each.members.values()
        }
        headers, problems = find_headers(folder, members, settings)
        self.notes += [f"left out a header for {name}, {why}" for name, why in problems.items()]
        return [
            dataclasses.replace(spec, header=(os.path.relpath(headers[spec.target], folder),))
            if spec.target in headers
            else spec
            for spec in subjects
        ]

    def _loadable(self, subjects: list[SubjectSpec], settings: Settings) -> list[SubjectSpec]:
        """The subjects that load in a fresh worker.

        Some modules import only after another one, which the scan may have imported first.
        """
        with Runner(dataclasses.replace(settings, subjects=tuple(subjects))) as runner:
            failures = {label: str(error) for label, error in runner.load_failures.items()}
        self.scan.failures.update(failures)
        if failures and not runner.subjects and not settings.subjects:
            raise UsageError(next(iter(failures.values())))
        return [spec for spec in subjects if spec.label not in failures]

    def _run_keys(self) -> dict[str, list[str]]:
        """The options to store for later runs. Values already in the config are kept."""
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
            "Write a [[tool.dtypegate.subject]] by hand."
        )
        return "\n".join([message, *self.notes])


def _subject_table(spec: SubjectSpec) -> dict[str, Any]:
    header = next(iter(spec.header), None)
    return _table(target=spec.target, mirror=spec.mirror, header=header, device=spec.device)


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
