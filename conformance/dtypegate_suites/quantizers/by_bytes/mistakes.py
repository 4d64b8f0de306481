"""Mistakes that quantizers make, and how to know each by the output.

A guess predicts the whole output of a quantizer that makes the mistake. A pattern, the weaker
evidence, marks the places where the output is as the mistake would leave it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import listing
from dtypegate_suites.oracle.elements import (
    Array,
    decode,
    encode,
    levels,
    neighbours,
    round_to,
    with_zeros_and_nan,
)
from dtypegate_suites.oracle.formats import BFLOAT16, FLOAT16, FLOAT32
from dtypegate_suites.oracle.reference import Quantized, quantize
from dtypegate_suites.oracle.storage import FLOAT_SCALE, TENSOR
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison
from dtypegate_suites.quantizers.cases import Position


class Cause(NamedTuple):
    id: str
    text: str


Named = Iterator[tuple[Cause, Array]]

_BYTE_ZERO = "blocks whose scale byte is 0 (2^-127) are wrong"
_ZERO_SIGN = Cause("zero-sign", "the sign of zero is lost")
LAST_BIT = Cause(
    "near-tie",
    "the scaled value is off in its last bit, which decides a near tie: the float32 operations "
    "differ from the recipe's, as when a division stands for a product with the reciprocal",
)


def input_guesses(c: ByteComparison) -> Iterator[tuple[Cause, Quantized]]:
    """Mistakes made before scaling, which can move both the scales and the codes."""
    values, dtype = c.case.seen, c.case.dtype
    flushed = np.where(np.abs(values) < 2.0**dtype.emin, values * 0, values)
    yield (
        Cause("inputs-flushed", "subnormal inputs are flushed to zero"),
        quantize(flushed, c.recipe, dtype),
    )
    for narrow in (BFLOAT16, FLOAT16):
        if narrow is not dtype:
            rounded = quantize(round_to(values, narrow), c.recipe, dtype)
            yield Cause("input-rounded", f"the input is rounded to {narrow.name} first"), rounded


def code_guesses(c: ByteComparison) -> Named:
    element, scaled, right = c.recipe.element, c.expected.scaled, c.expected.codes
    if element.bits == 4:
        packed = c.tiling.store_codes(right)
        swapped = c.tiling.load_codes(packed // 16 + packed % 16 * 16)
        yield (
            Cause(
                "nibbles-swapped",
                "nibbles are swapped (the even element belongs in the low nibble)",
            ),
            swapped,
        )
    if c.recipe.format.scale.is_power_of_two:
        lowest = c.tiling.per_element(c.expected.scales == 0)
        for fate, factor in (
            ("halved, as if the scale were 2^-126", 2.0**126),
            ("as zero, as if the scale were 1", 1.0),
        ):
            codes = encode(c.case.seen * np.float32(factor), element)
            yield (
                Cause("scale-byte-zero", f"{_BYTE_ZERO}: they come back {fate}"),
                np.where(lowest, codes, right),
            )
    if element.bits == 6:
        yield (
            Cause("fp6-bits", "FP6 codes sit in the high six bits, not the low six"),
            right * np.uint8(4),
        )
    by_column = c.tiling.store_codes(right).reshape(c.tiling.code_shape).T.ravel()
    yield (
        Cause("codes-transposed", "the codes are column-major (transposed)"),
        c.tiling.load_codes(by_column),
    )

    yield _ZERO_SIGN, np.where(scaled == 0, np.uint8(0), right)
    yield _ZERO_SIGN, np.where(decode(right, element) == 0, np.uint8(0), right)
    down, up = (with_zeros_and_nan(each, scaled, element) for each in neighbours(scaled, element))
    for id, way, goes_up in (
        ("away", "away from zero", scaled > 0),
        ("zero", "toward zero", scaled < 0),
        ("up", "up, toward +infinity", True),
        ("down", "down, toward -infinity", False),
        ("odd", "to odd", down % 2 == 0),
    ):
        yield Cause(f"ties:{id}", f"ties round {way}, not to even"), np.where(goes_up, up, down)
    grid = levels(element).values
    inward = np.where(
        scaled < 0, np.searchsorted(grid, scaled), np.searchsorted(grid, scaled, "right") - 1
    )
    truncated = encode(np.copysign(grid.take(inward, mode="clip"), scaled), element)
    yield Cause("truncated", "values are truncated toward zero, not rounded to nearest"), truncated
    for narrow in (BFLOAT16, FLOAT16):
        twice = encode(round_to(scaled, narrow), element)
        yield (
            Cause(
                "rounded-twice",
                f"values are rounded twice: to {narrow.name} after scaling, then to the code",
            ),
            twice,
        )


def code_patterns(c: ByteComparison, at: Position) -> Named:
    element, scaled = c.recipe.element, np.abs(c.expected.scaled)
    wanted, got = (np.abs(decode(q.codes, element)) for q in (c.expected, c.actual))
    if c.recipe.format.scale.is_power_of_two:
        yield Cause("scale-byte-zero", _BYTE_ZERO), c.tiling.per_element(c.expected.scales == 0)
    overflow = "overflow gives NaN" if np.isnan(got[at]) else "overflow gives another code"
    yield (
        Cause("not-saturated", f"values past {element.max:g} do not saturate: {overflow}"),
        scaled > element.max,
    )
    if c.recipe.format.block != TENSOR:
        yield (
            Cause("zero-block-codes", "the codes of a zero block are wrong"),
            c.tiling.per_element(c.expected.block_amax == 0),
        )
    yield Cause("not-finite", "NaN comes from finite input"), np.isnan(got)
    yield Cause("zero-sign", "the sign of zero is wrong"), (wanted == 0) & (got == 0)
    if element.bits == 6:
        yield (
            Cause("fp6-bits", "the two high bits of an FP6 byte are not zero"),
            c.actual.codes >= 2**element.bits,
        )
    yield Cause("wrong-sign", "the sign is wrong"), wanted == got
    tiny = scaled < element.smallest * 2**element.precision
    yield Cause("codes-flushed", "subnormal codes are flushed to zero"), tiny & (got == 0)
    yield (
        Cause("clipped", "values are clipped below the largest code"),
        (got < wanted) & (wanted == element.max),
    )
    yield LAST_BIT, near_ties(c)
    yield (
        Cause("subnormal-codes", "values in the subnormal range of the codes are rounded wrongly"),
        tiny,
    )
    yield Cause("partial-block", "the partial block at the edge is wrong"), _partial_blocks(c)


def near_ties(c: ByteComparison) -> Array:
    """Where the code is what a scaled value a few bits from the right one would get."""
    element, scaled = c.recipe.element, np.abs(c.expected.scaled)
    low, high = (encode(scaled * np.float32(1 + side * 2.0**-21), element) for side in (-1, 1))
    got = encode(np.abs(decode(c.actual.codes, element)), element)
    return np.asarray((low <= got) & (got <= high) & (low < high))


def scale_guesses(c: ByteComparison) -> Named:
    right, values, dtype = c.expected.scales, c.case.seen, c.case.dtype
    yield Cause("scales-transposed", "the scales are transposed"), right.T.reshape(right.shape)
    if c.recipe.format.scale is FLOAT_SCALE:
        factor = c.recipe.scaling(c.expected.block_amax, c.expected.tensor_amax, dtype).factor
        yield (
            Cause(
                "scale-inverted",
                "the scale is the quantizing one; the recipe stores its reciprocal",
            ),
            factor,
        )
        uncapped = quantize(values, c.recipe, FLOAT32).scales
        yield (
            Cause(
                "scale-cap",
                f"an overflowing scale is capped at float32's largest, not {dtype.name}'s",
            ),
            uncapped,
        )
    positive = quantize(np.maximum(values, 0), c.recipe, dtype).scales
    yield (
        Cause("signed-amax", "the amax ignores negative values (max where abs().max() belongs)"),
        positive,
    )


def scale_patterns(c: ByteComparison, at: Position) -> Named:
    """The masks have one entry a stored scale."""
    amax, wanted, got = c.expected.block_amax, c.expected.scales, c.actual.scales
    is_nan = np.isnan(c.recipe.format.scale.decode(got))
    here = c.tiling.scale_at(at)
    yield (
        Cause("zero-tensor-scale", "an all-zero tensor gives the wrong scale"),
        np.full(amax.shape, c.expected.tensor_amax == 0),
    )
    yield Cause("zero-block-scale", "a zero block gives the wrong scale"), amax == 0
    yield Cause("not-finite", "NaN comes from finite input: the scale is NaN"), is_nan

    if c.recipe.format.scale is FLOAT_SCALE:
        steps = np.abs(got.view(np.int32).astype(np.int64) - wanted.view(np.int32))
        yield (
            Cause(
                "scale-last-bit",
                "the scale is one unit in the last place off, as when a product with a reciprocal "
                "stands for a division (in torch, `448.0 / tensor` is one)",
            ),
            steps <= 3,
        )
        yield (
            Cause("scale-precision", "the scale was computed in less than float32 precision"),
            steps <= 2**17,
        )
        overflows = np.isinf(np.float32(c.recipe.element.max) / amax)
        yield (
            Cause(
                "scale-cap", "a scale that overflows float32 is not capped as the recipe caps it"
            ),
            overflows,
        )
    low, high = replace(c, tolerance=2.0**-16).scale_bounds
    yield (
        Cause(
            "scale-boundary",
            "an amax next to a scale boundary gets the neighbouring scale: the arithmetic is "
            "inexact or in another order (a rounded log2, or a division for a product)",
        ),
        (low <= got) & (got <= high),
    )
    yield from _overlooked_elements(c)
    if c.recipe.format.scale.is_power_of_two:
        yield (
            Cause(
                "lowest-scales",
                f"the lowest scale bytes are wrong: byte {wanted[here]} comes as {got[here]}",
            ),
            wanted < 2,
        )
    if c.recipe.format.scale.format:
        yield Cause("lowest-scales", "subnormal and zero E4M3 scales are wrong"), wanted < 8
    yield (
        Cause("partial-block", "the scale of the partial block at the edge is wrong"),
        _per_scale(c, _partial_blocks(c)),
    )
    if np.array_equal(np.sort(c.tiling.store_scales(wanted)), np.sort(c.output.scales.flat)):
        yield (
            Cause("scale-order", "the scales are right but in the wrong order"),
            np.ones(amax.shape, bool),
        )
    if c.recipe.format.scale.is_byte and np.count_nonzero(got != wanted) > 3:  # fewer agree by luck
        offset = got.astype(int) - wanted
        yield (
            Cause("scale-offset", f"the scale byte is off by {offset[here]:+d}"),
            offset == offset[here],
        )


def _overlooked_elements(c: ByteComparison) -> Named:
    magnitudes = np.abs(c.case.seen)
    is_amax = magnitudes == c.tiling.per_element(c.expected.block_amax)
    rest = c.tiling.per_scale(c.tiling.block_max(np.where(is_amax, 0, magnitudes)))
    tensor_amax = c.expected.tensor_amax
    fits = c.actual.scales == c.recipe.scaling(rest, tensor_amax, c.case.dtype).stored
    missed = is_amax & c.tiling.per_element(fits & (c.actual.scales != c.expected.scales))
    columns = np.unique(np.nonzero(missed)[1] % c.tiling.block[1])
    if len(columns) <= c.tiling.block[1] // 2 or c.tiling.block[0] > 1:
        where = f" at column {listing([str(each) for each in columns])} of a block"
        where = where if c.recipe.format.block.rows == 1 else ""
        yield (
            Cause(
                "amax-overlooks",
                f"the amax overlooks elements{where}",
            ),
            fits,
        )


def _partial_blocks(c: ByteComparison) -> Array:
    (rows, columns), (height, width) = c.case.shape, c.tiling.block
    partial = np.ones(c.case.shape, bool)
    partial[: rows - rows % height, : columns - columns % width] = False
    return partial


def _per_scale(c: ByteComparison, mask: Array) -> Array:
    return c.tiling.per_scale(c.tiling.block_max(mask))
