"""The file that `-o` names. It may replace an earlier output, but never an input of the run."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dtypegate.files import require_writable, write_atomically
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.worker import reads

# Sources are recognised by name too: a build may copy one without our seeing the read, and a run
# that ends early never opens it.
_SOURCE_ENDINGS = (
    *(".py", ".pyi", ".pyx", ".pxd", ".so", ".dylib", ".whl", ".zip", ".tar.gz"),
    *(".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def", ".c", ".cc", ".cpp", ".cu"),
    *(".toml", "setup.cfg", ".cmake", "CMakeLists.txt"),
)


def reserve(output: str, subjects: Iterable[SubjectSpec] = (), *, is_code: bool = False) -> None:
    """Refuse a bad output path before the run, and make workers report if they read that file."""
    require_writable(path := Path(output))
    if not _holds_something(path):
        return
    for spec in subjects:
        # A third party's kind of subject may be a file.
        for file in (spec.target, *spec.header, *spec.files.values()):
            reads.note(file)
    _require_unread(path)
    if not is_code and path.resolve().name.endswith(_SOURCE_ENDINGS):
        raise UsageError(f"cannot write {path}: it is a source file. Name another file.")
    reads.at_risk = str(path.absolute())


def write(output: str, content: str) -> None:
    _require_unread(path := Path(output))
    write_atomically(path, content)


def _require_unread(path: Path) -> None:
    if _holds_something(path) and reads.has_read(path):
        raise UsageError(f"cannot write {path}: this run reads it. Name another file.")


def _holds_something(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0
