"""Checks of values that need no base: scales, codes, and each layer's magnitude."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Context, Finding, Status, check, count
from dtypegate_suites.checkpoints import names
from dtypegate_suites.checkpoints.faults import Fault, findings
from dtypegate_suites.suites.checkpoint.record import ON_CHECKPOINTS, left_out, not_measured

if TYPE_CHECKING:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint
    from dtypegate_suites.checkpoints.layers import Layer
    from dtypegate_suites.checkpoints.values import Profile

# The ratios at which a layer warns and fails: to layers of the same role, and to all layers.
_AMONG_SIBLINGS, _AMONG_ALL = (20, 64), (64, 300)
_FEWEST_SIBLINGS = 3
# The root mean square of any trained matrix lies well within these.
_SMALLEST, _LARGEST = 1e-6, 300.0
# The limit on the median of a model's matrices. Codes with scales of 1 exceed it.
_LARGEST_MEDIAN = 5.0
# Bounds on a layer's largest input: typical, with massive activations, and impossible.
_USUAL_INPUT, _LARGEST_INPUT, _IMPOSSIBLE_INPUT = 5e3, 2e5, 1e9


@check(
    "checkpoint.scales",
    why="One NaN scale turns every output into NaN, and a zero scale drops its block. Neither "
    "raises an exception at load.",
    remedy="Clamp scales to the range of their type, calibrate every layer, and export again.",
    **ON_CHECKPOINTS,
)
def scales(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """Scales are finite and positive (or 0 for a block of zeros), and powers of two if declared."""
    yield from findings(subject.values(context.jobs).scale_faults)
    yield from findings(_out_of_range(subject.input_ranges()))
    yield from left_out(subject)


def _out_of_range(ranges: dict[str, float]) -> Iterator[Fault]:
    """The base has no input scales, so each is judged by the input range that it implies."""
    is_usual = not ranges or statistics.median(ranges.values()) < _USUAL_INPUT
    for name, size in ranges.items():
        text = f"the input scale of {name} stands for inputs up to {size:.3g}"
        if not 1 / _IMPOSSIBLE_INPUT < size < _IMPOSSIBLE_INPUT:
            yield Fault("input-range", [name], f"{text}, which no activation reaches")
        elif size > (_LARGEST_INPUT if is_usual else _USUAL_INPUT):
            text += ", which usually means that the scale is inverted"
            remedy = "input_scale multiplies the codes, and input_global_scale divides them."
            yield Fault("large-input-range", [name], text, Status.WARN, remedy=remedy)


@check(
    "checkpoint.codes",
    why="A NaN code spreads to every output. Codes that pile up at one end of their range mean "
    "that values were clipped.",
    remedy="Clamp before the cast, and use the same signedness for the zero point and the range.",
    **ON_CHECKPOINTS,
)
def codes(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """No code or unquantized value is NaN, and integer codes are not clipped at one end."""
    values, layers = subject.values(context.jobs), subject.model.layers
    yield from findings(values.code_faults)
    yield from findings(
        fault
        for layer, title, profile in _not_compared(subject, context)
        if (fault := _lopsided(layers[layer], title, profile))
    )
    yield from left_out(subject)


def _not_compared(subject: Checkpoint, context: Context) -> Iterator[tuple[str, str, Profile]]:
    """The layer, title and profile of each matrix that was not compared with the base."""
    compared = subject.comparison(context.jobs).layers
    for name, profiles in subject.values(context.jobs).profiles.items():
        for index, profile in enumerate(() if name in compared else profiles):
            yield name, subject.model.layers[name].title(index), profile


def _lopsided(layer: Layer, title: str, profile: Profile) -> Fault | None:
    format, (low, high) = layer.scheme.format, profile.ends
    if format.element.bits >= 4 and max(low, high) > 0.25 and min(low, high) < 0.02:
        end = "highest" if high > low else "lowest"
        text = f"in {title}, {max(low, high):.0%} of the codes are the {end} one, so its blocks are"
        return Fault("clipped", [layer.name], f"{text} clipped at that end")
    if format.has_zero_points and abs(profile.mean) > 0.2 * profile.rms > 0:
        text = (
            f"the values of {title} have a mean of {profile.mean / profile.rms:.2f} times their "
            "root mean square, as with wrong zero points; --base would settle it"
        )
        return Fault("off-centre", [layer.name], text, Status.WARN)
    return None


@check(
    "checkpoint.magnitude",
    why="An inverted or stale scale is still finite and positive. It shows only in the size of the "
    "decoded weights.",
    remedy="Check whether the scale should multiply or divide, and compare with --base.",
    **ON_CHECKPOINTS,
)
def magnitude(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """No layer's weights are far larger or smaller than those of comparable layers."""
    profiles = subject.values(context.jobs).profiles
    by_role: dict[str, list[float]] = defaultdict(list)
    for name, own in profiles.items():
        by_role[names.role(name)] += (p.rms for p in own if _SMALLEST < p.rms < _LARGEST)
    medians = {r: statistics.median(v) for r, v in by_role.items() if len(v) >= _FEWEST_SIBLINGS}
    everyone = [size for sizes in by_role.values() for size in sizes]
    overall = statistics.median(everyone) if len(everyone) >= _FEWEST_SIBLINGS else None
    yield from findings(
        fault
        for name, title, profile in _not_compared(subject, context)
        if (fault := _out_of_scale(name, title, profile, medians.get(names.role(name)), overall))
    )
    if compared := subject.comparison(context.jobs).layers:
        message = f"{count(len(compared), 'layer')} compared with the base instead"
        yield Finding(Status.SKIP, message, cause="compared")
    yield from not_measured(subject, context)


def _out_of_scale(
    name: str, title: str, profile: Profile, siblings: float | None, overall: float | None
) -> Fault | None:
    if not (size := profile.rms):
        return Fault("zeros", [name], f"the rows sampled from {title} are all zero", Status.WARN)
    largest = _LARGEST_MEDIAN if overall and overall > _LARGEST_MEDIAN else _LARGEST
    status = Status.PASS if _SMALLEST < size < largest else Status.FAIL
    usual, whose = None, ""
    scopes = ((overall, _AMONG_ALL, "all layers"), (siblings, _AMONG_SIBLINGS, "its siblings"))
    for median, (warning, failure), scope in scopes:
        if not median or (median is overall and names.is_embedding(name)):
            continue
        if (ratio := max(size / median, median / size)) > warning:
            usual, whose = median, scope
            status = Status.FAIL if ratio > failure or status is Status.FAIL else Status.WARN
    if profile.peak and status is not Status.FAIL:
        text = (
            f"{title} holds a value of {profile.peak:.3g}, far beyond any weight, among others of"
        )
        return Fault("wild-block", [name], f"{text} about {size:.3g}: a block's scale is wrong")
    if status is Status.PASS:
        return None
    is_large = not size < (usual or _SMALLEST * 2)
    text = f"{title} has a root mean square of {size:.3g}"
    text += (
        f", {size / usual:.3g} times the median of {whose}"
        if usual
        else ", which is implausible for a weight"
    )
    low, high = (usual / 8, usual * 8) if usual else (1e-4, 10)
    if low < profile.rms_if_inverted < high and math.isfinite(size):
        text += f"; with its scale inverted that would be {profile.rms_if_inverted:.3g}"
    elif not is_large and "experts" in name:  # trained models have dead experts
        status = Status.WARN
    return Fault("too-large" if is_large else "too-small", [name], text, status)


CHECKS = (scales, codes, magnitude)
