"""What to tell the user about the way two enums spell their names."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dtypegate.authoring import Finding, Naming, Status, SubjectSpec, bare_name
from dtypegate_suites.suites.sync.definitions import Definition

_MOST_OFFERED = 50


def conventions(
    naming: Naming, pairs: Mapping[str, str], other: Definition, spec: SubjectSpec
) -> Iterator[Finding]:
    """A note of the prefixes, suffixes and case differences that were detected, not declared."""
    affixes = (
        ("prefix", naming.our_prefix, "here"),
        ("prefix", naming.their_prefix, f"in {other.name}"),
        ("suffix", naming.our_suffix, "here"),
        ("suffix", naming.their_suffix, f"in {other.name}"),
    )
    ignored = [f"the {kind} {text} {where}" for kind, text, where in affixes if text]
    if not spec.ignore_case and is_recased(naming, pairs, spec):
        ignored.append("case")
    if ignored:
        ours, theirs = next(((a, b) for a, b in pairs.items() if a != b), ("", ""))
        message = f"names match except for {' and '.join(ignored)}: {ours} is {theirs}"
        yield Finding(Status.PASS, message)


def is_recased(naming: Naming, pairs: Mapping[str, str], spec: SubjectSpec) -> bool:
    return any(
        naming.ours(ours, spec.strip_prefix) != naming.theirs(theirs, spec.strip_prefix)
        for ours, theirs in pairs.items()
        if ours not in spec.rename
    )


def spelling(
    name: str, enum: Definition, prefixes: Sequence[str], suffix: str, recase: bool
) -> str:
    """A bare name as `enum` would write it, with the affixes and the case of its other members."""
    bare = {each: bare_name(each, prefixes, suffix) for each in enum.values}
    used = [each.removesuffix(suffix).removesuffix(short) for each, short in bare.items()]
    style = "".join(bare.values())
    if recase:
        name = (
            name.upper() if style.isupper() else name.lower() if style.islower() else name.title()
        )
    return max(("", *prefixes), key=used.count) + name + suffix


def hint(
    ours: Mapping[str, object], theirs: Mapping[str, object], *, by_value: bool
) -> dict[str, str]:
    """The setting that would pair the members left over on each side, if one would.

    Equal values suggest a rename only if the paired members' values agree.
    """
    for first, second in ((ours, theirs), (theirs, ours)):
        sample = next(iter(first), "")
        for prefix in (sample[:end] for end in range(1, len(sample))):
            if 2 * sum(name.removeprefix(prefix) in second for name in first) > max(2, len(first)):
                return {"hint": f"the names pair with --strip-prefix {prefix}"}
    folded = {name.casefold(): name for name in theirs}
    alike = {name: folded[name.casefold()] for name in ours if name.casefold() in folded}
    renames = (_of_one_value(ours, theirs) if by_value else _ending_alike(ours, theirs)) | alike
    if not renames:
        return {}
    entries = ", ".join(f"{_key(mine)} = {json.dumps(yours)}" for mine, yours in renames.items())
    reason = "these differ only in case" if renames == alike else "if these differ only in name"
    flag = "--ignore-case, or " if renames == alike else ""
    return {"hint": f"{reason}: {flag}rename = {{ {entries} }}"}


def _of_one_value(ours: Mapping[str, object], theirs: Mapping[str, object]) -> dict[str, str]:
    def by_value(members: Mapping[str, object]) -> dict[object, str | None]:
        found: dict[object, str | None] = {}
        for name, value in members.items():
            if isinstance(value, (int, str)):
                found[value] = None if value in found else name
        return found

    yours = by_value(theirs)
    pairs = ((name, yours.get(value)) for value, name in by_value(ours).items())
    return {mine: other for mine, other in pairs if mine and other}


def _ending_alike(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Such as `e4m3` and `kFE4M3`. The nearest in length wins."""
    pairs = [
        (mine, yours)
        for mine, yours in itertools.product([*ours][:_MOST_OFFERED], theirs)
        if min(len(mine), len(yours)) > 2
        and (mine.upper().endswith(yours.upper()) or yours.upper().endswith(mine.upper()))
    ]
    found: dict[str, str] = {}
    for mine, yours in sorted(pairs, key=lambda pair: abs(len(pair[0]) - len(pair[1]))):
        if mine not in found and yours not in found.values():
            found[mine] = yours
    return found


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name)
