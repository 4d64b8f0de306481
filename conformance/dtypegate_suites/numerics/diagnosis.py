"""Saying what is wrong with an output, rather than how much of it is."""

from __future__ import annotations

import itertools
import math

import numpy as np

from dtypegate_suites.numerics import mistakes, values
from dtypegate_suites.numerics.compare import Comparison, Fault, compare
from dtypegate_suites.numerics.inputs import value_cases
from dtypegate_suites.numerics.outputs import Malformed
from dtypegate_suites.numerics.quantizer import Raised
from dtypegate_suites.numerics.trial import Trial
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.scaling import NVFP4_RANGE

# An explanation may leave this share of the wrong places unexplained.
_UNEXPLAINED = 0.1


def diagnose(trial: Trial, comparison: Comparison, fault: Fault) -> str:
    """The cause: another variant of the recipe, a known mistake, or just the kind of fault."""
    variant = other_variant(trial) if fault is not Fault.NAN_LOST else None
    if variant:
        again = compare(comparison.case, variant, comparison.output, comparison.tolerance)
        if not again.failures:
            return name_variant(variant, trial.recipe)
        if again.faults.keys() != comparison.faults.keys() or _less_wrong(again, comparison):
            mistake = _mistake(again, again.failures[0])
            return f"{name_variant(variant, trial.recipe)}, and beyond that {mistake}"
    if fault is Fault.CODE and _is_last_bit(trial, comparison):
        return mistakes.LAST_BIT
    return _mistake(comparison, fault)


def other_variant(trial: Trial) -> Recipe | None:
    """The recipe that fits the subject's output far better than the declared one, if any."""
    if not trial.matches or (best := trial.matches[0]).recipe == trial.recipe:
        return None
    declared = next((match for match in trial.matches if match.recipe == trial.recipe), None)
    if best.exact or (declared and best.distance < declared.distance / 4):
        return best.recipe
    return None


def name_variant(variant: Recipe, declared: Recipe) -> str:
    if variant.name != declared.name:
        return f"this is {variant}, not {declared}"
    found, asked = variant.differences(declared), declared.differences(variant)
    return f"this is {','.join(found)}, not {','.join(asked)}"


def _less_wrong(first: Comparison, second: Comparison) -> bool:
    def wrong(comparison: Comparison) -> int:
        return sum(int(mask.sum()) for mask in comparison.faults.values() if mask is not None)

    return wrong(first) < wrong(second)


def _mistake(comparison: Comparison, fault: Fault) -> str:
    with np.errstate(all="ignore"):
        if fault in (Fault.SCALE, Fault.CODE):
            return _wrong_bytes(comparison, fault)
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


def _wrong_bytes(c: Comparison, fault: Fault) -> str:
    wrong, at = c.faults[fault], c.focus(fault)
    assert wrong is not None
    spread, actual = c.layout.per_element, c.actual
    # Blocks with NaN or infinity follow the library's own policy, so they say nothing here.
    telling = spread(~c.layout.per_scale(c.layout.block_max(~np.isfinite(c.case.seen))))
    if fault is Fault.CODE:
        scaled_right = spread(c.expected.scales == actual.scales)
        misses = (
            (n, (guess != actual.codes) & scaled_right) for n, guess in mistakes.code_guesses(c)
        )
        patterns = mistakes.code_patterns(c, at)
    else:
        misses = ((n, spread(guess != actual.scales)) for n, guess in mistakes.scale_guesses(c))
        patterns = ((name, spread(mask)) for name, mask in mistakes.scale_patterns(c, at))
    early = (
        (name, (guess.codes != actual.codes) | spread(guess.scales != actual.scales))
        for name, guess in mistakes.input_guesses(c)
    )
    guesses = itertools.chain(misses, early) if c.expected.defined else ()

    def explains(missed: Array) -> bool:
        return not missed[at] and np.count_nonzero(missed) <= _UNEXPLAINED * np.count_nonzero(wrong)

    known = itertools.chain(
        (name for name, missed in guesses if explains(missed & telling)),
        (name for name, fits in patterns if explains(wrong & ~fits)),
    )
    return next(known, f"a {fault.name.lower()} is wrong")


def _is_last_bit(trial: Trial, c: Comparison) -> bool:
    """A few near ties can look like any rounding mistake, so ask how exact ties are rounded."""
    wrong = c.faults[Fault.CODE]
    with np.errstate(all="ignore"):
        if wrong is None or (wrong & ~mistakes.near_ties(c)).any():
            return False
    try:
        return not trial.compare(next(value_cases(values.ties, trial, [c.case.dtype]))).failures
    except (Raised, Malformed):
        return False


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
