"""Repros: programs that show a quantizer's fault without importing dtypegate."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from dtypegate.authoring import QuantizerSubject
from dtypegate_suites.quantizers.arrays import KINDS, input_kind
from dtypegate_suites.quantizers.draws import DRAWS
from dtypegate_suites.quantizers.raw import HELPERS

_OWN_IMPORT = re.compile(r"from (dtypegate_suites\.[\w.]+) import (\w+)(?: as (\w+))?")
_NAME = re.compile(r"(?<![\w.])\w+(?=[(),.]|$)", re.MULTILINE)
_PACKED_INPUT = re.compile(r'b64decode\("[^"]*"\)')


def program(
    subject: QuantizerSubject,
    body: Iterable[str],
    functions: Sequence[Callable[..., Any]] = (),
    name: str = "quantize",
) -> str:
    """The lines of `body`, with the subject as `name` and the functions of ours that they use."""
    head = [f"import {KINDS[input_kind(subject.spec)].imports}"]
    prelude = subject.prelude + (subject.dequantize.prelude if subject.dequantize else ())
    binding = [f"{name} = {subject.expr}"]
    ours = {function.__name__: function for function in (*DRAWS, *HELPERS)}
    for line in dict.fromkeys(prelude):
        if adapter := _OWN_IMPORT.fullmatch(line):
            module, own_name, alias = adapter.groups()
            ours[alias or own_name] = getattr(importlib.import_module(module), own_name)
        elif line.endswith(f" as {subject.expr}"):
            head.append(line.removesuffix(subject.expr) + name)
            binding = []
        else:
            head.append(line)
    ours |= {function.__name__: function for function in functions}
    main = "\n".join([*binding, *body])
    return "\n\n".join(["\n".join(head), *_definitions(ours, main), main]) + "\n"


def _definitions(functions: Mapping[str, Callable[..., Any]], main: str) -> list[str]:
    """The source of the functions that `main` uses, directly or through each other."""
    used: set[str] = set()
    unread = [_PACKED_INPUT.sub("", main)]
    while unread:
        for name in (_names_in(unread.pop()) & functions.keys()) - used:
            used.add(name)
            unread.append(bare_source(functions[name]))
    return [
        bare_source(function)
        + ("" if name == function.__name__ else f"\n{name} = {function.__name__}")
        for name, function in functions.items()
        if name in used
    ]


@lru_cache(maxsize=256)
def _names_in(source: str) -> set[str]:
    """Cached, because every call of a subject builds a repro in case it crashes."""
    return set(_NAME.findall(source))


def names_of(subject: QuantizerSubject) -> dict[str, Any]:
    """What the subject's repros import."""
    names: dict[str, Any] = {}
    exec("\n".join(line for line in subject.prelude if line.startswith("from ")), names)
    return names


def evaluate(subject: QuantizerSubject, source: str) -> Any:
    """The value that an expression has in the subject's repros."""
    return eval(source, names_of(subject))


@cache
def bare_source(function: Callable[..., Any]) -> str:
    """A function's source without its annotations, whose names a repro does not import."""
    tree = ast.parse(inspect.getsource(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.unparse(tree)
