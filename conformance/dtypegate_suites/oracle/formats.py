"""Number formats as data: floats, integers and tables."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING


@dataclass(frozen=True)
class ElementFormat:
    """What one code means."""

    name: str
    if TYPE_CHECKING:

        @property
        def values(self) -> tuple[float, ...]:
            """The value of each code."""

    @property
    def bits(self) -> int:
        return (len(self.values) - 1).bit_length()

    @cached_property
    def max(self) -> float:
        return max(filter(math.isfinite, self.values))

    @cached_property
    def magnitudes(self) -> tuple[float, ...]:
        """The values from 0 up to the largest finite one."""
        return tuple(sorted({abs(value) for value in self.values if 0 <= value <= self.max}))

    @property
    def smallest(self) -> float:
        return self.magnitudes[1]

    @property
    def emax(self) -> int:
        """The exponent of the largest number."""
        return math.frexp(self.max)[1] - 1

    @property
    def precision(self) -> int:
        """The bits after the leading one, among the largest numbers."""
        return self.emax - math.floor(math.log2(self.max - self.magnitudes[-2]))

    @property
    def nan_code(self) -> int | None:
        return None


@dataclass(frozen=True)
class TableFormat(ElementFormat):
    table: tuple[float, ...]

    @property
    def values(self) -> tuple[float, ...]:
        return self.table


@dataclass(frozen=True)
class IntFormat(ElementFormat):
    """Two's complement or, with a `bias`, an unsigned code minus that bias."""

    width: int
    bias: int | None = None

    @cached_property
    def values(self) -> tuple[float, ...]:
        count = 2**self.width
        if self.bias is None:
            return (*range(count // 2), *range(-count // 2, 0))
        return tuple(range(-self.bias, count - self.bias))


@dataclass(frozen=True)
class FloatFormat(ElementFormat):
    """A sign bit, a biased exponent and a mantissa, with subnormals."""

    exponent_bits: int
    mantissa_bits: int
    largest: float
    has_infinity: bool = False
    #: FNUZ: the bias is one more, and the code of -0 is the only NaN.
    is_fnuz: bool = False

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @cached_property
    def max(self) -> float:
        return self.largest

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def emin(self) -> int:
        """The exponent of the smallest normal number."""
        return (1 if self.is_fnuz else 2) - (1 << (self.exponent_bits - 1))

    @property
    def smallest(self) -> float:
        return math.ldexp(1, self.emin - self.mantissa_bits)

    @cached_property
    def magnitudes(self) -> tuple[float, ...]:
        values = [0.0]
        while values[-1] < self.max:
            exponent = math.frexp(max(values[-1], 2.0**self.emin))[1] - 1
            values.append(values[-1] + 2.0 ** (exponent - self.mantissa_bits))
        return tuple(values)

    @cached_property
    def values(self) -> tuple[float, ...]:
        positive = [*self.magnitudes, math.inf] if self.has_infinity else list(self.magnitudes)
        positive += [math.nan] * (self.sign_bit - len(positive))
        negative = [-value for value in positive]
        return (*positive, math.nan if self.is_fnuz else -0.0, *negative[1:])

    @property
    def nan_code(self) -> int | None:
        if self.is_fnuz:
            return self.sign_bit
        return self.sign_bit - 1 if len(self.magnitudes) < self.sign_bit else None


E4M3 = FloatFormat("e4m3", 4, 3, 448.0)
E5M2 = FloatFormat("e5m2", 5, 2, 57344.0, has_infinity=True)
E2M3 = FloatFormat("e2m3", 2, 3, 7.5)
E3M2 = FloatFormat("e3m2", 3, 2, 28.0)
E2M1 = FloatFormat("e2m1", 2, 1, 6.0)
E4M3FNUZ = FloatFormat("e4m3fnuz", 4, 3, 240.0, is_fnuz=True)
E5M2FNUZ = FloatFormat("e5m2fnuz", 5, 2, 57344.0, is_fnuz=True)
# fmt: off
NF4 = TableFormat("nf4", (
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
    -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
    0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
))
# fmt: on
# `uint4b8` holds a symmetric code plus 8; `uint4` goes with zero points.
_INTEGERS = [
    IntFormat(name, bits, bias)
    for bits in (8, 6, 5, 4, 3, 2)
    for name, bias in (
        (f"int{bits}", None),
        (f"uint{bits}b{2 ** (bits - 1)}", 2 ** (bits - 1)),
        (f"uint{bits}", 0),
    )
]
ELEMENTS: dict[str, ElementFormat] = {
    element.name: element
    for element in (E4M3, E5M2, E4M3FNUZ, E5M2FNUZ, E2M3, E3M2, E2M1, NF4, *_INTEGERS)
}

# The input formats carry the names of their torch dtypes.
BFLOAT16 = FloatFormat("bfloat16", 8, 7, (2 - 2.0**-7) * 2.0**127, has_infinity=True)
FLOAT32 = FloatFormat("float32", 8, 23, (2 - 2.0**-23) * 2.0**127, has_infinity=True)
FLOAT16 = FloatFormat("float16", 5, 10, 65504.0, has_infinity=True)
INPUTS = {dtype.name: dtype for dtype in (BFLOAT16, FLOAT32, FLOAT16)}
