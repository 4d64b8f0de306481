"""Attributing the differences in one output to their causes.

A different recipe is tried first, and then the known mistakes. Whatever neither explains is
reported as measured.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import has_format, varied
from dtypegate_suites.quantizers import causes
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch, compare
from dtypegate_suites.quantizers.by_bytes.confirmation import MistakeFilter, explained
from dtypegate_suites.quantizers.by_bytes.mistakes import Mistake
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.causes import Cause
from dtypegate_suites.quantizers.errors import Malformed, Raised

#: The mismatches within a block, each with the cause to report if nothing explains it.
UNDIAGNOSED = {
    Mismatch.AMAX: causes.WRONG_AMAX,
    Mismatch.SCALE: causes.WRONG_SCALE,
    Mismatch.ZERO_POINT: causes.WRONG_ZERO_POINT,
    Mismatch.CODE: causes.WRONG_CODE,
}
_WHOLE_OUTPUT = {
    Mismatch.SIZE: causes.WRONG_SIZE,
    Mismatch.STRIDES: causes.WRONG_STRIDES,
    Mismatch.PADDING: causes.DIRTY_PADDING,
}
# Four units in the last place of a float32.
_LAST_BITS = 2.0**-21

Marks = Callable[[ByteComparison], Array]


@dataclass(frozen=True)
class Difference:
    cause: Cause
    comparison: ByteComparison
    fault: Mismatch
    #: The elements that show it.
    mask: Array
    is_harmful: bool
    #: Gives the elements that this cause explains in another comparison with the same recipe.
    marks: Marks | None = None


def other_variant(pinned: Pinned) -> Recipe | None:
    """The recipe that best matches the quantizer's bytes, if that is not the pinned one."""
    if pinned.match is None:
        return None
    variant = varied(pinned.match.recipe, nan=pinned.recipe.options["nan"])
    return None if variant == pinned.recipe else variant


