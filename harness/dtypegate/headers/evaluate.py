"""Having the compiler compute the values.

Each enum gets a probe: a constant array, which we find again in the object file. Nothing is linked
or run, so a cross compiler works as well.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path

from dtypegate.headers.compiler import CXX, Diagnostic, Language, run_compiler
from dtypegate.headers.declarations import EnumDeclaration, Scope, enclose
from dtypegate.headers.excerpt import Excerpts, as_namespaces, render
from dtypegate.headers.preprocess import TranslationUnit

#: For each enum its values, or why it has none.
Values = dict[EnumDeclaration, tuple[int, ...] | str]

_MAGIC = 0x6474_7970_6567_6174
_NEGATIVE, _TOO_WIDE = 1, 2
UNREADABLE = "the compiler's object file cannot be read. Set CXX to a plain g++ or clang++."
_PROBE_FILE = re.compile(r"dtypegate-probe-(\d+)")


def evaluate_in_place(
    unit: TranslationUnit, enums: Sequence[EnumDeclaration], scratch: Path
) -> Values | None:
    """Values from the whole header, for enums that can be named from outside; None if it fails."""
    enums = [enum for enum in enums if unit.language is not CXX or _can_be_named(enum)]
    while True:
        probes = _probes(enums, unit.language, lambda enum: enum.scopes)
        options = ("-x", unit.language.preprocessed, *unit.language.standard)
        result = _compile(unit, options, unit.tokens.code + probes, enums, scratch)
        if isinstance(result, dict):
            return result
        blamed = [_PROBE_FILE.fullmatch(error.file) for error in result]
        if not all(blamed):
            return None
        failed = {int(found[1]) for found in blamed if found}
        enums = [enum for enum in enums if enum.start not in failed]


def evaluate_excerpts(
    unit: TranslationUnit, excerpts: Excerpts, enums: Sequence[EnumDeclaration], scratch: Path
) -> Values:
    """Values from excerpts: all in one run if that compiles, else half by half."""
    if not enums:
        return {}
    code = render({found for enum in enums for found in excerpts.needs(enum)})
    code += _probes(enums, CXX, lambda enum: as_namespaces(enum.scopes))
    result = _compile(unit, CXX.options, code, enums, scratch)
    if isinstance(result, dict):
        return result
    if len(enums) == 1:
        return {
            enums[0]: f"the compiler says: {result[0].message}. "
            "Pass the -I and -D options that your build uses."
        }
    half = len(enums) // 2
    first = evaluate_excerpts(unit, excerpts, enums[:half], scratch)
    return first | evaluate_excerpts(unit, excerpts, enums[half:], scratch)


def qualifier(enum: EnumDeclaration, scopes: Sequence[Scope], language: Language) -> str:
    """The prefix, such as `ns::Kind::`, that names an enumerator through `scopes`."""
    if language is not CXX:
        return ""
    names = [*(scope.name for scope in scopes), enum.tag if enum.scoped else ""]
    return "".join(f"{name}::" for name in names if name)


def _can_be_named(enum: EnumDeclaration) -> bool:
    return all(scope.name and scope.parameters is None for scope in enum.scopes if scope.is_class)


def _probes(
    enums: Sequence[EnumDeclaration],
    language: Language,
    scopes_of: Callable[[EnumDeclaration], tuple[Scope, ...]],
) -> str:
    lines = [""]
    for enum in enums:
        scopes = scopes_of(enum) if language is CXX else ()
        depth = next((i for i, scope in enumerate(scopes) if scope.is_class), len(scopes))
        prefix = qualifier(enum, scopes[depth:], language)
        cells = [label_of(enum.start)]
        for name in (prefix + name for name in enum.enumerators):
            flags = f"({name} < (__typeof__({name}))0) + {_TOO_WIDE} * (sizeof({name}) > 8)"
            cells.append(f"(unsigned long long){name}, (unsigned long long)({flags})")
        array = ",\n".join(cells)
        storage = "constexpr" if language is CXX else "const"
        probe = f"static {storage} unsigned long long dtypegate_probe_{enum.start}[]"
        lines.append(f'# 1 "dtypegate-probe-{enum.start}"')
        lines.append(enclose(scopes[:depth], f"__attribute__((used)) {probe} = {{{array}}};"))
    return "\n".join(lines) + "\n"


def _compile(
    unit: TranslationUnit,
    options: Sequence[str],
    code: str,
    enums: Sequence[EnumDeclaration],
    scratch: Path,
) -> Values | list[Diagnostic]:
    image = compile_object(unit, options, code, scratch)
    return image if isinstance(image, list) else {enum: _read_probe(image, enum) for enum in enums}


def compile_object(
    unit: TranslationUnit,
    options: Sequence[str],
    code: str,
    scratch: Path,
    *,
    all_errors: bool = False,
) -> bytes | list[Diagnostic]:
    source, target = scratch / "probe", scratch / "probe.o"
    source.write_bytes(code.encode(errors="surrogateescape"))
    # Past its first error, GCC can spend many seconds on spelling suggestions.
    options = options if all_errors else [*options, "-Wfatal-errors"]
    run = run_compiler([*unit.compiler, *options, "-c", str(source), "-o", str(target)])
    if run.errors:
        return run.errors
    return target.read_bytes() if target.exists() else b""


def label_of(number: int) -> str:
    """The first three cells of a probe, by which it is found again."""
    return f"{_MAGIC}ULL, {number}, {_MAGIC}ULL"


def cells_after(image: bytes, number: int) -> int | None:
    label = struct.pack("=3Q", _MAGIC, number, _MAGIC)
    return at + len(label) if (at := image.find(label)) >= 0 else None


def _read_probe(image: bytes, enum: EnumDeclaration) -> tuple[int, ...] | str:
    if (at := cells_after(image, enum.start)) is None:
        return UNREADABLE
    cells = struct.unpack_from(f"={2 * len(enum.enumerators)}Q", image, at)
    if any(flags & _TOO_WIDE for flags in cells[1::2]):
        return "its type is wider than 64 bits."
    pairs = zip(cells[::2], cells[1::2], strict=True)
    return tuple(bits - 2**64 if flags & _NEGATIVE else bits for bits, flags in pairs)
