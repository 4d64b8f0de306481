"""Detecting the format of codes and scales: try each that fits their sizes, and keep the best."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode, levels
from dtypegate_suites.oracle.formats import E4M3, ELEMENTS, FLOAT32, ElementFormat, IntFormat
from dtypegate_suites.oracle.layouts import (
    LAYOUTS,
    LINEAR,
    SWIZZLED,
    SWIZZLED_8X4,
    TRANSPOSED,
    ScaleLayout,
    Shape,
)
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.storage import (
    E4M3_SCALE,
    E8M0_SCALE,
    FLOAT_SCALE,
    Block,
    BlockFormat,
    Packing,
    ScaleUse,
    Third,
)
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, Reading, padded_tiling
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.outputs import Output, Part

_SIZES = (None, 1, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_BLOCKS = [Block(h, w) for h, w in itertools.product(_SIZES, _SIZES) if (h, w) != (1, 1)]
_BLOCKS += [Block(1, size, flat=True) for size in (2048, 4096)]
_TYPED_CODES = {
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float8_e4m3fnuz": "e4m3fnuz",
    "float8_e5m2fnuz": "e5m2fnuz",
    "float6_e2m3fn": "e2m3",
    "float6_e3m2fn": "e3m2",
    "float4_e2m1fn": "e2m1",
    "float4_e2m1fn_x2": "e2m1",
}
_TYPED_SCALES = {"float8_e8m0fnu": E8M0_SCALE, "float8_e4m3fn": E4M3_SCALE}
_SAMPLES = 2048
# The relative error up to which a format counts as decoding the result.
_DECODES = 0.5
# How many times better a format must decode, to beat one that the scales' shape suggests.
_HANDICAP = 3


def format_of_codes(case: Case, output: Output) -> DetectedFormat | None:
    """Detect the format. This works for a faulty quantizer too, if its codes follow the input.

    An op's values may be anything, so for an op the arrays' dtypes and shapes are enough.
    """
    is_op = output.target is not None
    if output.target:
        case, output = (
            Case(output.target.values.astype("f4"), FLOAT32),
            replace(output, target=None),
        )
    sample = tuple(np.random.RandomState(0).randint(0, size, _SAMPLES) for size in case.shape)
    readings = list(_code_readings(output.codes, case.shape))
    # The shape of the scales usually gives the block, so try that first.
    by_shape = [block for block in _BLOCKS if _has_grid_shape(output, block, case.shape)]
    best = _best(
        case, output, sample, readings, itertools.product(by_shape, _layouts(output.scales)[:1])
    )
    if best is None or not best.rounds_to_nearest:
        other = _best(
            case, output, sample, readings, itertools.product(_BLOCKS, _layouts(output.scales))
        )
        # Misplaced scales fit any other order about as badly as their own.
        limit = min(_DECODES, best.error / _HANDICAP if best else math.inf)
        if other and (other.rounds_to_nearest or other.error <= limit):
            best = other
    if is_op and best and best.error > _DECODES and not best.is_only_coarse:
        # Wrong values still have about the right magnitude in the right format.
        best = _best(
            case, output, sample, readings, [(best.format.block, best.format.layout)], _size_error
        )
    if best is None or not (
        is_op
        or best.rounds_to_nearest
        or _codes_follow(case.values, best.codes, best.format.element)
    ):
        return None
    return _with_scale_facts(output, best.format, case.shape)


class _Fit(NamedTuple):
    format: BlockFormat
    codes: Array
    error: float
    #: The sampled elements, each as a block of its own.
    sample: Reading

    @property
    def _is_nearest(self) -> Array:
        assert self.sample.quantized is not None
        element, codes = self.format.element, self.sample.quantized.codes
        nearest = encode(laws.scaled_input(self.sample)[0], element)
        return np.asarray(decode(nearest, element) == decode(codes, element))

    @property
    def rounds_to_nearest(self) -> bool:
        return bool(self.error < _DECODES and self._is_nearest.mean() > 0.8)

    @property
    def is_only_coarse(self) -> bool:
        """Whether the format is merely narrow: most values round to 0, and the rest correctly."""
        kept = self._is_nearest[self.sample.y != 0]
        return bool(kept.size and kept.mean() > 0.8)


def _error(reading: Reading) -> float:
    size = np.abs(reading.x)
    return float(np.fmin(reading.error, 2 * size + size.mean()).sum() / size.sum())


def _size_error(reading: Reading) -> float:
    with np.errstate(all="ignore"):
        ratio = np.nanmean(np.abs(reading.y)) / np.abs(reading.x).mean()
        return float(np.nan_to_num(1 + np.abs(np.log(ratio)), nan=np.inf))


def _best(
    case: Case,
    output: Output,
    sample: tuple[Array, ...],
    readings: list[tuple[ElementFormat, Packing, Array]],
    geometries: Iterable[tuple[Block, ScaleLayout]],
    error_of: Callable[[Reading], float] = _error,
) -> _Fit | None:
    sampled, best = Case(case.values[sample][None], case.dtype), None
    for format, scales, third in _scalings(output, case.shape, sample, geometries):
        for element, packing, codes in readings:
            if _needs_zero_points(element) and not format.has_zero_points:
                continue
            tiling = Tiling(replace(format, element=element, block=Block(1, 1)), sampled.shape)
            quantized = Quantized(tiling, codes[sample][None], scales, third)
            reading = Reading(DetectedFormat(tiling.format), sampled, output, tiling, quantized)
            error = error_of(reading)
            if best is None or error < 0.999 * best.error:  # the first wins a tie
                best = _Fit(
                    replace(format, element=element, packing=packing), codes, error, reading
                )
    return best


def _needs_zero_points(element: ElementFormat) -> bool:
    return min(element.values) == 0


def _code_readings(codes: Part, shape: Shape) -> Iterator[tuple[ElementFormat, Packing, Array]]:
    """Each way to unpack the array into one code per element."""
    size = math.prod(shape)
    if codes.array.size == size and codes.array.itemsize > 1:
        numbers = codes.numbers.reshape(shape)
        distinct = np.unique(numbers[np.isfinite(numbers)])
        holding = [each for each in ELEMENTS.values() if _is_on_grid(distinct, each)]
        for element in _narrowest(holding):
            yield element, Packing.VALUES, encode(numbers, element)
    elif not codes.is_float and codes.flat.size in (size, size // 2):
        is_paired = codes.flat.size != size
        if codes.dtype in _TYPED_CODES:
            elements = [ELEMENTS[_TYPED_CODES[codes.dtype]]]
        elif is_paired:
            elements = [each for each in ELEMENTS.values() if each.bits == 4]
        else:
            elements = _byte_elements(codes.flat)
            if codes.dtype == "uint8":  # a low zero point may leave no code over 127 in the sample
                elements.sort(key=lambda each: not _needs_zero_points(each))
        packings = (Packing.LOW, Packing.HIGH) if is_paired else (Packing.NONE,)
        for element, packing in itertools.product(elements, packings):
            format = BlockFormat(element, Block(1, 1), FLOAT_SCALE, packing=packing)
            yield element, packing, Tiling(format, shape).load_codes(codes.flat)


def _is_on_grid(numbers: Array, element: ElementFormat) -> bool:
    return bool(np.allclose(decode(encode(numbers, element), element), numbers, 2.0**-8, 0))


def _narrowest(elements: list[ElementFormat]) -> list[ElementFormat]:
    fewest = min((each.bits for each in elements), default=0)
    return [each for each in elements if each.bits == fewest]


def _byte_elements(codes: Array) -> list[ElementFormat]:
    """The narrowest element formats that hold these bytes, unsigned and as two's complement."""
    highest, signed = int(codes.max()), codes.view(np.int8)
    reach = max(int(signed.max()), -1 - int(signed.min()))
    plain = [each for each in ELEMENTS.values() if highest < 2**each.bits]
    extended: list[ElementFormat] = [
        each
        for each in ELEMENTS.values()
        if isinstance(each, IntFormat) and each.bias is None and reach < 2 ** (each.bits - 1)
    ]
    # The input has both signs, so codes with no negative among them are unsigned.
    return [*_narrowest(extended if signed.min() < 0 else []), *_narrowest(plain)]


