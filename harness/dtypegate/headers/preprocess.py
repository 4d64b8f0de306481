"""Preprocessing a header, with empty stubs for includes that are not installed."""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dtypegate.files import read_text
from dtypegate.headers.compiler import Diagnostic, Language, find_compiler, run_compiler
from dtypegate.headers.model import HeaderError
from dtypegate.headers.tokens import Tokens, tokenize
from dtypegate.model import limits
from dtypegate.model.file_target import CXX as CXX_SOURCE
from dtypegate.model.file_target import PROTOBUF, PYTHON, language_of
from dtypegate.worker import reads

MAX_MISSING_INCLUDES = 200
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_NOT_FOUND = re.compile(r"(.+): No such file or directory$|'(.+)' file not found")
# What a version test says when the include that holds its macros is absent.
_FROM_A_MISSING_MACRO = re.compile(r"#error|missing binary operator|function-like macro")


@dataclass(frozen=True)
class HeaderRequest:
    header: Path
    include_dirs: tuple[Path, ...]
    defines: tuple[str, ...]
    #: More headers to include after it, and code to read after those.
    others: tuple[Path, ...] = ()
    epilogue: str = ""


@dataclass(frozen=True)
class TranslationUnit:
    """A header as one language's preprocessor leaves it."""

    header: Path
    language: Language
    compiler: tuple[str, ...]
    #: The -I and -D options that led to it.
    options: tuple[str, ...]
    tokens: Tokens
    #: The name in each `#include` that was not found, by the path of its stub.
    missing: dict[str, str]


#: The includes that were missing when each request was last read, to save runs of the compiler.
_not_found: dict[tuple[HeaderRequest, Language], list[str]] = {}


def make_request(
    header: str | os.PathLike[str],
    include_dirs: Sequence[str | os.PathLike[str]],
    defines: Sequence[str],
) -> HeaderRequest:
    path = Path(header).absolute()
    require_readable(path, (CXX_SOURCE, PROTOBUF))
    try:
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise HeaderError(f"the header {path} {fault}. Check the path.")
        if path.stat().st_size > limits.HEADER_BYTES:
            raise HeaderError(
                f"the header {path} is larger than the limit of "
                f"{limits.HEADER_BYTES // limits.MIB} MiB. Move the enum into a header of its own."
            )
        path.open("rb").close()
    except OSError as error:
        raise HeaderError(f"the header {path} cannot be read: {error.strerror}.") from None
    folders = tuple(Path(folder).absolute() for folder in include_dirs)
    for folder in folders:
        if not folder.is_dir():
            raise HeaderError(f"the include folder {folder} does not exist. Check the path.")
    for define in defines:
        if not re.fullmatch(r"[^\W\d]\w*(\([\w\s,.]*\))?(=.*)?", define):
            raise HeaderError(f"-D {define!r} is not a macro definition. Write NAME or NAME=VALUE.")
    return HeaderRequest(path, folders, tuple(defines))


def require_readable(path: str | Path, languages: Collection[str]) -> None:
    """Refuse a file whose extension shows another language. Unknown ones go to the compiler."""
    if (language := language_of(path)) not in (None, *languages):
        step = (
            "Name it as the target or the mirror, as FILE:NAME."
            if language == PYTHON
            else "Name a C header that is generated from it, or the module that it builds."
        )
        raise HeaderError(
            f"{path} is {language} ({Path(path).suffix}), which is not read here: only "
            f"{', '.join(languages)} are. {step}"
        )