class Diagnosis:
    def __init__(self, pinned: Pinned) -> None:
        self.pinned = pinned

    @cached_property
    def variant(self) -> Recipe | None:
        return other_variant(self.pinned)

    @cached_property
    def filter(self) -> MistakeFilter:
        return MistakeFilter(self.pinned, self.variant or self.pinned.recipe)

    def differences(self, c: ByteComparison) -> Iterator[Difference]:
        """The differences, by cause, in a failed comparison with the pinned recipe."""
        if statefulness := self.pinned.statefulness:
            yield from _best_example(causes.STATEFULNESS[statefulness], c, c.everywhere)
            return
        if usual := self._without_condition(c):
            case = c.case
            cause = causes.in_mode(case.mode) if case.mode else causes.for_view(case.view or "")
            yield from _best_example(cause, c, _unlike(c, usual), self._marks_of_condition)
            yield from self.differences(usual) if usual.failures else ()
            return
        if Mismatch.NAN_LOST in c.faults:
            yield Difference(causes.NAN_LOST, c, Mismatch.NAN_LOST, c.mask(Mismatch.NAN_LOST), True)
        fitted = self._fitted(c)
        if fitted is not c:
            yield from self._due_to_variant(c, fitted)
        yield from self._remaining(fitted, c.blocks_of(c.mask(Mismatch.SIZE, *UNDIAGNOSED)))

    def _fitted(self, c: ByteComparison) -> ByteComparison:
        if set(c.failures) <= {Mismatch.NAN_LOST, Mismatch.HARM} or self.variant is None:
            return c
        fitted = compare(c.case, self.variant, c.output, c.tolerance)
        return c if Mismatch.SIZE in fitted.faults else fitted

    def _due_to_variant(self, c: ByteComparison, fitted: ByteComparison) -> Iterator[Difference]:
        cause = causes.other_recipe(fitted.recipe, c.recipe)
        for fault in _WHOLE_OUTPUT:
            if fault in c.faults and fault not in fitted.faults and Mismatch.SCALE not in c.faults:
                yield Difference(cause, c, fault, c.everywhere, is_harmful=True)
                return
        is_same_format = has_format(fitted.recipe, c.recipe.format)
        others = fitted.mask(Mismatch.NAN_FROM_ZEROS, Mismatch.HARM, *UNDIAGNOSED)
        # If a block has another fault too, its harm is attributed to that fault.
        harmed = c.harmed & ~fitted.blocks_of(others) if is_same_format else c.harmed
        for fault in UNDIAGNOSED:
            marks = partial(_right_under, fitted.recipe, fault)
            mask = c.mask(fault) & _is_right(fitted, fault)
            if mask.any():
                is_harmful = bool((mask & harmed).any())
                yield Difference(
                    cause, c, fault, mask & harmed if is_harmful else mask, is_harmful, marks
                )

    def _remaining(self, c: ByteComparison, differs: Array) -> Iterator[Difference]:
        """What no other recipe explains.

        `differs` marks the blocks that differ from the pinned one.
        """
        for fault, cause in _WHOLE_OUTPUT.items():
            # Misplaced scales land in the padding.
            if fault in c.faults and not (fault is Mismatch.PADDING and Mismatch.SCALE in c.faults):
                is_nibble = fault is Mismatch.PADDING and (c.stray_padding() or "s")[0] == "codes"
                named = causes.SPARE_NIBBLE if is_nibble else cause
                yield Difference(named, c, fault, c.everywhere, is_harmful=not is_nibble)
        if Mismatch.SIZE in c.faults:
            return
        if (mask := c.mask(Mismatch.NAN_FROM_ZEROS)).any():
            yield Difference(causes.HARMS["nan-from-zeros"], c, Mismatch.NAN_FROM_ZEROS, mask, True)
        for harm in c.harms_where_undefined():
            if harm.cause != "nan-from-zeros":
                yield Difference(causes.HARMS[harm.cause], c, Mismatch.HARM, harm.mask, True)
        left = c.mask(*UNDIAGNOSED) & differs
        if not left.any():
            return
        for mistake, mask in self._mistakes(c):
            yield from _best_example(mistake.cause, c, left & mask, partial(_marks_of, mistake))
            left = left & ~mask
        if (mask := left & _not_finite(c)).any():
            yield from _best_example(
                causes.HARMS["not-finite"], c, mask, _not_finite, is_harmful=True
            )
            left = left & ~c.blocks_of(mask)
        if left.any():
            yield from self._as_measured(c, left)

    def _mistakes(self, c: ByteComparison) -> list[tuple[Mistake, Array]]:
        """The mistakes that this output confirms too, those that explain the most first."""
        if c.recipe != self.filter.recipe:
            return []
        tried = ((each, explained(each, c)) for each in self.filter.unrefuted(c.case.dtype))
        found = [(mistake, mask) for mistake, mask in tried if mask is not None and mask.any()]
        return sorted(found, key=lambda each: -np.count_nonzero(each[1]))

    def _as_measured(self, c: ByteComparison, left: Array) -> Iterator[Difference]:
        """Describe unexplained differences. A specific cause is given only if it fits them all."""
        if (left & c.mask(Mismatch.SCALE)).any() and _has_the_right_scales(c):
            yield from _best_example(causes.SCALE_ORDER, c, left, _marks_of_order)
            return
        loose = _loosened(c)
        rest = left & loose.mask(*UNDIAGNOSED) & ~_under_a_zero_scale(c)
        if not rest.any() and not self._has_unexplained_harm:
            zeros = left & _under_a_zero_scale(c)
            yield from _best_example(causes.ZERO_BLOCK_SCALE, c, zeros, _under_a_zero_scale)
            harmed = left & ~zeros & loose.blocks_of(loose.mask(Mismatch.CODE))
            yield from _best_example(causes.LAST_BIT, c, left & ~zeros & ~harmed, _by_the_last_bits)
            rest = harmed
        shown, wrong = (loose, loose.blocks_of(rest)) if rest.any() else (c, left)
        if rest.any() or self._has_unexplained_harm:
            for fault, cause in UNDIAGNOSED.items():
                for found in _best_example(cause, shown, wrong & shown.mask(fault)):
                    is_mild = not found.is_harmful and not self._has_unexplained_harm
                    yield (
                        replace(found, cause=causes.HARMLESS.get(cause, cause))
                        if is_mild
                        else found
                    )

    @cached_property
    def _has_unexplained_harm(self) -> bool:
        """Whether an unexplained fault does harm on the filter's inputs.

        If so, its harmless differences are reported under the same cause.
        """
        for c in self.filter.comparisons:
            left = c.mask(*UNDIAGNOSED) & c.damaged if c.failures else np.False_
            if left.any():
                for _, mask in self._mistakes(c):
                    left = left & ~mask
                if (left & ~c.blocks_of(_not_finite(c))).any():
                    return True
        return False

    def _without_condition(self, c: ByteComparison) -> ByteComparison | None:
        """The comparison without the case's mode, or else its view, if that changes the bytes."""
        case = c.case
        if not case.mode and not case.view:
            return None
        plainer = replace(case, mode=None) if case.mode else Case(case.seen, case.dtype)
        try:
            usual = self.pinned.compare(plainer)
        except (Raised, Malformed):
            return None
        return usual if _unlike(c, usual).any() or c.failures != usual.failures else None

    def _marks_of_condition(self, c: ByteComparison) -> Array:
        usual = self._without_condition(c)
        return _unlike(c, usual) if usual else ~c.everywhere


