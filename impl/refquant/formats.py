"""Element formats, as data that every backend reads."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from refquant.dtype import DType

FLOAT32_MAX = torch.finfo(torch.float32).max
INPUT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)

E8M0_NAN = 255
FP8_NAN = 0x7F  # In E4M3 and E5M2 alike.
# The largest E4M3 block scale times the largest E2M1 element.
NVFP4_RANGE = 448.0 * 6.0


@dataclass(frozen=True)
class ElementFormat:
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
        return self.decode(self.max_code)

    @property
    def emax(self) -> int:
        """The exponent of the largest value."""
        return (self.max_code >> self.mantissa_bits) - self.bias

    def decode(self, code: int) -> float:
        sign = -1.0 if code & self.sign_bit else 1.0
        magnitude = code & (self.sign_bit - 1)
        if magnitude > self.max_code:
            return sign * float("inf") if magnitude == self.infinity_code else float("nan")
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if exponent:
            mantissa += 1 << self.mantissa_bits
        return sign * mantissa * 2.0 ** (max(exponent, 1) - self.bias - self.mantissa_bits)


FORMATS = {
    DType.kFloat8E4M3: ElementFormat(4, 3, max_code=0x7E),
    DType.kFloat8E5M2: ElementFormat(5, 2, max_code=0x7B, infinity_code=0x7C),
    DType.kFloat6E2M3: ElementFormat(2, 3, max_code=0x1F),
    DType.kFloat6E3M2: ElementFormat(3, 2, max_code=0x1F),
    DType.kFloat4E2M1: ElementFormat(2, 1, max_code=0x7),
}
FP8 = (DType.kFloat8E4M3, DType.kFloat8E5M2)
