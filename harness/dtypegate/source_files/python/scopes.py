"""Which names a statement binds, and which objects a module may change after it made them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OWN_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_READING_METHODS = {"copy", "count", "get", "index", "items", "keys", "values"}
_READING_CALLS = {
    *("all", "any", "dict", "enumerate", "frozenset", "len", "list", "max", "min", "set"),
    *("sorted", "str", "sum", "tuple", "zip", "Enum", "Flag", "IntEnum", "IntFlag", "StrEnum"),
}
_EXTENDING_CALLS = {"extend_enum", "setattr", "delattr"}


def bound_names(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope. `del` counts, and `import *` binds "*"."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, _OWN_SCOPES):
        walruses = (each for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
        yield from (each.target.id for each in walruses)
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Load):
            yield node.id
        elif node.id in ("globals", "exec", "vars", "locals"):
            yield "*"
    elif not (isinstance(node, ast.AnnAssign) and node.value is None):
        if isinstance(node, (ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
            yield node.name
        for child in ast.iter_child_nodes(node):
            yield from bound_names(child)


def _is_passed(node: ast.Name, parent: ast.AST) -> bool:
    is_argument = isinstance(parent, ast.Call) and node in parent.args
    return is_argument and not ast.unparse(parent).startswith(("isinstance(", "issubclass("))


class Mutations:
    """By name, the first line that may change the object, anywhere in a module."""

    def __init__(self, tree: ast.Module) -> None:
        self.rebound: dict[str, int] = {}
        self.of_container: dict[str, int] = {}
        #: By the class's name and the attribute's, which is "" for any.
        self.of_class: dict[tuple[str, str], int] = {}
        for parent in ast.walk(tree):
            if isinstance(parent, ast.Global):
                self.rebound.update(dict.fromkeys(parent.names, parent.lineno))
            for node in ast.iter_child_nodes(parent):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                    self._note(node, parent)

    def _note(self, node: ast.Name, parent: ast.AST) -> None:
        called = ast.unparse(parent.func).rpartition(".")[2] if isinstance(parent, ast.Call) else ""
        if isinstance(parent, ast.Attribute):
            if parent.attr == "_member_map_":
                self.of_class.setdefault((node.id, ""), node.lineno)
            elif not isinstance(parent.ctx, ast.Load):
                self.of_class.setdefault((node.id, parent.attr), node.lineno)
            only_reads = parent.attr in _READING_METHODS
        elif isinstance(parent, ast.Subscript):
            only_reads = isinstance(parent.ctx, ast.Load)
        elif isinstance(parent, ast.Dict):
            only_reads = parent.keys[[*parent.values, node].index(node) % len(parent.keys)] is None
        else:
            if called in _EXTENDING_CALLS:
                self.of_class.setdefault((node.id, ""), node.lineno)
            elif isinstance(parent, (ast.Assign, ast.List, ast.Tuple)) or _is_passed(node, parent):
                self.of_class.setdefault((node.id, "under another name"), node.lineno)
            readers = (ast.Compare, ast.comprehension, ast.For, ast.Starred, ast.FormattedValue)
            only_reads = called in _READING_CALLS or isinstance(parent, (*readers, ast.BinOp))
        if not only_reads:
            self.of_container.setdefault(node.id, node.lineno)
