"""Pairing a subject's member names, and its type, with those of a mirror or a header."""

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
_WORD_START = re.compile(r"(?<=.)(?=_[A-Za-z])|(?<=[a-z\d])(?=[A-Z][a-z])")
_FEWEST_SHARED = 2


class Outline(NamedTuple):
    """The names of a type and of its members."""

    titles: Sequence[str]
    members: tuple[str, ...]

    @classmethod
    def of(cls, subject: EnumSubject) -> Outline:
        return cls([subject.name], tuple(member.name for member in subject.members))


def bare_name(name: str, prefixes: Iterable[str], suffix: str = "") -> str:
    """The name without its longest prefix, and without the underscore in `None_` or `_8F`."""
    name = name.removesuffix(suffix) or name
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
    our_suffix: str = ""
    their_suffix: str = ""

    def ours(self, name: str, declared: Iterable[str]) -> str:
        return bare_name(name, (*declared, self.our_prefix), self.our_suffix)

    def theirs(self, name: str, declared: Iterable[str]) -> str:
        return bare_name(name, (*declared, self.their_prefix), self.their_suffix)


def find_naming(ours: Sequence[str], theirs: Sequence[str], spec: SubjectSpec) -> Naming:
    """Detect the naming convention between two enums. It must hold for most names, not just one."""
    mine, yours = tuple(spec.rename.get(name, name) for name in ours), tuple(theirs)
    naming = _find_affixes(mine, yours, spec.strip_prefix)
    first = [naming.ours(name, spec.strip_prefix) for name in mine]
    second = [naming.theirs(name, spec.strip_prefix) for name in yours]
    folded = len(set(map(_folded, first)) & set(map(_folded, second)))
    ignores_case = (
        spec.ignore_case
        or _is_upper_against(first, second)
        or _is_upper_against(second, first)
        or folded > max(1, 2 * len(set(first) & set(second)))
    )
    return naming._replace(ignores_case=ignores_case)


def pair_names(ours: Sequence[str], theirs: Sequence[str], spec: SubjectSpec) -> dict[str, str]:
    """Map each of our names to theirs, where there is one.

    An exact match wins over a looser one.
    """
    naming = find_naming(ours, theirs, spec)
    wanted = {name: spec.rename.get(name, name) for name in ours}
    exact = set(theirs)
    pairs = {name: each for name, each in wanted.items() if each in exact}
    for key in (str, str.upper, _folded) if naming.ignores_case else (str,):
        taken = set(pairs.values())
        free = (name for name in reversed(theirs) if name not in taken)
        loose = {key(naming.theirs(name, spec.strip_prefix)): name for name in free}
        for name, each in wanted.items():
            bare = (naming.theirs if name in spec.rename else naming.ours)(each, spec.strip_prefix)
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

    def likeness(candidate: Outline, finds_affixes: bool) -> tuple[int, float] | None:
        found = _find_affixes(renamed, candidate.members, declared) if finds_affixes else Naming()
        ours, theirs = _both_keys(renamed, candidate.members, declared, found)
        shared = len(ours & theirs)
        if not shared:
            return None
        overlap = shared / len(ours | theirs)
        if title in map(_stem, candidate.titles) and 2 * shared >= min(len(ours), len(theirs)):
            # `Tensor.Kind` is nearer to `ns::Tensor::Kind` than to `ns::Device::Kind`.
            return 1 + any(_path(each).endswith(path) for each in candidate.titles), overlap
        # Without their affixes, the short enums of a large library are too much alike.
        is_risky = finds_affixes and subject.discovered
        if is_risky and (shared < _FEWEST_SHARED * (1 + _trims_both(found)) or overlap <= 0.75):
            return None
        is_part = (spec.subset or spec.omit) and shared == len(ours) > 1
        return (0, overlap) if overlap > 0.5 or is_part else None

    for finds_affixes in (False, True):
        scored = ((at, likeness(each, finds_affixes)) for at, each in enumerate(candidates))
        if scores := {at: score for at, score in scored if score}:
            return [at for at, score in scores.items() if score == max(scores.values())]
    return []


def _is_upper_against(upper: Sequence[str], other: Sequence[str]) -> bool:
    return "".join(upper).isupper() and 2 * sum(map(str.isupper, other)) < len(other)


def _folded(name: str) -> str:
    return name.upper().replace("_", "")


def _find_affixes(
    ours: tuple[str, ...], theirs: tuple[str, ...], declared: tuple[str, ...]
) -> Naming:
    """The shortest affixes whose removal pairs most of the names, if few pair as they are."""

    def shared(naming: Naming) -> int:
        mine, yours = _both_keys(ours, theirs, declared, naming)
        both = mine & yours
        if not _trims_both(naming):
            return len(both)
        # Require two real names: INT_8 is not FLOAT_8, and a single match may be chance.
        return len(both) if sum(key[:1].isalpha() for key in both) > 1 else 0

    def length(naming: Naming) -> int:
        return len(
            naming.our_prefix + naming.our_suffix + naming.their_prefix + naming.their_suffix
        )

    prefixes = itertools.product(_common_prefixes(ours), _common_prefixes(theirs))
    # Strip suffixes from one side only, or READ_ON would pair with READ_OFF.
    suffixes = [(each, "") for each in _common_suffixes(ours)]
    suffixes += [("", each) for each in _common_suffixes(theirs)]
    choices = (
        Naming(*starts, False, *ends) for starts in prefixes for ends in (("", ""), *suffixes)
    )
    best = max(choices, key=lambda naming: (shared(naming), -length(naming)))
    is_convention = shared(best) > max(2 * shared(Naming()), min(len(ours), len(theirs)) / 2)
    return best if is_convention else Naming()


def _trims_both(naming: Naming) -> bool:
    ours, theirs = naming.our_prefix + naming.our_suffix, naming.their_prefix + naming.their_suffix
    return bool(ours and theirs)


def _both_keys(
    ours: tuple[str, ...], theirs: tuple[str, ...], declared: tuple[str, ...], naming: Naming
) -> tuple[frozenset[str], frozenset[str]]:
    return (
        _keys(ours, (*declared, naming.our_prefix), naming.our_suffix),
        _keys(theirs, (*declared, naming.their_prefix), naming.their_suffix),
    )


@functools.cache
def _common_suffixes(names: tuple[str, ...]) -> list[str]:
    """The whole words that most of the names end with, as in `f32_k` or `Int8Type`."""
    found = Counter(name[start.start() :] for name in names for start in _WORD_START.finditer(name))
    return [suffix for suffix, count in found.items() if 2 * count > max(len(names), 2)]


@functools.cache
def _common_prefixes(names: tuple[str, ...]) -> list[str]:
    """The whole words that most of the names start with, and no prefix at all."""
    found = Counter(name[: end.start()] for name in names for end in _WORD_END.finditer(name))
    return ["", *(prefix for prefix, count in found.items() if 2 * count > max(len(names), 2))]


@functools.cache
def _keys(names: tuple[str, ...], prefixes: tuple[str, ...], suffix: str) -> frozenset[str]:
    return frozenset(_folded(bare_name(name, prefixes, suffix)) for name in names)


def _path(title: str) -> str:
    """`.mylib.Outer.Kind` for `mylib:Outer.Kind` or `mylib::Outer::Kind_t`."""
    return "." + title.replace("::", ".").replace(":", ".").removesuffix("_t")


def _stem(title: str) -> str:
    return _path(title).rpartition(".")[2]
