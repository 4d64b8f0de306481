"""Comparing one matrix with its base: the error, the least possible, and the cause of a gap."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import Status
from dtypegate_suites.checkpoints import mistakes, names, rescaling
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.layers import Layer
from dtypegate_suites.checkpoints.least_error import least_error
from dtypegate_suites.checkpoints.matrix import (
    Band,
    Matrix,
    bands,
    gather,
    input_factors,
    matrix_of,
    sample,
)
from dtypegate_suites.checkpoints.mistakes import Mistake
from dtypegate_suites.checkpoints.reading import Rows
from dtypegate_suites.checkpoints.rescaling import Factors
from dtypegate_suites.checkpoints.scheme import Adjustment
from dtypegate_suites.oracle.elements import Array

# Multiples of the least error. Up to the first, a layer is as good as nearest rounding.
_NEAREST, _WARN, _FAIL = 1.25, 1.5, 2.0
# GPTQ trades error in weights for error in outputs, so it gets higher limits: if the config might
# omit it, and if the config names it.
_FAIL_IF_UNNAMED, _FAIL_IF_CALIBRATED = 3.0, 4.0
# The most error that may remain after a mistake is undone. GPTQ reaches about 2.
_AFTER_UNDOING = 2.5
# A bfloat16 scale adds this much error, even to a weight that its format could hold exactly.
_NEGLIGIBLE = 2.0**-8
# Values that are unrelated to the weights have an error of 1 or more.
_UNRELATED = 0.85
# Clipping, and the rounding of a smoothed norm, stay below this.
_UNMATCHED = 0.1
_SAMPLE_ELEMENTS, _FITTED_ROWS = 2**16, 64
_UNMOVED = Factors()


class Method(NamedTuple):
    """What is known of the method that made the checkpoint."""

    adjustments: Adjustment
    #: False where GPTQ may have chosen the codes without the config saying so.
    is_named: bool
    #: For each block whose norms are known: each changed norm, with the input factors that would
    #: cancel the change.
    norms: Mapping[str, Mapping[str, Sequence[Array]]]


class Accuracy(NamedTuple):
    """One matrix's result. Errors are L2 norms, relative to the norm of the weights."""

    error: float
    least: float
    #: The factors that its channels were rescaled by. None if unknown.
    factors: Factors | None = _UNMOVED
    fault: Fault | None = None
    #: It was rotated, or may have been, so that the error says nothing.
    is_rotated: bool = False
    #: The changed norms that its factors cancel.
    norms: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Measure:
    weights: Rows
    #: The sums of squares of each row: of the error, and of the weights.
    errors: Array
    norms: Array
    amax: float
    factors: Factors | None

    @property
    def norm(self) -> float:
        return float(self.norms.sum())

    @property
    def error(self) -> float:
        return _relative(float(self.errors.sum()), self.norm)

    def norm_in(self, chosen: Sequence[Band]) -> float:
        return sum(float(self.norms[a:b].sum()) for a, b in chosen)

    def error_in(self, chosen: Sequence[Band]) -> float:
        return _relative(
            sum(float(self.errors[a:b].sum()) for a, b in chosen), self.norm_in(chosen)
        )


def _relative(squares: float, norm: float) -> float:
    if not math.isfinite(squares):
        return math.inf
    return math.sqrt(squares / norm) if norm else float(squares > 1e-20)


def _squares(values: Array) -> Array:
    sums = np.einsum("ij,ij->i", values, values)
    if not np.isfinite(sums).all():
        sums = np.einsum("ij,ij->i", values, values, dtype=np.float64)
    return np.asarray(sums)


def _error(values: Array, weights: Array) -> float:
    return _relative(float(_squares(values - weights).sum()), float(_squares(weights).sum()))


def _divided(rows: Rows, factors: Array) -> Rows:
    return lambda a, b: rows(a, b) / factors


