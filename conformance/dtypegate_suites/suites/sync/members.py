"""Comparing an enum's names and values with those of its mirror or header."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    FileTarget,
    Finding,
    Naming,
    Status,
    SubjectInfo,
    SubjectSpec,
    UsageError,
    bare_name,
    check,
    find_naming,
    listing,
    pair_names,
    show,
    unknown,
)
from dtypegate_suites.enums.sentinels import likely_sentinels
from dtypegate_suites.enums.source import SOURCE, SourceSubject, why_unresolved
from dtypegate_suites.suites.sync.counterparts import against_each_counterpart, unknown_must_pair
from dtypegate_suites.suites.sync.definitions import Definition, HeaderDefinition, definition_of
from dtypegate_suites.suites.sync.naming import conventions, hint, is_recased, spelling

_MOST_IN_A_REPRO = 8


def _without_counterpart(subject: SubjectInfo) -> str | None:
    spec = subject.spec
    if subject.has_mirror or spec.header or spec.must_pair or subject.family == "binding":
        return None
    if FileTarget.of(spec.mirror, spec):
        return None
    if subject.spec.mirror:
        return f"no single type in {subject.spec.mirror} has its members"
    return "it has no --mirror or --header to agree with"


@check(
    "sync.names",
    why="A member that only one side has cannot be passed to the other: the conversion raises, or "
    "it arrives as a number that nothing handles.",
    remedy="Add the member to the side that lacks it. If that is intended, declare it with "
    "`omit`, `subset`, `rename` or `sentinels`. `dtypegate mirror` writes a Python twin.",
    skip_reason=_without_counterpart,
    also_for=(SOURCE,),
    process="worker",  # So that both checks share one reading of the header.
)
def names(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Both sides have the same names, aliases included."""
    yield from unknown_must_pair(subject)
    yield from against_each_counterpart(subject, _compare_names)


def _compare_names(subject: EnumSubject, other: Definition) -> Iterator[Finding]:
    own, spec = definition_of(subject), subject.spec
    pairs = _pairs(subject, own, other)
    naming = find_naming(list(own.values), list(other.values), spec)
    yield from conventions(naming, pairs, other, spec)
    prefixes = {
        own: (*spec.strip_prefix, naming.our_prefix),
        other: (*spec.strip_prefix, naming.their_prefix),
    }
    suffixes = {own: naming.our_suffix, other: naming.their_suffix}
    paired = set(pairs.values())
    only_ours = {name: value for name, value in own.values.items() if name not in pairs}
    unpaired = {name: value for name, value in other.values.items() if name not in paired}
    agree = all(own.values[ours] == other.values[theirs] for ours, theirs in pairs.items())
    hints = hint(only_ours, unpaired, by_value=agree)
    omitted = _omitted(list(unpaired), naming, spec)
    only_theirs = [name for name in unpaired if not spec.subset and name not in omitted]
    if present := [name for name in spec.omit if name in pairs or name in paired]:
        yield Finding(Status.PASS, f"`omit` need no longer list {listing(present)}")
    recase = is_recased(naming, pairs, spec)
    ours_for = {theirs: ours for ours, theirs in spec.rename.items()}

    def same_on_both(name: str, holder: Definition) -> str:
        has_affix = any(prefixes[holder]) or suffixes[holder]
        bare = bare_name(name, prefixes[holder], suffixes[holder]) if has_affix else name
        lacking = other if holder is own else own
        spelt = spelling(bare, lacking, prefixes[lacking], suffixes[lacking], recase)
        if holder is own:
            theirs = spec.rename.get(name) or spelt
            return f"assert {own.has(name)} == {other.has(theirs)}"
        ours = ours_for.get(name) or spelt
        return f"assert {own.has(ours)} == {other.has(name)}"

    for holder, lacking, unmatched in ((own, other, list(only_ours)), (other, own, only_theirs)):
        unmatched = [name for name in unmatched if not _is_declared_sentinel(name, spec)]
        if doubtful := [name for name in unmatched if holder.may_be_no_member(name)]:
            yield _unresolved(holder, doubtful, "whether it is a member")
        unmatched = [name for name in unmatched if name not in doubtful]
        sentinels = likely_sentinels(holder.values) if unmatched else {}
        for name in filter(sentinels.__contains__, unmatched):
            message = f"only {holder.label} has {name}, which is taken for a sentinel"
            if sentinels[name]:
                yield Finding(Status.PASS, message)
            else:
                yield Finding(
                    Status.WARN,
                    f"{message}; if so, list it in `sentinels`",
                    members=[name],
                    cause=f"likely-sentinel:{holder.name}.{name}",
                    repro=other.program(own, same_on_both(name, holder)),
                    place=holder.place(name),
                )
        unmatched = [name for name in unmatched if name not in sentinels]
        # An extra name that a binding gives a member reaches C++ as that member, so it only warns.
        is_binding = holder is own and own.bound and isinstance(other, HeaderDefinition)
        crossing = [own.values[name] for name in pairs if is_binding]
        aliases = [name for name in unmatched if is_binding and own.values[name] in crossing]
        for status, missing, remark in (
            (Status.FAIL, [name for name in unmatched if name not in aliases], ""),
            (Status.WARN, aliases, ", which the binding adds as further names of its members"),
        ):
            if not missing:
                continue
            lines = [same_on_both(name, holder) for name in missing[:_MOST_IN_A_REPRO]]
            kind = "missing" if lacking is own else f"missing-in:{lacking.name}"
            yield Finding(
                status,
                f"{'it' if lacking is own else lacking.label} lacks {listing(missing)}{remark}",
                members=missing,
                cause=f"{kind}:{', '.join(missing)}",
                sides={"only in": holder.label, "as": _table(missing, holder.values), **hints},
                repro=other.program(own, "\n".join(lines)),
                place=own.place(missing[0] if holder is own else ""),
            )