def read_source(path: str | Path) -> str:
    """A source file's text, whatever its byte-order mark and line ends."""
    return read_text(Path(path), "header", limits.HEADER_BYTES)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, resolved so that its paths match those that the compiler prints."""
    with tempfile.TemporaryDirectory(prefix="dtypegate-header-") as folder:
        yield Path(folder).resolve()


def preprocess(
    request: HeaderRequest, language: Language, scratch: Path, *, must_compile: bool
) -> TranslationUnit:
    compiler = find_compiler()
    # Deep enough that the stub for "../../config.h" stays inside the scratch folder.
    stubs = Path(tempfile.mkdtemp(dir=scratch), *"dddddddd")
    stubs.mkdir(parents=True)
    options = [f"-I{folder}" for folder in request.include_dirs]
    options += [f"-D{define}" for define in request.defines]
    source = _as_utf8(request.header, scratch)
    source += [word for other in request.others for word in ("-include", str(other))]
    epilogue = scratch / "epilogue"
    epilogue.write_bytes(request.epilogue.encode(errors="surrogateescape"))
    missing: dict[str, str] = {}
    # The compiler stops at the first include that is missing, so each costs a run.
    key = dataclasses.replace(request, epilogue=""), language
    hints = _not_found.get(key, [])
    _not_found[key] = []
    while True:
        command = [*compiler, *language.options, *options, "-idirafter", str(stubs)]
        if hints:
            name = hints.pop(0)
        else:
            run = run_compiler([*command, *source, "-E", "-dD", str(epilogue)])
            if not (name := _missing_include(run.errors) or ""):
                break
        _not_found[key].append(name)
        roots = (_include_root(each, name) for each in (request.header, *request.others))
        root = next(filter(None, roots), None)
        if root is not None and f"-I{root}" not in options:
            options.append(f"-I{root}")
            continue
        stub = Path(os.path.normpath(stubs / name))
        if scratch not in stub.parents or stub.exists():
            raise HeaderError(
                f"{request.header} includes {name}, which does not exist. Fix the include."
            )
        if len(missing) == MAX_MISSING_INCLUDES:
            raise HeaderError(
                f"{request.header} needs more than {MAX_MISSING_INCLUDES} includes that were not "
                f"found, such as {name}. Name their folders with -I."
            )
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.touch()
        missing[f"{stubs}/{name}"] = name
    for error in run.errors:
        if not (missing and _FROM_A_MISSING_MACRO.search(error.message)):
            raise HeaderError(
                f"{request.header} is unresolved, as the preprocessor rejects it: {error.text}. "
                "Pass the -I and -D options that your build uses."
            )
    if must_compile:
        syntax = [*command, *source, "-fsyntax-only", "-Wfatal-errors", os.devnull]
        if errors := run_compiler(syntax).errors:
            raise HeaderError(errors[0].text)
    tokens = tokenize(run.output.decode(errors="surrogateescape"))
    entered = {file for _, file in tokens.entered}
    # GCC shortens the path of the stub for "../config.h".
    paths = ((at, name) for stub, name in missing.items() for at in (stub, os.path.normpath(stub)))
    missing = {stub: name for stub, name in paths if stub in entered}
    for file in entered:
        reads.note(file)
    return TranslationUnit(request.header, language, compiler, tuple(options), tokens, missing)


def _missing_include(errors: list[Diagnostic]) -> str | None:
    found = _NOT_FOUND.match(errors[-1].message) if errors else None
    return (found[1] or found[2]) if found else None


def _include_root(header: Path, name: str) -> Path | None:
    """The folder from which a header's own tree is included: `include` for <torch/x.h>."""
    top = Path(name).parts[0]
    roots = [header.parent, *(folder.parent for folder in header.parents if folder.name == top)]
    return next((root for root in roots if (root / name).is_file()), None)


def _as_utf8(header: Path, scratch: Path) -> list[str]:
    """Options that include the header, through a copy if the compiler cannot read its encoding."""
    with header.open("rb") as file:
        if not file.read(4).startswith(_WIDE_MARKS):
            return ["-include", str(header)]
    copy = scratch / "utf8.h"
    text = f"#line 1 {json.dumps(str(header), ensure_ascii=False)}\n{read_source(header)}"
    copy.write_bytes(text.encode(errors="surrogateescape"))
    return ["-iquote", str(header.parent), "-include", str(copy)]
