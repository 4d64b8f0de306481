"""Working out what an include that is not installed might have changed.

The preprocessor silently treats an undefined macro as 0. So after a missing include, an `#if` on a
macro that nothing defined has an unknown result, and so does everything that it selects.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dtypegate.headers.declarations import CppDeclaration
from dtypegate.headers.preprocess import TranslationUnit, read_source
from dtypegate.headers.tokens import Place
from dtypegate.model.errors import UsageError

_COMMENT_OR_STRING = re.compile(r'//(?:\\\n|.)*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"')
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|.)*)", re.MULTILINE)
_NAME = re.compile(r"\b[^\W\d]\w*")
_MACRO = re.compile(r"\s*(\w+)(?:\([^)]*\))?(.*)", re.DOTALL)
# Names that the compiler itself defines or leaves undefined, such as _WIN32 and __CUDACC__.
_BUILT_IN = re.compile(r"_[A-Z_]\w*|defined|true|false|and|or|not")
_GUARD = re.compile(r"_(H|HH|HPP|HXX|CUH|INCLUDED)_*$")
_ONLY_AN_ATTRIBUTE = re.compile(r"[\s\\]*($|__attribute__|__declspec|\[\[)")


@dataclass
class _Conditional:
    """One `#if` with all its branches."""

    file: str
    #: The lines of its `#if`, `#elif`, `#else` and `#endif`.
    lines: list[int]
    tests: set[str] = field(default_factory=set)
    #: The undefined macro that it depends on, once one is known.
    undefined: str | None = None

    def contains(self, place: Place) -> bool:
        return place.file == self.file and self.lines[0] < place.line < self.lines[-1]


@dataclass(frozen=True)
class _Macro:
    name: str
    body: str
    place: Place


class MissingIncludes:
    def __init__(self, unit: TranslationUnit) -> None:
        self._unit = unit
        self._compiled = set(unit.tokens.places) if unit.missing else set()
        self._sources: dict[str, list[str]] = {}
        self._conditionals: list[_Conditional] = []
        self._macros: list[_Macro] = []
        #: Macros whose definition is unknown, each with the undefined macro behind it.
        self._unknown: dict[str, str] = {}
        affected: dict[str, int] = {}
        for file, line in unit.tokens.visits:
            if affected or file in unit.missing:
                affected.setdefault(file, line)
        for file in {visit.file for visit in unit.tokens.visits} if unit.missing else ():
            if file not in unit.tokens.system_files:
                self._read(file, affected.get(file))
        self._propagate()

    def effect_on(self, declarations: Iterable[CppDeclaration]) -> str | None:
        """Why these declarations might differ if the missing includes were present, or None."""
        missing = self._unit.missing
        for declaration in sorted(declarations, key=lambda found: found.start) if missing else ():
            inside = [
                file
                for index, file in self._unit.tokens.entered
                if declaration.start < index < declaration.end
            ]
            if absent := [missing[file] for file in inside if file in missing]:
                return (
                    f"part of it is in {absent[0]}, which was not found. Name its folder with -I."
                )
            if undefined := next(self._undefined_macros(declaration, inside), None):
                return self._depends_on(undefined)
        return None

    def effect_on_macro(self, name: str) -> str | None:
        return self._depends_on(self._unknown[name]) if name in self._unknown else None

    def _depends_on(self, undefined: str) -> str:
        return (
            f"it depends on the macro {undefined}, which an include that was not found "
            f"({', '.join(list(self._unit.missing.values())[:5])}) may define. "
            f"Name that include's folder with -I, or define {undefined} with -D."
        )

    def _undefined_macros(self, declaration: CppDeclaration, included: list[str]) -> Iterator[str]:
        places = self._unit.tokens.places[declaration.start : declaration.end]
        spans = [(file, 1, len(self._sources.get(file, ()))) for file in included]
        spans.append((places[0].file, places[0].line, self._last_line(places[0], places[-1])))
        for file, first, last in spans:
            yield from (
                self._unknown[n] for n in self._names(file, first, last) if n in self._unknown
            )
            for found in self._conditionals:
                if found.undefined and found.file == file:
                    yield from (found.undefined for line in found.lines if first <= line <= last)
        # An unknown `#if` around it matters only if a skipped branch could declare it too.
        for found in self._conditionals:
            if found.undefined and found.contains(places[0]) and self._is_redeclared(declaration):
                yield found.undefined

    def _is_redeclared(self, declaration: CppDeclaration) -> bool:
        return any(
            not declaration.declares.isdisjoint(self._names(found.file, first, last))
            for found in self._conditionals
            if found.undefined
            for first, last in zip(found.lines, found.lines[1:], strict=False)
            if not any(Place(found.file, line) in self._compiled for line in range(first, last))
        )

    def _last_line(self, first: Place, last: Place) -> int:
        """The last source line of a declaration.

        A macro's whole expansion is reported on its first line, so this follows the brackets.
        """
        lines = self._sources.get(first.file, [])
        end = last.line if last.file == first.file else len(lines)
        depth = sum(line.count("(") - line.count(")") for line in lines[first.line - 1 : end])
        while depth > 0 and end < len(lines):
            depth += lines[end].count("(") - lines[end].count(")")
            end += 1
        return end

    def _names(self, file: str, first: int, last: int) -> list[str]:
        return _NAME.findall("\n".join(self._sources.get(file, [])[first - 1 : last]))

    def _read(self, file: str, first_affected: int | None) -> None:
        try:
            source = read_source(file)
        except UsageError:  # "<built-in>", or a name from #line.
            return
        # Blank out comments and strings. Their newlines stay, escaped so that a directive
        # continues.
        text = _COMMENT_OR_STRING.sub(lambda m: " " + "\\\n" * m[0].count("\n"), source)
        self._sources[file] = text.split("\n")
        nested: list[_Conditional] = []
        line, position = 1, 0
        for directive in _DIRECTIVE.finditer(text):
            line += text.count("\n", position, directive.start())
            position, keyword, rest = directive.start(), directive[1], directive[2]
            if keyword == "define" and (macro := _MACRO.match(rest)):
                self._macros.append(_Macro(macro[1], macro[2], Place(file, line)))
            elif keyword.startswith("if"):
                nested.append(_Conditional(file, [line], set(_NAME.findall(rest))))
            elif nested and keyword.startswith(("el", "endif")):
                nested[-1].lines.append(line)
                if keyword.startswith("elif"):
                    nested[-1].tests.update(_NAME.findall(rest))
                elif keyword == "endif":
                    found = nested.pop()
                    if first_affected is not None and line > first_affected:
                        found.undefined = self._undefined_in(found, first_affected)
                        self._conditionals.append(found)

    def _undefined_in(self, found: _Conditional, first_affected: int) -> str | None:
        """A macro that the condition tests and that nothing outside it defines."""
        if found.lines[-2] <= first_affected or self._has_no_alternative(found):
            return None
        definitions = self._unit.tokens.definitions
        for name in sorted(found.tests):
            if not _BUILT_IN.fullmatch(name) and all(
                map(found.contains, definitions.get(name, ()))
            ):
                return None if self._is_include_guard(found) else name
        return None

    def _has_no_alternative(self, found: _Conditional) -> bool:
        """Whether its `#else` only stops the build, as around each of torch's headers."""
        last_branch = "".join(self._sources[found.file][found.lines[-2] : found.lines[-1] - 1])
        return len(found.lines) == 3 and bool(re.match(r"[\s\\]*#\s*error", last_branch))

    def _is_include_guard(self, found: _Conditional) -> bool:
        lines = self._sources[found.file]
        outside = "".join(lines[: found.lines[0] - 1] + lines[found.lines[-1] :])
        defines_its_test = not found.tests.isdisjoint(self._unit.tokens.definitions)
        bare = not re.sub(r"#\s*pragma\s+once|[\s\\]", "", outside)
        named_so = all(_GUARD.search(name) for name in found.tests - {"defined"})
        return len(found.lines) == 2 and defines_its_test and (bare or named_so)

    def _propagate(self) -> None:
        """Mark macros defined under an unknown condition as unknown, and then their users."""
        macros = [
            (macro, _NAME.findall(macro.body))
            for macro in self._macros
            if not _ONLY_AN_ATTRIBUTE.match(macro.body) or self._is_tested(macro.name)
        ]
        known = -1
        while known < len(self._unknown):
            known = len(self._unknown)
            for found in self._conditionals:
                found.undefined = found.undefined or self._first_unknown(sorted(found.tests))
            undecided = [found for found in self._conditionals if found.undefined]
            for macro, names in macros:
                around = (found.undefined for found in undecided if found.contains(macro.place))
                if undefined := next(around, None) or self._first_unknown(names):
                    self._unknown.setdefault(macro.name, undefined)

    def _is_tested(self, name: str) -> bool:
        return any(name in found.tests for found in self._conditionals)

    def _first_unknown(self, names: Iterable[str]) -> str | None:
        return next((self._unknown[name] for name in names if name in self._unknown), None)
