"""Saying what is wrong with an output, rather than how much of it is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.scaling import NVFP4_RANGE
from dtypegate_suites.suites.numerics import mistakes, values
from dtypegate_suites.suites.numerics.cases import Case, noise
from dtypegate_suites.suites.numerics.compare import Comparison, Fault, compare
from dtypegate_suites.suites.numerics.inputs import value_cases
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.quantizer import Raised
from dtypegate_suites.suites.numerics.trial import Trial

# An explanation may leave this share of the wrong places unexplained.
_UNEXPLAINED = 0.1
#: The causes that are given when no known mistake fits.
UNKNOWN = {Fault.SCALE: "a scale is wrong", Fault.CODE: "a code is wrong"}


def diagnose(trial: Trial, comparison: Comparison, fault: Fault) -> str:
    """The cause: another variant of the recipe, a known mistake, or just the kind of fault."""
    variant = other_variant(trial) if fault is not Fault.NAN_LOST else None
    if variant is None:
        return _mistake(trial, comparison, fault)
    again = compare(comparison.case, variant, comparison.output, comparison.tolerance)
    name = name_variant(variant, trial.recipe)
    if not again.failures:
        return name
    return f"{name}, and beyond that {_mistake(trial, again, again.failures[0])}"


def other_variant(trial: Trial) -> Recipe | None:
    """The recipe that fits the subject's output far better than the declared one, if any."""
    if not trial.matches or (best := trial.matches[0]).recipe == trial.recipe:
        return None
    declared = next((match for match in trial.matches if match.recipe == trial.recipe), None)
    if best.exact:
        return best.recipe
    # Right scales name the variant even where another mistake spoils most of the codes.
    if declared and (best.distance < declared.distance / 4 or best.scales == 0 < declared.scales):
        return best.recipe
    return None


def name_variant(variant: Recipe, declared: Recipe) -> str:
    if variant.name != declared.name:
        return f"this is {variant}, not {declared}"
    found, asked = variant.differences(declared), declared.differences(variant)
    return f"this is {','.join(found)}, not {','.join(asked)}"


def _mistake(trial: Trial, comparison: Comparison, fault: Fault) -> str:
    with np.errstate(all="ignore"):
        if fault in (Fault.SCALE, Fault.CODE):
            return _wrong_bytes(trial, comparison, fault)
        if fault is Fault.AMAX:
            return _wrong_amax(comparison)
    if fault is Fault.NAN_LOST:
        return "NaN comes back as a finite value"
    if fault is Fault.SIZE:
        return "the output has the wrong size"
    stray = comparison.stray_padding()
    if stray and stray[0] == "codes":
        return "the spare nibble after an odd width is not zero"
    return "the padding of the swizzled scales is not zeroed"


def _wrong_bytes(trial: Trial, c: Comparison, fault: Fault) -> str:
    wrong, at = c.faults[fault], c.focus(fault)
    assert wrong is not None

    def explains(missed: Array) -> bool:
        return not missed[at] and int(missed.sum()) <= _UNEXPLAINED * int(wrong.sum())

    # A few near ties can look like any rounding mistake, so ask how exact ties are rounded.
    if fault is Fault.CODE and explains(wrong & ~mistakes.near_ties(c)):
        ties = _also(trial, c, next(value_cases(values.ties, trial, [c.case.dtype])))
        if not ties.failures:
            return mistakes.LAST_BIT

    # A guess that fits by luck makes a worse job of everyday data than the recipe does.
    everyday = _also(trial, c, noise(trial.plain.shape, c.case.dtype))
    baseline = np.count_nonzero(_misses(everyday, everyday.expected))
    for (name, guess), (_, control) in zip(
        _guesses(c, fault), _guesses(everyday, fault), strict=False
    ):
        if (
            explains(_misses(c, guess, fault))
            and np.count_nonzero(_misses(everyday, control)) <= baseline
        ):
            return name

    if fault is Fault.CODE:
        patterns = mistakes.code_patterns(c, at)
    else:
        patterns = ((n, c.layout.per_element(mask)) for n, mask in mistakes.scale_patterns(c, at))
    known = (name for name, fits in patterns if explains(wrong & ~fits))
    return next(known, UNKNOWN[fault])


def _guesses(c: Comparison, fault: Fault) -> Iterator[tuple[str, Quantized]]:
    if not c.expected.defined:
        return
    if fault is Fault.CODE:
        yield from ((n, replace(c.expected, codes=codes)) for n, codes in mistakes.code_guesses(c))
    else:
        yield from ((n, replace(c.expected, scales=s)) for n, s in mistakes.scale_guesses(c))
    yield from mistakes.input_guesses(c)


def _misses(c: Comparison, guess: Quantized, only: Fault | None = None) -> Array:
    """The elements that a guess gets wrong. Blocks with NaN or infinity say nothing here."""
    spread = c.layout.per_element
    scales = spread(guess.scales != c.actual.scales)
    codes = (guess.codes != c.actual.codes) & ~scales
    missed = scales if only is Fault.SCALE else codes if only is Fault.CODE else scales | codes
    unusual = c.layout.per_scale(c.layout.block_max(~np.isfinite(c.case.seen)))
    return np.asarray(missed & ~spread(unusual))


def _also(trial: Trial, c: Comparison, case: Case) -> Comparison:
    """Another case under the same recipe, or `c` itself if that gives nothing to compare."""
    try:
        other = compare(case, c.recipe, trial.quantizer(case), c.tolerance)
    except (Raised, Malformed):
        return c
    return c if Fault.SIZE in other.faults else other


def _wrong_amax(c: Comparison) -> str:
    wanted, got = float(c.expected.amax), float(c.actual.amax)
    if math.isnan(got):
        return "NaN comes from finite input: the amax is NaN"
    if wanted == 0:
        return "the amax of an all-zero tensor is not 0"
    if math.isclose(got * NVFP4_RANGE, wanted, rel_tol=1e-5):
        return "the third result is the tensor scale, amax / 2688, not the amax"
    if math.isclose(got * wanted, NVFP4_RANGE, rel_tol=1e-5):
        return "the third result is the global scale, 2688 / amax, not the amax"
    if got == c.case.seen.max():
        return "the tensor's amax ignores negative values"
    if got < wanted and (np.abs(c.case.seen) == got).any():
        return "the tensor's amax overlooks elements"
    return "the tensor's amax is wrong"
