"""The syntax of a target: `pkg.mod`, `pkg.mod:Name`, `pkg.mod:PREFIX_*` or `pkg.mod:Name(args)`.

`pkg.mod:*` stands for a module's dtypes, where their type has no name of its own.
"""

from __future__ import annotations

import ast
import keyword
from dataclasses import dataclass

from dtypegate.model.errors import UsageError

# Arguments are data, not code: literals, and names that the target's module offers.
_ARGUMENT_NODES = (
    ast.Attribute,
    ast.Constant,
    ast.List,
    ast.Load,
    ast.Name,
    ast.Tuple,
    ast.USub,
    ast.UnaryOp,
    ast.keyword,
)


def is_identifier(name: str) -> bool:
    """Whether the name can be written in a program as it stands."""
    return name.isidentifier() and not keyword.iskeyword(name)


def is_private(module: str, package: str = "") -> bool:
    """Whether any part of the name below `package` starts with an underscore."""
    below = module.removeprefix(f"{package}.") if module != package else ""
    return any(part.startswith("_") for part in below.split("."))


def last_name(target: str) -> str:
    """`Kind` for `pkg.mod:Outer.Kind`."""
    return target.rpartition(":")[2].rpartition(".")[2]


@dataclass(frozen=True)
class Target:
    """A parsed target. Every part is a valid name, so it can be pasted into a program."""

    module: str
    path: tuple[str, ...] = ()
    #: The last part of `path` is the prefix of some constants.
    is_prefix: bool = False
    #: The source of a call's arguments, without the parentheses.
    arguments: str | None = None
    #: The module's names that the arguments use.
    argument_names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Target:
        module, colon, rest = text.strip().partition(":")
        name, parenthesis, _ = rest.partition("(")
        path = tuple(name.removesuffix("*").split(".")) if colon else ()
        if module.endswith(".py") and ("/" in module or module.count(".") == 1):
            raise UsageError(
                f"the target {text!r} names a file. Name the module as you would import it, "
                "and give its folder with --path."
            )
        named = path[:-1] if rest == "*" or rest.endswith(".*") else path
        if not all(map(is_identifier, (*module.split("."), *named))):
            raise UsageError(f"{text!r} is not a target. Write pkg.mod or pkg.mod:Name.")
        if not parenthesis:
            return cls(module, path, is_prefix=name.endswith("*"))
        return cls(module, path, False, *_parse_arguments(text, rest))


def parse_value(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise UsageError(f"the value {text!r} is not a Python expression, as int8() is.") from None


def _parse_arguments(text: str, source: str) -> tuple[str, tuple[str, ...]]:
    try:
        call = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError):
        call = None
    if isinstance(call, ast.Call) and ast.unparse(call.func) == source.partition("(")[0]:
        arguments: list[ast.AST] = [*call.args, *call.keywords]
        nodes = [node for argument in arguments for node in ast.walk(argument)]
        if all(isinstance(node, _ARGUMENT_NODES) for node in nodes):
            names = sorted({node.id for node in nodes if isinstance(node, ast.Name)})
            return ", ".join(map(ast.unparse, arguments)), tuple(names)
    raise UsageError(
        f"the call in the target {text!r} may hold only literals and names from its module, "
        "as in mylib:Quantizer(DType.E4M3, block=(1, 128))."
    )
