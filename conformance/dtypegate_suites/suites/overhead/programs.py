"""The operations beyond an enum's own: a quantizer's call, an import, and the user's statements."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dtypegate.authoring import Check, Context, Operation, QuantizerSubject, Subject

# The tensor is tiny, so that host overhead dominates. Some quantizers need whole tiles.
_QUANTIZE_SETUP = """
quantize = {quantizer}
inputs = [
    torch.linspace(-4, 4, rows * columns, device={device!r}).reshape(rows, columns).to(dtype)
    for rows, columns in [(1, 32), (16, 128), (128, 128)]
    for dtype in [torch.float32, torch.bfloat16]
]
for x in inputs:
    with contextlib.suppress(Exception):
        {call}
        break
"""


def measures(
    name: str, what: str, **fields: Any
) -> Callable[[Callable[..., Iterable[Operation]]], Check]:
    """Make a `Check` of a generator of operations."""
    law = f"{what} is no slower than it was."
    return lambda run: Check(id=f"overhead.{name}", law=law, operations=run, **fields)


@measures(
    "quantize",
    "Quantizing a tiny tensor",
    why="On a GPU, the time of a small layer is mostly host overhead, not the kernel.",
    remedy="Validate and choose the kernel once for each shape and dtype, then reuse it.",
    kind="quantizer",
)
def quantize(subject: QuantizerSubject, context: Context) -> Iterator[Operation]:
    if subject.spec.array not in (None, "torch"):
        return
    if subject.spec.op:
        yield _call_of_op(subject, context)
        return
    body = _QUANTIZE_SETUP.format(quantizer=subject.expr, device=context.device, call="quantize(x)")
    yield Operation("quantize", "quantize(x)", subject.program(body, imports="contextlib, torch"))


def _call_of_op(subject: QuantizerSubject, context: Context) -> Operation:
    """The arguments are created in the setup, so that only the kernel is timed."""
    from dtypegate_suites.quantizers.calling import bind_subject

    binding = bind_subject(subject, context)
    made = f"{binding.widen.expr}(x)" if binding.widen else "x"
    call = f"quantize(*(arguments := {binding.arguments}({made})))"
    body = _QUANTIZE_SETUP.format(quantizer=binding.kernel, device=context.device, call=call)
    setup = binding.direct.program(body, imports="contextlib, torch")
    return Operation("quantize", "quantize(*arguments)", setup)


@measures(
    "import",
    "Importing the subject's module",
    why="Every process of every job pays for the import, whatever it goes on to use.",
    remedy="Import heavy dependencies, and build large tables, on first use.",
    kind="any",
)
def importing(subject: Subject, context: Context) -> Iterator[Operation]:
    module = subject.spec.target.partition(":")[0].strip()
    # The process that measures has much of the standard library imported already.
    if module.partition(".")[0] not in sys.stdlib_module_names:
        yield Operation("import", f"import {module}", once=True)


statement = Check(
    id="overhead.statement",
    law="A statement given with `--stmt` is no slower than it was.",
    why="Each library has its own hot paths, and each release tends to add a little work to them.",
    remedy="Take the added work off the path, or raise this operation's threshold.",
)

CHECKS = (quantize, importing, statement)
