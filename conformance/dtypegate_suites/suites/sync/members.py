"""Names and values, in both directions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Status,
    SubjectInfo,
    SubjectSpec,
    UsageError,
    bare_name,
    check,
    listing,
    pair_names,
    show,
    unknown,
)
from dtypegate_suites.enums.sentinels import likely_sentinels
from dtypegate_suites.suites.sync.counterparts import against_each_counterpart
from dtypegate_suites.suites.sync.definitions import Definition, PythonDefinition

_MOST_IN_A_REPRO = 8


def _without_counterpart(subject: SubjectInfo) -> str | None:
    if subject.has_mirror or subject.spec.header:
        return None
    if subject.spec.mirror:
        return f"no single type in {subject.spec.mirror} has its members"
    return "it has no --mirror or --header to agree with"


@check(
    "sync.names",
    why="A member that only one side has cannot cross to the other: it raises on the way, or "
    "arrives as a bare number that nothing handles.",
    remedy="Add the member to the side that lacks it. If the difference is meant, declare it with "
    "`subset`, `strip_prefix`, `rename` or `sentinels`. `dtypegate mirror` writes a Python twin.",
    skip_reason=_without_counterpart,
    process="worker",  # So that both checks share one reading of the header.
)
def names(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Both sides have the same names, aliases included."""
    return against_each_counterpart(subject, _compare_names)


def _compare_names(subject: EnumSubject, other: Definition) -> Iterator[Finding]:
    own, spec = PythonDefinition(subject), subject.spec
    pairs = _pairs(subject, own, other)
    paired = set(pairs.values())
    only_ours = [name for name in own.values if name not in pairs]
    only_theirs = [name for name in other.values if name not in paired and not spec.subset]
    hint = _hint(only_ours, [name for name in other.values if name not in paired])
    recase = any(
        bare_name(ours, spec.strip_prefix) != bare_name(theirs, spec.strip_prefix)
        for ours, theirs in pairs.items()
        if ours not in spec.rename
    )
    ours_for = {theirs: ours for ours, theirs in spec.rename.items()}

    def same_on_both(name: str, holder: Definition) -> str:
        if holder is own:
            theirs = spec.rename.get(name) or _spelling(name, other, spec, recase)
            return f"assert {own.has(name)} == {other.has(theirs)}"
        ours = ours_for.get(name) or _spelling(name, own, spec, recase)
        return f"assert {own.has(ours)} == {other.has(name)}"

    for holder, lacking, lone in ((own, other, only_ours), (other, own, only_theirs)):
        lone = [name for name in lone if not _is_declared_sentinel(name, spec)]
        sentinels = likely_sentinels(holder.values) if lone else {}
        for name in filter(sentinels.__contains__, lone):
            message = f"only {holder.label} has {name}, which is taken for a sentinel"
            if sentinels[name]:
                yield Finding(Status.PASS, message)
            else:
                yield Finding(
                    Status.WARN,
                    f"{message}; if so, list it in `sentinels`",
                    members=[name],
                    cause=f"likely-sentinel:{holder.name}.{name}",
                    repro=other.program(subject, same_on_both(name, holder)),
                )
        if missing := [name for name in lone if name not in sentinels]:
            lines = [same_on_both(name, holder) for name in missing[:_MOST_IN_A_REPRO]]
            kind = "missing" if lacking is own else f"missing-in:{lacking.name}"
            yield Finding(
                Status.FAIL,
                f"{'it' if lacking is own else lacking.label} lacks {listing(missing)}",
                members=missing,
                cause=f"{kind}:{', '.join(missing)}",
                sides={"only in": holder.label, "as": _table(missing, holder.values), **hint},
                repro=other.program(subject, "\n".join(lines)),
            )


