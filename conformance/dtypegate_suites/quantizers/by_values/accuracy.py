"""The laws on whole tensors: accuracy across magnitudes, and bias."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.formats import E4M3, FLOAT16, FLOAT32, FloatFormat
from dtypegate_suites.quantizers import draws
from dtypegate_suites.quantizers.by_values import laws, statistics
from dtypegate_suites.quantizers.by_values.findings import repro
from dtypegate_suites.quantizers.by_values.inputs import ORDINARY_AMAXES, unusual_amaxes
from dtypegate_suites.quantizers.by_values.reading import Reading
from dtypegate_suites.quantizers.cases import Case, Draw, drawn, gaussian
from dtypegate_suites.quantizers.causes import HARMS
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.judged import Judged

_BISECTIONS = 6
UNJUDGED = Finding(
    Status.SKIP, "its codes are wrong already; see numerics.finite and numerics.nearest"
)


class _Measured(NamedTuple):
    reading: Reading
    error: float
    least: float

    @property
    def is_lossy(self) -> bool:
        return self.error > laws.MOST_ERROR * self.least

    @property
    def is_ordinary(self) -> bool:
        """Whether a loss here is a failure: the amax is ordinary, and the scale fits its type."""
        with np.errstate(all="ignore"):
            fits = laws.fits_the_type(self.reading).mean() > 0.9
        return bool(laws.is_ordinary(self.reading.amax) and fits)

    def __str__(self) -> str:
        allowed = f"where the format allows {self.least:.1%}"
        return f"{self.error:.1%} at amax {self.reading.input_amax:.2g}, {allowed}"


def _sound_reading(judged: Judged, case: Case) -> Reading | None:
    """None if there is no result, or if it breaks a more serious law than accuracy."""
    try:
        reading = judged.read(case)
    except (Raised, Malformed, SizeMismatch):
        return None
    if not np.isfinite(reading.x).all():  # too extreme for an op
        return None
    return None if any(each.law != laws.ACCURATE for each in laws.violations(reading)) else reading


def _measure(judged: Judged, dtype: FloatFormat, amax: float) -> _Measured | None:
    # Near its subnormals the input is so coarse that it may lie on the grid of the codes.
    if amax < 2**6 * dtype.smallest or amax > dtype.max / 2:
        return None
    reading = _sound_reading(judged, gaussian(judged.shape, dtype, amax))
    if reading is None or _is_past_float32(reading):
        return None
    with np.errstate(all="ignore"):
        return _Measured(
            reading, statistics.relative_error(reading, reading.y), statistics.least_error(reading)
        )


def _is_past_float32(reading: Reading) -> bool:
    """Whether the ideal scale underflows float32, so that no quantizer could be accurate."""
    format = reading.tiling.format
    full_range = (
        format.full_range if format.two_level or not reading.quantized else format.element.max
    )
    is_tiny = reading.amax / full_range < 2.0 ** (FLOAT32.emin + 2)
    return bool(is_tiny) and not format.scale.is_power_of_two


def judge_accuracy(judged: Judged) -> Iterator[Finding]:
    dtypes = judged.quantizer.all_dtypes
    sweeps = {dtype: _sweep(judged, dtype) for dtype in dtypes}
    if not any(each.is_ordinary for sweep in sweeps.values() for each in sweep):
        yield UNJUDGED
        return
    failing = {
        dtype: bad
        for dtype, sweep in sweeps.items()
        if (bad := [m for m in sweep if m.is_lossy and m.is_ordinary])
    }
    if failing:
        dtype, bad = next(iter(failing.items()))
        names = " and ".join(each.name for each in failing)
        inputs = "tensors" if len(failing) == len(dtypes) else f"{names} tensors"
        extent = _extent(judged, sweeps[dtype], bad)
        worst = max(bad, key=lambda each: each.error / each.least)
        yield _lossy(
            judged,
            Status.FAIL,
            "inaccurate",
            f"on Gaussian {inputs}{extent} the error is as much as {worst}",
            worst,
        )
    yield from _outside(
        judged, {dtype: sweep for dtype, sweep in sweeps.items() if dtype not in failing}
    )
    if not failing:
        yield from _unused_range(
            judged,
            [each.reading for sweep in sweeps.values() for each in sweep if each.is_ordinary],
        )


def _sweep(judged: Judged, dtype: FloatFormat) -> list[_Measured]:
    amaxes = sorted([*ORDINARY_AMAXES, *unusual_amaxes(dtype, every=24)])
    return [measured for amax in amaxes if (measured := _measure(judged, dtype, amax))]


def _extent(judged: Judged, sweep: list[_Measured], lossy: list[_Measured]) -> str:
    """A phrase such as " with amax below 0.041", if the loss is all at one end of the range."""
    sound = [each for each in sweep if not each.is_lossy and each.is_ordinary]
    if sound and lossy[-1].reading.input_amax < sound[0].reading.input_amax:
        above = next(
            each for each in sweep if each.reading.input_amax > lossy[-1].reading.input_amax
        )
        return f" with amax below {_boundary(judged, lossy[-1], above):.2g}"
    if sound and lossy[0].reading.input_amax > sound[-1].reading.input_amax:
        below = [each for each in sweep if each.reading.input_amax < lossy[0].reading.input_amax][
            -1
        ]
        return f" with amax above {_boundary(judged, lossy[0], below):.2g}"
    return ""


def _boundary(judged: Judged, lossy: _Measured, sound: _Measured) -> float:
    bad, good = lossy.reading.input_amax, sound.reading.input_amax
    for _ in range(_BISECTIONS):
        middle = math.sqrt(bad * good)
        measured = _measure(judged, lossy.reading.case.dtype, middle)
        bad, good = (bad, middle) if measured and not measured.is_lossy else (middle, good)
    return bad


def _outside(judged: Judged, sweeps: dict[FloatFormat, list[_Measured]]) -> Iterator[Finding]:
    """Warn of a loss at each end of the range, using the dtype whose loss is nearest to amax 1."""
    for end, sign in (("small", -1), ("large", 1)):
        by_dtype = {
            dtype: [
                each
                for each in sweep
                if each.is_lossy and sign * math.log(each.reading.input_amax) > 0
            ]
            for dtype, sweep in sweeps.items()
        }
        lossy = [each for found in by_dtype.values() for each in found]
        if not lossy:
            continue
        nearest = min(lossy, key=lambda each: abs(math.log(each.reading.input_amax)))
        dtype = nearest.reading.case.dtype
        reach = abs(math.log(nearest.reading.input_amax)) + 2
        alike = [
            d
            for d, found in by_dtype.items()
            if any(abs(math.log(each.reading.input_amax)) < reach for each in found)
        ]
        inputs = f"{dtype.name} tensors" if alike == [FLOAT16] else "tensors"
        extent = _extent(judged, sweeps[dtype], by_dtype[dtype])
        message = f"it loses precision on {inputs}{extent}: the error is {nearest}"
        yield _lossy(judged, Status.WARN, f"loses-precision:{end}", message, nearest)


def _lossy(
    judged: Judged, status: Status, cause: str, message: str, measured: _Measured
) -> Finding:
    bound = laws.MOST_ERROR * measured.least
    lines = [
        "error = numpy.linalg.norm(got - given) / numpy.linalg.norm(given)",
        f'assert error <= {bound:.4g}, f"the error is {{error:.1%}}"',
    ]
    harm = HARMS["inaccurate"]
    remedy = harm.remedy
    if status is Status.WARN:
        is_narrow = measured.reading.quantized and measured.reading.scale_dtype in (FLOAT16, E4M3)
        remedy = "If such tensors occur, " + (
            "give the scales more range."
            if is_narrow
            else "look for a floor or a cap on the amax or the scale."
        )
    return Finding(
        status,
        message,
        cause=cause,
        repro=repro(judged.quantizer, measured.reading, lines),
        law=harm.law,
        remedy=remedy,
    )


def _unused_range(judged: Judged, readings: list[Reading]) -> Iterator[Finding]:
    shares = [share for reading in readings if (share := statistics.share_of_range(reading))]
    if shares and max(shares) <= 0.5:
        largest = judged.format.element.max
        yield Finding(
            Status.WARN,
            f"half of the range is unused: no code is above {max(shares) * largest:g} of "
            f"{largest:g}, so small values underflow sooner than they need to",
            cause="range-unused",
            repro=repro(
                judged.quantizer, readings[0], [f"assert abs(code).max() > {largest / 2:g}"]
            ),
            law="A block's amax gets a code in the upper half of the range.",
            remedy="Scale to the largest value of the element type that is stored.",
        )


def judge_bias(judged: Judged) -> Iterator[Finding]:
    cases = [
        gaussian(judged.shape, dtype, amax)
        for dtype in judged.quantizer.all_dtypes
        for amax in (0.37, 61.0)
    ]
    if judged.detected.is_stochastic:  # no code must be the nearest, so try one-signed data
        cases.append(drawn(Draw(draws.one_sided, 0), judged.shape, cases[0].dtype))
    readings = [reading for case in cases if (reading := _sound_reading(judged, case))]
    if not readings:
        yield UNJUDGED
    for reading in readings:
        with np.errstate(all="ignore"):
            gain, (low, high) = statistics.gain(reading, reading.y), statistics.gain_range(reading)
        least, most = low - statistics.MOST_BIAS, high + statistics.MOST_BIAS
        if not least <= gain <= most:
            way = "large" if gain > high else "small"
            ideal = min(max(gain, low), high)
            lines = [
                "gain = (got * given).sum() / (given * given).sum()",
                f'assert {least:.5f} <= gain <= {most:.5f}, f"the gain is {{gain}}"',
            ]
            yield Finding(
                Status.FAIL,
                f"values come back {abs(gain - ideal):.2%} too {way} on average: the gain on "
                f"{reading.case} is {gain:.4f}, and unbiased rounding gives {ideal:.4f}",
                cause="biased",
                repro=repro(judged.quantizer, reading, lines),
            )
            return
