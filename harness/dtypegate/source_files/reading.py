"""From a file target to what it names, whatever the file's language."""

from __future__ import annotations

from pathlib import Path

from dtypegate.headers import read_enum, read_enums
from dtypegate.headers.preprocess import require_readable
from dtypegate.model.errors import NotThere
from dtypegate.model.file_target import CXX, PROTOBUF, PYTHON, FileTarget
from dtypegate.model.spec import SubjectSpec
from dtypegate.source_files.bound import bound_enums
from dtypegate.source_files.model import SourceEnum, SourceTable
from dtypegate.source_files.python import python_enums, python_table
from dtypegate.worker.subjects.references import locate


def enums_in_file(target: FileTarget, spec: SubjectSpec) -> list[SourceEnum]:
    """The enum that the target names, or all the file's enums. Bindings win over C++ enums."""
    path = _existing(target)
    if target.language == PYTHON:
        return python_enums(path, target.name)
    if bound := bound_enums(path, target.name, spec):
        return bound
    folders, defines = spec.include, spec.define
    if target.name:
        return [SourceEnum.of(read_enum(path, target.name, include_dirs=folders, defines=defines))]
    enums = read_enums(path, include_dirs=folders, defines=defines)
    return [SourceEnum.of(each) for each in enums if each.enumerators and path.samefile(each.file)]


def table_in_file(target: FileTarget, enum: str) -> SourceTable:
    """`enum` is the name of the class whose members the table holds."""
    return python_table(_existing(target), target.name, enum)


def _existing(target: FileTarget) -> Path:
    require_readable(target.file, (PYTHON, CXX, PROTOBUF))
    if not (path := Path(locate(target.path))).is_file():
        raise NotThere(f"the target {target.file} names a file, but {path} does not exist.")
    return path
