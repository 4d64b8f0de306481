"""The subjects that this worker has loaded, kept so that forks inherit them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import Subject
from dtypegate.worker.subjects.enums import load

_by_spec: dict[str, dict[str, Subject]] = {}


def subjects_of(spec: Mapping[str, Any]) -> dict[str, Subject]:
    key = json.dumps(spec, sort_keys=True)
    if key not in _by_spec:
        _by_spec[key] = {each.name: each for each in load(SubjectSpec.from_json(spec))}
    return _by_spec[key]


def subject_named(spec: Mapping[str, Any], name: str) -> Subject:
    """A subject in this process, given `subject.spec.to_json()` and its name from another."""
    subjects = subjects_of(spec)
    if name not in subjects:
        raise UsageError(f"{name} is there in one process and missing in the next.")
    return subjects[name]
