"""The members that a class statement, or a call such as `IntEnum("Kind", ...)`, makes."""

from __future__ import annotations

import ast
import enum
from typing import Any

from dtypegate.source_files.model import Unresolved
from dtypegate.source_files.python.expressions import (
    as_number,
    evaluate,
    evaluate_or_unresolved,
    inside,
    is_native,
    require_resolved,
    unpack,
)
from dtypegate.source_files.python.scopes import bound_names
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

#: For each standard base: the class whose `auto()` it uses, and the type that it converts values
#: to.
_BASES: dict[str, tuple[type[enum.Enum] | None, type | None]] = {
    "enum.Enum": (enum.Enum, None),
    "enum.ReprEnum": (enum.Enum, None),
    "enum.IntEnum": (enum.Enum, int),
    "enum.StrEnum": (enum.Enum, str),
    "enum.Flag": (enum.Flag, None),
    "enum.IntFlag": (enum.Flag, int),
    "builtins.int": (None, int),
    "builtins.str": (None, str),
    "builtins.object": (None, None),
}
_METACLASSES = (Imported("enum.EnumMeta"), Imported("enum.EnumType"))
_HARMLESS_DECORATORS = {
    *(f"enum.{name}" for name in ("global_enum", "unique", "verify")),
    *("functools.total_ordering", "typing.final", "typing_extensions.final"),
}
_NEXT_VALUE, _LOWER_CASE = "_generate_next_value_", "the name in lower case"
_REACHES_THE_NAMESPACE = {"vars", "locals", "exec", "eval"}


def read_class(node: ast.ClassDef, names: Names, file: str) -> Class:
    found = Class(node.name, file, node.lineno)
    try:
        problems = [
            _inherit(found, evaluate_or_unresolved(base, names), base) for base in node.bases
        ]
        if problem := next(filter(None, problems), None):
            raise Unresolved(problem)
        assigned = _read_body(found, node, names)
        _check_head(node, names)
        _add_members(found, assigned)
    except Unresolved as reason:
        found.problem = str(reason)
    return found


def read_call(node: ast.Call, names: Names, file: str) -> Class | None:
    """None unless it is the functional form of an enum."""
    base = evaluate_or_unresolved(node.func, names)
    found = Class("", file, node.lineno)
    if len(node.args) + len(node.keywords) < 2 or _inherit(found, base, node) or not found.base:
        return None
    given = dict(zip(("value", "names"), node.args, strict=False))
    given |= {each.arg or "**": each.value for each in node.keywords}
    try:
        if given.keys() - {"module", "qualname", "start"} != {"value", "names"}:
            raise Unresolved(f"the call on line {node.lineno} has arguments that are not read")
        found.name = str(evaluate(given["value"], names))
        start = evaluate(given["start"], names) if "start" in given else 1
        pairs = _pairs(evaluate(given["names"], names))
        lines = {
            each.value: each.lineno
            for each in ast.walk(given["names"])
            if isinstance(each, ast.Constant)
        }
        _add_members(found, [(n, v, lines.get(n, node.lineno)) for n, v in pairs], start)
    except Unresolved as reason:
        found.problem = str(reason)
    return found


def _pairs(members: Any) -> list[tuple[str, Any]]:
    if isinstance(members, str):
        members = members.replace(",", " ").split()
    if isinstance(members, dict):
        members = list(members.items())
    if isinstance(members, (list, tuple)):
        if all(isinstance(each, str) for each in members):
            return [(each, AUTO) for each in members]
        if all(isinstance(each, (list, tuple)) and len(each) == 2 for each in members):
            return [(str(name), value) for name, value in members]
    raise Unresolved("only running the code gives its members")


