"""Mistakes that quantizers make, and how to know each by the output.

A guess predicts the whole output of a quantizer that makes the mistake. A pattern, the weaker
evidence, marks the places where the output is as the mistake would leave it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtypegate.authoring import listing
from dtypegate_suites.oracle.elements import Array, decode, encode, midpoints, round_to
from dtypegate_suites.oracle.formats import BFLOAT16, FLOAT16, FLOAT32
from dtypegate_suites.oracle.reference import Quantized, quantize
from dtypegate_suites.oracle.scaling import scale_values, scaling
from dtypegate_suites.suites.numerics.compare import Comparison, Position

Named = Iterator[tuple[str, Array]]

_BYTE_ZERO = "blocks whose scale byte is 0 (2^-127) are wrong"
LAST_BIT = (
    "the scaled value is off in its last bit, which decides a near tie: the float32 operations "
    "differ from the recipe's, as when a division stands for a product with the reciprocal"
)


def input_guesses(c: Comparison) -> Iterator[tuple[str, Quantized]]:
    """Mistakes made before scaling, which can move both the scales and the codes."""
    values, dtype = c.case.seen, c.case.dtype
    flushed = np.where(np.abs(values) < 2.0**dtype.emin, values * 0, values)
    yield "subnormal inputs are flushed to zero", quantize(flushed, c.recipe, dtype)
    for narrow in (BFLOAT16, FLOAT16):
        if narrow is not dtype:
            rounded = quantize(round_to(values, narrow), c.recipe, dtype)
            yield f"the input is rounded to {narrow.name} first", rounded


def code_guesses(c: Comparison) -> Named:
    element, scaled, right = c.recipe.element, c.expected.scaled, c.expected.codes
    if element.bits == 4:
        packed = c.layout.store_codes(right)
        swapped = c.layout.load_codes(packed // 16 + packed % 16 * 16)
        yield "nibbles are swapped (the even element belongs in the low nibble)", swapped
    if c.recipe.family == "mx":
        lowest = c.layout.per_element(c.expected.scales == 0)
        for fate, factor in (
            ("halved, as if the scale were 2^-126", 2.0**126),
            ("as zero, as if the scale were 1", 1.0),
        ):
            codes = encode(c.case.seen * np.float32(factor), element)
            yield f"{_BYTE_ZERO}: they come back {fate}", np.where(lowest, codes, right)
    if element.bits == 6:
        yield "FP6 codes sit in the high six bits, not the low six", right * np.uint8(4)
    by_column = c.layout.store_codes(right).reshape(c.layout.code_shape).T.ravel()
    yield "the codes are column-major (transposed)", c.layout.load_codes(by_column)

    yield "the sign of zero is lost", np.where(scaled == 0, np.uint8(0), right)
    is_zero = right == element.sign_bit
    yield "the sign of zero is lost", np.where(is_zero, np.uint8(0), right)

    sign = np.signbit(scaled) * element.sign_bit
    down, up = (np.searchsorted(midpoints(element), np.abs(scaled), s) for s in ("left", "right"))
    yield "ties round away from zero, not to even", sign + up
    yield "ties round toward zero, not to even", sign + down
    yield "ties round up, toward +infinity, not to even", sign + np.where(sign, down, up)
    yield "ties round down, toward -infinity, not to even", sign + np.where(sign, up, down)
    yield "ties round to odd, not to even", sign + np.where(down % 2, down, up)
    below = np.searchsorted(element.magnitudes, np.abs(scaled), "right") - 1
    yield "values are truncated toward zero, not rounded to nearest", sign + below
    for narrow in (BFLOAT16, FLOAT16):
        twice = encode(round_to(scaled, narrow), element)
        yield f"values are rounded twice: to {narrow.name} after scaling, then to the code", twice


def code_patterns(c: Comparison, at: Position) -> Named:
    element, scaled = c.recipe.element, np.abs(c.expected.scaled)
    wanted, got = (np.abs(decode(q.codes, element)) for q in (c.expected, c.actual))
    if c.recipe.family == "mx":
        yield _BYTE_ZERO, c.layout.per_element(c.expected.scales == 0)
    overflow = "overflow gives NaN" if np.isnan(got[at]) else "overflow gives another code"
    yield f"values past {element.max:g} do not saturate: {overflow}", scaled > element.max
    if c.recipe.block:
        yield (
            "the codes of a zero block are wrong",
            c.layout.per_element(c.expected.block_amax == 0),
        )
    yield "NaN comes from finite input", np.isnan(got)
    yield "the sign of zero is wrong", (wanted == 0) & (got == 0)
    if element.bits == 6:
        yield "the two high bits of an FP6 byte are not zero", c.actual.codes >= 2**element.bits
    yield "the sign is wrong", wanted == got
    tiny = scaled < 2.0**element.emin
    yield "subnormal codes are flushed to zero", tiny & (got == 0)
    yield "values are clipped below the largest code", (got < wanted) & (wanted == element.max)
    yield LAST_BIT, near_ties(c)
    yield "values in the subnormal range of the codes are rounded wrongly", tiny
    yield "the partial block at the edge is wrong", _partial_blocks(c)


def near_ties(c: Comparison) -> Array:
    """Where the code is what a scaled value a few bits from the right one would get."""
    element, scaled = c.recipe.element, np.abs(c.expected.scaled)
    low, high = (encode(scaled * np.float32(1 + side * 2.0**-21), element) for side in (-1, 1))
    unsigned = c.actual.codes % element.sign_bit
    return np.asarray((low <= unsigned) & (unsigned <= high) & (low < high))


def scale_guesses(c: Comparison) -> Named:
    right, values, dtype = c.expected.scales, c.case.seen, c.case.dtype
    yield "the scales are transposed", right.T.reshape(right.shape)
    if c.recipe.family == "fp8":
        factor = scaling(c.recipe, c.expected.block_amax, c.expected.amax, dtype).factor
        yield "the scale is the quantizing one; the recipe stores its reciprocal", factor
        uncapped = quantize(values, c.recipe, FLOAT32).scales
        yield f"an overflowing scale is capped at float32's largest, not {dtype.name}'s", uncapped
    positive = quantize(np.maximum(values, 0), c.recipe, dtype).scales
    yield "the amax ignores negative values (max where abs().max() belongs)", positive


def scale_patterns(c: Comparison, at: Position) -> Named:
    """The masks have one entry a stored scale."""
    amax, wanted, got = c.expected.block_amax, c.expected.scales, c.actual.scales
    is_nan = np.isnan(scale_values(c.recipe, got))
    here = c.layout.scale_at(at)
    what = "a NaN scale, from finite input" if is_nan[here] else "the wrong scale"
    yield f"an all-zero tensor gives {what}", np.full(amax.shape, c.expected.amax == 0)
    yield f"a zero block gives {what}", amax == 0
    yield "NaN comes from finite input: the scale is NaN", is_nan

    if c.recipe.family == "fp8":
        steps = np.abs(got.view(np.int32).astype(np.int64) - wanted.view(np.int32))
        yield (
            "the scale is one unit in the last place off, as when a product with the reciprocal "
            "stands for a division (in torch, `448.0 / tensor` is one)",
            steps <= 3,
        )
        yield "the scale was computed in less than float32 precision", steps <= 2**17
        overflows = np.isinf(np.float32(c.recipe.element.max) / amax)
        yield "a scale that overflows float32 is not capped as the recipe caps it", overflows
    low, high = replace(c, tolerance=2.0**-16).scale_bounds
    yield (
        "an amax next to a scale boundary gets the neighbouring scale: the arithmetic is "
        "inexact or in another order (a rounded log2, or a division for a product)",
        (low <= got) & (got <= high),
    )
    yield from _overlooked_elements(c)
    if c.recipe.family == "mx":
        yield (
            f"the lowest scale bytes are wrong: byte {wanted[here]} comes as {got[here]}",
            wanted < 2,
        )
    if c.recipe.family == "nvfp4":
        yield "subnormal and zero E4M3 scales are wrong", wanted < 8
    yield "the scale of the partial block at the edge is wrong", _per_scale(c, _partial_blocks(c))
    if np.array_equal(np.sort(c.layout.store_scales(wanted)), np.sort(c.output.scales)):
        yield "the scales are right but in the wrong order", np.ones(amax.shape, bool)
    if c.recipe.family != "fp8" and np.count_nonzero(got != wanted) > 3:  # fewer agree by luck
        offset = got.astype(int) - wanted
        yield f"the scale byte is off by {offset[here]:+d}", offset == offset[here]


def _overlooked_elements(c: Comparison) -> Named:
    magnitudes = np.abs(c.case.seen)
    is_amax = magnitudes == c.layout.per_element(c.expected.block_amax)
    rest = c.layout.per_scale(c.layout.block_max(np.where(is_amax, 0, magnitudes)))
    tensor_amax = c.expected.amax
    fits = c.actual.scales == scaling(c.recipe, rest, tensor_amax, c.case.dtype).stored
    missed = is_amax & c.layout.per_element(fits & (c.actual.scales != c.expected.scales))
    columns = np.unique(np.nonzero(missed)[1] % c.layout.block[1])
    if len(columns) <= c.layout.block[1] // 2 or c.layout.block[0] > 1:
        where = f" at column {listing([str(each) for each in columns])} of a block"
        in_one_row = c.recipe.block is not None and c.recipe.block[0] == 1
        yield f"the amax overlooks elements{where * in_one_row}", fits


def _partial_blocks(c: Comparison) -> Array:
    (rows, columns), (height, width) = c.case.shape, c.layout.block
    partial = np.ones(c.case.shape, bool)
    partial[: rows - rows % height, : columns - columns % width] = False
    return partial


def _per_scale(c: Comparison, mask: Array) -> Array:
    return c.layout.per_scale(c.layout.block_max(mask))
