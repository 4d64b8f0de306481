"""The kinds of subject that the harness knows by itself."""

from __future__ import annotations

import inspect
from collections.abc import Iterable

from dtypegate.model.errors import UsageError
from dtypegate.model.kinds import SubjectKind
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import QuantizerSubject
from dtypegate.model.target import Target
from dtypegate.worker.subjects.enums import load_enums
from dtypegate.worker.subjects.fingerprint import implementation_of, is_bespoke
from dtypegate.worker.subjects.members import declared_members
from dtypegate.worker.subjects.references import resolve

# Partials and custom ops count as functions, so they are not checked for equality or pickling.
_FUNCTION_WRAPPERS = ("functools", "torch")


def _load_quantizer(spec: SubjectSpec) -> QuantizerSubject:
    found = resolve(spec.target)
    if not callable(found.obj) or isinstance(found.obj, type):
        raise UsageError(
            f"{spec.target} is not a quantize function. Name one as pkg.mod:function, or build "
            "a quantizer object as pkg.mod:Quantizer(arguments)."
        )
    maker = type(found.obj).__module__.partition(".")[0]
    is_function = inspect.isroutine(found.obj) or maker in _FUNCTION_WRAPPERS
    # The checks for quantizer objects pass only `x`, so an op with more arguments is a function.
    is_function = is_function or spec.op not in (None, "delayed")
    return QuantizerSubject(
        name=spec.label,
        obj=found.obj,
        expr=found.expr,
        prelude=found.prelude,
        spec=spec,
        family="function" if is_function else "object",
        dequantize=resolve(spec.dequantize, "dequantize") if spec.dequantize else None,
    )


def _names_a_callable(spec: SubjectSpec) -> bool:
    target = Target.parse(spec.target)
    if not target.path or target.is_prefix or spec.mirror or spec.header or spec.values:
        return False
    try:
        obj = resolve(spec.target).obj
    except UsageError:
        return False  # loading it as an enum says what is wrong
    return callable(obj) and not isinstance(obj, type) and not declared_members(obj)


QUANTIZER = SubjectKind(
    name="quantizer",
    noun="a quantizer",
    recognises=lambda spec: (
        any((spec.op, spec.recipe, spec.match, spec.array, spec.dequantize))
        or Target.parse(spec.target).arguments is not None
    ),
    recognises_imported=_names_a_callable,
    load=lambda spec: [_load_quantizer(spec)],
    describe=lambda subject: {"family": subject.family},
    why_not="it needs a quantize function, not {}",
    is_importable=True,
)
ENUM = SubjectKind(
    name="enum",
    noun="an enum",
    recognises=lambda spec: True,
    load=load_enums,
    describe=lambda subject: {
        "family": subject.family,
        "implementation": implementation_of(subject),
        "is_bespoke": is_bespoke(subject),
        "member_count": len(subject.members),
        "member_names": [member.name for member in subject.members],
        "has_mirror": subject.mirror is not None,
    },
    why_not="it applies to enums, not to {}",
    is_importable=True,
    has_members=True,
)
#: `ENUM` takes whatever is left, so it comes last.
BUILT_IN = (QUANTIZER, ENUM)


def kind_of(spec: SubjectSpec, kinds: Iterable[SubjectKind]) -> SubjectKind:
    return next(kind for kind in kinds if kind.recognises(spec))
