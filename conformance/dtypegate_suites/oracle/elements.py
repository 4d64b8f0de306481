"""Rounding to a format, by looking for the nearest of its values."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dtypegate_suites.oracle.formats import ElementFormat, FloatFormat

Array = NDArray[Any]


def encode(values: Array, element: ElementFormat) -> Array:
    """The code of the nearest value, one a byte.

    Ties go to the even code. Values past the largest, infinity included, saturate. The sign is
    kept, on zeros too. NaN takes the NaN code or, where the format has none, the largest value.
    """
    down, up = neighbours(values, element)
    codes = np.where(down % 2 == 0, down, up)
    return with_zeros_and_nan(codes, values, element)


def neighbours(values: Array, element: ElementFormat) -> tuple[Array, Array]:
    """The codes below and above a tie. Other values get their nearest code twice."""
    codes, halfway = levels(element).codes, levels(element).midpoints
    place = np.searchsorted(halfway, values)
    is_tie = values == halfway.take(place, mode="clip")
    return codes[place], codes[place + is_tie]


def with_zeros_and_nan(
    codes: Array, values: Array, element: ElementFormat, negative: Array | None = None
) -> Array:
    """Give a negative value that became 0 the code of -0, and NaN its own, where there is one."""
    if (minus_zero := levels(element).minus_zero) is not None:
        negative = np.signbit(values) if negative is None else negative
        codes = np.where((codes == 0) & negative, np.uint8(minus_zero), codes)
    if element.nan_code is not None:
        codes = np.where(np.isnan(values), np.uint8(element.nan_code), codes)
    return codes


def decode(codes: Array, element: ElementFormat) -> Array:
    """The float32 value of each code. Bits above the format's width are ignored."""
    return np.asarray(np.array(element.values, np.float32).take(codes, mode="wrap"))


class Levels(NamedTuple):
    """A format's finite values in rising order, with one zero."""

    values: Array
    codes: Array
    midpoints: Array
    minus_zero: int | None


@cache
def levels(element: ElementFormat) -> Levels:
    table = np.array(element.values, np.float32)
    is_minus_zero = (table == 0) & np.signbit(table)
    codes = np.flatnonzero(np.isfinite(table) & ~is_minus_zero)
    codes = codes[np.argsort(table[codes])].astype(np.uint8)
    values = table[codes]
    minus_zero = int(np.argmax(is_minus_zero)) if is_minus_zero.any() else None
    return Levels(values, codes, (values[:-1] + values[1:]) / 2, minus_zero)


def midpoints(element: ElementFormat) -> Array:
    """The positive values that lie halfway between two codes."""
    halfway = levels(element).midpoints
    return np.asarray(halfway[halfway > 0])


def floor_log2(values: ArrayLike) -> Array:
    """Exact, unlike `floor(log2(x))`, which rounds twice."""
    return np.asarray(np.frexp(values)[1] - 1)


def ceil_log2(values: ArrayLike) -> Array:
    mantissa, exponent = np.frexp(values)
    return np.asarray(exponent - (mantissa <= 0.5))


def rounded_log2(values: ArrayLike) -> Array:
    """`log2` rounded to float32, so a whole number also for values next to a power of two."""
    return np.asarray(np.log2(np.asarray(values, np.float64)), np.float32)


def spacing(values: ArrayLike, dtype: FloatFormat) -> Array:
    """The distance between the numbers of `dtype` around each value."""
    exponent = floor_log2(np.maximum(np.abs(np.asarray(values, np.float64)), 2.0**dtype.emin))
    return np.asarray(np.ldexp(1.0, exponent - dtype.mantissa_bits))


def round_to(values: ArrayLike, dtype: FloatFormat) -> Array:
    """The nearest finite numbers of an input format, as float32."""
    exact = np.clip(np.asarray(values, np.float64), -dtype.max, dtype.max)
    step = spacing(exact, dtype)
    return np.asarray(np.rint(exact / step) * step, np.float32)


def cast_to(values: ArrayLike, dtype: FloatFormat) -> Array:
    """Like `round_to` for float32 values, but overflows to infinity as a cast does."""
    exact = np.asarray(values, np.float32)
    if dtype.bits == 32:
        return exact
    with np.errstate(all="ignore"):
        step = spacing(exact, dtype)
        rounded = np.rint(exact / step) * step
        return np.where(np.abs(rounded) > dtype.max, rounded * np.inf, rounded).astype(np.float32)
