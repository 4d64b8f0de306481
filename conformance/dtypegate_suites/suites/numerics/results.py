"""Checks on what a quantizer returns: its form, and which recipe it is."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from dtypegate.authoring import (
    IDENTITY,
    Context,
    Finding,
    QuantizerSubject,
    Status,
    check,
    describe,
)
from dtypegate_suites.oracle.formats import BFLOAT16, E2M1, FLOAT16, FLOAT32, FloatFormat, IntFormat
from dtypegate_suites.quantizers.errors import Crashed, Malformed, OffGrid, Raised, StopCheck
from dtypegate_suites.quantizers.lazy import calling, cases, np, repros
from dtypegate_suites.quantizers.ops.parsing import GEMM
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.quantizers.records import pins_bytes, scheme_of
from dtypegate_suites.suites.numerics.records import CASES, MATRICES, NUMERICS, numerics_check

if TYPE_CHECKING:
    from dtypegate_suites.oracle.recipe import Recipe
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged

_CONTRACT = "Return (codes, scales), or (codes, scales, amax) for NVFP4"
_ANY_RESULT = (
    "Return (codes, scales), with any zero points, global scale or amax as a third item; or the "
    "dequantized values. For a format that dtypegate does not know, name its decoder with "
    "--dequantize"
)
_ANY_GRID = (
    "Values must lie on a grid of scaled integers or floats; a rotation or a learned codebook "
    "cannot be judged"
)
_HIGH_NIBBLE_FIRST = Finding(
    Status.WARN,
    "nibbles are swapped: the even element is in the high one. That is fine for a reader that "
    "expects it",
    cause="nibbles-swapped",
    law="FP4 has the even element in the low nibble, where matrix units and torch read it.",
    remedy="Pack FP4 as `even | odd << 4`, or pin a recipe with `packing=high`.",
)


@check(
    "numerics.output",
    why="The other checks cannot run until this one passes.",
    remedy="Return (codes, scales), and any zero points, global scale or amax as a third item.",
    **NUMERICS,
)
def output(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
    """The function takes a plain matrix, and returns it in a known or in the declared format."""
    from dtypegate_suites.quantizers.gemm.trials import Gemm, Trial
    from dtypegate_suites.quantizers.judged import Judged

    try:
        quantizer = calling.Quantizer(subject, context)
        if scheme_of(subject.spec) == GEMM:
            gemm = Gemm(quantizer.binding, context)
            gemm.run(Trial(gemm.plain))
            return
        judged = Judged(quantizer)
        if judged.pinned and judged.pinned.size_mismatch:
            yield from _wrong_sizes(judged, judged.pinned)
    except Crashed:
        return  # the harness has reported it
    except StopCheck as stop:
        yield stop.finding
    except Raised as refusal:
        yield _refuses_everything(subject, context, refusal.error)
    except Malformed as error:
        advice = _ANY_GRID if isinstance(error, OffGrid) else _ANY_RESULT
        advice = _CONTRACT if pins_bytes(subject.spec) else advice
        advice = "Return the product alone" if scheme_of(subject.spec) == GEMM else advice
        yield Finding(Status.ERROR, f"it returns {error}. {advice}.")


def _refuses_everything(
    subject: QuantizerSubject, context: Context, error: BaseException
) -> Finding:
    kind = subject.spec.array or "torch"
    hints = [f"it refuses every input: {describe(error).rstrip('.')}."]
    if context.device == "cpu" and kind == "torch":
        hints.append("If it runs only on a GPU, add --device cuda.")
    if subject.spec.op:
        from dtypegate_suites.quantizers.ops.binding import bind

        signature = bind(subject, context.device).signature
        hints.append(f"--op {subject.spec.op} calls it as {signature}, with {kind} arrays.")
        return Finding(Status.ERROR, " ".join(hints))
    if not subject.spec.recipe:
        # Without a recipe, nothing says that it should take such input, so this is not a failure.
        hints.append(f"It is called with one 2-D {kind} array; --array names another kind.")
        return Finding(Status.ERROR, " ".join(hints))
    lines = []
    for dtype in (FLOAT32, FLOAT16):
        body = [
            *cases.noise((128, 256), dtype).source(context.device, kind),
            "quantize(x)",
            "raise SystemExit",
        ]
        lines += ["try:", *(f"    {line}" for line in body), "except Exception:", "    pass"]
    lines += [*cases.noise((128, 256), BFLOAT16).source(context.device, kind), "quantize(x)"]
    return Finding(
        Status.FAIL,
        " ".join(hints),
        cause="refuses-everything",
        repro=repros.program(subject, lines),
    )


def _wrong_sizes(judged: Judged, pinned: Pinned) -> Iterator[Finding]:
    from dtypegate_suites.quantizers.by_bytes.diagnosis import other_variant
    from dtypegate_suites.quantizers.causes import name_variant

    variant = other_variant(pinned)
    if variant and variant.name == pinned.recipe.name:
        yield from judged.judge([pinned.plain])
        return
    step = f"By its bytes {name_variant(variant, pinned.recipe)}" if variant else _advice(pinned)
    yield Finding(
        Status.ERROR,
        f"it returns the wrong shapes or dtypes: {pinned.plain} gives {pinned.output}, "
        f"where {pinned.recipe} has {pinned.size_mismatch}. {step}.",
    )


def _advice(pinned: Pinned) -> str:
    """What to do about an output of the wrong sizes."""
    output, recipe, shape = pinned.output, pinned.recipe, pinned.plain.shape
    if output.values:
        return "Return the codes and the scales, or add --match values"
    swapped = replace(
        output, parts={**output.parts, "codes": output.scales, "scales": output.codes}
    )
    if not swapped.size_mismatch(swapped.tiling(recipe.format, shape)):
        return "Return the codes first, and then the scales"
    if recipe.format.packing.is_paired and output.codes.flat.size == pinned.plain.values.size:
        return "Pack two codes into a byte, as `even | odd << 4`"
    if recipe.format.scale.is_byte and output.scales.flat.dtype == np.float32:
        return "Return the scales as their bytes, not as the values that they stand for"
    return f"{_CONTRACT}, in the recipe's shapes, or try --recipe auto"


@numerics_check(
    "recipe",
    why="Variants of one format give other bytes, so a kernel and its consumer must agree on one.",
    remedy="Fix what the message names, or declare the recipe that a run without --recipe prints.",
    of_any_op=True,
)
def recipe(judged: Judged) -> Iterator[Finding]:
    """The quantizer has its declared format and recipe. The result names the one detected."""
    from dtypegate_suites.oracle.storage import Packing

    if pinned := judged.pinned:
        yield from _as_pinned(judged, pinned)
    elif judged.declared and (differences := _differences(judged, judged.declared)):
        yield _other_format(judged, differences)
    else:
        exact = _exact_recipe(judged)
        pin = f". --recipe {exact} pins its exact bytes" if exact else ""
        yield Finding(Status.PASS, f"this is {judged.detected}{pin}", cause=IDENTITY, recipe=exact)
    if (
        not judged.declared
        and judged.format.packing is Packing.HIGH
        and judged.format.element is E2M1
    ):
        yield _HIGH_NIBBLE_FIRST


def _as_pinned(judged: Judged, pinned: Pinned) -> Iterator[Finding]:
    from dtypegate_suites.quantizers.by_bytes.identify import probe_input

    found = list(judged.judge([pinned.plain, probe_input(judged.quantizer)]))
    tolerance = judged.quantizer.subject.spec.tolerance
    text = f"{pinned.recipe} ({judged.detected})" + (
        f", with a tolerance of {tolerance:g}" if tolerance else ""
    )
    text += f"; {pinned.recipe.remark}" if pinned.recipe.remark else ""
    if pinned.declared is None and pinned.match and not pinned.match.exact:
        yield Finding(Status.WARN, f"no recipe fits; the nearest is {text}", cause="no-recipe-fits")
    elif any(finding.status is Status.FAIL for finding in found):
        yield Finding(Status.PASS, f"it is checked against {text}", cause=IDENTITY)
    else:
        exact = None if pinned.declared else _exact_recipe(judged)
        yield Finding(Status.PASS, f"this is {text}", cause=IDENTITY, recipe=exact)
    yield from found


def _exact_recipe(judged: Judged) -> str | None:
    """A recipe whose bytes match on the inputs that a run with --recipe would use."""
    from dtypegate_suites.quantizers.by_bytes.identify import gives_exact_bytes, nearest_recipe
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
    from dtypegate_suites.quantizers.judged import Judged

    quantizer, format = judged.quantizer, judged.quantizer.format
    if quantizer.subject.spec.op:
        return None
    if quantizer.budget.tunes_itself:
        return None  # trying a recipe on every shape would take minutes
    match = (
        nearest_recipe(quantizer, format) if format and not judged.detected.is_stochastic else None
    )
    if not match or not match.exact:
        return None
    as_pinned = Judged(quantizer, Pinned(quantizer, match.recipe))
    return (
        str(match.recipe)
        if gives_exact_bytes(quantizer, match.recipe, _pinned_cases(as_pinned))
        else None
    )


def _pinned_cases(judged: Judged) -> Iterator[Case]:
    assert judged.pinned is not None
    for matrices in MATRICES.values():
        yield from judged.pinned.cases(matrices)
    for name in ("input_dtypes", "scale_layout", "padding", "ragged"):
        yield from CASES[name](judged)


def _differences(judged: Judged, declared: Recipe) -> list[str]:
    """How the detected format differs from the declared one. Rounding conventions are ignored."""
    from dtypegate_suites.oracle.layouts import LINEAR, row_major

    found, wanted = judged.detected, declared.format
    format, differences = found.format, []
    is_integer = isinstance(wanted.element, IntFormat) and isinstance(format.element, IntFormat)
    if format.element != wanted.element and not (
        is_integer and format.element.bits == wanted.element.bits
    ):
        differences.append(f"{wanted.element.name.upper()} elements")
    if format.block[:2] != wanted.block[:2]:
        differences.append(f"one scale for each {wanted.block} block")
    if (wanted.scale.is_power_of_two and not found.has_pow2_scales) or (
        found.has_codes and wanted.scale.format and not found.has_e4m3_scales
    ):
        differences.append(f"{wanted.scale.name} scales")
    if not found.has_codes:
        return differences
    if (
        isinstance(wanted.element, FloatFormat)
        and wanted.packing.is_paired
        and format.packing.is_paired
        and format.packing is not wanted.packing
    ):
        differences.append("its nibbles the other way round")
    is_plain = wanted.layout is LINEAR and format.layout.offset is row_major
    is_row_major = wanted.layout.name == "row-major" and format.layout is LINEAR
    if not (is_plain or is_row_major or format.layout == wanted.layout):
        differences.append(f"the scale layout {wanted.layout.name}")
    return differences


def _other_format(judged: Judged, differences: list[str]) -> Finding:
    quantizer = judged.quantizer
    digest = "zlib.crc32(b''.join(output_bytes(quantize(x))))"
    today = zlib.crc32(b"".join(output_bytes(quantizer.result(quantizer.plain))))
    return Finding(
        Status.FAIL,
        f"this is {judged.detected}; but {judged.declared} has {' and '.join(differences)}",
        cause="other-format",
        repro=quantizer.program(
            quantizer.plain,
            "import zlib",
            f'assert {digest} != {today}, "the format has not changed"',
        ),
        remedy="Return the declared format, or declare the one that a run without --recipe finds.",
    )


CHECKS = (output, recipe)
