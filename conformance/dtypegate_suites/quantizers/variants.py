"""Quantizers that differ from a subject in one constructor argument."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dtypegate.authoring import QuantizerSubject
from dtypegate_suites.oracle.recipes import FAMILIES
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.quantizers.repros import evaluate

_OPTION_VALUES = [each.choices for family in FAMILIES.values() for each in family.options.values()]
_MOST_MEMBERS = 32


def other_settings(quantizer: Quantizer, most: int) -> list[str]:
    """Source for variants of the subject that can be built and give different bytes."""
    subject, x = quantizer.subject, quantizer.plain.tensor(quantizer.context.device)
    own, found = output_bytes(subject.obj(x.clone())), []
    for source in _variations(subject):
        try:
            differs = output_bytes(evaluate(subject, source)(x.clone())) != own
        except Exception:
            continue  # most members of a dtype enum make no sense to any one quantizer
        if differs:
            found.append(source)
        if len(found) == most:
            break
    return found


def _variations(subject: QuantizerSubject) -> Iterator[str]:
    call = ast.parse(subject.expr, mode="eval").body
    if not isinstance(call, ast.Call):
        return
    arguments = [("", ast.unparse(each)) for each in call.args]
    arguments += [(f"{each.arg}=", ast.unparse(each.value)) for each in call.keywords]
    for index, (keyword, source) in enumerate(arguments):
        for alternative in _alternatives(subject, source):
            varied = [*arguments[:index], (keyword, alternative), *arguments[index + 1 :]]
            yield f"{ast.unparse(call.func)}({', '.join(map(''.join, varied))})"


def _alternatives(subject: QuantizerSubject, source: str) -> list[str]:
    value = evaluate(subject, source)
    if "." in source and (members := getattr(type(value), "__members__", None)):
        return [f"{source.rpartition('.')[0]}.{name}" for name in members][:_MOST_MEMBERS]
    if isinstance(value, bool):
        return [repr(not value)]
    return [repr(each) for each in next((v for v in _OPTION_VALUES if value in v), ())]
