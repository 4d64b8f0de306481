"""Element formats, as data that every backend reads."""

from __future__ import annotations

from typing import NamedTuple

import torch

from refquant.dtype import DType

FLOAT32_MAX = torch.finfo(torch.float32).max
INPUT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)

E8M0_NAN = 255
FP8_NAN = 0x7F  # In E4M3 and E5M2 alike.
# The largest E4M3 block scale times the largest E2M1 element.
NVFP4_RANGE = 448.0 * 6.0


class ElementFormat(NamedTuple):
    """A small float: a sign bit, then the exponent, then the mantissa."""

    exponent_bits: int
    mantissa_bits: int
    max_code: int  # Magnitudes above this code are NaN, or infinity.
    infinity_code: int | None = None

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def sign_bit(self) -> int:
        return 1 << (self.exponent_bits + self.mantissa_bits)

    @property
    def max(self) -> float:
        steps = 1 << self.mantissa_bits
        return (1 + self.max_code % steps / steps) * 2.0**self.emax

    @property
    def emax(self) -> int:
        """The exponent of the largest value."""
        return (self.max_code >> self.mantissa_bits) - self.bias


class IntegerFormat(NamedTuple):
    """A signed integer in two's complement."""

    bits: int

    @property
    def max(self) -> float:
        return 2.0 ** (self.bits - 1) - 1

    @property
    def min(self) -> float:
        return -self.max - 1


E4M3, E5M2, E8M0 = DType.kFloat8E4M3, DType.kFloat8E5M2, DType.kFloat8E8M0
E2M3, E3M2, E2M1 = DType.kFloat6E2M3, DType.kFloat6E3M2, DType.kFloat4E2M1
INT8, INT4 = DType.kInt8, DType.kInt4
FLOAT32, FP8 = DType.kFloat32, (E4M3, E5M2)

FORMATS = {
    E4M3: ElementFormat(4, 3, max_code=0x7E),
    E5M2: ElementFormat(5, 2, max_code=0x7B, infinity_code=0x7C),
    E2M3: ElementFormat(2, 3, max_code=0x1F),
    E3M2: ElementFormat(3, 2, max_code=0x1F),
    E2M1: ElementFormat(2, 1, max_code=0x7),
}
INTEGERS = {INT8: IntegerFormat(8), INT4: IntegerFormat(4)}
