"""A quantizer's detected format, and a result decoded in that format."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.formats import E4M3, FLOAT32, INPUTS, FloatFormat, IntFormat
from dtypegate_suites.oracle.layouts import LINEAR, Shape, round_up, row_major
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.storage import BlockFormat, Packing, ScaleUse
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.arrays import RANKS
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.errors import SizeMismatch
from dtypegate_suites.quantizers.outputs import Output

_PACKINGS = {
    Packing.LOW: "two a byte with the first in the low nibble",
    Packing.HIGH: "two a byte with the first in the high nibble",
    Packing.VALUES: "held as numbers",
}
_USES = {
    ScaleUse.MULTIPLIES: "multiplied by",
    ScaleUse.DIVIDES: "divided by",
    ScaleUse.AMAX: "whose largest stands for",
}


@dataclass(frozen=True)
class DetectedFormat:
    """What a quantizer's results show about it."""

    format: BlockFormat
    #: False if it returns only dequantized values, so that the format comes from their grid.
    has_codes: bool = True
    #: Whether every scale is a power of two, or an E4M3 value, whatever dtype it is stored in.
    has_pow2_scales: bool = False
    has_e4m3_scales: bool = False
    is_stochastic: bool = False

    @classmethod
    def declared(cls, format: BlockFormat) -> DetectedFormat:
        """A declared format.

        Float scales are taken as powers of two, which allows the most error.
        """
        is_e4m3 = format.scale.format is E4M3
        return cls(format, has_pow2_scales=not is_e4m3, has_e4m3_scales=is_e4m3)

    @property
    def scale_kind(self) -> str:
        if self.format.scale.is_byte:
            return self.format.scale.name
        return (
            "power-of-two" if self.has_pow2_scales else "E4M3" if self.has_e4m3_scales else "float"
        )

    def __str__(self) -> str:
        format, element = self.format, self.format.element
        name = element.name.upper()
        if isinstance(element, IntFormat) and element.bias:
            name = f"INT{element.bits} plus {element.bias}"
        unit = str(format.block)
        where = "the tensor" if unit == "tensor" else f"each {unit}"
        if format.block.flat:
            where = f"each {format.block.columns} elements of the flattened tensor"
        elif all(format.block[:2]):
            where += " block"
        if self.has_codes:
            codes = ", ".join(filter(None, [f"{name} codes", _PACKINGS.get(format.packing)]))
            text = f"{codes}, {_USES[format.scale_use]} one {self.scale_kind} scale for {where}"
        else:
            text = f"values on an {name} grid, with one {self.scale_kind} scale for {where}"
        remarks = [text]
        if format.layout is not LINEAR:
            remarks.append(f"the scales' layout is {format.layout.name}")
        if format.third:
            remarks.append(f"it has {format.third.text}")
        if self.is_stochastic:
            remarks.append("rounding is stochastic")
        return "; ".join(remarks)

    def read(self, case: Case, output: Output) -> Reading:
        """Raises `SizeMismatch`."""
        if not self.has_codes:
            if not output.values or output.values.array.size != case.values.size:
                raise SizeMismatch(f"{case.values.size} values")
            return Reading(self, case, output, Tiling(self.format, case.shape), None)
        formats, (height, width, is_flat) = [self.format], self.format.block
        if height == 1 and width and case.shape[1] % width and not is_flat:
            # Only a ragged width shows whether blocks run on into the next row.
            formats.append(replace(self.format, block=self.format.block._replace(flat=True)))
        # In more dimensions, extra scales belong to the other matrices and are not padding.
        most = (1, 1) if case.view in RANKS else (256, 8)
        tilings = [padded_tiling(output, format, case.shape, most) for format in formats]
        readings = [
            Reading(self, case, output, tiling, output.unpack(tiling))
            for tiling in tilings
            if not output.size_mismatch(tiling)
        ]
        if not readings:
            raise SizeMismatch(output.size_mismatch(tilings[0]))
        return readings[0] if len(readings) == 1 else min(readings, key=Reading.total_error)


def padded_tiling(
    output: Output, format: BlockFormat, shape: Shape, most: Shape = (4, 4)
) -> Tiling:
    """The tiling, with any padding that the results' shapes show, up to multiples of `most`."""
    tiling = output.tiling(format, shape)
    if output.values or format.block.flat:
        return tiling
    codes, scales = output.codes, output.scales
    if codes.array.ndim >= 2 and codes.array.size:
        per_byte = 2 if format.packing.is_paired else 1
        size = codes.array.size if format.packing is Packing.VALUES else codes.flat.size
        stored = len(codes.array), size // len(codes.array)
        limits = (
            round_up(shape[0], 256),
            round_up(shape[1], max(256, format.block.columns or 1)) // per_byte,
        )
        if all(a <= b <= c for a, b, c in zip(tiling.code_shape, stored, limits, strict=True)):
            tiling = replace(tiling, code_pitch=stored[1])
    is_matrix = format.layout.offset is row_major or format.layout.is_transposed
    if (
        is_matrix
        and scales.array.ndim >= 2
        and scales.flat.size
        and scales.flat.size != tiling.scale_count
    ):
        stored = len(scales.array), scales.flat.size // len(scales.array)
        stored = stored[::-1] if format.layout.is_transposed else stored
        sizes = zip(tiling.scale_shape, stored, most, strict=True)
        if all(wanted <= got <= round_up(wanted, step) for wanted, got, step in sizes):
            tiling = replace(tiling, padded_scales=stored)
    return tiling


@dataclass(frozen=True, eq=False)
class Reading:
    """An input `x`, and the values `y` that its result decodes to, in float64."""

    detected: DetectedFormat
    case: Case
    output: Output
    tiling: Tiling
    quantized: Quantized | None

    @cached_property
    def x(self) -> Array:
        """What `y` should be: the input, or what an op makes of it."""
        if self.output.target:
            return self.output.target.values
        with np.errstate(invalid="ignore"):
            return self.case.seen.astype(np.float64)

    @property
    def slack(self) -> Array | float:
        """How far an op's own arithmetic may move each element of `x`."""
        return self.output.target.slack if self.output.target else 0.0

    @property
    def input_amax(self) -> float:
        return float(np.abs(self.case.values).max()) if self.output.target else self.amax

    @cached_property
    def y(self) -> Array:
        if self.quantized:
            return self.quantized.dequantize(np.float64)
        return self.output.parts["values"].array.reshape(self.case.shape).astype(np.float64)

    @cached_property
    def error(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(np.abs(self.y - self.x))

    def total_error(self) -> float:
        return float(np.nan_to_num(self.error, nan=FLOAT32.max).sum())

    @cached_property
    def block_amax(self) -> Array:
        """One for each block: NaN or infinity for one that holds either."""
        return self.tiling.block_max(np.abs(self.x))

    @cached_property
    def amax(self) -> float:
        return float(self.block_amax[np.isfinite(self.block_amax)].max(initial=0))

    def spread(self, per_block: Array) -> Array:
        return self.tiling.per_element(self.tiling.per_scale(per_block))

    @property
    def scale_dtype(self) -> FloatFormat:
        """The type that limits a block's scale.

        If there are only values, assume the input's dtype.
        """
        if not self.quantized:
            return self.case.dtype
        if self.detected.has_e4m3_scales and not self.tiling.format.two_level:
            return E4M3
        return INPUTS.get(self.output.scales.dtype, FLOAT32)

    @property
    def value_dtype(self) -> FloatFormat | None:
        """The dtype of the values, if the quantizer returns values rather than codes."""
        return None if self.quantized else INPUTS.get(self.output.parts["values"].dtype, FLOAT32)
