"""Reading Python enums and tables from their syntax tree, without importing them."""

from __future__ import annotations

import ast
import enum
from pathlib import Path
from typing import Any

from dtypegate.model.errors import NotThere, UsageError, unknown
from dtypegate.source_files.model import Borrowed, SourceEnum, SourceTable, Unresolved
from dtypegate.source_files.python.classes import member_value
from dtypegate.source_files.python.expressions import attribute
from dtypegate.source_files.python.module import Module
from dtypegate.source_files.python.values import Class, Imported, Member


def python_enums(path: Path, name: str) -> list[SourceEnum]:
    """The class `name`, the constants `PREFIX_*`, or with no name all the file's public enums."""
    module = Module(path)
    if name.endswith("*"):
        return [_constants(module, name[:-1])]
    if not name:
        classes = (_or_none(module, each) for each in module.names if not each.startswith("_"))
        own = [each for each in classes if each and each.base and each.file == str(path)]
        return [_described(each) for each in dict.fromkeys(own) if each.values or each.problem]
    found = _named(module, name)
    if not isinstance(found, Class) or not (found.values or found.problem):
        raise UsageError(
            f"{name} in {path} is not an enum that the file defines. A target that names a file is "
            "only read; to run code, name the module, and give its folder with --path."
        )
    return [_described(found)]


def python_table(path: Path, name: str, enum_name: str) -> SourceTable:
    module = Module(path)
    table = _named(module, name)
    if not isinstance(table, dict):
        raise UsageError(f"{name} in {path} is not a dict. To call a function, name its module.")
    last = enum_name.replace("::", ".").rpartition(".")[2]

    def member_name(obj: Any) -> str | None:
        if isinstance(obj, Member) and obj.owner.name == last:
            return obj.name
        is_native = isinstance(obj, Imported) and obj.holder.rpartition(".")[2] == last
        return obj.name if is_native else None

    pairs = list(table.items())
    if not any(map(member_name, table)) and any(map(member_name, table.values())):
        pairs = [(value, key) for key, value in pairs]
    entries = {}
    for key, value in pairs:
        if not (own := member_name(key) or (key if isinstance(key, str) else None)):
            raise UsageError(
                f"{name} in {path} is unresolved: it holds more than {last}'s members."
            )
        entries[own] = value
    statement = module.statement_of(name.partition(".")[0])
    keys = (key for each in ast.walk(statement) if isinstance(each, ast.Dict) for key in each.keys)
    lines = {key.attr: key.lineno for key in keys if isinstance(key, ast.Attribute)}
    return SourceTable(file=str(path), line=statement.lineno, entries=entries, lines=lines)


def _named(module: Module, name: str) -> Any:
    head, *rest = name.split(".")
    if head not in module.names:
        raise NotThere(str(unknown(f"name in {module.path.name}:", head, module.names)))
    try:
        found = module.defined(head)
        for part in rest:
            found = attribute(found, part)
    except Unresolved as reason:
        raise UsageError(f"{name} in {module.path} is unresolved: {reason}") from None
    return found


def _or_none(module: Module, name: str) -> Class | None:
    try:
        is_imported = isinstance(module.statement_of(name), (ast.Import, ast.ImportFrom))
        found = None if is_imported else module.defined(name)
    except Unresolved as reason:
        node = module.statement_of(name)
        classes = (each for each in ast.walk(node) if isinstance(each, ast.ClassDef))
        bases = (ast.unparse(base) for each in classes if each.name == name for base in each.bases)
        if not any(base.endswith(("Enum", "Flag")) for base in bases):
            return None
        return Class(name, str(module.path), node.lineno, base=enum.Enum, problem=str(reason))
    return found if isinstance(found, Class) else None


def _constants(module: Module, prefix: str) -> SourceEnum:
    found = Class(f"{prefix}*", str(module.path), 1)
    for name in (each for each in module.names if each.startswith(prefix)):
        try:
            value = member_value(module.defined(name), bool_counts=False)
        except Unresolved as reason:
            value = reason
        if isinstance(value, (int, Imported, Unresolved)):
            found.values[name], found.lines[name] = value, module.statement_of(name).lineno
    if not found.values:
        raise UsageError(f"{module.path} has no integer constant that starts with {prefix}.")
    found.line = min(found.lines.values())
    return _described(found)


def _described(found: Class) -> SourceEnum:
    return SourceEnum(
        name=found.name,
        file=found.file,
        line=found.line,
        values={
            name: Borrowed(value.holder, value.name) if isinstance(value, Imported) else value
            for name, value in found.values.items()
        },
        places={name: (found.file, line) for name, line in found.lines.items()},
        problem=found.problem,
    )