@check(
    "sync.values",
    why="A member is passed as its number. If the numbers differ, the other side silently reads "
    "the data as a different type.",
    remedy="Give both sides the same explicit numbers. Change the side that no stored file depends "
    "on.",
    skip_reason=_without_counterpart,
    also_for=(SOURCE,),
    process="worker",
)
def values(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A name has the same value on both sides."""
    yield from against_each_counterpart(subject, _compare_through_binding)
    if isinstance(subject, SourceSubject) and subject.note:
        yield Finding(Status.PASS, subject.note)


def _compare_through_binding(subject: EnumSubject, other: Definition) -> Iterator[Finding]:
    """Also compare with the bound C++ enum: values copied from a binding always agree with it."""
    yield from _compare_values(subject, other)
    bound = other.bound or definition_of(subject).bound
    if bound and subject.spec.mirror and not subject.spec.header:
        yield from _compare_values(subject, HeaderDefinition(bound))


def _compare_values(subject: EnumSubject, other: Definition) -> Iterator[Finding]:
    own, spec = definition_of(subject), subject.spec
    pairs = {
        ours: theirs
        for ours, theirs in _pairs(subject, own, other).items()
        if not (_is_declared_sentinel(ours, spec) or _is_declared_sentinel(theirs, spec))
    }
    for side, compared in ((own, [*pairs]), (other, [*pairs.values()])):
        if unresolved := [name for name in compared if why_unresolved(side.values[name])]:
            yield _unresolved(side, unresolved, "the value")
    pairs = {
        ours: theirs
        for ours, theirs in pairs.items()
        if not (why_unresolved(own.values[ours]) or why_unresolved(other.values[theirs]))
    }
    alike = {
        ours: theirs
        for ours, theirs in pairs.items()
        if _are_comparable(own.values[ours], other.values[theirs])
    }
    # If most values are comparable, one of another type is a typo, such as a trailing comma.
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
        (
            Status.WARN,
            "sentinel-differs",
            "the sentinel ",
            [] if spec.subset or spec.omit else moved,
        ),
    ):
        if not group:
            continue
        first = group[0]
        here, there = show(own.values[first]), show(other.values[pairs[first]])
        message = f"{noun}{first} is {here}, but {there} in {other.label}"
        if read_as := [name for name, value in other.values.items() if value == own.values[first]]:
            message += f", where {here} means {read_as[0]}"
        # The cause holds both values of each member, so that a waiver covers no later renumbering.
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
            repro=other.program(own, "\n".join(f"assert {line}" for line in lines)),
            place=own.place(first),
        )


def _unresolved(enum: Definition, members: Sequence[str], what: str) -> Finding:
    reason = why_unresolved(enum.values[members[0]])
    message = f"in {enum.label}, {what} is unresolved for {listing(members)}: {reason}"
    return Finding(Status.ERROR, message, members=members, place=enum.place(members[0]))


def _omitted(names: Sequence[str], naming: Naming, spec: SubjectSpec) -> set[str]:
    """Those that `omit` lists, under the other side's name or as this side would spell it."""

    def keys(*forms: str) -> set[str]:
        return {each.upper() for each in forms} if naming.ignores_case else set(forms)

    declared = spec.strip_prefix
    listed = keys(*spec.omit, *(naming.ours(name, declared) for name in spec.omit))
    return {name for name in names if keys(name, naming.theirs(name, declared)) & listed}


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


def _table(members: Sequence[str], values: Mapping[str, Any]) -> str:
    known = {name for name in members if not (values[name] is None or why_unresolved(values[name]))}
    return listing([f"{n} = {show(values[n])}" if n in known else n for n in members])
