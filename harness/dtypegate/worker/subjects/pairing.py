"""Which name, and which type, in a mirror or a header stands for one of ours."""

from __future__ import annotations

import functools
import itertools
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import EnumSubject

_WORD_END = re.compile(r"(?<=_)(?=.)|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z]+[a-z])")
_FEWEST_SHARED = 2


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


class Naming(NamedTuple):
    """How two enums spell one name, beyond the prefixes that the spec declares."""

    our_prefix: str = ""
    their_prefix: str = ""
    #: `BYTES_WITH_SUM` is `BytesWithSum`.
    ignores_case: bool = False


def find_naming(ours: Sequence[str], theirs: Sequence[str], spec: SubjectSpec) -> Naming:
    """A convention holds for most names; a single name in another form is a slip."""
    mine, yours = tuple(spec.rename.get(name, name) for name in ours), tuple(theirs)
    our_prefix, their_prefix = _find_prefixes(mine, yours, spec.strip_prefix)
    first = [bare_name(name, (*spec.strip_prefix, our_prefix)) for name in mine]
    second = [bare_name(name, (*spec.strip_prefix, their_prefix)) for name in yours]
    folded = len(set(map(_folded, first)) & set(map(_folded, second)))
    ignores_case = (
        spec.ignore_case
        or _is_upper_against(first, second)
        or _is_upper_against(second, first)
        or folded > max(1, 2 * len(set(first) & set(second)))
    )
    return Naming(our_prefix, their_prefix, ignores_case)


def pair_names(ours: Sequence[str], theirs: Sequence[str], spec: SubjectSpec) -> dict[str, str]:
    """Their name for each of ours that has one. A closer match wins over a looser one."""
    naming = find_naming(ours, theirs, spec)
    our_prefixes = (*spec.strip_prefix, naming.our_prefix)
    their_prefixes = (*spec.strip_prefix, naming.their_prefix)
    wanted = {name: spec.rename.get(name, name) for name in ours}
    exact = set(theirs)
    pairs = {name: each for name, each in wanted.items() if each in exact}
    for key in (str, str.upper, _folded) if naming.ignores_case else (str,):
        taken = set(pairs.values())
        free = (name for name in reversed(theirs) if name not in taken)
        loose = {key(bare_name(name, their_prefixes)): name for name in free}
        for name, each in wanted.items():
            bare = bare_name(each, their_prefixes if name in spec.rename else our_prefixes)
            if name not in pairs and key(bare) in loose:
                pairs[name] = loose[key(bare)]
    return {name: pairs[name] for name in ours if name in pairs}


def counterparts(subject: EnumSubject, candidates: Sequence[Outline]) -> list[int]:
    """The indices of the candidates most like the subject; several where they tie.

    A candidate must share members with it, since unrelated types share names. Values play no part:
    pairing on them would hide the faults that the comparison is there to find.
    """
    spec, declared = subject.spec, subject.spec.strip_prefix
    renamed = tuple(spec.rename.get(member.name, member.name) for member in subject.members)
    title, path = _stem(subject.name), _path(subject.name.partition(":")[2])

    def likeness(candidate: Outline, finds_prefixes: bool) -> tuple[int, float] | None:
        found = _find_prefixes(renamed, candidate.members, declared) if finds_prefixes else ("", "")
        ours = _keys(renamed, (*declared, found[0]))
        theirs = _keys(candidate.members, (*declared, found[1]))
        shared = len(ours & theirs)
        if not shared:
            return None
        overlap = shared / len(ours | theirs)
        if title in map(_stem, candidate.titles) and 2 * shared >= min(len(ours), len(theirs)):
            # `Tensor.Kind` is nearer to `ns::Tensor::Kind` than to `ns::Device::Kind`.
            return 1 + any(_path(each).endswith(path) for each in candidate.titles), overlap
        # Without their prefixes, the short enums of a large library are too much alike.
        is_risky = finds_prefixes and subject.discovered
        if is_risky and (shared < _FEWEST_SHARED * (1 + all(found)) or overlap <= 0.75):
            return None
        is_part = (spec.subset or spec.omit) and shared == len(ours) > 1
        return (0, overlap) if overlap > 0.5 or is_part else None

    for finds_prefixes in (False, True):
        scored = ((at, likeness(each, finds_prefixes)) for at, each in enumerate(candidates))
        if scores := {at: score for at, score in scored if score}:
            return [at for at, score in scores.items() if score == max(scores.values())]
    return []


def _is_upper_against(upper: Sequence[str], other: Sequence[str]) -> bool:
    return "".join(upper).isupper() and 2 * sum(map(str.isupper, other)) < len(other)


def _folded(name: str) -> str:
    return name.upper().replace("_", "")


def _find_prefixes(
    ours: tuple[str, ...], theirs: tuple[str, ...], declared: tuple[str, ...]
) -> tuple[str, str]:
    """The shortest prefix on each side without which most names pair, where few do with it."""

    def shared(prefixes: tuple[str, str]) -> int:
        both = _keys(ours, (*declared, prefixes[0])) & _keys(theirs, (*declared, prefixes[1]))
        if not all(prefixes):
            return len(both)
        # INT_8 is not FLOAT_8, and one name that ends like another is chance.
        return len(both) if sum(key[:1].isalpha() for key in both) > 1 else 0

    choices = itertools.product(_common_prefixes(ours), _common_prefixes(theirs))
    best = max(choices, key=lambda prefixes: (shared(prefixes), -len("".join(prefixes))))
    is_convention = shared(best) > max(2 * shared(("", "")), min(len(ours), len(theirs)) / 2)
    return best if is_convention else ("", "")


@functools.cache
def _common_prefixes(names: tuple[str, ...]) -> list[str]:
    """The whole words that most of the names start with, and no prefix at all."""
    found = Counter(name[: end.start()] for name in names for end in _WORD_END.finditer(name))
    return ["", *(prefix for prefix, count in found.items() if 2 * count > max(len(names), 2))]


@functools.cache
def _keys(names: tuple[str, ...], prefixes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_folded(bare_name(name, prefixes)) for name in names)


def _path(title: str) -> str:
    """`.mylib.Outer.Kind` for `mylib:Outer.Kind` or `mylib::Outer::Kind_t`."""
    return "." + title.replace("::", ".").replace(":", ".").removesuffix("_t")


def _stem(title: str) -> str:
    return _path(title).rpartition(".")[2]
