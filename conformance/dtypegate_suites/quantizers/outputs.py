"""Converting a quantizer's result to arrays, and unpacking those in a given format."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dtypegate.authoring import count
from dtypegate_suites.oracle.elements import Array, decode, encode
from dtypegate_suites.oracle.layouts import LINEAR, Shape
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.storage import BlockFormat, Packing
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.errors import Malformed
from dtypegate_suites.quantizers.raw import named_parts, to_numpy


@dataclass(frozen=True, eq=False)
class Part:
    """One array of a result."""

    #: As `to_numpy` gives it.
    array: Array
    #: Such as `float8_e4m3fn`, whatever the kind of array.
    dtype: str
    #: In elements, if the array has strides.
    strides: tuple[int, ...] | None
    #: The expression that takes it from `result`.
    source: str
    is_torch: bool = False

    def __str__(self) -> str:
        return f"{self.dtype} {self.array.shape}"

    @property
    def is_float(self) -> bool:
        return bool(self.array.dtype == np.float32)

    @property
    def flat(self) -> Array:
        """Floats as they are, and anything else as its bytes."""
        return self.array.ravel() if self.is_float else self.array.ravel().view(np.uint8)

    @property
    def numbers(self) -> Array:
        """Flat, as the numbers that a dtype of floats or integers says they are."""
        flat = self.array.ravel()
        if self.dtype == "int4":
            return (flat.astype(np.float32) + 8) % 16 - 8
        return (flat.view(np.int8) if self.dtype == "int8" else flat).astype(np.float32)


class Target(NamedTuple):
    """What an op's result should decode to."""

    values: Array
    #: For each element, the error that the op's own arithmetic may add.
    slack: Array
    #: Source for the function of `x` that gives the values.
    source: str


@dataclass(frozen=True, eq=False)
class Output:
    """`codes`, `scales` and any more by their names, or else `values` alone."""

    parts: Mapping[str, Part]
    target: Target | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self.parts.values()))

    @property
    def codes(self) -> Part:
        return self.parts["codes"]

    @property
    def scales(self) -> Part:
        return self.parts["scales"]

    @property
    def values(self) -> Part | None:
        return self.parts.get("values")

    def third(self, format: BlockFormat) -> Part | None:
        return format.third and self.parts.get(format.third.output, self.parts.get("third"))

    def same_as(self, other: Output, *, but: str = "") -> bool:
        return self.parts.keys() == other.parts.keys() and all(
            part.array.tobytes() == other.parts[name].array.tobytes()
            for name, part in self.parts.items()
            if name != but
        )

    def tiling(self, format: BlockFormat, shape: Shape) -> Tiling:
        """The tiling of this output. A scale that the format repeats per row may be stored once."""
        once = Tiling(replace(format, repeats_rows=False), shape)
        fits = (
            format.layout is LINEAR
            and not self.values
            and self.scales.flat.size == once.scale_count
        )
        return once if fits else Tiling(format, shape)

    def size_mismatch(self, tiling: Tiling) -> str | None:
        """The sizes that the format requires, as text, if this output does not have them."""
        format, (rows, columns) = tiling.format, tiling.code_shape
        if self.values:
            return "codes and scales"
        if format.packing is Packing.VALUES:
            if self.codes.array.itemsize == 1 or not self._holds(tiling, self.codes.array):
                return f"{rows}x{columns} codes as numbers"
        elif self.codes.is_float or not self._holds(tiling, self.codes.flat):
            return f"{rows}x{columns} one-byte codes"
        is_float = not format.scale.is_byte
        if self.scales.is_float != is_float or self.scales.flat.size != tiling.scale_count:
            sizes = "{}x{}".format(*tiling.scale_shape)
            if format.layout.multiple != (1, 1):
                sizes = f"{tiling.scale_count} {format.layout.name} and padded"
            return f"{sizes} {'float' if is_float else 'one-byte'} scales"
        if format.third:
            wanted = math.prod(tiling.scale_shape) if format.has_zero_points else 1
            if (third := self.third(format)) is None or third.array.size != wanted:
                return f"{format.third.text} as a third result"
        return None

    def _holds(self, tiling: Tiling, codes: Array) -> bool:
        wanted = math.prod(tiling.code_shape)
        return codes.size >= wanted if tiling.code_pitch else codes.size == wanted

    def unpack(self, tiling: Tiling) -> Quantized:
        """The output must fit the tiling."""
        format, third = tiling.format, self.third(tiling.format)
        if format.packing is Packing.VALUES:
            codes = encode(numbers := tiling.load_codes(self.codes.numbers), format.element)
            # A number that is not a code's value makes its block's scale NaN.
            stray = ~np.isclose(decode(codes, format.element), numbers, 2.0**-7, 0, equal_nan=True)
        else:
            codes, stray = tiling.load_codes(self.codes.flat), None
        scales = self.scales.flat[tiling.scale_offsets()]
        if stray is not None and stray.any():
            scales = np.where(tiling.per_scale(tiling.block_max(stray)), format.scale.nan, scales)
        if third is None:
            return Quantized(tiling, codes, scales)
        shape = tiling.scale_shape if format.has_zero_points else ()
        return Quantized(tiling, codes, scales, third.numbers.reshape(shape)[()])


def read_output(result: Any) -> Output:
    is_tuple = isinstance(result, (tuple, list))
    if is_tuple and len(result) not in (2, 3) and not hasattr(result, "scales"):
        raise Malformed(count(len(result), "result"))
    found = named_parts(result)
    if "values" not in found and not {"codes", "scales"} <= found.keys():
        raise Malformed(f"a {type(result).__name__} that lacks `codes` or `scales`")
    parts = {name: read_part(part, _source(result, name, part)) for name, part in found.items()}
    if "values" in parts and not parts["values"].is_float:
        raise Malformed(f"one {type(result).__name__} of {parts['values'].dtype}, with no scales")
    return Output(parts)


def read_part(part: Any, source: str) -> Part:
    if not any(hasattr(part, name) for name in ("shape", "__dlpack__", "__float__", "__array__")):
        raise Malformed(
            "None" if part is None else f"a {type(part).__name__} where an array belongs"
        )
    try:
        array = to_numpy(part)
    except (TypeError, ValueError, NotImplementedError):
        raise Malformed(f"a {type(part).__name__} where an array belongs") from None
    strides = None
    if callable(getattr(part, "stride", None)):
        strides = tuple(part.stride())
    elif isinstance(part, np.ndarray):
        strides = tuple(stride // part.itemsize for stride in part.strides)
    dtype = str(getattr(part, "dtype", array.dtype)).rpartition(".")[2]
    return Part(array, dtype, strides, source, is_torch=hasattr(part, "detach"))


def _source(result: Any, name: str, part: Any) -> str:
    if name == "values":
        return "result" if part is result else "result.dequantize()"
    if isinstance(result, Mapping):
        return f"result[{name!r}]"
    if hasattr(result, "scales"):
        return f"result.{name}"
    return f"result[{('codes', 'scales', 'third').index(name)}]"