def _inherit(found: Class, base: Any, node: ast.expr) -> str | None:
    """Returns why the base keeps the class from being read, if it does."""
    if base in _METACLASSES:
        found.is_metaclass = True
    elif isinstance(base, Imported) and base.path in _BASES:
        numbering, mixin = _BASES[base.path]
        found.base, found.mixin = found.base or numbering, found.mixin or mixin
        if base.path == "enum.StrEnum":
            found.methods.setdefault(_NEXT_VALUE, _LOWER_CASE)
    elif isinstance(base, Class):
        found.base, found.mixin = found.base or base.base, found.mixin or base.mixin
        found.is_metaclass |= base.is_metaclass
        found.methods = base.methods | found.methods
        return base.problem or (f"it inherits from {base.name}" if base.values else None)
    else:
        return f"its base {ast.unparse(node)} has no source here, and may make members its own way"
    return None


def _check_head(node: ast.ClassDef, names: Names) -> None:
    for each in node.decorator_list:
        decorator = evaluate_or_unresolved(each.func if isinstance(each, ast.Call) else each, names)
        if not (isinstance(decorator, Imported) and decorator.path in _HARMLESS_DECORATORS):
            raise Unresolved(f"the decorator {ast.unparse(each)} may change its members")
    for keyword in node.keywords:
        maker = evaluate_or_unresolved(keyword.value, names)
        if keyword.arg == "boundary" or maker in _METACLASSES:
            continue
        is_read = isinstance(maker, Class) and maker.is_metaclass and not maker.problem
        if not is_read or maker.methods.keys() & {"__new__", "__init__", "__prepare__"}:
            raise Unresolved(f"`{ast.unparse(keyword)}` may change its members")


def _read_body(found: Class, node: ast.ClassDef, outer: Names) -> list[tuple[str, Any, int]]:
    """The (name, value, line) of each assignment in the class body, in order."""
    assigned: list[tuple[str, Any, int]] = []
    own: dict[str, Any] = {}
    names = inside(outer, own)
    for statement in node.body:
        if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if any("member" in ast.unparse(each).split(".") for each in statement.decorator_list):
                raise Unresolved(f"the function {statement.name} is a member")
            own[statement.name], found.methods[statement.name] = FUNCTION, statement
        elif isinstance(statement, ast.ClassDef):
            nested = own[statement.name] = read_class(statement, outer, found.file)
            found.nested[statement.name] = nested
            if found.base and not statement.name.startswith("__"):
                raise Unresolved(f"whether the class {nested.name} is a member depends on Python")
        elif any(map(_is_dynamic, ast.walk(statement))):
            raise Unresolved(f"line {statement.lineno} makes names as it runs")
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
            if statement.value is None:
                continue
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            value = evaluate_or_unresolved(statement.value, names)
            pairs = [pair for each in targets for pair in unpack(each, value)]
            for at, (name, each) in enumerate(pairs):
                if at and value is AUTO:  # `A = B = auto()` numbers once.
                    each = own[pairs[0][0]]
                elif each is AUTO:
                    before = [v for n, v, _ in assigned if _is_member(n, v)]
                    each = _next_value(found, name, before, 1)
                assigned.append((name, each, statement.lineno))
                own[name] = Unresolved(f"{name} is no member") if each is NO_MEMBER else each
        elif _may_bind_members(statement):
            raise Unresolved(f"only running line {statement.lineno} tells which members it has")
    return assigned


def _is_dynamic(node: ast.AST) -> bool:
    is_reach = isinstance(node, ast.Name) and node.id in _REACHES_THE_NAMESPACE
    return is_reach or isinstance(node, ast.NamedExpr)


def _may_bind_members(statement: ast.stmt) -> bool:
    is_for_typing = isinstance(statement, ast.If) and not statement.orelse
    if is_for_typing and ast.unparse(statement).partition(":")[0].endswith("TYPE_CHECKING"):
        return False
    return any(not name.startswith("__") for name in bound_names(statement))


def _is_member(name: str, value: Any) -> bool:
    is_reserved = name.startswith("__") or (len(name) > 2 and name[0] == name[-1] == "_")
    return value is not FUNCTION and value is not NO_MEMBER and not is_reserved


