"""Repros: programs that show a quantizer's fault and need nothing of ours."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from dtypegate.authoring import QuantizerSubject
from dtypegate_suites.quantizers.arrays import KINDS
from dtypegate_suites.quantizers.draws import DRAWS
from dtypegate_suites.quantizers.raw import HELPERS

_OWN_IMPORT = re.compile(r"from (dtypegate_suites\.[\w.]+) import (\w+)(?: as (\w+))?")


def program(
    subject: QuantizerSubject, body: Iterable[str], functions: Sequence[Callable[..., Any]] = ()
) -> str:
    """The lines of `body`, with the subject as `quantize` and the `functions` that they use."""
    head, definitions = [f"import {KINDS[subject.spec.array or 'torch'].imports}"], []
    prelude = subject.prelude + (subject.dequantize.prelude if subject.dequantize else ())
    binding = [f"quantize = {subject.expr}"]
    for line in dict.fromkeys(prelude):
        if adapter := _OWN_IMPORT.fullmatch(line):
            module, name, alias = adapter.groups()
            source = bare_source(getattr(importlib.import_module(module), name))
            definitions.append(f"{source}\n{alias} = {name}" if alias else source)
        elif line.endswith(f" as {subject.expr}"):
            head.append(line.removesuffix(subject.expr) + "quantize")
            binding = []
        else:
            head.append(line)
    main = [*binding, *body]
    used: list[str] = []
    for function in reversed(dict.fromkeys([*DRAWS, *HELPERS, *functions])):
        if f"{function.__name__}(" in "\n".join([*used, *main]):
            used.insert(0, bare_source(function))
    definitions += used
    return "\n\n".join(["\n".join(head), *definitions, "\n".join(main)]) + "\n"


@cache
def bare_source(function: Callable[..., Any]) -> str:
    """A self-contained function's source, less the annotations, whose names it does not import."""
    tree = ast.parse(inspect.getsource(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.unparse(tree)
