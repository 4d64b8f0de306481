"""Checks on what a quantizer returns: its form, and which recipe it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from dtypegate.authoring import (
    Context,
    Finding,
    QuantizerSubject,
    Status,
    check,
    describe,
)
from dtypegate_suites.oracle.formats import (
    BFLOAT16,
)
from dtypegate_suites.quantizers.lazy import (
    calling,
    cases,
    np,
    outputs,
    repros,
)
from dtypegate_suites.suites.numerics.records import (
    NUMERICS,
    numerics_check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned

_CONTRACT = "Return (codes, scales), or (codes, scales, amax) for NVFP4"
_TAKES_ANY_DTYPE = """\
for dtype in (torch.float32, torch.float16):
    try:
        quantize(x.to(dtype))
        raise SystemExit
    except Exception:
        pass
quantize(x)"""


@check(
    "numerics.output",
    why="Nothing else can be compared until this holds.",
    remedy="Return (codes, scales), or (codes, scales, amax) for NVFP4: row-major and unpadded.",
    **NUMERICS,
)
def output(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
    """The function takes a plain matrix and returns codes and scales of the recipe's sizes."""
    from dtypegate_suites.quantizers.by_bytes.diagnosis import name_variant, other_variant
    from dtypegate_suites.quantizers.by_bytes.judge import judge
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned

    try:
        pinned = Pinned(calling.Quantizer(subject, context))
    except calling.Crashed:
        return  # the harness has reported it
    except calling.Raised as refusal:
        hint = " If it runs only on a GPU, add --device cuda." if context.device == "cpu" else ""
        body = [*cases.noise((128, 256), BFLOAT16).source(context.device), _TAKES_ANY_DTYPE]
        message = f"it refuses every input: {describe(refusal.error).rstrip('.')}.{hint}"
        yield Finding(
            Status.FAIL,
            message,
            cause="refuses-everything",
            repro=repros.program(subject, body),
        )
        return
    except outputs.Malformed as error:
        yield Finding(Status.ERROR, f"it returns {error}. {_CONTRACT}.")
        return
    if not pinned.misfit:
        return
    variant = other_variant(pinned)
    if variant and variant.name == pinned.recipe.name:
        yield from judge(pinned, [pinned.plain])
        return
    step = f"By its bytes {name_variant(variant, pinned.recipe)}" if variant else _advice(pinned)
    yield Finding(
        Status.ERROR,
        f"it returns the wrong shapes or dtypes: {pinned.plain} gives {pinned.output}, "
        f"where {pinned.recipe} has {pinned.misfit}. {step}.",
    )


def _advice(pinned: Pinned) -> str:
    """What to do about an output of the wrong sizes."""
    output, recipe, shape = pinned.output, pinned.recipe, pinned.plain.shape
    if output.values:
        return "Return the codes and the scales, or add --match values"
    swapped = replace(
        output, parts={**output.parts, "codes": output.scales, "scales": output.codes}
    )
    if not swapped.misfit(swapped.tiling(recipe.format, shape)):
        return "Return the codes first, and then the scales"
    if recipe.element.bits == 4 and output.codes.flat.size == pinned.plain.values.size:
        return "Pack two codes into a byte, as `even | odd << 4`"
    if recipe.format.scale.is_byte and output.scales.flat.dtype == np.float32:
        return "Return the scales as their bytes, not as the values that they stand for"
    return f"{_CONTRACT}, in the recipe's shapes, or try --recipe auto"


@numerics_check(
    "recipe",
    why="Variants of one format give other bytes, so a kernel and its consumer must agree on one.",
    remedy="Mend what the message names, or declare the variant that `--recipe auto` finds.",
)
def recipe(pinned: Pinned) -> Iterator[Finding]:
    """Everyday data gets the bytes of the declared recipe."""
    from dtypegate_suites.quantizers.by_bytes.identify import probe_input
    from dtypegate_suites.quantizers.by_bytes.judge import judge

    if pinned.declared is None:
        spelled = ", ".join(f"{key}={value}" for key, value in pinned.recipe.options.items())
        if pinned.matches[0].exact:
            yield Finding(Status.PASS, f"this is {pinned.recipe} ({spelled})")
        else:
            yield Finding(
                Status.WARN,
                f"no recipe fits; the nearest is {pinned.recipe} ({spelled})",
                cause="no-recipe-fits",
            )
    yield from judge(pinned, [pinned.plain, probe_input(pinned.quantizer)])


CHECKS = (
    output,
    recipe,
)
