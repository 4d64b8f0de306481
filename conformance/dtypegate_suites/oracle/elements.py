"""Rounding to a format, by looking for the nearest of its values."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dtypegate_suites.oracle.formats import FloatFormat

Array = NDArray[Any]


def encode(values: Array, element: FloatFormat) -> Array:
    """The code of the nearest value, one a byte.

    Ties go to the even code. Values past the largest, infinity included, saturate. The sign is
    kept, on zeros too. NaN takes the highest code, which is NaN where the format has one.
    """
    magnitude = np.abs(values)
    halfway = midpoints(element)
    codes = np.searchsorted(halfway, magnitude).astype(np.uint8)
    is_tie = magnitude == halfway.take(codes, mode="clip")
    codes += is_tie & (codes % 2 == 1)
    codes += np.signbit(values) * np.uint8(element.sign_bit)
    return np.where(np.isnan(values), np.uint8(element.sign_bit - 1), codes)


def decode(codes: Array, element: FloatFormat) -> Array:
    """The float32 value of each code. Bits above the format's width are ignored."""
    return np.asarray(_values(element).take(codes, mode="wrap"))


@cache
def midpoints(element: FloatFormat) -> Array:
    """Entry i lies halfway between the values of codes i and i + 1."""
    magnitudes = np.array(element.magnitudes, np.float32)
    return np.asarray((magnitudes[:-1] + magnitudes[1:]) / 2)


def floor_log2(values: ArrayLike) -> Array:
    """Exact, unlike `floor(log2(x))`, which rounds twice."""
    return np.asarray(np.frexp(values)[1] - 1)


def spacing(values: ArrayLike, dtype: FloatFormat) -> Array:
    """The distance between the numbers of `dtype` around each value."""
    exponent = floor_log2(np.maximum(np.abs(np.asarray(values, np.float64)), 2.0**dtype.emin))
    return np.asarray(np.ldexp(1.0, exponent - dtype.mantissa_bits))


def round_to(values: ArrayLike, dtype: FloatFormat) -> Array:
    """The nearest finite numbers of an input format, as float32."""
    exact = np.clip(np.asarray(values, np.float64), -dtype.max, dtype.max)
    step = spacing(exact, dtype)
    return np.asarray(np.rint(exact / step) * step, np.float32)


@cache
def _values(element: FloatFormat) -> Array:
    positive = [*element.magnitudes, *[np.inf] * element.has_infinity]
    positive += [np.nan] * (element.sign_bit - len(positive))
    return np.array(positive + [-value for value in positive], np.float32)
