"""Mistakes that quantizers make, each as a change to the oracle that predicts the whole output.

Differences that a recipe option can express are left to `identify`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, cast_to, encode, levels
from dtypegate_suites.oracle.formats import BFLOAT16, FLOAT16, FloatFormat, IntFormat
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import varied
from dtypegate_suites.oracle.reference import Quantized, quantize
from dtypegate_suites.oracle.storage import E8M0_SCALE, Packing
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison
from dtypegate_suites.quantizers.causes import Cause

# The numbers of leading columns that an incomplete amax reduction might cover.
_REACHES = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)

_NEAREST = "Each scaled value is rounded once, to the nearest code."
_WIDEN = "Convert the input to float32, and compute in float32 until the cast."
_INPUTS_FLUSHED = Cause(
    "inputs-flushed",
    "subnormal inputs are flushed to zero",
    "Subnormal inputs keep their values.",
    "Turn flush-to-zero off.",
)
_INPUT_ROUNDED = Cause("input-rounded", "", "The input is taken at its full precision.", _WIDEN)
_WHOLE_BLOCK = "The largest magnitude sets the scale wherever it lies, and whatever its sign."
_SIGNED_AMAX = Cause(
    "signed-amax", "the amax ignores negative values", _WHOLE_BLOCK, "Reduce `abs(x)`, not `x`."
)
_OVERLOOKS = Cause("amax-overlooks", "", _WHOLE_BLOCK, "Reduce over every element of the block.")
_TRUNCATED = Cause(
    "truncated",
    "values are truncated toward zero, not rounded to nearest",
    _NEAREST,
    "Round to nearest before the conversion.",
)
_ROUNDED_TWICE = Cause("rounded-twice", "", _NEAREST, _WIDEN)
_CODES_FLUSHED = Cause(
    "codes-flushed",
    "subnormal codes are flushed to zero",
    _NEAREST,
    "In the cast, handle an exponent field of 0 separately.",
)
_NOT_SATURATED = Cause(
    "not-saturated",
    "values past the largest code do not saturate",
    "A scaled value past the format's largest gets the largest code.",
    "Clamp before the cast.",
)
_ROUNDED_LATE = Cause(
    "scale-rounded-late",
    "the codes are computed before the scale is rounded to a power of two",
    "The codes are computed with the scale that is returned.",
    "Round the scale first, and then scale the values.",
)
_BYTE_ZERO = Cause(
    "scale-byte-zero",
    "blocks whose scale byte is 0 (2^-127) are wrong",
    "The scale byte 0 stands for 2^-127, which is a subnormal of float32.",
    "Multiply by 2^(127 - byte), which is always exact.",
)
_FP6_BITS = Cause(
    "fp6-bits",
    "FP6 codes sit in the high six bits, not the low six",
    "An FP6 code is the low six bits of its byte.",
    "Shift the codes down by two bits.",
)
_TRANSPOSED = Cause(
    "codes-transposed",
    "the codes are column-major (transposed)",
    "Codes are row-major.",
    "Store the codes row by row.",
)


class Mistake(NamedTuple):
    cause: Cause
    predict: Callable[[ByteComparison], Quantized]


def mistakes(recipe: Recipe) -> Iterator[Mistake]:
    """The mistakes that a quantizer of this recipe can make."""
    yield Mistake(_INPUTS_FLUSHED, _flushing_inputs)
    for dtype in (BFLOAT16, FLOAT16):
        first = _INPUT_ROUNDED.saying(f"the input is rounded to {dtype.name} first")
        yield Mistake(first, partial(_rounding_inputs, dtype))
    yield from _amax_mistakes(recipe)
    if not recipe.format.has_zero_points:
        for cause, codes in _code_mistakes(recipe):
            yield Mistake(cause, partial(_with_codes, codes))


def _amax_mistakes(recipe: Recipe) -> Iterator[Mistake]:
    """Mistakes that leave elements out of the amax. Each has a mask of the elements it counts."""
    counted: dict[Cause, Callable[[Array, Array, int], Array]] = {
        _SIGNED_AMAX: lambda values, column, width: values > 0,
    }
    overlooked: dict[str, Callable[[Array, Array, int], Array]] = {
        "the last column": lambda values, column, width: column < width - 1,
        "the first column": lambda values, column, width: column > 0,
        "the odd columns": lambda values, column, width: column % 2 == 0,
    }
    for reach in _REACHES:
        if reach < (recipe.format.block.columns or np.inf):
            overlooked[f"all but the first {reach} columns"] = partial(_within_reach, reach)
    for part, mask in overlooked.items():
        counted[_OVERLOOKS.saying(f"the amax overlooks {part} of a block")] = mask
    for cause, mask in counted.items():
        for in_tensor_amax in (True, False) if recipe.format.two_level else (True,):
            yield Mistake(cause, partial(_counting, mask, in_tensor_amax))


def _within_reach(reach: int, values: Array, column: Array, width: int) -> Array:
    return column < reach


def _counting(
    counted: Callable[[Array, Array, int], Array], in_tensor_amax: bool, c: ByteComparison
) -> Quantized:
    values, width = c.case.seen, c.tiling.block[1]
    column = np.arange(c.tiling.tiled_shape[1]) % width
    mask = counted(values, column.reshape(-1, values.shape[1]), width)
    if mask.all():
        return c.expected
    top = None if in_tensor_amax else c.expected.tensor_amax
    return quantize(values, c.as_stored, c.case.dtype, measured=mask, tensor_amax=top)


def _flushing_inputs(c: ByteComparison) -> Quantized:
    values = c.case.seen
    flushed = np.where(np.abs(values) < 2.0**c.case.dtype.emin, values * 0, values)
    return quantize(flushed, c.as_stored, c.case.dtype)


def _rounding_inputs(dtype: FloatFormat, c: ByteComparison) -> Quantized:
    if dtype is c.case.dtype:
        return c.expected
    return quantize(cast_to(c.case.seen, dtype), c.as_stored, c.case.dtype)


def _with_codes(codes: Callable[[ByteComparison], Array], c: ByteComparison) -> Quantized:
    return replace(c.expected, codes=codes(c))


def _code_mistakes(recipe: Recipe) -> Iterator[tuple[Cause, Callable[[ByteComparison], Array]]]:
    element = recipe.element
    yield _TRUNCATED, _truncating
    for dtype in (BFLOAT16, FLOAT16):
        text = f"values are rounded twice: to {dtype.name} after scaling, then to the code"
        yield _ROUNDED_TWICE.saying(text), partial(_rounding_twice, dtype)
    if isinstance(element, FloatFormat):
        yield _CODES_FLUSHED, partial(_flushing_codes, element)
    if element.nan_code is not None or isinstance(element, IntFormat):
        yield _NOT_SATURATED, _overflowing
    if (unrounded := varied(recipe, pow2_scales="false")) and unrounded != recipe:
        yield _ROUNDED_LATE, lambda c: quantize(c.case.seen, unrounded, c.case.dtype).codes
    if recipe.format.scale is E8M0_SCALE:
        for fate, factor in (
            ("halved, as if the scale were 2^-126", 2.0**126),
            ("as zero, as if the scale were 1", 1.0),
        ):
            cause = _BYTE_ZERO.saying(f"{_BYTE_ZERO.text}: they come back {fate}")
            yield cause, partial(_under_byte_zero, factor)
    if element.bits == 6:
        yield _FP6_BITS, lambda c: c.expected.codes * np.uint8(4)
    if recipe.format.packing is not Packing.VALUES:
        yield _TRANSPOSED, _transposing


def _truncating(c: ByteComparison) -> Array:
    scaled, grid = c.expected.scaled, levels(c.recipe.element).values
    inward = np.where(
        scaled < 0, np.searchsorted(grid, scaled), np.searchsorted(grid, scaled, "right") - 1
    )
    truncated = np.copysign(grid.take(inward, mode="clip"), scaled)
    return np.where(np.abs(truncated) == np.abs(c.wanted), c.expected.codes, c.codes_for(truncated))


def _rounding_twice(dtype: FloatFormat, c: ByteComparison) -> Array:
    return c.codes_for(cast_to(c.expected.scaled, dtype))


def _flushing_codes(element: FloatFormat, c: ByteComparison) -> Array:
    is_subnormal = (c.wanted != 0) & (np.abs(c.wanted) < 2.0**element.emin)
    return np.where(is_subnormal, encode(c.wanted * 0, element), c.expected.codes)


def _overflowing(c: ByteComparison) -> Array:
    """A float becomes the code after the largest, and an integer wraps round."""
    element, scaled = c.recipe.element, np.nan_to_num(c.expected.scaled, posinf=1e9, neginf=-1e9)
    if isinstance(element, IntFormat):
        least = min(element.values)
        return encode((np.rint(scaled) - least) % 2**element.bits + least, element)
    halfway = element.max + (element.max - element.magnitudes[-2]) / 2
    is_odd = len(element.magnitudes) % 2 == 0
    overflows = (np.abs(scaled) > halfway) | (is_odd & (np.abs(scaled) == halfway))
    beyond = element.nan_code if np.nanmax(element.values) == element.max else c.expected.codes + 1
    return np.where(overflows, np.asarray(beyond, np.uint8), c.expected.codes)


def _under_byte_zero(factor: float, c: ByteComparison) -> Array:
    lowest = c.tiling.per_element(c.expected.scales == 0)
    return np.where(lowest, c.codes_for(c.case.seen * np.float32(factor)), c.expected.codes)


def _transposing(c: ByteComparison) -> Array:
    stored = c.tiling.store_codes(c.expected.codes).reshape(c.tiling.code_shape)
    return c.tiling.load_codes(stored.T.ravel())
