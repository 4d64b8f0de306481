"""Judging delayed scaling: how the scale follows the amaxes of earlier steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtypegate.authoring import Finding, Status, count
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.storage import Third
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.findings import repro
from dtypegate_suites.quantizers.cases import varied
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.judged import Judged
from dtypegate_suites.quantizers.ops import calls
from dtypegate_suites.quantizers.ops.calls import stepping
from dtypegate_suites.quantizers.ops.reach import reach_of
from dtypegate_suites.quantizers.ops.variations import UNDER_ANY_SCALE, Variation, judge_variation
from dtypegate_suites.quantizers.outputs import read_output
from dtypegate_suites.quantizers.properties import check_property
from dtypegate_suites.quantizers.raw import output_bytes

#: A factor for the input, or one of `_IDLE`.
Step = float | str

# A factor so small that eps makes even a norm's result small.
_SMALL = 2.0**-16
_OUTGROWN = 2.0**-6
# Lengths of history to look for. 1024 is a common default.
_HORIZONS = (24, 300, 1100, 5000)
_IDLE: dict[Step, str] = {"no rows": "with no rows", 0: "of zeros", "no call": "with no call"}


class _Response(NamedTuple):
    """How the scale responds to one large step among small ones."""

    #: Steps until the scale rises, and for how many it stays up.
    lag: int
    window: int
    #: Whether it stays at the large step's level throughout.
    takes_max: bool


class _History:
    def __init__(self, judged: Judged) -> None:
        self.judged, self.quantizer = judged, judged.quantizer
        self.case = varied(judged.fitted((2, 128)), self.quantizer.plain.dtype)
        #: The steps that it takes for the scale to settle on a repeated input.
        self.settling = len(self.quantizer.binding.settings["steps"])
        self.tolerance = 2.02 if judged.detected.has_pow2_scales else 1.02
        self._amaxes: dict[float, float] = {}

    def amax(self, step: float) -> float:
        if step not in self._amaxes:
            scaled = self.case.with_values(self.case.values * np.float32(step))
            target = (
                self.quantizer.target(scaled) if self.quantizer.binding.declared.producer else None
            )
            self._amaxes[step] = float(np.abs(target.values if target else scaled.values).max())
        return self._amaxes[step]

    def reaches(self, steps: Sequence[Step]) -> Array:
        """At each step, the largest value that its scale can hold. NaN at an idle one."""
        binding = self.quantizer.binding.wrapped(calls.every_step, " in steps", steps=list(steps))
        results = self.quantizer.bound_to(binding).result(self.case)
        return np.array(
            [
                np.nan
                if step in _IDLE
                else reach_of(self.judged.detected.read(self.case, read_output(each)))
                for step, each in zip(steps, results, strict=True)
            ]
        )

    def finding(self, steps: Sequence[Step], low: float, high: float, **fields: Any) -> Finding:
        """A finding whose repro asserts that the last step's reach is between `low` and `high`."""
        other = self.judged.bound_to(self.quantizer.binding.changed(" in steps", steps=list(steps)))
        reading = other.read(self.case)
        format = reading.tiling.format
        lines = [f"reach = abs(scale).max() * {format.element.max:g}"]
        if format.two_level and (third := reading.output.third(format)):
            power = -1 if format.third is Third.DIVIDES else 1
            factor = reach_of(reading) / float(third.numbers[0]) ** power
            lines = [f"reach = {factor:.6g} * to_numpy({third.source}).item() ** {power}"]
        lines.append(f'assert {low:.6g} <= reach <= {high:.6g}, f"the scale reaches {{reach}}"')
        return Finding(repro=repro(other.quantizer, reading, lines), **fields)


def judge_history(judged: Judged) -> Iterator[Finding]:
    history, binding = _History(judged), judged.quantizer.binding
    if overwritten := list(
        check_property(
            judged.quantizer,
            keeps_its_results,
            f"lambda: {binding.kernel}",
            binding.producer_arguments,
            doing="taking several steps",
            step="stepping",
        )
    ):
        yield from overwritten
        return
    for finding in _after(judged, "saturation", "when the input outgrows its history", _OUTGROWN):
        if finding.status is Status.FAIL and _gives_the_next_scale(judged):
            yield replace(
                finding,
                message=f"its codes come with the next step's scale, so {finding.message}",
                cause="scale-of-next-step",
                remedy="Return the scale that the codes were computed with, and update it "
                "afterwards.",
            )
        else:
            yield finding
    try:
        if not judged.detected.has_codes:
            yield Finding(Status.SKIP, "it returns only values, which do not show its scale")
        elif history.amax(1) < 4 * history.amax(_SMALL):
            yield Finding(Status.SKIP, "its op gives the same amax whatever the input's size")
        else:
            yield from _follows(history)
    except (Raised, Malformed, SizeMismatch) as error:
        yield Finding(Status.ERROR, f"a sequence of steps on {history.case} gives {error}.")


def keeps_its_results(quantize: Any, x: Any, make: Any, arguments: Any) -> tuple[str, str] | None:
    steps = stepping(make, arguments, x, [1, 2.0**-8, 16, 1])
    results = [(result, output_bytes(result)) for result in steps]
    if any(output_bytes(result) != then for result, then in results):
        return (
            "result-overwritten",
            "a later step or its update() changes the scale or the codes of an earlier result",
        )
    return None


def _gives_the_next_scale(judged: Judged) -> bool:
    """Whether the codes are right under the scale that the step before returned."""
    binding, case = judged.quantizer.binding, varied(judged.shape, judged.quantizer.plain.dtype)
    steps = [_OUTGROWN] * len(binding.settings["steps"])
    try:
        before, now = (
            judged.quantizer.bound_to(binding.changed("", steps=each))(case)
            for each in (steps, [*steps, 1])
        )
        if now.values:
            return False
        reading = judged.detected.read(
            case, replace(now, parts={**before.parts, "codes": now.codes})
        )
    except (Raised, Malformed, SizeMismatch):
        return False
    return not any(each.law in UNDER_ANY_SCALE for each in laws.violations(reading))


