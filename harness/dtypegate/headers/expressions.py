"""Having the compiler compute constant expressions over some headers. Nothing is linked or run."""

from __future__ import annotations

import dataclasses
import re
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

from dtypegate.headers.compiler import CXX, C, Diagnostic, Language
from dtypegate.headers.declarations import CppDeclaration
from dtypegate.headers.evaluate import UNREADABLE, cells_after, compile_object, label_of
from dtypegate.headers.excerpt import Excerpts, render
from dtypegate.headers.missing_includes import MissingIncludes
from dtypegate.headers.model import HeaderError
from dtypegate.headers.preprocess import (
    HeaderRequest,
    TranslationUnit,
    make_request,
    preprocess,
    scratch_folder,
)
from dtypegate.headers.scanner import scan
from dtypegate.headers.tokens import is_name

_PLACE = re.compile(r"dtypegate-expression-(\d+)")
_RECORD = (
    "struct dtypegate_number { unsigned long long dtypegate_label[3], dtypegate_is_real, "
    "dtypegate_bits; double dtypegate_real; };\n"
)
# 8 is the class of floating types. The cast to double refuses a pointer, such as a string.
_PROBE = (
    '#line 1 "dtypegate-expression-{at}"\n'
    "__attribute__((used)) static {storage} struct dtypegate_number dtypegate_number_{at} = "
    "{{{{{label}}}, __builtin_classify_type(({text})) == 8, "
    "__builtin_classify_type(({text})) == 8 ? 0 : (unsigned long long)({text}), "
    "(double)({text})}};\n"
)
# GCC 12 can then compute a call of a plain inline function.
_IMPLICIT_CONSTEXPR = "-fimplicit-constexpr"


@dataclasses.dataclass(frozen=True)
class Computed:
    #: For each expression its value, or why it has none.
    values: list[int | float | str]
    #: The compiler and the options under which it reads the headers.
    command: tuple[str, ...]
    missing_includes: tuple[str, ...]


def compute(
    headers: Sequence[str],
    expressions: Sequence[str],
    *,
    include_dirs: Sequence[str] = (),
    defines: Sequence[str] = (),
) -> Computed:
    """Evaluate the expressions in one program that includes all the headers.

    Raises `HeaderError` if the headers cannot be preprocessed.
    """
    request = _joined(headers, include_dirs, defines)
    with scratch_folder() as scratch:
        first = _Program(request, expressions, CXX, scratch)
        program = first
        if first.rejection:
            try:
                program = _Program(request, expressions, C, scratch)
            except HeaderError:
                program = first
        return (first if program.rejection else program).computed()


def identifiers(
    headers: Sequence[str], *, include_dirs: Sequence[str] = (), defines: Sequence[str] = ()
) -> set[str]:
    """Every name that the headers use or define."""
    request = _joined(headers, include_dirs, defines)
    with scratch_folder() as scratch:
        tokens = preprocess(request, CXX, scratch, must_compile=False).tokens
    return {*filter(is_name, set(tokens.words)), *tokens.definitions}


def _joined(
    headers: Sequence[str], include_dirs: Sequence[str], defines: Sequence[str]
) -> HeaderRequest:
    first, *others = (make_request(each, include_dirs, defines) for each in headers)
    return dataclasses.replace(first, others=tuple(each.header for each in others))


