"""A side of a comparison that is read from a snapshot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dtypegate.authoring import Check, Finding, Recording, Status, SubjectInfo, SubjectSpec
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.snapshot_file import Snapshot
from dtypegate.engine.plan import Key
from dtypegate.engine.pool import LoadError
from dtypegate.engine.runner import OnProgress
from dtypegate.model.file_target import FileTarget
from dtypegate.model.results import Result
from dtypegate.model.target import Target, is_identifier
from dtypegate.registry import registry


def own_subjects(
    snapshot: Snapshot, configured: Sequence[SubjectSpec]
) -> tuple[list[SubjectSpec], list[SubjectSpec]]:
    """Split the snapshot's subjects into the usable and the refused. The config's entries win.

    A target such as `mod:Maker(1)`, or a value, runs code. It is refused unless the config declares
    it too, because a snapshot is not trusted.
    """
    known = {spec.label: spec for spec in configured}
    usable: list[SubjectSpec] = []
    refused: list[SubjectSpec] = []
    for spec in snapshot.declared:
        target = spec.target if registry().kind_of(spec).is_importable else None
        texts = filter(None, (target, spec.mirror, spec.dequantize))
        texts = filter(lambda text: not FileTarget.of(text, spec), texts)
        calls = spec.values or any(Target.parse(text).arguments is not None for text in texts)
        (refused if calls and spec.label not in known else usable).append(
            known.get(spec.label, spec)
        )
    return usable, refused


class StoredSide:
    """The interface of `LiveSide`, answered from a snapshot."""

    def __init__(self, label: str, snapshot: Snapshot, specs: Sequence[SubjectSpec]) -> None:
        self.label = label
        self.description: Mapping[str, Any] = {
            "source": label,
            "python": snapshot.python,
            "packages": dict(snapshot.packages),
        }
        self.subjects: dict[str, SubjectInfo] = {}
        self.load_failures: dict[str, LoadError] = {}
        self.partial_loads: dict[str, LoadError] = {}
        self._snapshot = snapshot
        for spec in specs:
            kind = registry().kind_of(spec).name
            names = [
                name
                for name, stored in snapshot.subjects.items()
                if spec.label in (name, stored.declared)
                or (stored.kind == kind and _is_type_in(name, spec.label))
            ]
            for name in names:
                self._add(name, spec)
            if not names:
                self.load_failures[spec.label] = LoadError(
                    "the snapshot does not hold it.", "module"
                )

    def _add(self, name: str, spec: SubjectSpec) -> None:
        stored = self._snapshot.subjects[name]
        self.subjects[name] = SubjectInfo(
            name=name,
            kind=stored.kind,
            spec=spec,
            member_names=stored.members,
            other_names=stored.other_names,
            package=stored.package,
            version=self._snapshot.packages.get(stored.package or ""),
        )

    def look_for(self, subject: SubjectInfo) -> None:
        if subject.name in self._snapshot.subjects:
            self._add(subject.name, subject.spec)

    def lacks(self, target: str) -> LoadError | None:
        """Always None: a snapshot cannot tell whether a target that it lacks existed."""
        return None

    def obstacle(self, subject: SubjectInfo, check: Check) -> Finding | None:
        stored = self._snapshot.subjects[subject.name]
        if check.comparison:
            is_held = all(each.name in stored.records for each in check.comparison.recordings)
        else:
            is_held = check.id in stored.passed or bool(stored.faults.get(check.id))
        return None if is_held else Finding(Status.SKIP, "the snapshot holds nothing for it")

    def records(self, check: Check, recording: Recording, names: Sequence[str]) -> dict[str, Any]:
        return {name: self._snapshot.subjects[name].records[recording.name] for name in names}

    def verdicts(
        self, keys: Sequence[Key], on_progress: OnProgress | None = None
    ) -> dict[Key, list[Result]]:
        return {(name, id): self._verdict(name, registry().checks[id]) for name, id in keys}

    def _verdict(self, name: str, check: Check) -> list[Result]:
        stored = self._snapshot.subjects[name]
        findings = [
            Finding(
                Status(fault.status),
                "the snapshot records a fault",
                sides={"cause": fault.cause} if fault.cause else {},
                members=stored.faulty.get(check.id, {}).get(fault.cause, ()),
                cause=fault.cause,
                upstream=fault.upstream,
            )
            for fault in stored.faults.get(check.id, ())
        ]
        return [each.to_result(check, name) for each in findings or [Finding(Status.PASS, "")]]


Side = LiveSide | StoredSide


def _is_type_in(name: str, module: str) -> bool:
    holder, _, path = name.partition(":")
    return f"{holder}.".startswith(f"{module}.") and (
        path == "*" or all(map(is_identifier, path.split(".")))
    )
