"""One input to a quantizer, as a tensor and as the source text that rebuilds it."""

from __future__ import annotations

import base64
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch

from dtypegate_suites.oracle.elements import Array, round_to
from dtypegate_suites.oracle.formats import BFLOAT16, FloatFormat
from dtypegate_suites.oracle.layouts import Shape, round_up

# Ways to hold the matrix `x` in memory. The gaps hold large values, so a stray read shows.
_GAP = "torch.full_like(x, 6e4)"
_BROADCAST = "one row broadcast"
STRIDED = {
    "a transposed view": "x.t().contiguous().t()",
    "a slice of wider rows": f"torch.cat([x, {_GAP}], dim=1)[:, : x.shape[1]]",
    "rows an odd distance apart": f"torch.cat([x, {_GAP}[:, :1]], dim=1)[:, :-1]",
    "every other column": f"torch.stack([x, {_GAP}], dim=2)[:, :, 0]",
    _BROADCAST: "x[:1].clone().expand_as(x)",
}
MISALIGNED = {
    f"a storage offset of {offset}": (
        f"torch.nn.functional.pad(x.flatten(), ({offset}, 8), value=6e4)[{offset}:-8].view_as(x)"
    )
    for offset in (1, 2, 4)
}
_VIEWS = {**STRIDED, **MISALIGNED}
_MOST_LITERALS = 40

Position = tuple[int, int]


@dataclass(frozen=True)
class Case:
    """`values` are float32 and exact in `dtype`. With a seed, they are mostly `noise(seed)`."""

    values: Array
    dtype: FloatFormat
    view: str | None = None
    seed: int | None = None

    @property
    def shape(self) -> Shape:
        return self.values.shape[0], self.values.shape[1]

    @property
    def seen(self) -> Array:
        """The values as the subject gets them."""
        return self.values[:1].repeat(self.shape[0], 0) if self.view == _BROADCAST else self.values

    @property
    def is_short(self) -> bool:
        """Whether the source spells the values out rather than packing them."""
        return self._literal_source() is not None

    def __str__(self) -> str:
        text = f"a {self.shape[0]}x{self.shape[1]} {self.dtype.name} tensor"
        return f"{text} ({self.view})" if self.view else text

    @property
    def label(self) -> str:
        """For the detail of a cause."""
        return f"{self.shape[0]}x{self.shape[1]}-{self.dtype.name}"

    def with_values(self, values: Array) -> Case:
        return replace(self, values=values, seed=None)

    def repeated_to(self, unit: Shape) -> Case:
        """Grow to a multiple of `unit` by repetition, which brings in no new kind of block."""
        extra = [
            (0, round_up(size, step) - size) for size, step in zip(self.shape, unit, strict=True)
        ]
        if extra == [(0, 0), (0, 0)]:
            return self
        return self.with_values(np.pad(self.values, extra, mode="wrap"))

    def tensor(self, device: str) -> torch.Tensor:
        bits = torch.tensor(self._bits())
        x = bits.view(getattr(torch, self.dtype.name)).to(device)
        return eval(_VIEWS[self.view], {"torch": torch, "x": x}) if self.view else x

    def source(self, device: str) -> list[str]:
        """Statements that leave the same tensor in `x`."""
        lines = self._literal_source() or self._packed_source()
        if device != "cpu":
            lines.append(f"x = x.to({device!r})")
        if self.view:
            lines.append(f"x = {_VIEWS[self.view]}  # {self.view}")
        return lines

    def _bits(self) -> Array:
        """Bit patterns, since a cast would not keep a NaN's sign and payload."""
        if self.dtype is BFLOAT16:
            return (self.values.view(np.int32) >> 16).astype(np.int16)
        return self.values.astype(self.dtype.name).view(f"int{self.dtype.bits}")

    def _literal_source(self) -> list[str] | None:
        dtype = f"torch.{self.dtype.name}"
        if self.seed is None:
            base, lines = np.float32(0), [f"x = torch.zeros({self.shape}, dtype={dtype})"]
        else:
            base = noise(self.shape, self.dtype, self.seed).values  # type: ignore[assignment]
            draw = f"numpy.random.RandomState({self.seed}).standard_t(2, {self.shape})"
            lines = ["import numpy", f"x = torch.tensor({draw}).float().to({dtype})"]
        edited = self.values.view(np.int32) != base.view(np.int32)
        if np.count_nonzero(edited) > _MOST_LITERALS:
            return None
        for row, column in np.argwhere(edited):
            value = self.values[row, column]
            if np.isnan(value):
                bits = int(self._bits()[row, column])
                lines.append(
                    f"x.view(torch.int{self.dtype.bits})[{row}, {column}] = {bits:#x}  # NaN"
                )
            else:
                lines.append(f"x[{row}, {column}] = {literal(value)}")
        return lines

    def _packed_source(self) -> list[str]:
        packed = base64.b64encode(zlib.compress(self._bits().tobytes(), 1)).decode()
        return [
            "import base64, zlib",
            f'data = bytearray(zlib.decompress(base64.b64decode("{packed}")))',
            f"x = torch.frombuffer(data, dtype=torch.{self.dtype.name}).view{self.shape}.clone()",
        ]


@lru_cache(maxsize=8)
def _draw(shape: Shape, seed: int) -> Array:
    # RandomState's stream is frozen across NumPy releases.
    return np.random.RandomState(seed).standard_t(2, shape).astype(np.float32)


def noise(shape: Shape, dtype: FloatFormat, seed: int = 0) -> Case:
    """Everyday data. Its tails are heavy, so that neighbouring blocks differ in scale."""
    return Case(round_to(_draw(shape, seed), dtype), dtype, seed=seed)


def exact_case(matrix: Array, dtype: FloatFormat) -> Case:
    exact = round_to(matrix, dtype)
    # Assignment, unlike arithmetic, keeps a NaN's sign and payload.
    special = ~np.isfinite(matrix)
    exact[special] = matrix[special]
    return Case(exact, dtype)


def literal(value: float | np.floating) -> str:
    """Python source for exactly this number."""
    number = float(value)
    if not np.isfinite(number):
        return f'float("{number}")'
    mantissa, exponent = np.frexp(number)
    if abs(mantissa) == 0.5 and abs(exponent) > 12:
        return f"{4 * mantissa}**{exponent - 1}"  # -2.0**n is -(2.0**n)
    return repr(number)
