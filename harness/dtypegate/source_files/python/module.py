"""Evaluating a module's names from its source, lazily and at any point of the file."""

from __future__ import annotations

import ast
import builtins
import enum
import functools
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

from dtypegate.files import read_text
from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.source_files.model import Unresolved
from dtypegate.source_files.python.classes import read_call, read_class
from dtypegate.source_files.python.expressions import (
    evaluate_or_unresolved,
    require_resolved,
    unpack,
)
from dtypegate.source_files.python.scopes import Mutations, bound_names
from dtypegate.source_files.python.values import FUNCTION, Class, Imported

_IMPORTS = (ast.Import, ast.ImportFrom)


class Module:
    """A parsed module. Calling it with a name gives that attribute's value."""

    def __init__(self, path: Path, others: dict[Path, Module] | None = None) -> None:
        self.path = path
        self._modules = {} if others is None else others
        self._modules[path] = self
        tree = _parse(path)
        self._body, self._changes = tree.body, Mutations(tree)
        #: For each name, the indices of the statements that may bind it.
        self._binders: dict[str, list[int]] = defaultdict(list)
        for at, statement in enumerate(tree.body):
            for name in dict.fromkeys(bound_names(statement)):
                self._binders[name].append(at)
        self._stars = self._binders.pop("*", [])
        self.names = list(self._binders)
        self._known: dict[tuple[int, str], Any] = {}

    def statement_of(self, name: str) -> ast.stmt:
        return self._body[self._binders[name][-1]]

    def defined(self, name: str) -> Any:
        """The value that the last statement to bind the name gives it."""
        return self._bound(self._binders[name][-1], name)

    def __call__(self, name: str, before: int | None = None) -> Any:
        before = len(self._body) if before is None else before
        at = max((each for each in self._binders.get(name, ()) if each < before), default=-1)
        # `import *` is trusted not to replace a builtin, or something that the file imports.
        is_builtin = at < 0 and hasattr(builtins, name) and name not in self._changes.rebound
        if is_builtin:
            return Imported(f"builtins.{name}")
        stars = [] if at >= 0 and isinstance(self._body[at], _IMPORTS) else self._stars
        for star in (self._body[each] for each in reversed(stars) if at < each < before):
            if isinstance(star, ast.ImportFrom) and at < 0 and len(stars) == 1:
                return self._from(star, name)
            if at < 0 and before == len(self._body):
                break
            raise Unresolved(f"line {star.lineno} of {self.path.name} may set {name}")
        if at >= 0:
            return self._bound(at, name)
        if before < len(self._body):
            raise Unresolved(f"{self.path.name} does not define {name}")
        if self.path.stem == "__init__":
            return self._module(name, 1)
        return Imported(f".{self.path.stem}.{name}")  # from a shim that loads an extension

    def _bound(self, at: int, name: str) -> Any:
        if (at, name) not in self._known:
            self._known[at, name] = Unresolved(f"{name} is defined in a circle of imports")
            try:
                self._known[at, name] = self._unchanged(name, self._value(at, name))
            except Unresolved as reason:
                self._known[at, name] = reason
        return require_resolved(self._known[at, name])

    def _value(self, at: int, name: str) -> Any:
        statement, file = self._body[at], str(self.path)
        names = functools.partial(self, before=at)
        if isinstance(statement, ast.ClassDef):
            return read_class(statement, names, file)
        if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return FUNCTION
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and (node := statement.value):
            made = read_call(node, names, file) if isinstance(node, ast.Call) else None
            value = made or evaluate_or_unresolved(node, names)
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            found = dict(pair for each in targets for pair in unpack(each, value))
            # One container under two names could be changed through the other.
            if name in found and not (len(targets) > 1 and isinstance(value, (dict, list))):
                return require_resolved(found[name])
        elif isinstance(statement, _IMPORTS):
            return self._imported(statement, name)
        elif isinstance(statement, ast.Try) and (only := _only_import(statement, name)):
            return self._imported(only, name)
        raise Unresolved(f"only running line {statement.lineno} of {self.path.name} gives {name}")

    def _unchanged(self, name: str, value: Any) -> Any:
        changes = self._changes
        line = changes.rebound.get(name)
        if isinstance(value, (dict, list)):
            line = line or changes.of_container.get(name)
        elif isinstance(value, Class):
            # An enum's members cannot be assigned to, unlike a plain class's constants.
            is_open = value.values and not value.base
            ours = ((key, at) for (cls, key), at in changes.of_class.items() if cls == name)
            line = line or next((at for key, at in ours if not key or is_open), None)
        if line:
            raise Unresolved(f"line {line} of {self.path.name} may change {name}")
        return value

    def _imported(self, statement: ast.Import | ast.ImportFrom, name: str) -> Any:
        alias = [each for each in statement.names if name in bound_names(each)][-1]
        if isinstance(statement, ast.ImportFrom):
            return self._from(statement, alias.name)
        return self._module(alias.name if alias.asname else name, 0)

    def _from(self, statement: ast.ImportFrom, name: str) -> Any:
        package = statement.module or ""
        inner = self._module(f"{package}.{name}".lstrip("."), statement.level)
        holder = self._module(package, statement.level)
        if isinstance(holder, Module) and holder is not self and name in holder.names:
            return holder(name)
        is_plain_module = isinstance(holder, Module) and holder.path.stem != "__init__"
        return holder(name) if is_plain_module else inner

    def _module(self, dotted: str, level: int) -> Any:
        """A module whose source is in this file's package, or else its name."""
        parts, folder = list(filter(None, dotted.split("."))), self.path.absolute().parent
        if level:
            root: Path | None = [folder, *folder.parents][min(level - 1, len(folder.parents))]
        else:
            packages = [each for each in (folder, *folder.parents) if each.name == parts[0]]
            beside = None if (folder / "__init__.py").exists() else folder
            root = packages[0].parent if packages else beside
            root = None if parts[0] in sys.stdlib_module_names else root
        place = root.joinpath(*parts) if root else None
        for file in (place / "__init__.py", Path(f"{place}.py")) if place else ():
            if file.is_file():
                try:
                    return self._modules.get(file) or Module(file, self._modules)
                except UsageError as error:
                    raise Unresolved(str(error)) from None
        return Imported("." * level + dotted)


def _only_import(statement: ast.Try, name: str) -> ast.Import | ast.ImportFrom | None:
    """The import that binds `name` in a `try`, unless a handler binds another value."""
    match statement:
        case ast.Try(body=[ast.ImportFrom(module="enum") as only], orelse=[], finalbody=[]):
            if name in bound_names(only) and all(hasattr(enum, each.name) for each in only.names):
                return only
    binders = [each for each in statement.body if name in bound_names(each)]
    others = [*(s for each in statement.handlers for s in each.body), *statement.orelse]
    others = [each for each in (*others, *statement.finalbody) if name in bound_names(each)]
    is_only = len(binders) == 1 and all(ast.unparse(each) == f"{name} = None" for each in others)
    return binders[0] if is_only and isinstance(binders[0], _IMPORTS) else None


def _parse(path: Path) -> ast.Module:
    text = read_text(path, "source file", limits.HEADER_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text.encode(errors="surrogateescape"), str(path))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(
            f"{path} is not Python that this interpreter can parse: {error}. "
            "For newer syntax, name a newer one with --python."
        ) from None
