"""The values that a user writes out, as expressions over the target's module."""

from __future__ import annotations

import ast
import builtins

from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.subjects import Member, Reference
from dtypegate.model.target import parse_value
from dtypegate.model.wording import describe
from dtypegate.worker.subjects.members import integer_of


def make_value(text: str, module: Reference) -> Member:
    """A member named `text`, whose `expr` needs nothing but the module's prelude."""
    expr = ast.unparse(_Qualifier(module, parse_value(text)).qualified())
    local = module.expr.partition(".")[0]
    names = {local: module.obj if local == module.expr else __import__(local)}
    try:
        code = compile(expr, "<value>", "eval")
        obj = eval(code, names)
    except (Exception, SystemExit) as error:
        raise UsageError(f"the value {text} raises {describe(error)}") from None
    return Member(
        name=text,
        obj=obj,
        expr=expr,
        value=integer_of(obj),
        identity=("expression", text),
        make=lambda: eval(code, names),
    )


class _Qualifier(ast.NodeTransformer):
    """Turns `int8()` into `mylib.int8()`."""

    def __init__(self, module: Reference, tree: ast.expr) -> None:
        self._module, self._tree = module, tree
        nodes = list(ast.walk(tree))
        self._bound = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }

    def qualified(self) -> ast.expr:
        """As an operand, so that it can stand beside `==` or before a dot."""
        tree: ast.expr = self.visit(self._tree)
        is_operand = isinstance(tree, (ast.Call, ast.Name, ast.Attribute, ast.Subscript))
        return tree if is_operand else ast.Name(f"({ast.unparse(tree)})")

    def visit_Name(self, node: ast.Name) -> ast.Name:
        module = self._module
        if node.id in self._bound:
            return node
        if hasattr(module.obj, node.id):
            return ast.Name(f"{module.expr}.{node.id}")
        if node.id == module.name:
            return ast.Name(module.expr)
        if hasattr(builtins, node.id) or node.id == module.expr.partition(".")[0]:
            return node
        public = [each for each in dir(module.obj) if not each.startswith("_")]
        raise unknown(f"name in {module.name}, for a value:", node.id, public)
