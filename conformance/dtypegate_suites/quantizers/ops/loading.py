"""Looking up a kernel's op and checking the kernel's signature, without calling it."""

from __future__ import annotations

import inspect

from dtypegate.authoring import QuantizerSubject, Reference, UsageError, resolve
from dtypegate_suites.quantizers.ops.formulas import exact_copy
from dtypegate_suites.quantizers.ops.parsing import DELAYED, Declared, declared_op, require_options
from dtypegate_suites.quantizers.ops.producers import PRODUCERS
from dtypegate_suites.quantizers.ops.record import Op


def load_op(subject: QuantizerSubject) -> tuple[Declared, Op, Reference | None]:
    """The parsed `--op`, its record, and the user's object if any. Raises `UsageError`."""
    declared, op, origin = declared_op(subject.spec), Op(reference=exact_copy), None
    if declared.producer in PRODUCERS:
        op = PRODUCERS[declared.producer]
    elif declared.producer:
        origin = resolve(declared.producer, "reference")
        op = origin.obj if isinstance(origin.obj, Op) else Op(reference=origin.obj)
        require_options(declared.producer, declared.options, op.options)
    _require_signature(subject, declared.parameters(tuple(op.arguments)))
    is_constructed = subject.expr.endswith(")") or not inspect.isroutine(subject.obj)
    if declared.scheme == DELAYED and not is_constructed:
        raise UsageError(
            f"{subject.name} is a function, but --op delayed needs a new object for each "
            "sequence. Name it as pkg.mod:Quantizer(arguments)."
        )
    return declared, op, origin


def _require_signature(subject: QuantizerSubject, parameters: tuple[str, ...]) -> None:
    try:
        called = getattr(subject.obj, "forward", subject.obj)
        if inspect.isfunction(type(called).__call__):
            called = called.__call__  # inspect would compare the object, whose == may raise
        signature = inspect.signature(called, follow_wrapped=False)  # a wrapper may bind some
    except (TypeError, ValueError):
        return  # a native function has no signature; a wrong one refuses every input
    try:
        signature.bind(*parameters)
    except TypeError:
        plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        op = subject.spec.op
        raise UsageError(
            f"{subject.name} takes {inspect.Signature(plain)}, but "
            f"{f'--op {op} calls it' if op else 'with no --op it is called'} as "
            f"f({', '.join(parameters)}). Name its op, or bind the other arguments in an adapter."
        ) from None