def _scalings(
    output: Output,
    shape: Shape,
    sample: tuple[Array, ...],
    geometries: Iterable[tuple[Block, ScaleLayout]],
) -> Iterator[tuple[BlockFormat, Array, Array | None]]:
    """Each format that fits the scales' size, with the samples' scales and third results."""
    scales = output.scales
    types = [FLOAT_SCALE] if scales.is_float else [E8M0_SCALE, E4M3_SCALE]
    if scales.dtype in _TYPED_SCALES:
        types = [_TYPED_SCALES[scales.dtype]]
    uses = list(ScaleUse) if scales.is_float else [ScaleUse.MULTIPLIES]
    for block, layout in geometries:
        format = BlockFormat(E4M3, block, types[0], layout)
        if not _may_hold(scales.flat.size, Tiling(format, shape)):
            continue
        tiling = padded_tiling(output, format, shape)
        if tiling.scale_count != scales.flat.size or not _may_be_transposed(scales, tiling):
            continue
        row, column = tiling.scale_at(sample)  # type: ignore[arg-type]
        picked = scales.flat[
            layout.offset(np.asarray(row + 0 * column), np.asarray(column), tiling.stored_shape)
        ]
        for role in Third if _third_counts(output, tiling) else (None, *Third):
            part, third = output.third(replace(format, third=role)), None
            if role:
                wanted = tiling.scale_shape if role.is_per_block else ()
                if part is None or part.array.size != math.prod(wanted):
                    continue
                third = part.numbers.reshape(wanted)
                third = third[row, column][None] if role.is_per_block else third[()]
            for scale, use in itertools.product(types, uses):
                yield replace(format, scale=scale, scale_use=use, third=role), picked[None], third


