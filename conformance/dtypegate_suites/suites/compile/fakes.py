"""The check of custom ops' fakes against their real outputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.arrays import KINDS, RANKS
from dtypegate_suites.quantizers.lazy import cases, properties, torch
from dtypegate_suites.quantizers.records import quantizer_check
from dtypegate_suites.suites.compile.dynamo import MODULES, custom_op_calls, real_and_fake

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.cases import Case


def mismatch(real: Any, fake: Any) -> tuple[str, Any, Any] | None:
    if isinstance(real, torch.Tensor) != isinstance(fake, torch.Tensor):
        return "type", type(real).__name__, type(fake).__name__
    if not isinstance(real, torch.Tensor):
        return None
    if real.dtype != fake.dtype:
        return "dtype", real.dtype, fake.dtype
    if real.device.type != fake.device.type:
        return "device", real.device, fake.device

    def differ(these: Any, those: Any) -> bool:
        # A fake has a symbolic size where the size depends on the data.
        return any(type(b) is int and a != b for a, b in zip(these, those, strict=True))

    if real.ndim != fake.ndim or differ(real.shape, fake.shape):
        return "shape", tuple(real.shape), tuple(fake.shape)
    steps = [[t.stride(d) for d in range(t.ndim) if real.shape[d] > 1] for t in (real, fake)]
    return ("strides", real.stride(), fake.stride()) if real.numel() and differ(*steps) else None


def fakes_match(quantize: Any, x: torch.Tensor, compiled: bool) -> tuple[str, str] | None:
    lacking = None
    for op, args, kwargs, outputs in custom_op_calls(quantize, x, compiled):
        name = op.name()
        try:
            both = real_and_fake(op, args, kwargs, outputs)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            return f"fake-raises:{name}", f"the fake of {name} raises {reason}"
        if both is None:
            lacking = f"no-fake:{name}", f"{name} has no fake, so torch.compile cannot trace it"
            continue
        reals, fakes = both
        if len(reals) != len(fakes):
            message = f"the fake of {name} gives {len(fakes)} outputs, and the op {len(reals)}"
            return f"fake-outputs:{name}", message
        for index, (real, fake) in enumerate(zip(reals, fakes, strict=True)):
            if found := mismatch(real, fake):
                what, is_really, is_faked = found
                return (
                    f"fake-{what}:{name}",
                    f"the fake of {name} gives output {index} the {what} {is_faked}, where the op "
                    f"gives {is_really}",
                )
    return lacking


@quantizer_check(
    "compile.quantizer_fakes",
    why="The compiler plans memory from the fake (the op's meta function). If that is wrong, the "
    "compiled model fails an assertion or reads the wrong bytes.",
    remedy="Allocate the fake's outputs just as the kernel does. `empty_like` copies the input's "
    "strides, and `new_empty` does not.",
    needs=(*MODULES, "numpy"),
)
def fakes(quantizer: Quantizer) -> Iterator[Finding]:
    """A custom op's fake gives the shapes, dtypes, devices and strides that the op gives."""
    # Some libraries go through their op only while they are compiled.
    compiled = next((each for each in (False, True) if _calls_an_op(quantizer, each)), None)
    if compiled is None:
        yield Finding(Status.SKIP, "it calls no custom op")
        return
    reported = set()
    for case in filter(quantizer.takes, _inputs(quantizer)):
        for finding in properties.check_property(
            quantizer,
            fakes_match,
            repr(compiled),
            doing=f"recording its ops for {case}",
            step="recording-ops",
            case=case,
            quoting=[custom_op_calls, real_and_fake, mismatch],
            on_error=lambda error: Status.WARN,
        ):
            if finding.cause in reported:
                continue
            reported.add(finding.cause)
            if finding.cause.startswith("no-fake:"):
                remedy = "Write one with `torch.library.register_fake`."
                finding = replace(finding, status=Status.WARN, remedy=remedy)
            elif finding.status is Status.FAIL:
                finding = replace(finding, message=f"for {case}, {finding.message}")
            yield finding


def _calls_an_op(quantizer: Quantizer, compiled: bool) -> bool:
    with contextlib.suppress(Exception):  # the other checks report what cannot be traced
        x = quantizer.plain.tensor(quantizer.context.device)
        return bool(custom_op_calls(quantizer.subject.obj, x, compiled))
    return False


def _inputs(quantizer: Quantizer) -> Iterator[Case]:
    plain = quantizer.plain
    rows, columns = plain.shape
    yield from (cases.noise(plain.shape, dtype) for dtype in quantizer.all_dtypes)
    yield from (replace(plain, view=view) for view in KINDS["torch"].strided)
    yield from (replace(cases.noise((3 * rows, columns), plain.dtype), view=each) for each in RANKS)
    yield from (cases.noise((height, columns), plain.dtype) for height in (1, rows + 3))
    if not quantizer.budget.tunes_itself:
        yield from (cases.noise((rows, columns + more), plain.dtype) for more in (14, 32, 128))


CHECKS = (fakes,)