def compare(layer: Layer, index: int, readings: Sequence[Rows], method: Method) -> Accuracy:
    """Compare with the best of `readings`, the possible orientations of the base's weights."""
    if (factors := input_factors(layer)) is not None:
        readings = [_divided(rows, factors) for rows in readings]
    comparers = [_Comparer(layer, index, rows, method) for rows in readings]
    if len(comparers) > 1:
        comparers.sort(key=lambda comparer: comparer.best_on_sample())
    return comparers[0].verdict()


class _Comparer:
    def __init__(self, layer: Layer, index: int, weights: Rows, method: Method) -> None:
        self.layer, self.index, self.title, self.method = layer, index, layer.title(index), method
        self.matrix, self.weights = matrix_of(layer, index), weights
        self.height = layer.scheme.format.block.rows or 1
        self.may_rescale = Adjustment.SCALING in method.adjustments
        self.may_rescale_rows = rescaling.may_scale_rows(layer.name)
        elements = max(_SAMPLE_ELEMENTS, _FITTED_ROWS * layer.shape[1] * self.may_rescale)
        self.sample = sample(layer.shape, elements, self.height)
        # Every mistake is tried on the same few rows, which are then read only once.
        self.cached = replace(
            self.matrix, codes=cache(self.matrix.codes), scales=cache(self.matrix.scales)
        )

    @cached_property
    def sampled_weights(self) -> Array:
        return gather(self.weights, self.sample)

    def verdict(self) -> Accuracy:
        found = self.measure(self.matrix)
        if not math.isfinite(found.norm):
            text = f"the base's {self.title} holds NaN or infinity"
            return Accuracy(
                math.nan, math.nan, fault=self.fault("base-not-finite", text, Status.ERROR)
            )
        least = self.least(found, self.sample)
        if found.error > _NEAREST * least + _NEGLIGIBLE and (named := self.named_mistake(found)):
            return named
        is_typical = math.isclose(found.error_in(self.sample), found.error, rel_tol=0.05)
        if not is_typical or found.error > self.limit(least, warning=True):
            least = self.least(found, list(bands(self.layer.shape, self.height)))
        if found.error > self.limit(least) and Adjustment.ROTATION in self.method.adjustments:
            return Accuracy(found.error, least, fault=self.resized(found), is_rotated=True)
        accuracy = Accuracy(found.error, least, found.factors, self.far_off(found, least))
        may_follow = self.may_rescale and Adjustment.ROTATION not in self.method.adjustments
        may_follow &= names.block(self.layer.name) in self.method.norms
        return self.under_norms(accuracy) if may_follow and not accuracy.fault else accuracy

    def resized(self, found: _Measure) -> Fault | None:
        """Warn if a rotated weight changed in size, unless a norm may have been folded into it."""
        may_be_folded = any(self.method.norms.values()) or not self.method.norms
        if self.may_rescale or (may_be_folded and not rescaling.ends_a_path(self.layer.name)):
            return None
        each = (_squares(self.matrix.rows(*band)).sum() for band in bands(self.matrix.shape))
        if 1 / _WARN < (ratio := _relative(float(sum(each)), found.norm)) < _WARN:
            return None
        text = f"{self.title} is {ratio:.3g} times as large as its base, which no rotation explains"
        return self.fault("resized", text, Status.WARN)

    def under_norms(self, accuracy: Accuracy) -> Accuracy:
        """Fitted factors can hide a fault, so check that they cancel the changes to the norms."""
        values = gather(self.cached.rows, self.sample)

        def error_with(columns: Array | float) -> float:
            weights = self.sampled_weights * columns
            if self.may_rescale_rows and accuracy.factors is not _UNMOVED:
                weights *= rescaling.along_rows(values, weights)[:, None]
            return _error(values, weights) if weights.any() else math.inf

        errors = {
            norm: min(map(error_with, factors))
            for norm, factors in self.method.norms[names.block(self.layer.name)].items()
            if len(factors[0]) == values.shape[1]
        }
        best = min([error_with(1.0), *errors.values()])
        fitted = max(accuracy.error, self.on_sample(self.cached))
        if values.any() and best > max(_FAIL * fitted, _UNMATCHED):
            text = (
                f"the inputs of {self.title} are rescaled, and no norm of its block makes up for "
                f"that: the error is {best:.3g}, where its format allows {accuracy.least:.3g}"
            )
            remedy = "Save the smoothed norms, and the scales that the codes were made with."
            if rescaling.reads_a_norm(self.layer.name):
                fault = self.fault("unmatched-factors", text, remedy=remedy)
                return accuracy._replace(error=best, fault=fault)
            return accuracy
        fitting = (norm for norm, error in errors.items() if error <= _NEAREST * best + _NEGLIGIBLE)
        return accuracy._replace(norms=tuple(fitting))

    def fault(self, cause: str, text: str, status: Status = Status.FAIL, remedy: str = "") -> Fault:
        return Fault(cause, [self.layer.name], text, status, remedy=remedy)

    def limit(self, least: float, *, warning: bool = False) -> float:
        """The error from which a layer fails, or gets a warning."""
        if self.method.adjustments & (Adjustment.ROUNDING | Adjustment.SCALING):  # AWQ also clips
            ratio = _FAIL_IF_CALIBRATED
        else:
            ratio = _WARN if warning else _FAIL if self.method.is_named else _FAIL_IF_UNNAMED
        return min(ratio * least, max(_UNRELATED, _WARN * least)) + _NEGLIGIBLE

    def rescaled(self, values: Array) -> rescaling.Fit | None:
        """The factors that fit the sample's values. None if the weights were not rescaled."""
        if not self.may_rescale:
            return None
        return rescaling.fit(values, self.sampled_weights, self.may_rescale_rows)

    def on_sample(self, matrix: Matrix) -> float:
        values, weights = gather(matrix.rows, self.sample), self.sampled_weights
        if fit := self.rescaled(values):
            weights = weights * fit.rows[:, None] * fit.columns
        return _error(values, weights)

    def best_on_sample(self) -> float:
        undone = (each.undo(self.cached) for each in self.single_mistakes())
        as_it_is = self.on_sample(self.cached)
        return as_it_is if as_it_is < _UNRELATED else min(as_it_is, *map(self.on_sample, undone))

    def measure(self, matrix: Matrix) -> _Measure:
        """The errors of every row."""
        count = matrix.shape[0]
        errors, norms, amax = np.empty(count), np.empty(count), 0.0
        fit = self.rescaled(gather(matrix.rows, self.sample)) if self.may_rescale else None
        rows = np.ones(count, np.float32)
        for a, b in bands(matrix.shape):
            values, weights = matrix.rows(a, b), self.weights(a, b)
            if fit:
                weights *= fit.columns
                if self.may_rescale_rows:
                    rows[a:b] = rescaling.along_rows(values, weights)
                    weights *= rows[a:b, None]
            values -= weights
            errors[a:b], norms[a:b] = _squares(values), _squares(weights)
            amax = max(amax, float(weights.max()), -float(weights.min()))
        if not fit:
            return _Measure(self.weights, errors, norms, amax, _UNMOVED)

        def moved(a: int, b: int) -> Array:
            return np.asarray(self.weights(a, b) * rows[a:b, None] * fit.columns)

        factors = Factors.of(rows, fit.columns) if fit.is_exact else None
        return _Measure(moved, errors, norms, amax, factors)

    def least(self, found: _Measure, chosen: Sequence[Band]) -> float:
        """The least error that the format allows, in the chosen bands of rows."""
        scheme, groups = self.layer.scheme, self.matrix.groups
        order = slice(None) if groups is None else np.argsort(groups, kind="stable")
        squares = sum(
            least_error(
                found.weights(a, b)[:, order],
                scheme.format,
                found.amax,
                powers_of_two=scheme.has_power_of_two_scales,
            )
            for a, b in chosen
        )
        return _relative(squares, found.norm_in(chosen))

    @cached_property
    def known_mistakes(self) -> tuple[list[Mistake], list[Mistake]]:
        """The mistakes in codes, and those in scales."""
        of_codes = mistakes.of_codes(self.matrix, self.layer.scheme)
        return list(of_codes), list(mistakes.of_scales(self.matrix, self.layer, self.index))

    def single_mistakes(self) -> list[Mistake]:
        return list(itertools.chain(*self.known_mistakes))

    def candidates(self, error: float) -> Iterator[list[Mistake]]:
        """The simplest explanations first."""
        yield self.single_mistakes()
        values, weights = gather(self.cached.rows, self.sample), self.sampled_weights
        values, weights = values.astype(np.float64).ravel(), weights.astype(np.float64).ravel()
        factor = float(values @ weights / (weights @ weights))
        if math.isfinite(factor) and factor and not self.may_rescale:
            yield [mistakes.constant_factor(factor)]
        if error > _UNRELATED:
            yield list(itertools.starmap(mistakes.both, itertools.product(*self.known_mistakes)))

    def named_mistake(self, found: _Measure) -> Accuracy | None:
        """The result for a known mistake, if undoing one fixes the whole matrix."""
        before = self.on_sample(self.cached)
        for candidates in filter(None, self.candidates(found.error)):
            scored = [(self.on_sample(each.undo(self.cached)), each) for each in candidates]
            after, mistake = min(scored, key=lambda pair: pair[0])
            if not after < min(0.8 * before, _UNRELATED):
                continue
            undone = self.measure(mistake.undo(self.matrix))
            least = self.least(undone, self.sample)
            # A calibrated layer keeps some error, but it must lose most of what it had.
            most = max(
                _WARN * least, min(_AFTER_UNDOING * least, self.limit(least), 0.7 * found.error)
            )
            if undone.error < min(0.8 * found.error, most + _NEGLIGIBLE):
                text = (
                    f"in {self.title}, {mistake.text}: the error is {found.error:.3g}, and with "
                    f"that undone {undone.error:.3g}, where the format allows {least:.3g}"
                )
                fault = self.fault(mistake.cause, text, remedy=mistake.remedy)
                return Accuracy(found.error, least, undone.factors, fault)
        return None

    def far_off(self, found: _Measure, least: float) -> Fault | None:
        text = (
            f"{self.title} has an error of {found.error:.3g}, where its format allows {least:.3g}"
        )
        if found.error > self.limit(least):
            return self.fault("far-off", f"{text}, and no known mistake explains it")
        if row := self.wrong_row(found):
            return row
        if found.error > self.limit(least, warning=True):
            hint = "" if self.method.is_named else ", which is normal if GPTQ chose its codes"
            return self.fault("above-the-least", text + hint, Status.WARN)
        return None

    def wrong_row(self, found: _Measure) -> Fault | None:
        """Look for one very wrong row, which hardly changes the error of a large matrix."""
        row = int(found.errors.argmax())
        squares, norm = float(found.errors[row]), float(found.norms[row])
        usual = float(np.median(found.errors))
        if squares < 16 * usual or (error := _relative(squares, norm)) < 0.25:
            return None
        first = row - row % self.height
        band = first, min(first + self.height, self.layer.shape[0])
        if error <= _FAIL_IF_CALIBRATED * (least := self.least(found, [band])) or (
            self.height > 1 and squares < 16 * least**2 * found.norms[slice(*band)].mean()
        ):
            return None
        text = f"row {row} of {self.title} has an error of {error:.3g}, where its format allows"
        is_moved = self.method.adjustments & (Adjustment.ROUNDING | Adjustment.SCALING)
        return self.fault(
            "wrong-rows", f"{text} {least:.3g}", Status.WARN if is_moved else Status.FAIL
        )
