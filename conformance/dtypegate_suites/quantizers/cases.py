"""One input to a quantizer, as an array and as the source text that rebuilds it."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, round_to
from dtypegate_suites.oracle.formats import BFLOAT16, FloatFormat
from dtypegate_suites.oracle.layouts import Shape, round_up
from dtypegate_suites.quantizers import draws
from dtypegate_suites.quantizers.arrays import BROADCAST, KINDS, RANKS, Mode
from dtypegate_suites.quantizers.lazy import torch

_MOST_LITERALS = 40

Position = tuple[int, int]


class Draw(NamedTuple):
    """A matrix from `draws`, times a factor."""

    function: Callable[[int, Shape], Array]
    seed: int
    factor: float = 1.0

    def values(self, shape: Shape, dtype: FloatFormat) -> Array:
        """Shared between callers, who must not write to it."""
        return _rounded(self, shape, dtype)

    def source(self, shape: Shape) -> str:
        call = f"{self.function.__name__}({self.seed}, {shape})"
        return call if self.factor == 1 else f"{call} * {literal(np.float32(self.factor))}"


@lru_cache(maxsize=4)
def _drawn(function: Callable[[int, Shape], Array], seed: int, shape: Shape) -> Array:
    return function(seed, shape)


@lru_cache(maxsize=4)
def _rounded(draw: Draw, shape: Shape, dtype: FloatFormat) -> Array:
    """As `round_to`, which is too slow for millions of elements."""
    values = _drawn(draw.function, draw.seed, shape) * np.float32(draw.factor)
    values = values.clip(-dtype.max, dtype.max)
    if dtype is not BFLOAT16:
        return values.astype(dtype.name).astype(np.float32)
    bits = values.view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@dataclass(frozen=True, eq=False)
class Case:
    """One input.

    `values` are float32, exact in `dtype`, and mostly those of `draw` if it is set.
    """

    values: Array
    dtype: FloatFormat
    view: str | None = None
    draw: Draw | None = None
    mode: Mode | None = None

    @property
    def shape(self) -> Shape:
        return self.values.shape[0], self.values.shape[1]

    @property
    def seen(self) -> Array:
        """The values as the subject gets them."""
        return self.values[:1].repeat(self.shape[0], 0) if self.view == BROADCAST else self.values

    @property
    def is_short(self) -> bool:
        """Whether the source spells the values out rather than packing them."""
        return self._edits() is not None

    def __str__(self) -> str:
        text = f"a {self.shape[0]}x{self.shape[1]} {self.dtype.name} tensor"
        text += f" ({self.view})" if self.view else ""
        return f"{text} {self.mode.text}" if self.mode else text

    @property
    def label(self) -> str:
        """For the detail of a cause."""
        return f"{self.shape[0]}x{self.shape[1]}-{self.dtype.name}"

    def with_values(self, values: Array) -> Case:
        return replace(self, values=values, draw=None)

    def edited(self, at: Any, value: float | list[float]) -> Case:
        values = self.values.copy()
        values[at] = value
        return replace(self, values=values)

    def repeated_to(self, unit: Shape) -> Case:
        """Grow to a multiple of `unit` by repetition, which brings in no new kind of block."""
        extra = [
            (0, round_up(size, step) - size) for size, step in zip(self.shape, unit, strict=True)
        ]
        if extra == [(0, 0), (0, 0)]:
            return self
        return self.with_values(np.pad(self.values, extra, mode="wrap"))

    def tensor(self, device: str, kind: str = "torch") -> Any:
        if kind == "torch":
            x = (
                torch.from_numpy(self._bits())
                .clone()
                .view(getattr(torch, self.dtype.name))
                .to(device)
            )
            return self.viewed(x)
        return _run(self.values.copy(), [self._conversion(kind), *self.view_source(kind)], kind)

    def viewed(self, x: Any) -> Any:
        """A torch matrix, with this case's view applied."""
        return _run(x, self.view_source("torch"), "torch")

    def source(self, device: str, kind: str = "torch") -> list[str]:
        """Statements that leave the same array in `x`."""
        edits = self._edits()
        if kind != "torch":
            start = (
                self.draw.source(self.shape) if self.draw else f'numpy.zeros({self.shape}, "f4")'
            )
            lines = (
                [f"x = {start}", *self._assignments(edits)] if edits is not None else self._packed()
            )
            return ["import numpy", *lines, self._conversion(kind), *self.view_source(kind)]
        if edits is None:
            lines = self._packed(self.dtype.name)
        elif self.draw:
            lines = [
                f"x = torch.tensor({self.draw.source(self.shape)}).to(torch.{self.dtype.name})"
            ]
        else:
            lines = [f"x = torch.zeros({self.shape}, dtype=torch.{self.dtype.name})"]
        lines += self._assignments(edits or [], keeps_nan_bits=True)
        if device != "cpu":
            lines.append(f"x = x.to({device!r})")
        return lines + self.view_source(kind)

    def _conversion(self, kind: str) -> str:
        line, extra = KINDS[kind].convert.format(dtype=self.dtype.name), KINDS[kind].bfloat16_from
        return f"import {extra}\nx = {line}" if extra and self.dtype is BFLOAT16 else f"x = {line}"

    def view_source(self, kind: str) -> list[str]:
        views = {**KINDS[kind].views, **RANKS}
        return [f"x = {views[self.view]}  # {self.view}"] if self.view else []

    def _bits(self) -> Array:
        """Bit patterns, since a cast would not keep a NaN's sign and payload."""
        if self.dtype is BFLOAT16:
            return (self.values.view(np.int32) >> 16).astype(np.int16)
        return self.values.astype(self.dtype.name).view(f"int{self.dtype.bits}")

    def _edits(self) -> list[Position] | None:
        """Where the values depart from the draw, or from zeros; None if in too many places."""
        base = self.draw.values(self.shape, self.dtype) if self.draw else np.zeros(1, np.float32)
        edited = self.values.view(np.int32) != base.view(np.int32)
        if np.count_nonzero(edited) > _MOST_LITERALS:
            return None
        return [(int(row), int(column)) for row, column in np.argwhere(edited)]

    def _assignments(self, edits: list[Position], *, keeps_nan_bits: bool = False) -> list[str]:
        lines = []
        for row, column in edits:
            target, value = "x", literal(self.values[row, column])
            if keeps_nan_bits and np.isnan(self.values[row, column]):
                target = f"x.view(torch.int{self.dtype.bits})"
                value = f"{self._bits()[row, column]:#x}  # NaN"
            lines.append(f"{target}[{row}, {column}] = {value}")
        return lines

    def _packed(self, torch_dtype: str = "") -> list[str]:
        packed = _compressed((self._bits() if torch_dtype else self.values).tobytes())
        array = f'numpy.frombuffer(data, "f4").reshape{self.shape}'
        if torch_dtype:
            array = f"torch.frombuffer(data, dtype=torch.{torch_dtype}).view{self.shape}.clone()"
        return [
            "import base64, zlib",
            f'data = bytearray(zlib.decompress(base64.b64decode("{packed}")))',
            f"x = {array}",
        ]


@lru_cache(maxsize=1)  # each call of a subject gets a repro, and most inputs are used twice
def _compressed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def _run(x: Any, lines: list[str], kind: str) -> Any:
    names = {"x": x}
    if lines:
        exec("\n".join([f"import {KINDS[kind].imports}", *lines]), names)
    return names["x"]


def drawn(draw: Draw, shape: Shape, dtype: FloatFormat) -> Case:
    return Case(draw.values(shape, dtype).copy(), dtype, draw=draw)


def noise(shape: Shape, dtype: FloatFormat, seed: int = 0) -> Case:
    """Typical data. Its tails are heavy, so that neighbouring blocks differ in scale."""
    return drawn(Draw(draws.heavy_tailed, seed), shape, dtype)


def varied(shape: Shape, dtype: FloatFormat, seed: int = 0) -> Case:
    return drawn(Draw(draws.varied, seed), shape, dtype)


def gaussian(shape: Shape, dtype: FloatFormat, amax: float) -> Case:
    return drawn(Draw(draws.gaussian, 0, amax), shape, dtype)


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