class _Program:
    """The headers in one language, followed by a probe for each expression."""

    def __init__(
        self, request: HeaderRequest, expressions: Sequence[str], language: Language, scratch: Path
    ) -> None:
        storage = "constexpr" if language is CXX else "const"
        probes = (
            _PROBE.format(at=at, text=" ".join(text.split()), storage=storage, label=label_of(at))
            for at, text in enumerate(expressions)
        )
        request = dataclasses.replace(request, epilogue=_RECORD + "".join(probes))
        self._unit = unit = preprocess(request, language, scratch, must_compile=False)
        self._scratch, self._count = scratch, len(expressions)
        self._extra: tuple[str, ...] = ()
        self._declarations = scan(unit.tokens, cxx=language is CXX)
        self._excerpts = Excerpts(unit.tokens, self._declarations)
        self._probes = {
            int(place[1]): each
            for each in self._declarations
            if (place := _PLACE.fullmatch(unit.tokens.places[each.start].file))
        }
        self._headers = re.split(r'(?m)^# 1 "dtypegate-expression-', unit.tokens.code)[0]
        errors = self._compile([], self._headers)
        #: Why the headers do not compile by themselves, if they do not.
        self.rejection = errors[0].text if isinstance(errors, list) else None

    def computed(self) -> Computed:
        unit = self._unit
        values = self._values(list(self._probes))
        if left := [at for at, value in values.items() if isinstance(value, str)]:
            self._extra = (_IMPLICIT_CONSTEXPR,)
            found = self._values(left) if self._accepts_extra_options() else {}
            more = {at: value for at, value in found.items() if not isinstance(value, str)}
            values |= more
            self._extra = self._extra if more else ()
        if unit.missing:
            missing = MissingIncludes(unit)
            for at, probe in self._probes.items():
                if effect := missing.effect_on(_with_bodies(self._excerpts, probe, unit)):
                    values[at] = effect
        return Computed(
            [values.get(at, "its brackets do not match") for at in range(self._count)],
            (*unit.compiler, *unit.language.options, *self._extra, *unit.options),
            tuple(unit.missing.values()),
        )

    def _accepts_extra_options(self) -> bool:
        return self._unit.language is CXX and isinstance(self._compile([], ""), dict)

    def _values(self, wanted: list[int]) -> dict[int, int | float | str]:
        """Compile all the probes at once. On an error, drop those that it names, or else bisect."""
        if not wanted:
            return {}
        if self.rejection:
            needs = {each for at in wanted for each in self._excerpts.needs(self._probes[at])}
            head = render(needs - set(self._probes.values()) - self._record()) + _RECORD
        else:
            head = self._headers
        found = self._compile(wanted, head)
        if isinstance(found, dict):
            return found
        blamed: dict[int, int | float | str] = {
            int(place[1]): self._reason(error)
            for error in reversed(found)
            if (place := _PLACE.fullmatch(error.file))
        }
        if blamed:
            return blamed | self._values([at for at in wanted if at not in blamed])
        if len(wanted) == 1:
            return {wanted[0]: self._reason(found[0])}
        half = len(wanted) // 2
        return self._values(wanted[:half]) | self._values(wanted[half:])

    def _record(self) -> set[CppDeclaration]:
        return {each for each in self._declarations if "dtypegate_number" in each.declares}

    def _reason(self, error: Diagnostic) -> str:
        if self.rejection:
            return f"it needs more of a header that does not compile ({self.rejection})"
        return f"the compiler says: {error.message}"

    def _compile(
        self, wanted: Iterable[int], head: str
    ) -> dict[int, int | float | str] | list[Diagnostic]:
        unit, wanted = self._unit, list(wanted)
        probes = (
            f'\n# 1 "dtypegate-expression-{at}"\n' + " ".join(self._probes[at].words)
            for at in wanted
        )
        language = unit.language.preprocessed if head is self._headers else unit.language.name
        options = ("-x", language, *unit.language.standard, *self._extra)
        code = head + "".join(probes) + "\n"
        image = compile_object(unit, options, code, self._scratch, all_errors=bool(wanted))
        return image if isinstance(image, list) else {at: _read(image, at) for at in wanted}


def _with_bodies(
    excerpts: Excerpts, probe: CppDeclaration, unit: TranslationUnit
) -> set[CppDeclaration]:
    """What a probe needs, with the fields of each struct, on which its size depends."""
    found: dict[int, CppDeclaration] = {}
    pending = [probe]
    while pending:
        for each in excerpts.needs(pending.pop()):
            if each.start in found:
                continue
            found[each.start] = each
            if unit.tokens.words[each.start] == "{":
                end = unit.tokens.after(each.start)
                words = unit.tokens.words[each.start : end]
                found[each.start] = dataclasses.replace(each, end=end, words=words)
                pending.append(found[each.start])
    return set(found.values())


def _read(image: bytes, at: int) -> int | float | str:
    if (start := cells_after(image, at)) is None:
        return UNREADABLE
    is_real, bits, real = struct.unpack_from("=2Qd", image, start)
    return float(real) if is_real else int(bits) - 2**64 * (real < 0)