def _next_value(found: Class, name: str, before: list[Any], start: Any) -> Any:
    if found.methods.get(_NEXT_VALUE) == _LOWER_CASE:
        return name.lower()
    if _NEXT_VALUE in found.methods:
        return Unresolved(f"only running {_NEXT_VALUE} gives its value")
    if not found.base or not all(type(each) is int for each in (*before, start)):
        return Unresolved("auto() follows a value that is no known integer")
    return found.base._generate_next_value_(name, start, len(before), before)


def _add_members(found: Class, assigned: list[tuple[str, Any, int]], start: Any = 1) -> None:
    if not found.base:
        _add_constants(found, assigned)
        return
    before: list[Any] = []
    for name, value, line in assigned:
        if name in ("_ignore_", "__new__", "__init__", _NEXT_VALUE):
            raise Unresolved(f"it sets {name} on line {line}")
        if not _is_member(name, value):
            continue
        if name in found.values:
            raise Unresolved(f"it defines {name} twice, which raises on import")
        before.append(_next_value(found, name, before, start) if value is AUTO else value)
        try:
            value = _converted(found, require_resolved(before[-1]))
        except Unresolved as reason:
            value = reason
        # An alias has the first member's value, where 1.0 equals 1.
        if isinstance(value, float) or found.mixin is None:
            value = next((each for each in found.values.values() if each == value), value)
        found.values[name], found.lines[name] = value, line


def _add_constants(found: Class, assigned: list[tuple[str, Any, int]]) -> None:
    for name, value, line in assigned:
        try:
            value = member_value(require_resolved(value), bool_counts=False)
        except Unresolved as reason:
            value = reason
        found.values.pop(name, None)
        if isinstance(value, (int, Imported, Unresolved)) and not name.startswith("_"):
            found.values[name], found.lines[name] = value, line


def member_value(value: Any, *, bool_counts: bool = True) -> Any:
    value = as_number(value)
    if isinstance(value, bool):
        return int(value) if bool_counts else None
    if isinstance(value, Imported) and not is_native(value):
        raise Unresolved(f"only importing gives {value.path}")
    if isinstance(value, Member):
        raise Unresolved(f"its value is a member of {value.owner.name}")
    return value


def _converted(found: Class, value: Any) -> Any:
    if "__init__" in found.methods and _stores_of_value(found.methods["__init__"]):
        raise Unresolved("__init__ sets its value")
    if "__new__" in found.methods:
        value = _argument_that_is_the_value(found, value)
    elif found.mixin and isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool) and found.mixin is str:
        value = str(value)
    if isinstance(value := member_value(value), Imported) and found.mixin is not str:
        return value
    if not is_plain(value) or (found.base is enum.Flag and (type(value) is not int or value < 0)):
        raise Unresolved("only running the code gives its value")
    if found.mixin and type(value) is not found.mixin:
        raise Unresolved(f"only running the code makes {value!r} a value of {found.mixin.__name__}")
    return value


def _argument_that_is_the_value(found: Class, value: Any) -> Any:
    """For the usual `__new__(cls, value, label)`, which stores one argument in `_value_`."""
    new = found.methods["__new__"]
    arguments = value if isinstance(value, tuple) else (value,)
    parameters = [each.arg for each in (*new.args.posonlyargs, *new.args.args)][1:]
    stores = _stores_of_value(new)
    stored = ast.unparse(stores[0].value) if len(stores) == 1 and stores[0] in new.body else ""
    is_rebound = any(stored in bound_names(each) for each in new.body)
    calls = (each for each in ast.walk(new) if isinstance(each, ast.Call))
    made = [each for each in calls if ast.unparse(each.func).endswith(".__new__")]
    is_same = all([ast.unparse(a) for a in each.args[1:]] == [stored] for each in made)
    if stored not in parameters[: len(arguments)] or is_rebound or (found.mixin and not is_same):
        raise Unresolved("only running __new__ gives its value")
    return arguments[parameters.index(stored)]


def _stores_of_value(function: ast.FunctionDef) -> list[Any]:
    stores = (ast.Assign, ast.AugAssign, ast.AnnAssign)
    statements = (each for each in ast.walk(function) if isinstance(each, stores))
    return [each for each in statements if "._value_" in ast.unparse(each).rpartition("=")[0]]
