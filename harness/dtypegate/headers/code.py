"""A C++ file's preprocessed code, in which bindings and switches are looked for."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

from dtypegate.headers.compiler import CXX
from dtypegate.headers.declarations import CppDeclaration
from dtypegate.headers.missing_includes import MissingIncludes
from dtypegate.headers.preprocess import HeaderRequest, preprocess, read_source, scratch_folder
from dtypegate.headers.tokens import Macro, Place
from dtypegate.model.errors import UsageError

_EXPANSION = re.compile(r"dtypegate-macro-(\w+)")


class Code:
    """The tokens of a file and its includes, followed by one use of each `expanded` macro."""

    def __init__(self, request: HeaderRequest, expanded: tuple[Macro, ...] = ()) -> None:
        self._request = request
        uses = (f'#line 1 "dtypegate-macro-{each.name}"\n{each.use};\n' for each in expanded)
        with scratch_folder() as scratch:
            request = dataclasses.replace(request, epilogue="".join(uses))
            self.unit = preprocess(request, CXX, scratch, must_compile=False)
        self.tokens = self.unit.tokens
        self.words = self.tokens.words
        self._missing: MissingIncludes | None = None

    def expanding(self, is_wanted: Callable[[Macro], bool]) -> Code | None:
        """The code with a use of each wanted macro appended, or None if there is no such macro."""
        macros = self.tokens.macros.values()
        own = (each for each in macros if each.place.file not in self.tokens.system_files)
        wanted = tuple(filter(is_wanted, own))
        return Code(self._request, wanted) if wanted else None

    def is_own(self, at: int) -> bool:
        return self.tokens.places[at].file not in self.tokens.system_files

    def macro_at(self, at: int) -> Macro | None:
        """The macro whose appended use contains this token, or None."""
        found = _EXPANSION.fullmatch(self.tokens.places[at].file)
        return self.tokens.macros[found[1]] if found else None

    def place(self, at: int, after: Place | None = None) -> Place:
        """Where a word is written. The preprocessor puts all of a macro's words on one line."""
        if not (macro := self.macro_at(at)):
            return self.tokens.places[at]
        file, first = after or macro.place
        try:
            lines = read_source(file).split("\n")
        except UsageError:
            return macro.place
        for line in range(first, len(lines) + 1):
            if self.words[at] in lines[line - 1]:
                return Place(file, line)
            if not lines[line - 1].endswith("\\"):
                break
        return Place(file, first)

    def uncertainty(self, start: int, end: int) -> str | None:
        """Why these tokens might differ if the missing includes were present, or None."""
        self._missing = self._missing or MissingIncludes(self.unit)
        if macro := self.macro_at(start):
            return self._missing.effect_on_macro(macro.name)
        end = min(end, len(self.words))
        return self._missing.effect_on([CppDeclaration((), start, end, set(), [])])
