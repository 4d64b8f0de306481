"""The syntax of a target that is read and not imported: `path/file.py:Name`, or the file alone."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dtypegate.model.spec import PACKAGE_PATH, SubjectSpec

PYTHON, CXX, PROTOBUF = "Python", "C++", "protobuf"
_SUFFIXES = {
    PYTHON: "py pyi",
    CXX: "h hh hpp hxx h++ cuh inc inl def c cc cpp cxx cu hip mm",
    PROTOBUF: "proto",
    "C#": "cs",
    "Cap'n Proto": "capnp",
    "Cython": "pyx pxd pxi",
    "FlatBuffers": "fbs",
    "Fortran": "f90",
    "Go": "go",
    "Java": "java",
    "JavaScript": "js mjs",
    "Julia": "jl",
    "Kotlin": "kt",
    "Mojo": "mojo",
    "Ruby": "rb",
    "Rust": "rs",
    "Scala": "scala",
    "Swift": "swift",
    "TableGen": "td",
    "Thrift": "thrift",
    "TypeScript": "ts",
    "Zig": "zig",
}
_LANGUAGES = {f".{each}": name for name, suffixes in _SUFFIXES.items() for each in suffixes.split()}
# `mylib.proto` and `mylib.cpp` could be module names; `mylib.py` and `mylib.h` are always files.
_NO_MODULE = re.compile(r"\w+\.(py|pyi|h|hh|hpp|hxx|cuh)")
_SYNTAX = re.compile(rf"((?:{PACKAGE_PATH}(?=[\w.]+/))?[^:]+)(?::(.+))?")


def language_of(path: str | os.PathLike[str]) -> str | None:
    return _LANGUAGES.get(Path(path).suffix.lower())


@dataclass(frozen=True)
class FileTarget:
    #: As the user wrote it.
    file: str
    #: Absolute, or starting with `pkg:`.
    path: str
    #: Empty for all that the file holds.
    name: str

    @property
    def language(self) -> str | None:
        return language_of(self.file)

    @classmethod
    def parse(cls, text: str, folder: Path) -> FileTarget | None:
        """Parse a file target relative to `folder`. Returns None for any other kind of target."""
        found = _SYNTAX.fullmatch(text.strip())
        if not found or not language_of(file := found[1]):
            return None
        if file.startswith(PACKAGE_PATH):
            return cls(file, file, found[2] or "")
        path = Path(os.path.normpath(folder / Path(file).expanduser()))
        may_be_module = all(map(str.isidentifier, file.split(".")))
        if path.is_dir() or (may_be_module and not (_NO_MODULE.fullmatch(file) or path.is_file())):
            return None
        return cls(file, str(path), found[2] or "")

    @classmethod
    def of(cls, text: str | None, spec: SubjectSpec) -> FileTarget | None:
        """Parse one of the spec's targets, using the paths that the spec has already resolved."""
        found = _SYNTAX.fullmatch((text or "").strip())
        if found and found[1] in spec.files:
            return cls(found[1], spec.files[found[1]], found[2] or "")
        return cls.parse(text, Path.cwd()) if text else None


def tables_of(spec: SubjectSpec) -> list[str]:
    """The targets of the spec's facts, without any index."""
    return [re.split(r"[\[=]", fact)[0].strip() for fact in spec.facts]


def named_targets(spec: SubjectSpec) -> list[str]:
    """The spec's target, and every other that may be a file."""
    return list(filter(None, (spec.target, spec.mirror, *spec.maps, *tables_of(spec))))