def _after(judged: Judged, id: str, text: str, step: float, **fields: Any) -> Iterator[Finding]:
    """Apply the laws to an input that comes after steps of another magnitude."""
    binding = judged.quantizer.binding
    variation = Variation(
        id=id,
        text=text,
        binding=binding.changed("", steps=[*[step] * len(binding.settings["steps"]), 1]),
        **{"laws": UNDER_ANY_SCALE, "remedy": "Clamp before the cast.", **fields},
    )
    return judge_variation(judged, variation, [varied(judged.shape, judged.quantizer.plain.dtype)])


def _follows(history: _History) -> Iterator[Finding]:
    response = _response(history, history.settling)
    if isinstance(response, Finding):
        yield response
        return
    way = "the largest amax" if response.takes_max else "the amaxes"
    yield Finding(Status.PASS, f"its scale follows {way} of {count(response.window, 'step')}")
    outside = _outside_window(history, response)
    # A quantizer that updates only every few steps has a window whose length varies.
    if outside and response.takes_max and response.lag > 1:
        outside = _outside_window(
            history, _Response(0, response.window + 2 * response.lag, takes_max=False)
        )
    yield from filter(None, [outside, _moves_when_idle(history, response)])
    for id, step in (("infinity", math.inf), ("nan", math.nan)):
        yield from _after(
            history.judged,
            f"history-of-{id}",
            f"after a step with {'NaN' if math.isnan(step) else id}",
            step,
            laws=[laws.FINITE],
            status=Status.WARN,
            may_refuse=True,
            remedy="If a step may overflow, keep the old scale when the amax is not finite.",
        )


def _response(history: _History, before: int) -> _Response | Finding:
    for horizon in _HORIZONS:
        steps = [*[_SMALL] * before, 1, *[_SMALL] * horizon]
        reaches = history.reaches(steps)
        low, after = reaches[before - 1], reaches[before:]
        raised = np.flatnonzero(after > 1.5 * low)
        if not len(raised):
            return history.finding(
                steps[: before + 2],
                1.5 * low,
                1e300,
                status=Status.FAIL,
                message=f"the scale ignores its history: after a step with amax "
                f"{history.amax(1):.3g} it still reaches only {after[1]:.3g}",
                cause="ignores-history",
            )
        if raised[-1] < horizon:
            level = after[raised[0] : raised[-1] + 1]
            takes_max = level.max() <= 1.001 * level.min() and (
                level.min() * history.tolerance >= low * history.amax(1) / history.amax(_SMALL)
            )
            return _Response(int(raised[0]), len(level), bool(takes_max))
    return history.finding(
        steps,
        0,
        1.5 * low,
        status=Status.FAIL,
        message=f"the scale never forgets: {horizon} steps after one with amax "
        f"{history.amax(1):.3g}, it reaches {after[-1]:.3g} for one of {history.amax(_SMALL):.3g}",
        cause="never-forgets",
    )


def _outside_window(history: _History, response: _Response) -> Finding | None:
    """The first step, in rising, falling and random runs, whose scale its window cannot explain."""
    lag, window, random = response.lag, response.window, np.random.RandomState(0)
    levels = [(2.0 ** -int(random.randint(17)), 1) for _ in range(24)]
    levels += [(2.0**-exponent, window // 3 + 1) for exponent in (0, 3, 12, 6, 14, 16, 9)]
    start = history.settling + lag
    steps = [_SMALL] * start
    steps += itertools.chain.from_iterable([level] * length for level, length in levels)
    amaxes, reaches = np.array([history.amax(step) for step in steps]), history.reaches(steps)
    margin = reaches[start - 1] / amaxes[0]
    for now in range(start, len(steps)):
        seen = amaxes[max(now - lag - window + 1, 0) : now - lag + 1]
        low = (seen.max() if response.takes_max else seen.min()) * margin / history.tolerance
        high = amaxes[max(now - lag - window, 0) : now + 1].max() * margin * history.tolerance
        if not low <= reaches[now] <= high:
            return history.finding(
                steps[: now + 1],
                low,
                high,
                status=Status.FAIL,
                message=f"the scale does not fit its history: at step {now} it suits an amax of "
                f"{reaches[now] / margin:.3g}, where its window of {count(window, 'step')} holds "
                f"amaxes from {seen.min():.3g} to {seen.max():.3g}",
                cause="leaves-history",
            )
    return None


def _moves_when_idle(history: _History, response: _Response) -> Finding | None:
    for idle, text in _IDLE.items():
        if idle == 0 and history.amax(0):
            continue  # with a bias, zeros do not give zeros
        pause = response.window + response.lag + 1
        steps = [*[1] * history.settling, *[idle] * pause, 1]
        try:
            reaches = history.reaches(steps)
        except Raised:
            continue  # numerics.empty reports that
        before, after = reaches[history.settling - 1], reaches[-1]
        if not before / 1.02 <= after <= before * 1.02:
            return history.finding(
                steps,
                before / 1.02,
                before * 1.02,
                status=Status.WARN,
                message=f"steps with no data move the scale: after {count(pause, 'step')} "
                f"{text}, it reaches {after:.3g}, not {before:.3g}",
                cause="moves-when-idle",
                law="A layer that is skipped for a while, as an idle expert is, keeps its scale.",
                remedy="Leave the history and the scale alone in a step whose amax is 0.",
            )
    return None
