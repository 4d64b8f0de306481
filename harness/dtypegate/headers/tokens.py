"""The preprocessor's output as tokens that know where they came from."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\n | ^\#.*
    | (?:u8|[uUL])?R"([^\s()\\]{0,16})\((?s:.*?)\)\1"
    | (?:u8|[uUL])?(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')\w*
    | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
    | (?:[\w$]|\\[uU])+
    | :: | <=> | <<=? | >>=? | -> | && | \|\| | \+\+ | -- | \.\.\. | [-+*/%^&|<>=!]= | \S""",
    re.VERBOSE | re.MULTILINE,
)
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)$')
_DEFINE = re.compile(r"#define ([\w$]+)(\([^)]*\))?(.*)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Place(NamedTuple):
    file: str
    line: int


class Macro(NamedTuple):
    name: str
    #: With their brackets; empty for a macro that takes none.
    parameters: str
    body: str
    place: Place

    @property
    def use(self) -> str:
        """A use of it whose arguments are its parameters' names."""
        return self.name + self.parameters.replace("...", "")


@dataclass
class Tokens:
    words: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    #: The index of each opening bracket's partner; one past the last word if it has none.
    partner: dict[int, int] = field(default_factory=dict)
    #: Each file that was entered, with the index of the first word that follows.
    entered: list[tuple[int, str]] = field(default_factory=list)
    #: Every line marker, in order.
    visits: list[Place] = field(default_factory=list)
    system_files: set[str] = field(default_factory=set)
    definitions: dict[str, list[Place]] = field(default_factory=dict)
    #: The last definition of each macro.
    macros: dict[str, Macro] = field(default_factory=dict)
    #: The text without its macro definitions, fit to be compiled.
    code: str = ""

    def after(self, index: int) -> int:
        """The index that follows a word, or the whole bracketed group that it opens."""
        return self.partner.get(index, index) + 1

    def after_angles(self, at: int, end: int) -> int:
        """The index after the `>` that closes the `<` at `at`; `at + 1` if nothing does."""
        depth, index = 0, at
        while index < end and self.words[index] != ";":
            depth += {"<": 1, ">": -1, ">>": -2}.get(self.words[index], 0)
            index = self.after(index)
            if depth <= 0:
                return index
        return at + 1


def is_name(word: str) -> bool:
    return word.replace("$", "_").isidentifier()


def tokenize(text: str) -> Tokens:
    tokens = Tokens()
    place = Place("", 1)
    kept: list[str] = []
    kept_to = 0
    for match in _TOKEN.finditer(text):
        word = match[0]
        if word == "\n":
            place = Place(place.file, place.line + 1)
        elif word[0] != "#":
            tokens.words.append(_spell_out(word) if "\\" in word else word)
            tokens.places.append(place)
            if match[1] is not None:  # A raw string may span lines.
                place = Place(place.file, place.line + word.count("\n"))
        elif marker := _LINE_MARKER.match(word):
            file, flags = _unescape_path(marker[2]), marker[3].split()
            place = Place(file, int(marker[1]) - 1)
            tokens.visits.append(place)
            if "1" in flags:
                tokens.entered.append((len(tokens.words), file))
                if "3" in flags:
                    tokens.system_files.add(file)
        elif word.startswith(("#define", "#undef")):
            kept.append(text[kept_to : match.start()])
            kept_to = match.end()
            if macro := _DEFINE.match(word):
                tokens.definitions.setdefault(macro[1], []).append(place)
                tokens.macros[macro[1]] = Macro(macro[1], macro[2] or "", macro[3], place)
    tokens.code = "".join(kept) + text[kept_to:]
    tokens.partner = _pair_brackets(tokens.words)
    return tokens


def _pair_brackets(words: list[str]) -> dict[int, int]:
    partner: dict[int, int] = {}
    opened: list[int] = []
    for index, word in enumerate(words):
        if word in _CLOSERS:
            opened.append(index)
            partner[index] = len(words)
        elif opened and word == _CLOSERS[words[opened[-1]]]:
            partner[opened.pop()] = index
    return partner


def _spell_out(word: str) -> str:
    """GCC writes the non-ASCII letters of a name as escapes."""
    if "'" in word or '"' in word:
        return word
    escape = r"\\u([0-9a-fA-F]{4})|\\U(000[0-9a-fA-F]{5})"
    return re.sub(escape, lambda found: chr(int(found[1] or found[2], 16)), word)


def _unescape_path(path: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8)]) if found[1] else found[2].replace(b"n", b"\n")

    raw = path.encode(errors="surrogateescape")
    return os.fsdecode(re.sub(rb"\\(?:([0-3][0-7]{2})|(.))", byte, raw))