def _best_example(
    cause: Cause,
    c: ByteComparison,
    mask: Array,
    marks: Marks | None = None,
    *,
    is_harmful: bool = False,
) -> Iterator[Difference]:
    """Yield the best example of a cause among the marked elements, preferring a harmful one."""
    if not mask.any() and c.case.values.size:
        return
    for where, is_bad in ((mask & c.damaged, True), (mask, is_harmful)):
        for fault in c.failures:
            if (shown := where & c.mask(fault)).any() and fault is not Mismatch.NAN_LOST:
                yield Difference(cause, c, fault, shown, is_bad or fault in _WHOLE_OUTPUT, marks)
                return
    if c.failures and (not c.case.values.size or (mask & c.mask(Mismatch.NAN_LOST)).any()):
        yield Difference(cause, c, c.failures[0], c.mask(c.failures[0]), True)


def _is_right(c: ByteComparison, fault: Mismatch) -> Array:
    """The elements that have neither this fault nor one in a value that it depends on."""
    order = list(UNDIAGNOSED)
    return ~c.mask(Mismatch.SIZE, Mismatch.NAN_FROM_ZEROS, *order[: order.index(fault) + 1])


def _right_under(recipe: Recipe, fault: Mismatch, c: ByteComparison) -> Array:
    return _is_right(compare(c.case, recipe, c.output, c.tolerance), fault)


def _marks_of(mistake: Mistake, c: ByteComparison) -> Array:
    mask = explained(mistake, c)
    return ~c.everywhere if mask is None else mask


def _unlike(c: ByteComparison, other: ByteComparison) -> Array:
    """The elements whose bytes differ between two outputs for the same values."""
    if Mismatch.SIZE in (*c.faults, *other.faults) or not c.case.values.size:
        return c.everywhere & (c.failures != other.failures)
    one, two = c.actual.dequantize(), other.actual.dequantize()
    unlike = (c.actual.codes != other.actual.codes) | (one.view(np.int32) != two.view(np.int32))
    return unlike if unlike.any() else c.everywhere & (c.failures != other.failures)


def _not_finite(c: ByteComparison) -> Array:
    return np.asarray(np.isfinite(c.case.seen) & ~np.isfinite(c.reading.y))


def _under_a_zero_scale(c: ByteComparison) -> Array:
    zeros = c.tiling.per_element(c.expected.block_amax == 0)
    return zeros & (c.mask(Mismatch.SCALE) | (c.mask(Mismatch.AMAX) & bool(zeros.all())))


def _loosened(c: ByteComparison) -> ByteComparison:
    return compare(c.case, c.recipe, c.output, max(c.tolerance, _LAST_BITS))


def _by_the_last_bits(c: ByteComparison) -> Array:
    return ~_loosened(c).mask(*UNDIAGNOSED)


def _has_the_right_scales(c: ByteComparison) -> bool:
    wanted = np.sort(c.tiling.store_scales(c.expected.scales))
    return np.array_equal(wanted, np.sort(c.output.scales.flat))


def _marks_of_order(c: ByteComparison) -> Array:
    return c.everywhere & _has_the_right_scales(c)