@check(
    "sync.values",
    why="A tag crosses as its number. Where the numbers differ, the other side reads the data as "
    "another type, and nothing raises.",
    remedy="Give both sides the same explicit numbers, changing the side that no stored file uses.",
    skip_reason=_without_counterpart,
    process="worker",
)
def values(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A name has the same value on both sides."""
    return against_each_counterpart(subject, _compare_values)


def _compare_values(subject: EnumSubject, other: Definition) -> Iterator[Finding]:
    own, spec = PythonDefinition(subject), subject.spec
    pairs = {
        ours: theirs
        for ours, theirs in _pairs(subject, own, other).items()
        if not (_is_declared_sentinel(ours, spec) or _is_declared_sentinel(theirs, spec))
    }
    alike = {
        ours: theirs
        for ours, theirs in pairs.items()
        if _are_comparable(own.values[ours], other.values[theirs])
    }
    # Among numbers, one value of another type is a slip, such as a trailing comma.
    pairs = pairs if 2 * len(alike) >= len(pairs) else alike
    if not pairs:
        yield Finding(Status.SKIP, f"no member has a value to compare with one of {other.label}")
    differing = [ours for ours, theirs in pairs.items() if own.values[ours] != other.values[theirs]]
    if not differing:
        return
    our_ends, their_ends = likely_sentinels(own.values), likely_sentinels(other.values)
    moved = [ours for ours in differing if ours in our_ends and pairs[ours] in their_ends]
    wrong = [ours for ours in differing if ours not in moved]
    for status, cause, noun, group in (
        (Status.FAIL, "wrong-value", "", wrong),
        (Status.WARN, "sentinel-differs", "the sentinel ", [] if spec.subset else moved),
    ):
        if not group:
            continue
        first = group[0]
        here, there = show(own.values[first]), show(other.values[pairs[first]])
        message = f"{noun}{first} is {here}, but {there} in {other.label}"
        if read_as := [name for name, value in other.values.items() if value == own.values[first]]:
            message += f", where {here} means {read_as[0]}"
        # Both values of every member, so that a baseline waives no later renumbering.
        items = (
            f"{ours}={show(own.values[ours])} vs {show(other.values[pairs[ours]])}"
            for ours in group
        )
        lines = (other.equals(pairs[ours], own.value(ours)) for ours in group[:_MOST_IN_A_REPRO])
        yield Finding(
            status,
            message,
            members=group,
            cause=f"{cause}:{other.name}:{', '.join(items)}",
            sides={
                "this side": _table(group, own.values),
                "other side": _table([pairs[ours] for ours in group], other.values),
            },
            repro=other.program(subject, "\n".join(f"assert {line}" for line in lines)),
        )


def _pairs(subject: EnumSubject, own: Definition, other: Definition) -> dict[str, str]:
    spec = subject.spec
    if not subject.discovered:
        known = {*own.values, *(bare_name(name, spec.strip_prefix) for name in own.values)}
        for name, renamed in spec.rename.items():
            # With the other side's name present, this is a lost member rather than a misspelt key.
            if name not in known and renamed not in other.values:
                raise UsageError(f"`rename`: {unknown('member', name, own.values)}")
    return pair_names(list(own.values), list(other.values), spec)


def _are_comparable(ours: Any, theirs: Any) -> bool:
    return ours is not None and type(ours) is type(theirs)


def _is_declared_sentinel(name: str, spec: SubjectSpec) -> bool:
    return name in spec.sentinels or bare_name(name, spec.strip_prefix) in spec.sentinels


def _spelling(name: str, enum: Definition, spec: SubjectSpec, recase: bool) -> str:
    """The name as `enum` would write it, with the prefix and the case of its other members."""
    bare = {each: bare_name(each, spec.strip_prefix) for each in enum.values}
    used = [each.removesuffix(short) for each, short in bare.items()]
    prefix = max(("", *spec.strip_prefix), key=used.count)
    name = bare_name(name, spec.strip_prefix) if spec.strip_prefix else name
    style = "".join(bare.values())
    if recase:
        name = (
            name.upper() if style.isupper() else name.lower() if style.islower() else name.title()
        )
    return prefix + name


def _hint(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """The setting that would pair the names left over on each side, if one would."""
    for first, second in ((ours, theirs), (theirs, ours)):
        sample, others = next(iter(first), ""), set(second)
        for prefix in (sample[:end] for end in range(1, len(sample))):
            if 2 * sum(name.removeprefix(prefix) in others for name in first) > len(first):
                return {"hint": f"the names pair with --strip-prefix {prefix}"}
    folded = {name.casefold(): name for name in theirs}
    for name in ours:
        if name.casefold() in folded:
            return {"hint": f"{name} and {folded[name.casefold()]} differ only in case"}
    return {}


def _table(members: Sequence[str], values: Mapping[str, Any]) -> str:
    return listing([n if values[n] is None else f"{n} = {show(values[n])}" for n in members])
