"""Asking checks which operations a subject has."""

from __future__ import annotations

import dataclasses
from typing import Any

from dtypegate.model.spec import SubjectSpec
from dtypegate.worker.context import Context
from dtypegate.worker.plugins import find_check
from dtypegate.worker.subjects.kinds import ENUM
from dtypegate.worker.subjects.loaded import subject_named

_CONTROL = "dtypegate.worker.timing.control:Control"


def member_names(subjects: list[Any]) -> dict[str, list[str]]:
    """By subject, the names of its members, aliases included."""
    loaded: list[Any] = [subject_named(spec, name) for spec, name in subjects]
    return {subject.name: [member.name for member in subject.members] for subject in loaded}


def describe(pairs: list[Any], members: dict[str, list[str]], device: str) -> list[Any]:
    """For each operation: its pair's index, the operation, and its `IntEnum` control or None."""
    control = subject_named(SubjectSpec(target=_CONTROL).to_json(), _CONTROL)
    found = []
    for place, (spec, name, check_id, source) in enumerate(pairs):
        subject: Any = subject_named(spec, name)
        if members.get(name):
            by_name = {member.name: member for member in subject.members}
            subject = dataclasses.replace(subject, members=tuple(by_name[n] for n in members[name]))
        check = find_check(source, check_id)
        assert check.operations is not None
        on_control = check.operations(control, Context()) if check.applies_to(ENUM) else ()
        controls = {each.name: vars(each) for each in on_control if not each.once}
        for operation in check.operations(subject, Context(device=device)):
            found.append((place, vars(operation), controls.get(operation.name)))
    return found
