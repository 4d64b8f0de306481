"""The small vocabulary in which libraries name dtypes: `float32`, `kBFloat16`, `CV_8U`."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

_KINDS = {
    "int": ("int", "sint", "i", "s"),
    "uint": ("uint", "u"),
    "float": ("float", "fp", "f"),
    "bfloat": ("bfloat", "bf"),
    "complex": ("complex", "c"),
}
_KIND_OF = {spelling: kind for kind, spellings in _KINDS.items() for spelling in spellings}
_BITS = r"(?P<bits>8|16|32|64|128)"
_VARIANT = r"_?(?P<variant>(e\dm\d+[a-z\d_]*|x\d+)?)"
_SIZED = [
    re.compile(pattern)
    for pattern in (
        r"(?P<kind>q?[us]?int|[bt]?float|(mx|nv)(fp|int)|fp|[btn]f|complex)_?(?P<bits>\d{1,3})"
        rf"{_VARIANT}([lb]e)?",
        rf"(?P<kind>[iusfc]){_BITS}{_VARIANT}([lb]e)?",
        rf"{_BITS}(?P<kind>[usf]|bf)",
        r"(?P<variant>u?e\dm\d[a-z]*|[it]?q\d_[a-z\d]{1,3})",
    )
]
# Parsers and validators also have the names in `_EVERYDAY`, but none of those in `_MACHINE`.
_EVERYDAY = re.compile(r"bool(ean)?|int(eger)?|float")
_MACHINE = re.compile(r"half|double|bfloat|uint(eger)?|u?(byte|short|long|(tiny|small|big)int)")
_OTHER = re.compile(
    r"(large_?)?(string|utf8|binary)(_?view)?|null|single|(date|time|decimal)\d*|datetime(64)?"
    r"|timestamp|duration"
)
_CONTAINERS = re.compile(r"(large_|fixed_size_)?list|struct|map|dictionary|array|union|vector")
_SWITCH = re.compile(r"(?i)(^|_)(allow|(en|dis)able|force|has|is|supports?|use)_?$")
_SUFFIX = re.compile(r"(_?(d|data)?type|_t|_)$")
_WORD_START = re.compile(r"(?<=_)|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")
_TYPE = re.compile(r"(^|_|(?<![A-Z])(?=[A-Z]))(?i:(d|data|scalar|elem(ent)?)_?type(s|_t)?)$")


class DtypeName(NamedTuple):
    """A parsed name.

    The last three fields are set only if it has a width or a format like `e4m3`.
    """

    prefix: str
    word: str
    kind: str = ""
    bits: str = ""
    variant: str = ""

    @property
    def is_sized(self) -> bool:
        return bool(self.bits or self.variant)


@functools.cache
def read_name(name: str) -> DtypeName | None:
    """Parse a name that ends in a dtype. Returns None for any other name."""
    for start in (0, *(found.start() for found in _WORD_START.finditer(name))):
        prefix, word = name[:start], _SUFFIX.sub("", name[start:].lower())
        for pattern in _SIZED:
            if found := pattern.fullmatch(word):
                kind, bits, variant = map(found.groupdict("").get, ("kind", "bits", "variant"))
                kind = _KIND_OF.get(kind or "", kind)
                return DtypeName(prefix, word, kind or "", bits or "", variant or "")
        if any(each.fullmatch(word) for each in (_EVERYDAY, _MACHINE, _OTHER)):
            return DtypeName(prefix, word)
    return None


def is_dtype_alone(name: str) -> bool:
    """Whether the whole name is a dtype's: `int8` and `Int8Type`, but not `cast_to_int8`."""
    read = read_name(name)
    return read is not None and read.prefix in ("", "k")


def is_container(name: str) -> bool:
    """Whether the name is that of a dtype which is made of others."""
    return bool(_CONTAINERS.fullmatch(_SUFFIX.sub("", name.lower())))


def number_types(names: Iterable[str]) -> set[DtypeName]:
    """The names that denote number types, parsed and without their prefixes."""
    read = filter(None, map(read_name, names))
    return {each._replace(prefix="") for each in read if not _OTHER.fullmatch(each.word)}


def are_dtypes(names: Collection[str]) -> bool:
    """Whether enough of the names denote number types for these to be dtypes."""
    # Dtypes share a prefix. Flags such as ALLOW_TF32 and USE_FP8 only mention a dtype.
    by_prefix: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if (read := read_name(name)) and not _SWITCH.search(read.prefix):
            by_prefix[read.prefix].append(name)
    is_no_accident = any(_are_several(number_types(each)) for each in by_prefix.values())
    return is_no_accident and 10 * len(number_types(names)) >= len(names)


def _are_several(numbers: Collection[DtypeName]) -> bool:
    is_machine = len(numbers) >= 3 and any(_MACHINE.fullmatch(each.word) for each in numbers)
    return is_machine or sum(each.is_sized for each in numbers) >= 2


def is_dtype_class_name(name: str) -> bool:
    return bool(_TYPE.search(name))


def are_different_dtypes(first: str, second: str) -> bool:
    """Whether the names alone rule out that one is an alias of the other."""
    a, b = read_name(first), read_name(second)
    if a is None or b is None:
        return False
    return any(
        ours and theirs and ours != theirs for ours, theirs in zip(a[2:], b[2:], strict=True)
    )
