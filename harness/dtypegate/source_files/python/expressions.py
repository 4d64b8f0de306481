"""Evaluating an expression's syntax tree, for the operations whose result is certain."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

from dtypegate.model import limits
from dtypegate.model.wording import clip
from dtypegate.source_files.model import Unresolved
from dtypegate.source_files.python.values import (
    AUTO,
    FUNCTION,
    NO_MEMBER,
    Class,
    Imported,
    Member,
    Names,
    is_plain,
)

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_MOST_BITS = 4096
_PURE: dict[str, Callable[..., Any]] = {
    f"builtins.{each.__name__}": each for each in (abs, float, int, len, max, min, ord)
}
_ITERATING: dict[str, Callable[..., Any]] = {
    f"builtins.{each.__name__}": each for each in (enumerate, list, tuple, zip)
}
_TEXT_METHODS = ("lower", "split", "upper")
_DESCRIPTORS = {
    *(f"builtins.{name}" for name in ("classmethod", "property", "staticmethod")),
    *("enum.property", "functools.cached_property", "functools.partialmethod"),
}


class _Unknown(Exception):
    """The expression cannot be evaluated without running the code."""


def evaluate(node: ast.expr, names: Names) -> Any:
    try:
        return _evaluate(node, names)
    except (_Unknown, ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        text = clip(ast.unparse(node), 60)
        raise Unresolved(f"only running the code gives `{text}` (line {node.lineno})") from None


def evaluate_or_unresolved(node: ast.expr, names: Names) -> Any:
    try:
        return evaluate(node, names)
    except Unresolved as reason:
        return reason


def require_resolved(value: Any) -> Any:
    if isinstance(value, Unresolved):
        raise value
    return value


def attribute(obj: Any, name: str) -> Any:
    if isinstance(obj, Imported):
        is_value = name in ("value", "_value_") and obj.holder
        return obj if is_value else Imported(f"{obj.path}.{name}")
    if isinstance(obj, Member) and name in ("name", "value", "_value_"):
        value = require_resolved(obj.owner.values[obj.name])
        if name != "name":
            return value
        return next(each for each, other in obj.owner.values.items() if other == value)
    if isinstance(obj, Class):
        if obj.problem:
            raise Unresolved(obj.problem)
        if name in obj.nested:
            return obj.nested[name]
        if name in obj.values:
            return Member(obj, name) if obj.base else require_resolved(obj.values[name])
    if callable(obj):  # a module beside the file
        return obj(name)
    raise Unresolved(f"only running the code gives the attribute {name}")


def as_number(value: Any) -> Any:
    """The integer value of an `IntEnum` member. Anything else is returned unchanged."""
    if isinstance(value, Member) and value.owner.mixin is int:
        return require_resolved(value.owner.values[value.name])
    return value


def _evaluate(node: ast.expr, names: Names) -> Any:
    match node:
        case ast.Constant(value=value) if is_plain(value):
            return value
        case ast.Name(id=name):
            return names(name)
        case ast.Attribute(value=holder, attr=name):
            return attribute(evaluate(holder, names), name)
        case ast.Lambda():
            return FUNCTION
        case ast.Tuple(elts=items):
            return tuple(evaluate(each, names) for each in items)
        case ast.List(elts=items):
            return [evaluate(each, names) for each in items]
        case ast.Dict():
            return _dict(node, names)
        case ast.UnaryOp(op=op, operand=operand):
            return _operate(op, evaluate(operand, names))
        case ast.BinOp(left=left, op=op, right=right):
            return _operate(op, evaluate(left, names), evaluate(right, names))
        case ast.Subscript(value=holder, slice=index):
            return _item(evaluate(holder, names), evaluate(index, names))
        case ast.Call():
            return _call(node, names)
        case ast.ListComp(elt=item, generators=[loop]):
            return [evaluate(item, each) for each in _scopes(loop, names)]
        case ast.DictComp(key=key, value=value, generators=[loop]):
            return {
                evaluate(key, each): evaluate_or_unresolved(value, each)
                for each in _scopes(loop, names)
            }
    raise _Unknown


def _dict(node: ast.Dict, names: Names) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key:
            found[evaluate(key, names)] = evaluate_or_unresolved(value, names)
        else:
            found |= evaluate(value, names)
    return found


def _operate(op: ast.AST, *operands: Any) -> Any:
    # A flag has operators of its own, under which `~` gives another number.
    if isinstance(op, ast.Invert) and isinstance(operands[0], Member):
        raise _Unknown
    numbers = [as_number(each) for each in operands]
    is_text = isinstance(op, ast.Add) and all(isinstance(each, str) for each in numbers)
    if is_text and sum(map(len, numbers)) < _MOST_BITS:
        return "".join(numbers)
    if not all(isinstance(each, (int, float)) and abs(each) < 2**_MOST_BITS for each in numbers):
        raise _Unknown
    if isinstance(op, (ast.Pow, ast.LShift)) and numbers[1] > 128:
        raise _Unknown
    if not is_plain(result := _OPERATORS[type(op)](*numbers)):
        raise _Unknown
    return result


def _item(holder: Any, index: Any) -> Any:
    if isinstance(holder, Class) and holder.base and index in holder.values:
        return attribute(holder, index)
    if isinstance(holder, (tuple, list, str)):
        return holder[index]
    # Members and imported objects may be equal under different names.
    if isinstance(holder, dict) and is_plain([index, *holder]):
        return require_resolved(holder[index])
    raise _Unknown


def _call(node: ast.Call, names: Names) -> Any:
    if isinstance(node.func, ast.Attribute) and not node.keywords:
        holder, method = evaluate(node.func.value, names), node.func.attr
        if isinstance(holder, dict) and method in ("items", "keys", "values") and not node.args:
            return list(getattr(holder, method)())
        if isinstance(holder, str) and method in _TEXT_METHODS:
            return getattr(holder, method)(*(evaluate(each, names) for each in node.args))
    function = evaluate(node.func, names)
    path = function.path if isinstance(function, Imported) else ""
    if path in _DESCRIPTORS:
        return FUNCTION
    if path == "enum.nonmember":
        return NO_MEMBER
    if node.keywords:
        raise _Unknown
    arguments = [evaluate(each, names) for each in node.args]
    match path, arguments:
        case "enum.auto", []:
            return AUTO
        case "importlib.import_module", [str() as name]:
            return Imported(name)
        case "builtins.int", [Imported() as native] if is_native(native):
            return native
        case "builtins.int", [Member() as member] if member.owner.mixin is int:
            return as_number(member)
        case "builtins.range", _ if len(range(*arguments)) <= limits.MEMBERS:
            return list(range(*arguments))
        case "builtins.dict", [pairs]:
            return dict(pairs if isinstance(pairs, dict) else _items(pairs))
        case "types.MappingProxyType", [dict() as table]:
            return table
        case "builtins.enumerate", [items, int() as start]:
            return list(enumerate(_items(items), start))
    if path in _ITERATING:
        found = _ITERATING[path](*map(_items, arguments))
        return found if isinstance(found, tuple) else list(found)
    if path in _PURE and is_plain(arguments):
        return _PURE[path](*arguments)
    raise _Unknown


def is_native(value: Imported) -> bool:
    """Whether it could be a member of a native enum."""
    return bool(value.holder) and value.path.partition(".")[0] not in sys.stdlib_module_names


def _items(obj: Any) -> list[Any]:
    if isinstance(obj, (tuple, list, dict, str)):
        return list(obj)
    raise _Unknown


def _scopes(loop: ast.comprehension, names: Names) -> Iterator[Names]:
    if loop.ifs or loop.is_async:
        raise _Unknown
    for item in _items(evaluate(loop.iter, names)):
        yield inside(names, dict(unpack(loop.target, item)))


def inside(outer: Names, own: dict[str, Any]) -> Names:
    return lambda name: require_resolved(own[name]) if name in own else outer(name)


def unpack(target: ast.expr, value: Any) -> Iterator[tuple[str, Any]]:
    """The names that an assignment binds, each with its value or an `Unresolved`."""
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Starred):
        yield from unpack(target.value, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        is_starred = any(isinstance(each, ast.Starred) for each in target.elts)
        if is_starred or not isinstance(value, (tuple, list)) or len(value) != len(target.elts):
            reason = Unresolved(f"only running the code unpacks line {target.lineno}")
            value = [reason] * len(target.elts)
        for each, item in zip(target.elts, value, strict=True):
            yield from unpack(each, item)
