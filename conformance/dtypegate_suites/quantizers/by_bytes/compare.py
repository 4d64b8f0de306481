"""Comparing one output with the oracle's: where it differs, and in what way."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from dtypegate.authoring import Status
from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import FLOAT32, IntFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.reference import Expected, Quantized, block_ends, quantize
from dtypegate_suites.oracle.storage import FLOAT_SCALE, Packing, Third
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.by_values.laws import (
    MOST_ERROR,
    Violation,
    most_block_error,
    violations,
)
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, Reading
from dtypegate_suites.quantizers.cases import Case, Position
from dtypegate_suites.quantizers.outputs import Output


class Mismatch(enum.Enum):
    """The ways in which an output can differ, most serious first."""

    SIZE = enum.auto()
    STRIDES = enum.auto()
    #: The third result, where it is one number for the tensor.
    AMAX = enum.auto()
    NAN_FROM_ZEROS = enum.auto()
    NAN_LOST = enum.auto()
    SCALE = enum.auto()
    ZERO_POINT = enum.auto()
    PADDING = enum.auto()
    CODE = enum.auto()
    #: A law on values is broken in a block whose bytes the recipe leaves undefined.
    HARM = enum.auto()
    #: Libraries disagree on this block's bytes: it has NaN or infinity, or a NaN scale.
    POLICY = enum.auto()
    #: NaN comes back finite, as the recipe allows.
    NAN_LOSS_ALLOWED = enum.auto()


_WARNINGS = (Mismatch.POLICY, Mismatch.NAN_LOSS_ALLOWED)


@dataclass(frozen=True, eq=False)
class ByteComparison:
    """One output against a recipe.

    `faults` maps each mismatch, most serious first, to a mask of its elements. The mask is None for
    a mismatch of the whole output.
    """

    case: Case
    recipe: Recipe
    output: Output
    tolerance: float = 0.0
    faults: dict[Mismatch, Array | None] = field(default_factory=dict)

    @cached_property
    def tiling(self) -> Tiling:
        return self.output.tiling(self.recipe.format, self.case.shape)

    @cached_property
    def as_stored(self) -> Recipe:
        """The recipe, adjusted to whether the output stores a tile's scale once or on each row."""
        return replace(self.recipe, format=self.tiling.format)

    @cached_property
    def expected(self) -> Expected:
        return quantize(self.case.seen, self.as_stored, self.case.dtype)

    @cached_property
    def wanted(self) -> Array:
        """The values of the expected codes, before scaling."""
        return decode(self.expected.codes, self.recipe.element)

    @cached_property
    def actual(self) -> Quantized:
        actual, element = self.output.unpack(self.tiling), self.recipe.element
        if isinstance(element, IntFormat) and element.bias is None and element.bits < 8:
            # A narrow integer in a byte of its own may have its sign extended.
            signed = actual.codes.view(np.int8)
            extended = (signed < 0) & (signed >= min(element.values))
            codes = np.where(extended, actual.codes % 2**element.bits, actual.codes)
            return replace(actual, codes=codes)
        return actual

    @property
    def failures(self) -> list[Mismatch]:
        return [fault for fault in self.faults if fault not in _WARNINGS]

    def has(self, fault: Mismatch, at: Position) -> bool:
        return fault in self.faults and ((mask := self.faults[fault]) is None or bool(mask[at]))

    @property
    def everywhere(self) -> Array:
        return np.ones(self.case.shape, bool)

    def mask(self, *faults: Mismatch) -> Array:
        """The elements that have any of the faults."""
        found = np.zeros(self.case.shape, bool)
        for fault in self.faults.keys() & set(faults):
            found |= True if (mask := self.faults[fault]) is None else mask
        return found

    def blocks_of(self, mask: Array) -> Array:
        """Widen a mask to whole blocks."""
        return self.tiling.per_element(self.per_scale(mask)) if mask.any() else mask

    @cached_property
    def reading(self) -> Reading:
        found = DetectedFormat.declared(self.tiling.format)
        if not self.tiling.format.scale.is_byte:
            are_powers = np.isin(np.frexp(self.actual.scales)[0], (0, 0.5)).all()
            found = replace(found, has_pow2_scales=bool(are_powers))
        return Reading(found, self.case, self.output, self.tiling, self.actual)

    @cached_property
    def harms(self) -> list[Violation]:
        """The laws on values that the output breaks, if it is read as the recipe says."""
        return [] if Mismatch.SIZE in self.faults else violations(self.reading)

    @cached_property
    def harmed(self) -> Array:
        """The elements of the blocks that fail a law on values."""
        failed = [harm.mask for harm in self.harms if harm.status is Status.FAIL]
        return self.blocks_of(np.any([~self.everywhere, *failed], axis=0))

    @cached_property
    def damaged(self) -> Array:
        """`harmed`, plus blocks of any magnitude that are far less accurate than the recipe's."""
        if Mismatch.SIZE in self.faults or not self.case.values.size:
            return self.harmed
        reading = self.reading
        with np.errstate(all="ignore"):
            errors = reading.error, self.expected.dequantize(np.float64) - reading.x
            own, least = (np.sqrt(self.tiling.blocks(each**2).sum(axis=(1, 3))) for each in errors)
            is_lossy = (own > MOST_ERROR * least) & (own > most_block_error(reading))
        return np.asarray(self.harmed | reading.spread(is_lossy))

    def is_damaged(self, at: Position) -> bool:
        return bool(self.case.values.size and self.damaged[at])

    def harms_where_undefined(self, status: Status = Status.FAIL) -> list[Violation]:
        """The broken laws on values, in the blocks whose bytes the recipe leaves undefined."""
        if not self.case.values.size or Mismatch.SIZE in self.faults or self.expected.defined.all():
            return []
        undefined = self.tiling.per_element(~self.expected.defined)
        found = (each._replace(mask=each.mask & undefined) for each in self.harms)
        return [each for each in found if each.status is status and each.mask.any()]

    def focus(self, fault: Mismatch, mask: Array | None = None) -> Position:
        """The best example of a fault: the largest faulty element of the first faulty block."""
        mask = self.mask(fault) if mask is None else mask
        if not mask.size:
            return 0, 0
        if self.faults[fault] is None and mask.all():
            return _position(np.abs(self.case.seen)) if fault is Mismatch.AMAX else (0, 0)
        window = self.tiling.block_at(_position(mask))
        inside = np.where(mask[window], np.abs(self.case.seen[window]), -1)
        row, column = _position(inside)
        return window[0].start + row, window[1].start + column

    @cached_property
    def scale_bounds(self) -> tuple[Array, Array]:
        """The least and the greatest stored scale that the tolerance admits."""
        if not self.tolerance:
            return self.expected.scales, self.expected.scales
        expected, ends = self.expected, block_ends(np.nan_to_num(self.case.seen), self.tiling)
        scales = [expected.scales]
        for amax, *moved in zip(*map(self._perturbed, (expected.block_amax, *ends)), strict=True):
            given = amax, expected.tensor_amax, self.case.dtype, partial(tuple, moved)
            scales.append(self.recipe.scaling(*given).stored)
        if self.recipe.format.scale is FLOAT_SCALE:  # a floor or the largest float pins the amax
            scales += self._perturbed(expected.scales)
        return np.fmin.reduce(scales), np.fmax.reduce(scales)

    @cached_property
    def code_bounds(self) -> tuple[Array, Array]:
        """The same bounds for codes, under the scales that the quantizer returned."""
        if not self.tolerance:
            return self.expected.codes, self.expected.codes
        scaled = self.expected.scaled
        if self.recipe.rounds_scale_first:
            wanted, used = (
                self.recipe.format.scale.decode(q.scales) for q in (self.expected, self.actual)
            )
            ratio = np.where(wanted == used, np.float32(1), wanted / used)
            scaled = scaled * self.tiling.per_element(ratio)
        low, high = (self.codes_for(values) for values in self._perturbed(scaled))
        return low, high

    def codes_for(self, scaled: Array) -> Array:
        return self.recipe.codes(scaled, self.expected.scaling, self.case.dtype)

    @cached_property
    def unusual(self) -> Array:
        """For each stored scale, whether its block has NaN or infinity."""
        return self.per_scale(~np.isfinite(self.case.seen))

    def per_scale(self, mask: Array) -> Array:
        """For each stored scale, whether its block has a marked element."""
        return self.tiling.per_scale(self.tiling.block_max(mask))

    def wanted_strides(self) -> tuple[Shape, Shape] | None:
        """The shape and strides that the layout requires of the scales, if they have other ones."""
        layout, scales = self.recipe.format.layout, self.output.scales
        if layout.strides is None or not scales.array.size:
            return None
        rows, columns = self.tiling.stored_shape
        shape = (columns, rows) if layout.is_transposed else (rows, columns // layout.per_word)
        strides = layout.strides(shape)
        if scales.array.shape == shape and all(
            size == 1 or wanted == got
            for size, wanted, got in zip(shape, strides, scales.strides or strides, strict=True)
        ):
            return None
        return shape, strides

    def stray_padding(self) -> tuple[str, int] | None:
        """The output and the flat offset of the first padding that is not zero."""
        format = self.recipe.format
        if format.layout.pads_with_zeros:
            stray = self.output.scales.flat != 0
            stray[self.tiling.scale_offsets()] = False
            if stray.any():
                return "scales", int(np.argmax(stray))
        if format.packing.is_paired and self.tiling.tiled_shape[1] % 2:
            last = self.output.codes.flat.reshape(self.tiling.code_shape)[:, -1]
            spare = last >> 4 if format.packing is Packing.LOW else last & 0xF
            stray = (spare != 0) & (decode(spare, format.element) != 0)
            if stray.any():
                return "codes", (int(np.argmax(stray)) + 1) * self.tiling.code_shape[1] - 1
        return None

    def _perturbed(self, values: Array) -> list[Array]:
        exact = values.astype(np.float64)
        moved = (exact * (1 + sign * self.tolerance) for sign in (-1, 1))
        return [each.clip(-FLOAT32.max, FLOAT32.max).astype(np.float32) for each in moved]


def size_mismatch(output: Output, recipe: Recipe, shape: Shape) -> str | None:
    """The sizes that the recipe requires, as text, if the output does not have them."""
    return output.size_mismatch(output.tiling(recipe.format, shape))


def compare(case: Case, recipe: Recipe, output: Output, tolerance: float = 0.0) -> ByteComparison:
    comparison = ByteComparison(case, recipe, output, tolerance)
    if not case.values.size and not output.codes.flat.size and output.scales.flat.size <= 1:
        return comparison  # an empty input may have one scale or none
    if size_mismatch(output, comparison.recipe, comparison.case.shape):
        comparison.faults[Mismatch.SIZE] = None
        return comparison
    with np.errstate(all="ignore"):
        masks = {} if _is_exact(comparison) else _masks(comparison)
    if harms := comparison.harms_where_undefined():
        masks[Mismatch.HARM] = np.any([harm.mask for harm in harms], axis=0)
    if comparison.wanted_strides():
        masks[Mismatch.STRIDES] = None
    if comparison.stray_padding():
        masks[Mismatch.PADDING] = None
    for fault in Mismatch:
        if fault in masks and ((mask := masks[fault]) is None or mask.any()):
            comparison.faults[fault] = mask
    return comparison


def _is_exact(comparison: ByteComparison) -> bool:
    expected, actual = comparison.expected, comparison.actual
    return (
        bool(expected.defined.all())
        and np.array_equal(expected.codes, actual.codes)
        and np.array_equal(expected.scales, actual.scales)
        and (not comparison.recipe.format.third or np.array_equal(expected.third, actual.third))
    )


def _masks(c: ByteComparison) -> dict[Mismatch, Array | None]:
    recipe, spread, expected, actual = c.recipe, c.tiling.per_element, c.expected, c.actual
    unusual, third_differs = c.unusual, np.zeros(expected.scales.shape, bool)
    if recipe.format.third:
        third_differs = expected.defined & ~_is_close(actual.third, expected.third, c)
    if recipe.format.two_level and third_differs.any():
        if not unusual.any():
            return {Mismatch.AMAX: None}
        unusual = np.ones_like(unusual)  # every block shares the amax that NaN has moved
        third_differs = ~unusual

    wanted_nan, got_nan = (
        np.isnan(recipe.format.scale.decode(q.scales)) for q in (expected, actual)
    )
    scale_differs = ~(_within(actual.scales, c.scale_bounds) | (wanted_nan & got_nan))
    scale_differs &= expected.defined
    third_differs &= ~scale_differs
    code_differs = ~_admitted(c) & ~(
        np.isnan(decode(expected.codes, recipe.element))
        & np.isnan(decode(actual.codes, recipe.element))
    )
    code_differs &= spread(expected.defined & ~(scale_differs | third_differs | wanted_nan))

    free, restored = unusual | wanted_nan, actual.dequantize()
    made = spread((expected.block_amax == 0) & ~unusual) & np.isnan(restored)
    held = ~free & ~c.per_scale(made)
    lost = Mismatch.NAN_LOSS_ALLOWED if recipe.may_lose_nan else Mismatch.NAN_LOST
    return {
        Mismatch.NAN_FROM_ZEROS: made,
        lost: np.isnan(c.case.seen) & np.isfinite(restored),
        Mismatch.SCALE: spread(scale_differs & held),
        Mismatch.ZERO_POINT: spread(third_differs & held),
        Mismatch.CODE: code_differs & spread(held),
        Mismatch.POLICY: (spread(scale_differs | third_differs) | code_differs) & spread(free),
    }


def _is_close(got: Array, wanted: Array, c: ByteComparison) -> Array:
    """Compare third results. An amax involves no rounding, so no tolerance applies to it."""
    tolerance = 0 if c.recipe.format.third is Third.AMAX else c.tolerance
    return np.asarray(np.isclose(got, wanted, rtol=tolerance, atol=0))


def _admitted(c: ByteComparison) -> Array:
    """Whether each code is the recipe's, or lies between the two that the tolerance admits."""
    got, (low, high) = c.actual.codes, c.code_bounds
    admitted = (got == low) | (got == high)
    if c.tolerance:
        value, first, last = (decode(codes, c.recipe.element) for codes in (got, low, high))
        admitted |= (np.minimum(first, last) < value) & (value < np.maximum(first, last))
    return np.asarray(admitted)


def _within(values: Array, bounds: tuple[Array, Array]) -> Array:
    return np.asarray((bounds[0] <= values) & (values <= bounds[1]))


def _position(values: Array) -> Position:
    row, column = np.unravel_index(np.argmax(values), values.shape)
    return int(row), int(column)
