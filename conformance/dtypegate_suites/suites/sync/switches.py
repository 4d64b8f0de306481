"""A declared C++ `switch` or dispatch macro covers every member."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dtypegate.authoring import (
    EnumSubject,
    FileTarget,
    Finding,
    Member,
    Status,
    Switch,
    UsageError,
    compute,
    listing,
    locate,
    pair_names,
    read_switches,
)
from dtypegate_suites.enums.source import SourceSubject
from dtypegate_suites.suites.sync.counterparts import definitions_of
from dtypegate_suites.suites.sync.definitions import HeaderDefinition, while_unchanged


def uncovered(
    subject: EnumSubject, target: FileTarget, expected: Sequence[Member]
) -> Iterator[Finding]:
    spec = subject.spec
    options: dict[str, Any] = {"include_dirs": spec.include, "defines": spec.define}
    try:
        file = locate(target.path)
        native = _native(subject, file)
        switches = read_switches(file, target.name, native.values, **options)
        switches = _about(native, switches, target.name)
    except UsageError as error:
        yield Finding(Status.ERROR, f"`maps`: {error}")
        return
    pairs = pair_names([member.name for member in subject.members], list(native.values), spec)
    for switch in switches:
        covered, unknown_labels = _covered(switch, native, [file], options)
        # A member that the header lacks is for `sync.names` to report.
        known = (member.name for member in expected if member.name in pairs)
        if not (missing := [name for name in known if native.values[pairs[name]] not in covered]):
            continue
        message = f"{target.name} has no case for {listing(missing)}"
        doubt = switch.doubt or (
            unknown_labels and f"the label {unknown_labels[0]} has no known value."
        )
        if doubt:
            message = f"whether {target.name} covers {listing(missing)} is unresolved: {doubt}"
            yield Finding(Status.ERROR, message, members=missing, place=switch.place)
            continue
        claim = f"assert {pairs[missing[0]]!r} in {[label[-1] for label in switch.labels]}"
        yield Finding(
            Status.FAIL,
            message,
            members=missing,
            cause=f"no-case:{target.name}:{', '.join(missing)}",
            sides={"in": f"{switch.place.file}:{switch.place.line}"},
            remedy="Add the case. List the members that it need not handle in `unmapped`.",
            repro=f"{while_unchanged(switch.place.file)}\n{claim}\n",
            place=switch.place,
        )


def _native(subject: EnumSubject, file: str) -> HeaderDefinition:
    """The C++ enum whose enumerators the labels are."""
    if isinstance(subject, SourceSubject) and subject.source.native:
        return HeaderDefinition(subject.source.native)
    errors = []
    if not subject.spec.header:
        subject = replace(subject, spec=replace(subject.spec, header=(file,)))
    for each in definitions_of(subject):
        if isinstance(each, HeaderDefinition):
            return each
        errors += [each.message] if isinstance(each, Finding) else []
    raise UsageError(errors[0] if errors else "a switch needs the enum's header. Add --header.")


def _about(native: HeaderDefinition, switches: list[Switch], name: str) -> list[Switch]:
    """Drop the overloads and the labels that belong to another enum."""
    own = {each.rpartition("::")[2] for each in (*native.names, native.qualifier[:-2])}
    for switch in switches:
        holders = {label[-3] for label in switch.labels if len(label) > 2}
        others = holders - own if holders & own else set()
        switch.labels = [each for each in switch.labels if len(each) < 3 or each[-3] not in others]

    def is_mostly_members(switch: Switch) -> bool:
        return 2 * sum(label[-1] in native.values for label in switch.labels) > len(switch.labels)

    named = [s for s in switches if any(len(x) > 2 and x[-3] in own for x in s.labels)]
    found = named or [each for each in switches if is_mostly_members(each)]
    if not found and len(switches) != 1:
        raise UsageError(f"{name} has no case for, and no comparison with, any of {native.name}.")
    return found or switches


def _covered(
    switch: Switch, native: HeaderDefinition, files: list[str], options: Mapping[str, Any]
) -> tuple[set[Any], list[str]]:
    """The values of the labels, and the labels that have none."""
    plain = {
        label: native.values[label[-1]]
        for label in switch.labels
        if label[-1] in native.values and all(w == "::" or w.isidentifier() for w in label)
    }
    others = [" ".join(label) for label in switch.labels if label not in plain]
    try:
        values = compute(files, others, **options).values if others else []
    except UsageError as error:
        values = [str(error)] * len(others)
    unknown_labels = [
        text for text, value in zip(others, values, strict=True) if isinstance(value, str)
    ]
    return {*plain.values(), *values}, unknown_labels
