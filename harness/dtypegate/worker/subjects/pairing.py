"""Which name, and which type, in a mirror or a header stands for one of ours."""

from __future__ import annotations

import functools
import keyword
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import EnumSubject


class Outline(NamedTuple):
    """The names of a type and of its members."""

    titles: Sequence[str]
    members: tuple[str, ...]

    @classmethod
    def of(cls, subject: EnumSubject) -> Outline:
        return cls([subject.name], tuple(member.name for member in subject.members))


def bare_name(name: str, prefixes: Iterable[str]) -> str:
    """Without its longest prefix, and without the underscore that `None_` or `_8F` needs."""
    name = min((name.removeprefix(prefix) or name for prefix in prefixes), key=len, default=name)
    if name.endswith("_") and keyword.iskeyword(name[:-1]):
        return name[:-1]
    return name[1:] if name[:1] == "_" and name[1:2].isdigit() else name


def _is_convention(upper: Sequence[str], other: Sequence[str], spec: SubjectSpec) -> bool:
    """All in upper case against mostly not is a convention; one name in another case is a slip."""
    first, second = ([bare_name(n, spec.strip_prefix) for n in each] for each in (upper, other))
    return "".join(first).isupper() and 2 * sum(map(str.isupper, second)) < len(second)


def pair_names(ours: Sequence[str], theirs: Sequence[str], spec: SubjectSpec) -> dict[str, str]:
    """Their name for each of ours that has one. An exact match wins over one without prefixes."""
    wanted = {name: spec.rename.get(name, name) for name in ours}
    exact = set(theirs) & set(wanted.values())
    ignores_case = _is_convention(ours, theirs, spec) or _is_convention(theirs, ours, spec)

    def key(name: str) -> str:
        bare = bare_name(name, spec.strip_prefix)
        return bare.upper() if ignores_case else bare

    loose = {key(name): name for name in reversed(theirs) if name not in exact}
    pairs = {name: each if each in exact else loose.get(key(each)) for name, each in wanted.items()}
    return {name: other for name, other in pairs.items() if other is not None}


def counterparts(subject: EnumSubject, candidates: Sequence[Outline]) -> list[int]:
    """The indices of the candidates most like the subject; several where they tie.

    A candidate must share members with it, since unrelated types share names. Values play no part:
    pairing on them would hide the faults that the comparison is there to find.
    """
    spec = subject.spec
    renamed = tuple(spec.rename.get(member.name, member.name) for member in subject.members)
    ours = _bare_names(renamed, spec.strip_prefix)
    title, path = _stem(subject.name), _path(subject.name.partition(":")[2])

    def likeness(candidate: Outline) -> tuple[int, float] | None:
        theirs = _bare_names(candidate.members, spec.strip_prefix)
        shared = len(ours & theirs)
        if not shared:
            return None
        overlap = shared / len(ours | theirs)
        if title in map(_stem, candidate.titles) and 2 * shared >= min(len(ours), len(theirs)):
            # `Tensor.Kind` is nearer to `ns::Tensor::Kind` than to `ns::Device::Kind`.
            return 1 + any(_path(each).endswith(path) for each in candidate.titles), overlap
        is_part = spec.subset and shared == len(ours) > 1
        return (0, overlap) if overlap > 0.5 or is_part else None

    scores = {index: score for index, each in enumerate(candidates) if (score := likeness(each))}
    best = max(scores.values(), default=None)
    return [index for index, score in scores.items() if score == best]


@functools.cache
def _bare_names(names: tuple[str, ...], prefixes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(bare_name(name, prefixes).upper() for name in names)


def _path(title: str) -> str:
    """`.mylib.Outer.Kind` for `mylib:Outer.Kind` or `mylib::Outer::Kind_t`."""
    return "." + title.replace("::", ".").replace(":", ".").removesuffix("_t")


def _stem(title: str) -> str:
    return _path(title).rpartition(".")[2]
