"""Running cases through a quantizer, and turning the laws that they break into findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.quantizers.arrays import DEFAULT_MODE, RANKS
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.findings import HARMS, focus, harm_finding
from dtypegate_suites.quantizers.by_values.found import Misfit, Reading
from dtypegate_suites.quantizers.by_values.laws import Violation
from dtypegate_suites.quantizers.calling import Crashed, Raised
from dtypegate_suites.quantizers.cases import Case, Position, varied
from dtypegate_suites.quantizers.outputs import Malformed
from dtypegate_suites.quantizers.shrink import shrink

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.judged import Judged


class _Condition(NamedTuple):
    """Something about an input, other than its values, that brings a fault out."""

    cause: str
    text: str
    law: str
    remedy: str


def judge_law(judged: Judged, cases: Iterable[Case], law: str) -> Iterator[Finding]:
    """Each cause under one law. An exception is the business of the first law."""
    seen: set[str] = set()
    compared = False
    for case in judged.quantizer.in_both_modes(cases):
        try:
            reading = judged.read(case)
        except Crashed:
            return  # the harness has reported it
        except (Raised, Malformed, Misfit) as error:
            if law == laws.FINITE and "raises" not in seen:
                seen.add("raises")
                yield _no_result(judged, case, error)
            continue
        compared = True
        for violation in laws.violations(reading):
            # Wrong at any magnitude, it is no news that it is wrong at an extreme one.
            if violation.status is Status.WARN and seen & {"far-off", "not-finite"}:
                continue
            if violation.law == law and violation.cause not in seen:
                seen.add(violation.cause)
                yield _finding(judged, reading, violation)
    if not compared:
        yield Finding(Status.SKIP, "it gives no result for these inputs; see numerics.finite")


def judge_conditions(
    judged: Judged, cases: Iterable[Case], *, must_take: bool = False
) -> Iterator[Finding]:
    """What sizes, strides, dtypes or modes break, leaving out what is wrong on plain input too.

    With `must_take`, it is a failure to refuse one of the cases.
    """
    seen: set[str] = set()
    refusals: dict[str, tuple[Case, Raised]] = {}
    compared = False
    for case in judged.quantizer.in_both_modes(cases):
        try:
            reading = judged.read(case)
        except Crashed:
            return
        except (Raised, Malformed, Misfit) as error:
            if isinstance(error, Raised) and (
                error.is_out_of_memory or not _is_taken(judged, case)
            ):
                refusals.setdefault(str(case), (case, error))
            elif _is_excused(judged, case):
                compared = compared or not case.values.size
            elif "raises" not in seen:
                seen.add("raises")
                yield _no_result(judged, case, error)
            continue
        compared = True
        for violation in laws.violations(reading):
            # A function of matrices may well take other blocks in more dimensions.
            if case.view in RANKS and not reading.quantized and violation.law != laws.FINITE:
                continue
            condition = _condition(judged, reading, violation)
            if (cause := condition.cause if condition else violation.cause) not in seen:
                seen.add(cause)
                if condition or violation.cause not in judged.causes_on_plain_input:
                    yield _finding(judged, reading, violation)
        if "dirty-padding" not in seen and (finding := _dirty_padding(judged, reading)):
            seen.add(finding.cause)
            yield finding
    yield from _refused(judged, list(refusals.values()), must_take=must_take)
    if not compared and not refusals and not seen:
        yield Finding(
            Status.SKIP, "no input of this check gives a result in the format of the others"
        )


def _refused(
    judged: Judged, refusals: list[tuple[Case, Raised]], *, must_take: bool
) -> Iterator[Finding]:
    if too_large := [str(case) for case, error in refusals if error.is_out_of_memory]:
        yield Finding(Status.SKIP, f"memory ran out for {listing(too_large, most=2)}")
    if not (refusals := [each for each in refusals if not each[1].is_out_of_memory]):
        return
    case, error = refusals[0]
    refused = listing([str(each) for each, _ in refusals], most=2)
    repro = judged.quantizer.program(case, "quantize(x)")
    if case.view in RANKS:
        yield Finding(Status.SKIP, f"it takes only two dimensions: {error}")
    elif must_take:
        taken = varied(judged.quantizer.plain.shape, case.dtype)
        lines = [
            "quantize(x)",
            *judged.quantizer.source(case),
            "quantize(x)",
        ]
        yield Finding(
            Status.FAIL,
            f"it takes {taken}, but raises on {refused}: {error}",
            cause="refuses-some-shapes",
            repro=judged.quantizer.program(taken, *lines),
            law="A quantizer that takes one shape of whole blocks takes others as aligned.",
            remedy="Size buffers and grids from each call's own shape, and mask what is left over.",
        )
    else:
        yield Finding(
            Status.WARN,
            f"it refuses {refused}: {error}",
            cause=f"refuses:{case.mode.id if case.mode else case.label}",
            repro=repro,
            law="A refusal is safe, but callers have to work round it.",
            remedy="Handle such input, or say in the function's documentation that it is refused.",
        )


def _is_taken(judged: Judged, case: Case) -> bool:
    """Whether the subject takes other values in the same form."""
    is_plain = (
        not case.view and case.mode in (None, DEFAULT_MODE) and np.isfinite(case.values).all()
    )
    return bool(is_plain) and judged.quantizer.accepts(case.shape, case.dtype)


def _is_excused(judged: Judged, case: Case) -> bool:
    """More dimensions may have other sizes, and nothing may have one scale or none."""
    if case.values.size:
        return case.view in RANKS
    try:
        first, *_ = judged.quantizer(case).parts.values()
    except (Raised, Malformed):
        return False
    return not first.array.size


def _no_result(judged: Judged, case: Case, error: Exception) -> Finding:
    quantizer = judged.quantizer
    if not isinstance(error, Raised):
        return _wrong_size(judged, case, error)

    def fails(smaller: Case, at: Position) -> bool:
        try:
            quantizer.result(smaller)
        except Raised:
            return _is_taken(judged, smaller)
        return False

    smallest, _ = shrink(case, (0, 0), judged.format, judged.unit, fails)
    return Finding(
        Status.FAIL,
        f"finite values in {smallest} raise {error}",
        cause="raises:finite-values",
        repro=quantizer.program(smallest, "quantize(x)"),
        law="No finite values raise in a shape and dtype that the quantizer takes.",
        remedy="Give zeros and extreme magnitudes a result too.",
    )


def _wrong_size(judged: Judged, case: Case, error: Exception) -> Finding:
    quantizer = judged.quantizer
    message, test = f"for {case} it returns {error}", "assert named_parts(quantize(x))"
    if isinstance(error, Misfit):
        output = quantizer(case)
        message = f"{case} gives {output}, where its format has {error}"
        sizes = ", ".join(f"to_numpy({part.source}).size" for part in output.parts.values())
        wrong = [part.array.size for part in output.parts.values()]
        test = f'result = quantize(x)\nassert [{sizes}] != {wrong}, "it needs {error}"'
    return Finding(
        Status.FAIL,
        message,
        cause="wrong-size",
        repro=quantizer.program(case, test),
        law="Every element has a code, and every block a scale.",
        remedy="Round the number of blocks up, or raise on such shapes.",
    )


def _finding(judged: Judged, reading: Reading, violation: Violation) -> Finding:
    condition = _condition(judged, reading, violation)
    finding = harm_finding(judged.quantizer, reading, violation, judged.unit)
    if condition is None and violation.cause == "far-off" and _has_wrong_code(reading, violation):
        # The worst of what `nearest` reports, so the two are one entry.
        return replace(finding, cause="not-nearest", remedy=HARMS["not-nearest"].remedy)
    if condition is None:
        return finding
    message = f"{condition.text}, {finding.message}"
    return replace(
        finding, message=message, cause=condition.cause, law=condition.law, remedy=condition.remedy
    )


def _has_wrong_code(reading: Reading, violation: Violation) -> bool:
    return reading.quantized is not None and bool(
        laws.not_nearest(reading)[focus(reading, violation)]
    )


def _breaks(judged: Judged, case: Case, cause: str | None) -> bool:
    """With no cause, whether it fails in any way."""
    try:
        return any(
            each.cause == cause if cause else each.status is Status.FAIL
            for each in laws.violations(judged.read(case))
        )
    except (Raised, Malformed, Misfit):
        return False


def _condition(judged: Judged, reading: Reading, violation: Violation) -> _Condition | None:
    """Take away earlier calls, the mode, the view and the size in turn, until it comes right."""
    case, cause = reading.case, violation.cause
    if not (case.mode or judged.found.is_stochastic or _breaks(judged, case, cause)):
        return _Condition(
            "keeps-state",
            "after other input, but not when called again",
            "A result does not depend on earlier calls.",
            "Take each scale from the call's own input, or reset the state in a wrapper.",
        )
    # Unwritten memory holds other junk in the default mode, and so breaks another law.
    in_any_way = case.mode is DEFAULT_MODE and violation.status is Status.FAIL
    if case.mode and not _breaks(judged, replace(case, mode=None), None if in_any_way else cause):
        return _Condition(
            f"wrong-in-mode:{case.mode.id}",
            f"only {case.mode.text}",
            "No mode of torch changes what the result means.",
            "Give each tensor that you make a dtype, and take the same path in every mode.",
        )
    plain = Case(case.seen, case.dtype)
    if case.view and not _breaks(judged, plain, cause):
        return _Condition(
            "wrong-for-view",
            f"for {case.view}, unlike for a contiguous matrix",
            "A view gives what its contiguous copy gives, or is refused.",
            "Use the strides and the offset, call `.contiguous()`, or raise.",
        )
    if case.shape == judged.shape or cause in judged.causes_on_plain_input:
        return None
    if _breaks(judged, _cut_out(judged, reading, violation), cause):
        return None
    if np.mod(case.shape, judged.unit).any():
        return _Condition(
            "wrong-when-ragged",
            f"in {case}, unlike in whole blocks",
            "A partial block at an edge is right, or the shape is refused.",
            "Mask loads with 0 and mask stores, and round the number of blocks up; or raise.",
        )
    return _Condition(
        "wrong-for-size",
        f"in {case}, unlike in one of {judged.shape[0]}x{judged.shape[1]}",
        "A matrix of any size is right to its last element.",
        "Round the grid up, combine every partial amax, and index scales by the real shape.",
    )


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
    return Finding(
        Status.WARN,
        f"the padding of the scales is not zeroed: for {reading.case}, byte {stray[0]} is "
        f"{reading.output.scales.flat[stray[0]]:#04x}",
        cause="dirty-padding",
        repro=judged.quantizer.program(reading.case, "result = quantize(x)", f"assert {read} == 0"),
        law="Swizzled scales are padded with zeros, since a matrix unit reads whole tiles.",
        remedy="Write the padding in the kernel, or allocate with `torch.zeros`.",
    )
