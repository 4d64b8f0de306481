"""From a broken law to a finding: the smallest input that breaks it, the evidence and a repro."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import numpy as np

from dtypegate.authoring import Finding
from dtypegate_suites.oracle.elements import decode, encode
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.decoder_source import decoding
from dtypegate_suites.quantizers.by_values.laws import Violation
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, Reading
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, Position, literal
from dtypegate_suites.quantizers.causes import HARMS
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.shrink import shrink


def read(quantizer: Quantizer, found: DetectedFormat, case: Case) -> Reading:
    """Raises `Raised`, `Malformed` or `SizeMismatch`."""
    return found.read(case, quantizer(case))


def focus(reading: Reading, violation: Violation) -> Position:
    """The best example of a violation: the element with the largest error for its block's amax."""
    with np.errstate(all="ignore"):
        share = np.nan_to_num(
            reading.error / reading.spread(reading.block_amax), nan=1e9, posinf=1e9
        )
    row, column = np.unravel_index(np.argmax(np.where(violation.mask, share, -1)), share.shape)
    return int(row), int(column)


def repro(quantizer: Quantizer, reading: Reading, assertion: Iterable[str]) -> str:
    lines = [*decoding(reading), *assertion]
    return quantizer.program(reading.case, *lines, quoting=[reading.tiling.format.layout.offset])


def harm_finding(
    quantizer: Quantizer, reading: Reading, violation: Violation, unit: Shape
) -> Finding:
    """`unit` is the smallest shape that the quantizer takes."""
    latest = {reading.case: reading}
    violation = _recurring(quantizer, reading, violation)

    def fails(case: Case, at: Position) -> bool:
        if quantizer.budget.is_out_of_time and case.shape != reading.case.shape:
            return False
        try:
            latest[case] = again = read(quantizer, reading.detected, case)
        except (Raised, Malformed, SizeMismatch):
            return False
        return any(
            each.cause == violation.cause and each.mask[at] for each in laws.violations(again)
        )

    case, at = shrink(reading.case, focus(reading, violation), reading.tiling.format, unit, fails)
    smallest, harm = latest[case], HARMS[violation.cause]
    with np.errstate(all="ignore"):
        evidence, assertion = _evidence(smallest, violation, at)
        sides = _sides(smallest, at)
    if _is_unsteady(quantizer, smallest):
        lines = [
            "for _ in range(100):",
            *(f"    {each}" for each in [*decoding(smallest), *assertion]),
        ]
        program = quantizer.program(case, *lines, quoting=[smallest.tiling.format.layout.offset])
    else:
        program = repro(quantizer, smallest, assertion)
    return harm.finding(violation.status, f"{harm.text}: {evidence}", sides=sides, repro=program)


def _recurring(quantizer: Quantizer, reading: Reading, violation: Violation) -> Violation:
    """For a random fault, keep the elements that fail repeatedly, so that the repro is reliable."""
    with contextlib.suppress(Raised, Malformed, SizeMismatch):
        for _ in range(4):
            again = read(quantizer, reading.detected, reading.case)
            if again.output.same_as(reading.output):
                break
            for each in laws.violations(again):
                if each.cause == violation.cause and (both := each.mask & violation.mask).any():
                    violation = violation._replace(mask=both)
    return violation


def _is_unsteady(quantizer: Quantizer, reading: Reading) -> bool:
    try:
        return not all(quantizer(reading.case).same_as(reading.output) for _ in range(8))
    except (Raised, Malformed):
        return True


def _evidence(reading: Reading, violation: Violation, at: Position) -> tuple[str, list[str]]:
    """A clause that gives the wrong values, and the repro's statements that fail on them."""
    here, format = f"[{at[0]}, {at[1]}]", reading.tiling.format
    amax = reading.spread(reading.block_amax)
    comes_back = f"{reading.x[at]:.6g} comes back as {reading.y[at]:.6g}"
    shown = f'f"{{given{here}}} comes back as {{got{here}}}"'
    if violation.law == laws.FINITE:
        bound = literal(laws.finite_bound(reading, amax)[at])
        text = (
            comes_back
            if amax[at] == 0
            else f"{comes_back}, in a {reading.case.dtype.name} block with amax {amax[at]:.6g}"
        )
        return text, [f"assert abs(got{here} - given{here}) <= {bound}, {shown}"]
    rows, columns = reading.tiling.block_at(at)
    block = f"[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]"
    if violation.law == laws.ACCURATE:
        bound = literal(reading.spread(laws.most_block_error(reading))[at])
        return comes_back, [f"assert numpy.linalg.norm((got - given){block}) <= {bound}, {shown}"]
    if not reading.quantized:
        others = reading.y[rows, columns]
        nearer = others.flat[np.argmin(np.abs(others - reading.x[at]))]
        slack = literal(2 * laws.value_slack(reading)[at])
        return f"{comes_back}, though {nearer:.6g} is on its block's grid", [
            f"least = abs(got{block} - given{here}).min()",
            f"assert abs(got{here} - given{here}) <= least + {slack}, {shown}",
        ]
    scaled, slack = (each[at] for each in laws.scaled_input(reading))
    got = decode(reading.quantized.codes, format.element)[at]
    wanted = decode(encode(np.asarray(scaled), format.element), format.element)
    ends = [f"grid[abs(grid - (scaled {sign} slack)).argmin()]" for sign in "-+"]
    if reading.detected.is_stochastic:
        ends = [
            "grid[grid <= scaled - slack].max(initial=grid[0])",
            "grid[grid >= scaled + slack].min(initial=grid[-1])",
        ]
    return (
        f"{comes_back}; x / scale is {scaled:.6g}, which gets the code {got:g}, not {wanted:g}",
        [
            f"scaled = given{here} / scale{here}"
            + (f" + zero{here}" if format.has_zero_points else ""),
            f"slack = {literal(slack)}"
            if format.has_zero_points
            else f"slack = {literal(slack / abs(scaled) if scaled else 0)} * abs(scaled)",
            "grid = numpy.unique(levels[numpy.isfinite(levels)])",
            f"low, high = {', '.join(ends)}",
            f'assert low <= code{here} <= high, f"{{scaled}} gets the code {{code{here}}}"',
        ],
    )


def _sides(reading: Reading, at: Position) -> dict[str, str]:
    case, values = reading.case, reading.case.seen
    places = [at, *((int(r), int(c)) for r, c in np.argwhere(values)[:4] if (r, c) != at)]
    shown = ", ".join(f"x[{row}, {column}] = {values[row, column]!s}" for row, column in places)
    is_whole = np.count_nonzero(values) <= np.count_nonzero([values[place] for place in places])
    sides = {"input": f"{case}: {shown}, {'the rest 0' if is_whole else 'and more'}"}
    if reading.output.target and reading.x[at] != values[at]:
        sides["op"] = f"gives {reading.x[at]:.6g} at [{at[0]}, {at[1]}]"
    if quantized := reading.quantized:
        scale = quantized.steps(np.float64)[reading.tiling.scale_at(at)]
        code = decode(quantized.codes, reading.tiling.format.element)[at]
        sides["result"] = f"the code {code:g} under the scale {scale:.6g}"
    return sides
