"""From a difference to a finding: the smallest input that shows it, the evidence and a repro."""

from __future__ import annotations

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.formats import FLOAT16, FLOAT32
from dtypegate_suites.oracle.layouts import round_up
from dtypegate_suites.quantizers import causes
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch
from dtypegate_suites.quantizers.by_bytes.diagnosis import UNDIAGNOSED, Difference
from dtypegate_suites.quantizers.by_bytes.evidence import evidence, sides, unpacking
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.by_values.findings import focus, harm_finding
from dtypegate_suites.quantizers.cases import Case, Position
from dtypegate_suites.quantizers.causes import HARMS, Cause
from dtypegate_suites.quantizers.errors import Malformed, Raised
from dtypegate_suites.quantizers.shrink import needs_its_size, shrink

_EARLIER_CALL = "quantize(x * 0 + 49152)  # must not matter"
_MEASURED = {cause.id for cause in (*UNDIAGNOSED.values(), *causes.HARMLESS.values())}


def finding(pinned: Pinned, difference: Difference) -> Finding:
    c, fault = difference.comparison, difference.fault
    if fault is Mismatch.HARM:
        harm = next(each for each in c.harms_where_undefined() if each.cause == difference.cause.id)
        return harm_finding(pinned.quantizer, c.reading, harm, pinned.unit)
    shrinker = _Shrinker(pinned, difference)
    smallest, at = shrinker.smallest()
    cause = shrinker.narrowed(smallest.case, at)
    summary, assertion = evidence(smallest, fault, at)
    if c.faults[fault] is not None and max(np.divide(smallest.case.shape, pinned.unit)) > 2:
        summary += f", at x[{at[0]}, {at[1]}] of {smallest.case}"
    if c.recipe != pinned.recipe:
        summary += f" (compared as {c.recipe})"
    if difference.is_harmful and (harm_text := _harm(smallest, at, cause)):
        summary += f"; {harm_text}"
    lines = [*unpacking(smallest), *assertion]
    if pinned.statefulness == "unsteady":
        lines = ["for _ in range(200):", *(f"    {line}" for line in lines)]
    if pinned.statefulness:
        lines.insert(0, _EARLIER_CALL)
    return cause.finding(
        Status.FAIL,
        f"{cause.text}; {summary}",
        sides=sides(smallest, at),
        repro=pinned.quantizer.program(smallest.case, *lines),
        harmless=not difference.is_harmful,
    )


def nan_warning(c: ByteComparison, fault: Mismatch) -> Finding:
    """A warning about how NaN or infinity is treated."""
    cause = causes.NAN_LOSS_ALLOWED if fault is Mismatch.NAN_LOSS_ALLOWED else causes.NAN_POLICY
    return cause.finding(Status.WARN, cause.text, sides=sides(c, c.focus(fault)))


def _harm(c: ByteComparison, at: Position, cause: Cause) -> str | None:
    """A clause about the most serious law on values that the element's block breaks."""
    if cause.id in HARMS or not c.case.values.size:
        return None
    block = np.zeros(c.case.shape, bool)
    block[c.tiling.block_at(at)] = True
    for harm in c.harms:
        if harm.status is Status.FAIL and (harm.mask & block).any():
            worst = focus(c.reading, harm._replace(mask=harm.mask & block))
            x, y = c.reading.x[worst], c.reading.y[worst]
            return f"so {HARMS[harm.cause].text}: {x:.6g} comes back as {y:.6g}"
    if c.is_damaged(at):
        return f"so {c.reading.x[at]:.6g} comes back as {c.reading.y[at]:.6g}"
    return None


class _Shrinker:
    """Tries other inputs, to find the smallest that shows a difference and what that needs."""

    def __init__(self, pinned: Pinned, difference: Difference) -> None:
        self.pinned, self.difference = pinned, difference
        self.first = first = difference.comparison
        self.at = first.focus(difference.fault, difference.mask)
        self.needs_harm = difference.is_harmful and first.is_damaged(self.at)
        self.seen = {first.case: first}

    def smallest(self) -> tuple[ByteComparison, Position]:
        first, format = self.first, self.first.recipe.format
        case, at = shrink(first.case, self.at, format, self.pinned.unit, self._shows)
        return self.seen[case], at

    def narrowed(self, case: Case, at: Position) -> Cause:
        """Refine the cause if the fault needs float16, a partial block or a large matrix."""
        cause, unit = self.difference.cause, self.pinned.unit
        if (
            case.dtype is FLOAT16
            and not case.view
            and self._is_right(Case(case.values, FLOAT32), at)
        ):
            return cause.saying(f"{cause.text}, for float16 input only")
        if cause.id not in _MEASURED or not case.values.size:
            return cause
        block = self.first.recipe.format.block
        sizes = zip(case.shape, block.on((1, 1)), strict=True)
        margins = [(0, round_up(size, step) - size) for size, step in sizes]
        filled = case.with_values(np.pad(case.values, margins))
        if np.any(margins) and not block.flat and self._is_right(filled, at):
            return causes.PARTIAL_BLOCK
        is_large = max(np.divide(case.shape, unit)) > 2
        if is_large and needs_its_size(case, at, unit, lambda *cut: not self._is_right(*cut)):
            return causes.WRONG_FOR_SIZE
        return cause

    def _compare(self, case: Case) -> ByteComparison | None:
        if self.pinned.quantizer.budget.is_out_of_time and case.shape != self.first.case.shape:
            return None
        try:
            return self.pinned.compare(case, self.first.recipe, self.first.tolerance)
        except (Raised, Malformed):
            return None

    def _is_right(self, case: Case, at: Position) -> bool:
        again = self._compare(case)
        return again is not None and not any(again.has(fault, at) for fault in again.failures)

    def _shows(self, case: Case, at: Position) -> bool:
        fault, marks = self.difference.fault, self.difference.marks
        # Zeroing everything could trade this fault for one that only a zero tensor has.
        if fault in UNDIAGNOSED and case.values.any() != self.first.case.values.any():
            return False
        again = self._compare(case)
        if (
            again is None
            or not again.has(fault, at)
            or (self.needs_harm and not again.is_damaged(at))
        ):
            return False
        if marks and case.values.size and not marks(again)[at]:
            return False
        self.seen[case] = again
        return True
