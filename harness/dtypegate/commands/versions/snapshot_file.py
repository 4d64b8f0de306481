"""The snapshot format: JSON that is the same on every run, and reads well in a review."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from dtypegate.authoring import SubjectSpec
from dtypegate.config.tables import read_table
from dtypegate.files import read_text
from dtypegate.model import limits
from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.target import Target
from dtypegate.registry import registry

#: Raise this only for a change that an older dtypegate would misread. Added keys are ignored.
SCHEMA = 1
_FORMAT = "dtypegate snapshot"
_AGAIN = "Restore it, or write it again with `dtypegate snapshot`."
# The spec's keys that are stored. The others hold local paths, or name more code to call. `values`
# are stored, but never evaluated unless the config declares them too.
_KEPT_KEYS = {"target", "name", "suites", "device", "recipe", "dequantize", "tolerance"}
_KEPT_KEYS |= {"match", "array", "mirror", "strip_prefix", "subset", "rename", "sentinels"}
_KEPT_KEYS |= {"values", "unstable_values", "ignore_case", "omit", "must_pair", "op", "recipe_b"}


@dataclass(frozen=True, kw_only=True)
class StoredFinding:
    status: Literal["fail", "warn"]
    cause: str = ""
    upstream: str | None = None


@dataclass(frozen=True, kw_only=True)
class StoredSubject:
    kind: str
    #: The label of the declared subject that it came from.
    declared: str
    package: str | None = None
    records: Mapping[str, Any] = field(default_factory=dict)
    #: The checks that ran and found nothing.
    passed: tuple[str, ...] = ()
    faults: Mapping[str, tuple[StoredFinding, ...]] = field(default_factory=dict)
    #: By check and cause, the members that have a fault. `members` is stored only if there are any.
    faulty: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    members: tuple[str, ...] = ()
    other_names: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    python: str
    packages: Mapping[str, str] = field(default_factory=dict)
    declared: tuple[SubjectSpec, ...] = ()
    subjects: Mapping[str, StoredSubject] = field(default_factory=dict)


def dumps(snapshot: Snapshot) -> str:
    document = {
        "format": _FORMAT,
        "schema": SCHEMA,
        "python": snapshot.python,
        "packages": dict(sorted(snapshot.packages.items())),
        "declared": [_only(_plain(_portable(spec)), _KEPT_KEYS) for spec in snapshot.declared],
        "subjects": {name: _plain(each) for name, each in sorted(snapshot.subjects.items())},
    }
    text = json.dumps(document, indent=2, default=_plain) + "\n"
    if len(text) > limits.SNAPSHOT_BYTES:
        limit = limits.SNAPSHOT_BYTES // limits.MIB
        raise UsageError(f"the snapshot would exceed the limit of {limit} MiB. Name fewer targets.")
    return text


def _portable(spec: SubjectSpec) -> SubjectSpec:
    if not (spec.name and Path(spec.target).is_absolute()):
        return spec
    return dataclasses.replace(spec, target=f"./{os.path.relpath(spec.target)}")


def _plain(obj: Any) -> dict[str, Any]:
    """A dataclass's fields, without the empty ones."""
    values = ((each.name, getattr(obj, each.name)) for each in dataclasses.fields(obj))
    return {name: value for name, value in values if value}


def _only(table: Any, keys: set[str]) -> Any:
    return {k: v for k, v in table.items() if k in keys} if isinstance(table, dict) else table


def read(path: Path) -> Snapshot:
    """Raises `UsageError` for anything but a whole snapshot in a format that we know."""
    text = read_text(path, "snapshot", limits.SNAPSHOT_BYTES)
    try:
        document = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        if _FORMAT not in text[:200] and text.strip()[:1] not in ("", "{"):
            raise _not_a_snapshot(path) from None
        raise UsageError(
            f"the snapshot {path} is cut short or damaged: {error}. {_AGAIN}"
        ) from None
    schema = document.get("schema") if isinstance(document, dict) else None
    if type(schema) is int and schema > SCHEMA:
        raise UsageError(
            f"the snapshot {path} has the newer format {schema}, and this dtypegate reads up to "
            f"{SCHEMA}. Upgrade dtypegate."
        )
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise _not_a_snapshot(path)
    if schema != SCHEMA:
        raise UsageError(f"the snapshot {path} is damaged: `schema` is not {SCHEMA}. {_AGAIN}")
    try:
        return _checked(Snapshot(**read_table(_known_parts(document), Snapshot, "snapshot")))
    except UsageError as error:
        raise UsageError(f"the snapshot {path} is damaged: {error} {_AGAIN}") from None


def _number(text: str) -> float:
    """Some JSON tools write 3 as 3.0, which must not read as a changed value."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _known_parts(document: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = _only(document, _field_names(Snapshot))
    if isinstance(declared := parts.get("declared"), list):
        parts["declared"] = [_only(spec, _KEPT_KEYS) for spec in declared]
    elif declared is not None:
        raise UsageError("`declared` must be a list.")
    if isinstance(subjects := parts.get("subjects"), dict):
        parts["subjects"] = {
            name: _only(s, _field_names(StoredSubject)) for name, s in subjects.items()
        }
    return parts


def _field_names(cls: type) -> set[str]:
    return {each.name for each in dataclasses.fields(cls)}


def _checked(snapshot: Snapshot) -> Snapshot:
    labels = {spec.label for spec in snapshot.declared}
    if not snapshot.subjects:
        raise UsageError("it holds no subject.")
    for name, stored in snapshot.subjects.items():
        if stored.declared not in labels:
            raise UsageError(f"{name} belongs to no declared subject.")
        if not (kind := registry().kinds.get(stored.kind)):
            raise unknown("kind of subject", stored.kind, registry().kinds)
        is_scanned = kind.is_importable and name != stored.declared
        for each in (*([name] if is_scanned else []), *stored.other_names):
            if Target.parse(each).arguments is not None:
                raise UsageError(f"{each} is not the name of a type.")
    return snapshot


def _not_a_snapshot(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not a snapshot. Write one with `dtypegate snapshot`. For a module, name its "
        "folder; for an interpreter, write python:PATH."
    )
