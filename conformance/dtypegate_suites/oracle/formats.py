"""Floating-point formats as data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class FloatFormat:
    """A sign bit, a biased exponent and a mantissa, with subnormals."""

    name: str
    exponent_bits: int
    mantissa_bits: int
    max: float
    has_infinity: bool = False

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def emin(self) -> int:
        """The exponent of the smallest normal number."""
        return 2 - (1 << (self.exponent_bits - 1))

    @property
    def emax(self) -> int:
        """The exponent of the largest number."""
        return math.frexp(self.max)[1] - 1

    @property
    def smallest(self) -> float:
        return math.ldexp(1, self.emin - self.mantissa_bits)

    @cached_property
    def magnitudes(self) -> tuple[float, ...]:
        """The finite magnitudes in rising order, which is the order of their codes."""
        values = [0.0]
        while values[-1] < self.max:
            exponent = math.frexp(max(values[-1], 2.0**self.emin))[1] - 1
            values.append(values[-1] + 2.0 ** (exponent - self.mantissa_bits))
        return tuple(values)


E4M3 = FloatFormat("e4m3", 4, 3, 448.0)
E5M2 = FloatFormat("e5m2", 5, 2, 57344.0, has_infinity=True)
E2M3 = FloatFormat("e2m3", 2, 3, 7.5)
E3M2 = FloatFormat("e3m2", 3, 2, 28.0)
E2M1 = FloatFormat("e2m1", 2, 1, 6.0)
ELEMENTS = {element.name: element for element in (E4M3, E5M2, E2M3, E3M2, E2M1)}

# The input formats carry the names of their torch dtypes.
BFLOAT16 = FloatFormat("bfloat16", 8, 7, (2 - 2.0**-7) * 2.0**127, has_infinity=True)
FLOAT32 = FloatFormat("float32", 8, 23, (2 - 2.0**-23) * 2.0**127, has_infinity=True)
FLOAT16 = FloatFormat("float16", 5, 10, 65504.0, has_infinity=True)
INPUTS = {dtype.name: dtype for dtype in (BFLOAT16, FLOAT32, FLOAT16)}

# An E8M0 byte b means 2 ** (b - E8M0_BIAS).
E8M0_BIAS = 127
E8M0_NAN = 255
