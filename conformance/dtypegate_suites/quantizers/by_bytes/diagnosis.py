"""Saying what is wrong with an output, rather than how much of it is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import differences
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.quantizers.blocks import tie_matrix
from dtypegate_suites.quantizers.by_bytes import mistakes
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch, compare
from dtypegate_suites.quantizers.by_bytes.mistakes import Cause
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.calling import Raised
from dtypegate_suites.quantizers.cases import Case, exact_case, noise
from dtypegate_suites.quantizers.outputs import Malformed

# An explanation may leave this share of the wrong places unexplained.
_UNEXPLAINED = 0.1
#: The causes that are given when no known mistake fits.
UNKNOWN = {
    Mismatch.SCALE: Cause("wrong-scale", "a scale is wrong"),
    Mismatch.CODE: Cause("wrong-code", "a code is wrong"),
}
_PLAIN = {
    Mismatch.NAN_LOST: Cause("nan-lost", "NaN comes back as a finite value"),
    Mismatch.NAN_FROM_ZEROS: Cause("nan-from-zeros", "a block of zeros dequantizes to NaN"),
}


def diagnose(pinned: Pinned, comparison: ByteComparison, fault: Mismatch) -> Cause:
    """The cause: another variant of the recipe, a known mistake, or just the kind of fault."""
    if fault in _PLAIN:
        return _PLAIN[fault]
    variant = other_variant(pinned)
    if variant is None:
        return _mistake(pinned, comparison, fault)
    again = compare(comparison.case, variant, comparison.output, comparison.tolerance)
    name = name_variant(variant, pinned.recipe)
    id = f"other-recipe:{variant}"
    if not again.failures:
        return Cause(id, name)
    beyond = _mistake(pinned, again, again.failures[0])
    if np.array_equal(again.expected.scales, comparison.expected.scales):
        return beyond
    return Cause(f"{id}+{beyond.id}", f"{name}, and beyond that {beyond.text}")


def other_variant(pinned: Pinned) -> Recipe | None:
    """The recipe that fits the subject's output far better than the declared one, if any."""
    if not pinned.match or pinned.match.recipe == pinned.recipe:
        return None
    return pinned.match.recipe if pinned.match.exact or not pinned.match.scales else None


def name_variant(variant: Recipe, declared: Recipe) -> str:
    if variant.name != declared.name:
        return f"this is {variant}, not {declared}"
    found, asked = differences(variant, declared), differences(declared, variant)
    return f"this is {','.join(found)}, not {','.join(asked)}"


def _mistake(pinned: Pinned, comparison: ByteComparison, fault: Mismatch) -> Cause:
    with np.errstate(all="ignore"):
        if fault in (Mismatch.SCALE, Mismatch.CODE):
            return _wrong_bytes(pinned, comparison, fault)
        if fault is Mismatch.AMAX:
            return _wrong_amax(comparison)
    if fault in _PLAIN:
        return _PLAIN[fault]
    if fault is Mismatch.SIZE:
        return Cause("wrong-size", "the output has the wrong size")
    if fault is Mismatch.STRIDES:
        return Cause("wrong-strides", "the scales do not lie as the recipe's layout has them")
    if fault is Mismatch.ZERO_POINT:
        return Cause("wrong-zero-point", "a zero point is wrong")
    stray = comparison.stray_padding()
    if stray and stray[0] == "codes":
        return Cause("spare-nibble", "the spare nibble after an odd width is not zero")
    return Cause("dirty-padding", "the padding of the swizzled scales is not zeroed")


def _wrong_bytes(pinned: Pinned, c: ByteComparison, fault: Mismatch) -> Cause:
    wrong, at = c.faults[fault], c.focus(fault)
    assert wrong is not None

    def explains(missed: Array) -> bool:
        return not missed[at] and int(missed.sum()) <= _UNEXPLAINED * int(wrong.sum())

    # A few near ties can look like any rounding mistake, so ask how exact ties are rounded.
    if fault is Mismatch.CODE and explains(wrong & ~mistakes.near_ties(c)):
        ties = _also(
            pinned,
            c,
            exact_case(tie_matrix(c.recipe, c.case.dtype), c.case.dtype).repeated_to(pinned.unit),
        )
        if not ties.failures:
            return mistakes.LAST_BIT

    # A guess that fits by luck makes a worse job of everyday data than the recipe does.
    everyday = _also(pinned, c, noise(pinned.plain.shape, c.case.dtype))
    baseline = np.count_nonzero(_misses(everyday, everyday.expected))
    for (name, guess), (_, control) in zip(
        _guesses(c, fault), _guesses(everyday, fault), strict=False
    ):
        if (
            explains(_misses(c, guess, fault))
            and np.count_nonzero(_misses(everyday, control)) <= baseline
        ):
            return name

    if fault is Mismatch.CODE:
        patterns = mistakes.code_patterns(c, at)
    else:
        patterns = ((n, c.tiling.per_element(mask)) for n, mask in mistakes.scale_patterns(c, at))
    known = (name for name, fits in patterns if explains(wrong & ~fits))
    return next(known, UNKNOWN[fault])


def _guesses(c: ByteComparison, fault: Mismatch) -> Iterator[tuple[Cause, Quantized]]:
    if not c.expected.defined.all():
        return
    if fault is Mismatch.CODE:
        yield from ((n, replace(c.expected, codes=codes)) for n, codes in mistakes.code_guesses(c))
    else:
        yield from ((n, replace(c.expected, scales=s)) for n, s in mistakes.scale_guesses(c))
    yield from mistakes.input_guesses(c)


def _misses(c: ByteComparison, guess: Quantized, only: Mismatch | None = None) -> Array:
    """The elements that a guess gets wrong. Blocks with NaN or infinity say nothing here."""
    spread = c.tiling.per_element
    scales = spread(guess.scales != c.actual.scales)
    codes = (guess.codes != c.actual.codes) & ~scales
    missed = (
        scales if only is Mismatch.SCALE else codes if only is Mismatch.CODE else scales | codes
    )
    unusual = c.tiling.per_scale(c.tiling.block_max(~np.isfinite(c.case.seen)))
    return np.asarray(missed & ~spread(unusual))


def _also(pinned: Pinned, c: ByteComparison, case: Case) -> ByteComparison:
    """Another case under the same recipe, or `c` itself if that gives nothing to compare."""
    try:
        other = compare(case, c.recipe, pinned.quantizer(case), c.tolerance)
    except (Raised, Malformed):
        return c
    return c if Mismatch.SIZE in other.faults else other


def _wrong_amax(c: ByteComparison) -> Cause:
    wanted, got = float(c.expected.tensor_amax), float(c.actual.third)
    if math.isnan(got):
        return Cause("not-finite", "NaN comes from finite input: the amax is NaN")
    if wanted == 0:
        return Cause("zero-tensor-scale", "the amax of an all-zero tensor is not 0")
    if math.isclose(got * c.recipe.format.full_range, wanted, rel_tol=1e-5):
        return Cause(
            "third-result", "the third result is the tensor scale, amax / 2688, not the amax"
        )
    if math.isclose(got * wanted, c.recipe.format.full_range, rel_tol=1e-5):
        return Cause(
            "third-result", "the third result is the global scale, 2688 / amax, not the amax"
        )
    if got == c.case.seen.max():
        return Cause("signed-amax", "the tensor's amax ignores negative values")
    if got < wanted and (np.abs(c.case.seen) == got).any():
        return Cause("amax-overlooks", "the tensor's amax overlooks elements")
    return Cause("wrong-amax", "the tensor's amax is wrong")