def _third_counts(output: Output, tiling: Tiling) -> bool:
    """Whether the third result affects decoding, so that formats which ignore it are ruled out."""
    if scale := output.parts.get("global_scale"):
        return bool((scale.numbers != 1).any())
    third = output.parts.get("third")
    zeros = output.parts.get("zero_points") or (third if third and not third.is_float else None)
    if zeros is None or not zeros.numbers.any():
        return False
    # Zero points that all equal the middle code only repeat the element format's own bias.
    is_bias = any((zeros.numbers == middle).all() for middle in (8, 0x80, 0x88))
    return zeros.array.size == math.prod(tiling.scale_shape) or not is_bias


def _may_hold(count: int, tiling: Tiling) -> bool:
    rows, columns = tiling.grid
    return rows * columns <= count <= max(tiling.scale_count, (rows + 3) * (columns + 3))


def _layouts(scales: Part) -> list[ScaleLayout]:
    if scales.array.itemsize == 4 and not scales.is_float:
        return [LAYOUTS["packed-ue8m0-row-major"], SWIZZLED, SWIZZLED_8X4]
    return [LINEAR, TRANSPOSED, SWIZZLED, SWIZZLED_8X4]


def _may_be_transposed(scales: Part, tiling: Tiling) -> bool:
    """A transposed layout needs a transposed shape. In the plain shape, that order is a fault."""
    if not tiling.format.layout.is_transposed:
        return True
    return scales.array.ndim == 1 or scales.array.shape == tiling.stored_shape[::-1]


def _codes_follow(x: Array, codes: Array, element: ElementFormat) -> bool:
    """Whether, under some scale, most runs of 8 along rows or columns are about right."""
    grid = levels(element)
    gaps = np.gradient(grid.values)[
        np.searchsorted(grid.values, decode(codes[:64], element)).clip(0, len(grid.values) - 1)
    ]
    for turn in (np.asarray, np.transpose):
        given, got, gap = (
            turn(each[:64, :256]).reshape(-1, 8).astype(np.float64)
            for each in (x, decode(codes[:64], element), gaps)
        )
        given, got = (each - each.mean(axis=1, keepdims=True) for each in (given, got))
        with np.errstate(all="ignore"):
            slope = (given * got).sum(axis=1, keepdims=True) / (given * given).sum(
                axis=1, keepdims=True
            )
            fits = ((got - slope * given) ** 2).sum(axis=1) <= 0.25 * (gap**2).sum(axis=1)
        if (nonzero := got.any(axis=1)).any() and (fits & (slope[:, 0] != 0))[nonzero].mean() > 0.4:
            return True
    return False


def _has_grid_shape(output: Output, block: Block, shape: Shape) -> bool:
    """Whether the scales come in the shape of this block's grid."""
    grid = Tiling(BlockFormat(E4M3, block, FLOAT_SCALE), shape).grid
    got = output.scales.array.shape
    return got == grid or (
        len(got) != 2 and [n for n in got if n != 1] == [n for n in grid if n != 1]
    )


def _with_scale_facts(output: Output, format: BlockFormat, shape: Shape) -> DetectedFormat:
    stored = output.unpack(padded_tiling(output, format, shape)).scales
    scales = format.scale.decode(stored)
    height, width, _ = format.block
    if height == 1 and width and shape[0] % width == 0:
        tiles = stored.reshape(-1, width, stored.shape[1])
        if (tiles == tiles[:, :1]).all() and (stored != stored[:1]).any():
            format = replace(format, block=Block(width, width), repeats_rows=True)
    scales = np.abs(scales[np.isfinite(scales) & (scales != 0)])
    is_pow2 = format.scale.is_power_of_two or (
        not format.scale.is_byte and bool((np.frexp(scales)[0] == 0.5).all())
    )
    is_e4m3 = format.scale is E4M3_SCALE or (
        scales.size > 8 and not is_pow2 and _is_on_grid(scales, E4M3)
    )
    return DetectedFormat(format, has_pow2_scales=is_pow2, has_e4m3_scales=is_e4m3)
