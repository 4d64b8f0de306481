"""Running cases through a quantizer, and turning what goes wrong into findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.oracle.formats import FLOAT16
from dtypegate_suites.suites.numerics.cases import Case
from dtypegate_suites.suites.numerics.compare import Comparison, Fault, Position
from dtypegate_suites.suites.numerics.diagnosis import UNKNOWN, diagnose
from dtypegate_suites.suites.numerics.evidence import evidence, sides, unpacking
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.quantizer import Crashed, Raised
from dtypegate_suites.suites.numerics.shrink import needs_its_size, shrink
from dtypegate_suites.suites.numerics.trial import Trial

_EARLIER_CALL = "quantize(torch.full_like(x, torch.finfo(x.dtype).max))  # must not matter"
_MEMORY = {
    "unsteady": "the bytes depend on chance or on earlier calls",
    "stale": "the scales do not follow the input: they are constant, or cached",
}
_POLICY = (
    "blocks that hold NaN or infinity, or whose scale overflows, differ from the reference, "
    "though no NaN is lost; libraries differ here"
)


def judge(trial: Trial, cases: Iterable[Case]) -> Iterator[Finding]:
    """Stops at the first case that fails. Refusals and other NaN policies are warnings."""
    refusals: dict[str, str] = {}
    policy: Comparison | None = None
    compared = False
    for case in cases:
        try:
            comparison = trial.compare(case)
        except Crashed:
            return  # the harness has reported it
        except Raised as error:
            if _is_ordinary(trial, case):
                yield _raises(trial, case, str(error))
                return
            finite = np.isfinite(case.values).all()
            refusals.setdefault(str(case) if finite else "NaN or infinity", str(error))
            continue
        except Malformed as error:
            codes = "quantize(x).codes" if trial.output.is_object else "quantize(x)[0]"
            repro = trial.quantizer.program(case, f"assert {codes}.element_size() == 1")
            yield Finding(Status.FAIL, f"for {case} it returns {error}", repro=repro)
            return
        compared = True
        if comparison.failures:
            yield from explain(trial, comparison)
            return
        if comparison.faults and not policy:
            policy = comparison

    if policy:
        yield Finding(Status.WARN, _POLICY, sides=sides(policy, policy.focus(Fault.POLICY)))
    if refusals:
        first, reason = next(iter(refusals.items()))
        message = f"it refuses {listing(list(refusals), most=2)}: {reason}"
        yield Finding(
            Status.WARN if compared else Status.SKIP, message, cause=f"it refuses {first}"
        )


def explain(trial: Trial, comparison: Comparison) -> Iterator[Finding]:
    """A failure for each cause in the comparison, shown on the smallest input that has it."""
    found: dict[str, Finding] = {}
    for fault in comparison.failures:
        if fault is Fault.PADDING and Fault.SCALE in comparison.faults:
            continue  # misplaced scales land in the padding
        smallest, at = _smallest(trial, comparison, fault)
        cause = _cause(trial, comparison, smallest, fault, at)
        summary, assertion = evidence(smallest, fault, at)
        has_a_place = comparison.faults[fault] is not None
        if has_a_place and max(np.divide(smallest.case.shape, trial.unit)) > 2:
            summary += f", at x[{at[0]}, {at[1]}] of {smallest.case}"
        lines = [*unpacking(smallest), *assertion]
        if trial.memory == "unsteady":
            lines = ["for _ in range(200):", *(f"    {line}" for line in lines)]
        repro = trial.quantizer.program(
            smallest.case, *[_EARLIER_CALL] * bool(trial.memory), *lines
        )
        message = f"{cause}; {summary}"
        failure = Finding(Status.FAIL, message, cause=cause, sides=sides(smallest, at), repro=repro)
        found.setdefault(cause, failure)
    yield from found.values()


def _cause(
    trial: Trial, comparison: Comparison, smallest: Comparison, fault: Fault, at: Position
) -> str:
    def fails(case: Case, at: Position) -> bool:
        again = _unless_refused(trial.compare, case)
        return again is None or again.has(fault, at)

    case, wide = smallest.case, trial.quantizer.dtypes[-1]
    if trial.memory:
        return _MEMORY[trial.memory]
    if case.view:
        return f"{case.view} gives other bytes than a contiguous copy of it"
    cause = diagnose(trial, comparison, fault)
    if case.dtype is FLOAT16 and wide.bits == 32 and not fails(Case(case.values, wide), at):
        return f"{cause}, for float16 input only"
    if cause == UNKNOWN.get(fault) and needs_its_size(case, at, trial.unit, fails):
        return f"{cause}, though the same block is right in a smaller matrix"
    return cause


def _smallest(trial: Trial, comparison: Comparison, fault: Fault) -> tuple[Comparison, Position]:
    latest = {id(comparison.case): comparison}
    zero_tensor = not comparison.case.values.any()

    def fails(case: Case, at: Position) -> bool:
        # Zeroing everything could trade this fault for one that only a zero tensor has.
        if fault in (Fault.SCALE, Fault.AMAX) and case.values.any() == zero_tensor:
            return False
        again = _unless_refused(trial.compare, case)
        if again is None or not again.has(fault, at):
            return False
        latest[id(case)] = again
        return True

    case, at = shrink(comparison.case, comparison.focus(fault), trial.recipe, trial.unit, fails)
    return latest[id(case)], at


def _is_ordinary(trial: Trial, case: Case) -> bool:
    """Whether the case is finite, and the subject takes other values in the same form."""
    is_plain = not case.view and bool(np.isfinite(case.values).all())
    return is_plain and trial.quantizer.accepts(case.shape, case.dtype)


def _raises(trial: Trial, case: Case, error: str) -> Finding:
    def fails(smaller: Case, at: Position) -> bool:
        return _unless_refused(trial.compare, smaller) is None and _is_ordinary(trial, smaller)

    smallest, _ = shrink(case, (0, 0), trial.recipe, trial.unit, fails)
    return Finding(
        Status.FAIL,
        f"finite values in {smallest} raise {error}",
        cause="finite values raise an exception",
        repro=trial.quantizer.program(smallest, "quantize(x)"),
    )


def _unless_refused(compare: Callable[[Case], Comparison], case: Case) -> Comparison | None:
    try:
        return compare(case)
    except (Raised, Malformed):
        return None
