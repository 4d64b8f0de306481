"""Running cases through a quantizer, and turning the laws that they break into findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.quantizers import causes, refusals
from dtypegate_suites.quantizers.arrays import DEFAULT_MODE, RANKS
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.findings import focus, harm_finding
from dtypegate_suites.quantizers.by_values.laws import Violation
from dtypegate_suites.quantizers.by_values.reading import Reading
from dtypegate_suites.quantizers.cases import Case, varied
from dtypegate_suites.quantizers.causes import Cause
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, SizeMismatch

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.judged import Judged


def judge_law(judged: Judged, cases: Iterable[Case], law: str) -> Iterator[Finding]:
    """One finding for each cause that breaks `law`. Only the `FINITE` law reports exceptions."""
    seen: set[str] = set()
    compared = False
    for case in judged.quantizer.in_both_modes(cases):
        try:
            reading = judged.read(case)
        except Crashed:
            return  # the harness has reported it
        except (Raised, Malformed, SizeMismatch) as error:
            if law == laws.FINITE and "raises" not in seen:
                seen.add("raises")
                yield _no_result(judged, case, error)
            continue
        compared = True
        for violation in laws.violations(reading):
            # If it fails at ordinary magnitudes, a warning about extreme ones adds nothing.
            if violation.status is Status.WARN and seen & {"far-off", "not-finite"}:
                continue
            if violation.law == law and violation.cause not in seen:
                seen.add(violation.cause)
                yield _finding(judged, reading, violation, _condition(judged, reading, violation))
    if not compared:
        yield Finding(Status.SKIP, "it gives no result for these inputs; see numerics.finite")


def judge_conditions(
    judged: Judged, cases: Iterable[Case], *, must_take: bool = False
) -> Iterator[Finding]:
    """The faults that sizes, strides, dtypes or modes bring out, but that plain input does not.

    With `must_take`, it is a failure to refuse one of the cases.
    """
    seen: set[str] = set()
    refused: dict[str, tuple[Case, Raised]] = {}
    compared = False
    for case in judged.quantizer.in_both_modes(cases):
        try:
            reading = judged.read(case)
        except Crashed:
            return
        except (Raised, Malformed, SizeMismatch) as error:
            if isinstance(error, Raised) and (
                error.is_out_of_memory or not refusals.should_take(judged.quantizer, case)
            ):
                refused.setdefault(str(case), (case, error))
            elif _is_excused(judged, case):
                compared = compared or not case.values.size
            elif "raises" not in seen:
                seen.add("raises")
                yield _no_result(judged, case, error)
            continue
        compared = True
        for violation in laws.violations(reading):
            # In more dimensions, a quantizer of matrices may use different blocks.
            if case.view in RANKS and not reading.quantized and violation.law != laws.FINITE:
                continue
            condition = _condition(judged, reading, violation)
            if (cause := condition.id if condition else violation.cause) not in seen:
                seen.add(cause)
                if condition or violation.cause not in judged.causes_on_plain_input:
                    yield _finding(judged, reading, violation, condition)
        if "dirty-padding" not in seen and (finding := _dirty_padding(judged, reading)):
            seen.add(finding.cause)
            yield finding
    yield from _refused(judged, list(refused.values()), must_take=must_take)
    if not compared and not refused and not seen:
        yield Finding(Status.SKIP, "no input of this check gives a result in the detected format")


def _refused(
    judged: Judged, refused: list[tuple[Case, Raised]], *, must_take: bool
) -> Iterator[Finding]:
    if too_large := [str(case) for case, error in refused if error.is_out_of_memory]:
        yield refusals.out_of_memory(too_large)
    if not (refused := [each for each in refused if not each[1].is_out_of_memory]):
        return
    quantizer, (case, error) = judged.quantizer, refused[0]
    inputs = listing([str(each) for each, _ in refused], most=2)
    if case.view in RANKS:
        yield Finding(Status.SKIP, f"it takes only two dimensions: {error}")
    elif must_take:
        taken = varied(quantizer.plain.shape, case.dtype)
        yield Finding(
            Status.FAIL,
            f"it takes {taken}, but raises on {inputs}: {error}",
            cause="refuses-some-shapes",
            repro=quantizer.program(taken, "quantize(x)", *quantizer.source(case), "quantize(x)"),
            law="A quantizer that takes one shape of whole blocks takes others of that alignment.",
            remedy="Size buffers and grids from each call's own shape, and mask what is left over.",
        )
    else:
        what = case.mode.id if case.mode else case.label
        repro = quantizer.program(case, "quantize(x)")
        yield refusals.warning(f"it refuses {inputs}: {error}", what, repro)


def _is_excused(judged: Judged, case: Case) -> bool:
    """Whether unexpected sizes are allowed: for more dimensions, or for an empty input."""
    if case.values.size:
        return case.view in RANKS
    try:
        first, *_ = judged.quantizer(case).parts.values()
    except (Raised, Malformed):
        return False
    return not first.array.size


def _no_result(judged: Judged, case: Case, error: Exception) -> Finding:
    if isinstance(error, Raised):
        return refusals.failure(judged.quantizer, case, error, judged.format, judged.unit)
    return _wrong_size(judged, case, error)


def _wrong_size(judged: Judged, case: Case, error: Exception) -> Finding:
    quantizer = judged.quantizer
    message, test = f"for {case} it returns {error}", "assert named_parts(quantize(x))"
    if isinstance(error, SizeMismatch):
        output = quantizer(case)
        message = f"{case} gives {output}, where its format has {error}"
        sizes = ", ".join(f"to_numpy({part.source}).size" for part in output.parts.values())
        wrong = [part.array.size for part in output.parts.values()]
        test = f'result = quantize(x)\nassert [{sizes}] != {wrong}, "it needs {error}"'
    return causes.WRONG_SIZE.finding(Status.FAIL, message, repro=quantizer.program(case, test))


def _finding(
    judged: Judged, reading: Reading, violation: Violation, condition: Cause | None
) -> Finding:
    finding = harm_finding(judged.quantizer, reading, violation, judged.unit)
    if condition is None and violation.cause == "far-off" and _has_wrong_code(reading, violation):
        # This is the worst case of what `numerics.nearest` reports, so make the two one entry.
        return replace(finding, cause="not-nearest", remedy=causes.HARMS["not-nearest"].remedy)
    if condition is None:
        return finding
    message = f"{condition.text}, {finding.message}"
    return replace(
        finding, message=message, cause=condition.id, law=condition.law, remedy=condition.remedy
    )


def _has_wrong_code(reading: Reading, violation: Violation) -> bool:
    return reading.quantized is not None and bool(
        laws.not_nearest(reading)[focus(reading, violation)]
    )


def _condition(judged: Judged, reading: Reading, violation: Violation) -> Cause | None:
    """What a fault needs besides the input's values: an earlier call, a mode, a view or a size.

    Each is removed in turn, until the fault goes away.
    """
    case, cause = reading.case, violation.cause
    if not (case.mode or judged.detected.is_stochastic or judged.breaks(case, cause)):
        return causes.KEEPS_STATE
    # Unwritten memory holds different junk in the default mode, which may break a different law.
    in_any_way = case.mode is DEFAULT_MODE and violation.status is Status.FAIL
    if case.mode and not judged.breaks(replace(case, mode=None), None if in_any_way else cause):
        return causes.in_mode(case.mode).saying(f"only {case.mode.text}")
    if case.view and not judged.breaks(Case(case.seen, case.dtype), cause):
        return causes.for_view(case.view).saying(f"for {case.view}, unlike for a contiguous matrix")
    if case.shape == judged.shape or cause in judged.causes_on_plain_input:
        return None
    if judged.breaks(_cut_out(judged, reading, violation), cause):
        return None
    if np.mod(case.shape, judged.unit).any():
        return causes.WRONG_WHEN_RAGGED.saying(f"in {case}, unlike in whole blocks")
    rows, columns = judged.shape
    return causes.WRONG_FOR_SIZE.saying(f"in {case}, unlike in one of {rows}x{columns}")


def _cut_out(judged: Judged, reading: Reading, violation: Violation) -> Case:
    """The plain-sized window around the fault, repeated where the matrix is smaller."""
    case, at = reading.case, focus(reading, violation)
    top, left = (place - place % size for place, size in zip(at, judged.shape, strict=True))
    window = case.seen[top : top + judged.shape[0], left : left + judged.shape[1]]
    whole = Case(window, case.dtype).repeated_to(judged.format.block.on((1, 1)))
    whole = whole.repeated_to(judged.shape)
    if judged.format.two_level or judged.format.block.columns is None:
        # The scale depends on the amax, which may lie outside the window.
        amax = reading.amax if judged.format.two_level else reading.spread(reading.block_amax)[at]
        column = (at[1] - left + whole.shape[1] // 2) % whole.shape[1]
        return whole.edited((at[0] - top, column), float(amax))
    return whole


def _dirty_padding(judged: Judged, reading: Reading) -> Finding | None:
    tiling, quantized = reading.tiling, reading.quantized
    if not quantized or not tiling.format.layout.pads_with_zeros or judged.pinned:
        return None
    stray = np.flatnonzero(tiling.store_scales(quantized.scales) != reading.output.scales.flat)
    if not len(stray) or not tiling.format.scale.is_byte:
        return None
    read = f'to_numpy({reading.output.scales.source}).ravel().view("u1")[{stray[0]}]'
    return causes.DIRTY_PADDING.finding(
        Status.WARN,
        f"the padding of the scales is not zeroed: for {reading.case}, byte {stray[0]} is "
        f"{reading.output.scales.flat[stray[0]]:#04x}",
        repro=judged.quantizer.program(reading.case, "result = quantize(x)", f"assert {read} == 0"),
    )
