"""Where an output departs from the oracle's, and how gravely."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode
from dtypegate_suites.oracle.formats import FLOAT32
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.reference import Expected, Quantized, quantize
from dtypegate_suites.oracle.storage import FLOAT_SCALE
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.cases import Case, Position
from dtypegate_suites.quantizers.outputs import Output


class Mismatch(enum.Enum):
    SIZE = enum.auto()
    AMAX = enum.auto()
    NAN_FROM_ZEROS = enum.auto()
    NAN_LOST = enum.auto()
    SCALE = enum.auto()
    PADDING = enum.auto()
    CODE = enum.auto()
    #: A difference where libraries differ: in a block with NaN or infinity, or a NaN scale.
    POLICY = enum.auto()


@dataclass(frozen=True, eq=False)
class ByteComparison:
    """`faults` holds, gravest first, a mask of the elements at fault, or None for no one place."""

    case: Case
    recipe: Recipe
    output: Output
    tolerance: float = 0.0
    faults: dict[Mismatch, Array | None] = field(default_factory=dict)

    @cached_property
    def tiling(self) -> Tiling:
        return self.output.tiling(self.recipe.format, self.case.shape)

    @cached_property
    def expected(self) -> Expected:
        return quantize(
            self.case.seen, replace(self.recipe, format=self.tiling.format), self.case.dtype
        )

    @cached_property
    def actual(self) -> Quantized:
        return self.output.unpack(self.tiling)

    @property
    def failures(self) -> list[Mismatch]:
        return [fault for fault in self.faults if fault is not Mismatch.POLICY]

    def has(self, fault: Mismatch, at: Position) -> bool:
        return fault in self.faults and ((mask := self.faults[fault]) is None or bool(mask[at]))

    def focus(self, fault: Mismatch) -> Position:
        """The element that shows the fault best: the largest one at fault in the first block."""
        mask = self.faults[fault]
        if mask is None:
            return 0, 0
        window = self.tiling.block_at(_position(mask))
        inside = np.where(mask[window], np.abs(self.case.seen[window]), -1)
        row, column = _position(inside)
        return window[0].start + row, window[1].start + column

    @cached_property
    def scale_bounds(self) -> tuple[Array, Array]:
        """The least and the greatest stored scale that the tolerance admits."""
        if not self.tolerance:
            return self.expected.scales, self.expected.scales
        low, high = (
            self.recipe.scaling(amax, self.expected.tensor_amax, self.case.dtype).stored
            for amax in self._perturbed(self.expected.block_amax)
        )
        if self.recipe.format.scale is FLOAT_SCALE:  # the amax has no room above the largest float
            high = np.maximum(high, self._perturbed(self.expected.scales)[1])
        return np.minimum(low, self.expected.scales), np.maximum(high, self.expected.scales)

    @cached_property
    def code_bounds(self) -> tuple[Array, Array]:
        """The same for codes, under the scales that were returned."""
        if not self.tolerance:
            return self.expected.codes, self.expected.codes
        scaled = self.expected.scaled
        if self.recipe.rounds_scale_first:
            wanted, used = (
                self.recipe.format.scale.decode(q.scales) for q in (self.expected, self.actual)
            )
            ratio = np.where(wanted == used, np.float32(1), wanted / used)
            scaled = scaled * self.tiling.per_element(ratio)
        low, high = (encode(values, self.recipe.element) for values in self._perturbed(scaled))
        return low, high

    def stray_padding(self) -> tuple[str, int] | None:
        """The output and the flat offset of the first padding that is not zero."""
        for name, stored in (
            ("scales", self.tiling.store_scales(self.actual.scales)),
            ("codes", self.tiling.store_codes(self.actual.codes)),
        ):
            returned = self.output.parts[name].flat
            if stored.tobytes() != returned.tobytes():
                return name, int(np.argmax(stored != returned))
        return None

    def _perturbed(self, values: Array) -> list[Array]:
        exact = values.astype(np.float64)
        moved = (exact * (1 + sign * self.tolerance) for sign in (-1, 1))
        return [each.clip(-FLOAT32.max, FLOAT32.max).astype(np.float32) for each in moved]


def misfit(output: Output, recipe: Recipe, shape: Shape) -> str | None:
    """What the recipe asks for and the output lacks, if anything."""
    return output.misfit(output.tiling(recipe.format, shape))


def compare(case: Case, recipe: Recipe, output: Output, tolerance: float = 0.0) -> ByteComparison:
    comparison = ByteComparison(case, recipe, output, tolerance)
    if not case.values.size and not output.codes.flat.size and output.scales.flat.size <= 1:
        return comparison  # whether nothing has one scale or none is a matter of taste
    if misfit(output, comparison.recipe, comparison.case.shape):
        comparison.faults[Mismatch.SIZE] = None
        return comparison
    with np.errstate(all="ignore"):
        masks = {} if _is_exact(comparison) else _masks(comparison)
    if comparison.stray_padding():
        masks[Mismatch.PADDING] = None
    for fault in Mismatch:
        if fault in masks and ((mask := masks[fault]) is None or mask.any()):
            comparison.faults[fault] = mask
    return comparison


def _is_exact(comparison: ByteComparison) -> bool:
    expected, actual = comparison.expected, comparison.actual
    return (
        expected.defined
        and np.array_equal(expected.codes, actual.codes)
        and np.array_equal(expected.scales, actual.scales)
        and (not comparison.recipe.format.two_level or expected.tensor_amax == actual.third)
    )


def _masks(comparison: ByteComparison) -> dict[Mismatch, Array | None]:
    recipe, tiling, values = comparison.recipe, comparison.tiling, comparison.case.seen
    expected, actual = comparison.expected, comparison.actual
    unusual = tiling.per_scale(tiling.block_max(~np.isfinite(values)))
    if recipe.format.two_level and expected.tensor_amax != actual.third:
        if not unusual.any():
            return {Mismatch.AMAX: None}
        unusual[:] = True  # every block shares the amax that the NaN or infinity has moved

    wanted_nan, got_nan = (
        np.isnan(recipe.format.scale.decode(q.scales)) for q in (expected, actual)
    )
    if expected.defined:
        scale_differs = ~(_within(actual.scales, comparison.scale_bounds) | (wanted_nan & got_nan))
        code_differs = ~_within(actual.codes, comparison.code_bounds)
        code_differs &= ~(
            np.isnan(decode(expected.codes, recipe.element))
            & np.isnan(decode(actual.codes, recipe.element))
        )
        code_differs &= tiling.per_element(~(scale_differs | wanted_nan))
    else:
        wanted_nan &= unusual
        scale_differs, code_differs = got_nan & ~wanted_nan, np.zeros(values.shape, bool)

    free = tiling.per_element(unusual | wanted_nan)
    scale_differs = tiling.per_element(scale_differs)
    lost = np.isnan(values) & np.isfinite(actual.dequantize())
    zero_blocks = tiling.per_element((expected.block_amax == 0) & ~unusual)
    made = zero_blocks & np.isnan(actual.dequantize())
    if made.any():
        made_in = tiling.per_element(tiling.per_scale(tiling.block_max(made)))
        scale_differs, code_differs = scale_differs & ~made_in, code_differs & ~made_in
    return {
        Mismatch.NAN_FROM_ZEROS: made,
        Mismatch.NAN_LOST: lost,
        Mismatch.SCALE: scale_differs & ~free,
        Mismatch.CODE: code_differs & ~free,
        Mismatch.POLICY: (scale_differs | code_differs) & free,
    }


def _within(values: Array, bounds: tuple[Array, Array]) -> Array:
    return np.asarray((bounds[0] <= values) & (values <= bounds[1]))


def _position(values: Array) -> Position:
    row, column = np.unravel_index(np.argmax(values), values.shape)
    return int(row), int(column)
