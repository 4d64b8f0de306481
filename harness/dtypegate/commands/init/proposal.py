"""Turning discovered enums into subjects: one target per type, and its mirror if it has one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dtypegate.engine.discovery import choose
from dtypegate.engine.walk import Walk
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import is_private, last_name
from dtypegate.worker.discovery import FoundEnum

# A module with more types than this becomes one subject, which also covers types added later.
_MOST_TYPES_LISTED = 8
_MIN_MEMBERS_IF_RENAMED = 3
_BINDING_MODULES = {"_C", "_bindings", "_ext", "_ffi", "_native"}


def propose(found: Sequence[FoundEnum], declared: Sequence[SubjectSpec]) -> list[SubjectSpec]:
    """The subjects that the config lacks."""
    chosen = choose(Walk(enums=[each for each in found if each.is_own]), packages=())
    names, types = {own[0].target: own for own in chosen}, [own[0] for own in chosen]
    mirrors = _mirrors(types)

    # Private Python types are left out. Private native ones are kept, as native calls return them.
    wanted = [
        each
        for each in types
        if not is_private(each.module)
        or each.target in mirrors
        or (_is_binding(each) and each.target not in mirrors.values())
    ] or types
    known = {text for spec in declared for text in (spec.target, spec.mirror)}

    def is_declared(type_: FoundEnum) -> bool:
        spellings = {text for each in names[type_.target] for text in (each.target, each.module)}
        return not spellings.isdisjoint(known)

    wanted.sort(key=lambda each: (not each.is_dtype, each.target))
    missing = [each.target for each in wanted if not is_declared(each)]
    whole = _whole_modules(found, set(missing))
    return [SubjectSpec(target=module) for module in whole] + [
        SubjectSpec(target=target, mirror=mirrors.get(target))
        for target in missing
        if target in mirrors or target.partition(":")[0] not in whole
    ]


def propose_quantizers(
    found: Sequence[Mapping[str, Any]], declared: Sequence[SubjectSpec]
) -> dict[str, list[str]]:
    """The public quantize functions that the config lacks, with their other required arguments."""
    known = {spec.target for spec in declared}
    skipped = {each["origin"] for each in found if each["target"] in known}
    proposed = {}
    for each in sorted(found, key=lambda each: (each["target"].count("."), each["target"])):
        if each["origin"] not in skipped and not is_private(each["target"].partition(":")[0]):
            skipped.add(each["origin"])
            proposed[each["target"]] = each["needs"]
    return proposed


def _whole_modules(found: Sequence[FoundEnum], targets: set[str]) -> list[str]:
    by_module: dict[str, set[str]] = defaultdict(set)
    for enum in found:
        by_module[enum.module].add(enum.target)
    return sorted(
        module
        for module, own in by_module.items()
        if len(own) > _MOST_TYPES_LISTED and own <= targets
    )


def _mirrors(types: Sequence[FoundEnum]) -> dict[str, str]:
    """Each Python type's native mirror, where one candidate matches better than all others."""
    mirrors = {}
    for ours in types:
        scores = {
            theirs.target: score
            for theirs in types
            if _may_mirror(ours, theirs) and (score := _likeness(ours, theirs))
        }
        best = [target for target, score in scores.items() if score == max(scores.values())]
        if len(best) == 1:
            mirrors[ours.target] = best[0]
    return mirrors


def _may_mirror(ours: FoundEnum, theirs: FoundEnum) -> bool:
    return _is_binding(theirs) and not _is_binding(ours)


def _is_binding(enum: FoundEnum) -> bool:
    """Native, or part of a layer that wraps native code in Python, as ctypes and SWIG do."""
    return enum.is_native or not _BINDING_MODULES.isdisjoint(enum.module.split("."))


def _likeness(ours: FoundEnum, theirs: FoundEnum) -> tuple[bool, float] | None:
    """How well two types match, or None if they do not.

    Small differences still match, so that the sync suite gets to report them.
    """
    if None in ours.members.values() or len(ours.members) < 2:
        return None
    agreeing = len(ours.members.items() & theirs.members.items())
    share = agreeing / len(ours.members.keys() | theirs.members.keys())
    has_same_names = ours.members.keys() == theirs.members.keys()
    if last_name(ours.target).lower() == last_name(theirs.target).lower():
        return (True, share) if share > 0.5 or (has_same_names and agreeing) else None
    is_copy = share == 1 and agreeing >= _MIN_MEMBERS_IF_RENAMED
    return (False, share) if is_copy else None
