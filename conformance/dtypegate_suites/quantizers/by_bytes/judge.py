"""Running cases through a quantizer, and turning what goes wrong into findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.oracle.formats import FLOAT16
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch
from dtypegate_suites.quantizers.by_bytes.diagnosis import UNKNOWN, diagnose
from dtypegate_suites.quantizers.by_bytes.evidence import evidence, sides, unpacking
from dtypegate_suites.quantizers.by_bytes.mistakes import Cause
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.calling import Crashed, Raised
from dtypegate_suites.quantizers.cases import Case, Position
from dtypegate_suites.quantizers.outputs import Malformed
from dtypegate_suites.quantizers.shrink import needs_its_size, shrink

_EARLIER_CALL = "quantize(torch.full_like(x, torch.finfo(x.dtype).max))  # must not matter"
_MEMORY = {
    "unsteady": Cause("unsteady", "the bytes depend on chance or on earlier calls"),
    "stale": Cause(
        "stale-scales", "the scales do not follow the input: they are constant, or cached"
    ),
}
_POLICY = (
    "blocks that hold NaN or infinity, or whose scale overflows, differ from the reference, "
    "though no NaN is lost; libraries differ here"
)


def judge(pinned: Pinned, cases: Iterable[Case]) -> Iterator[Finding]:
    """Stops at the first case that fails. Refusals and other NaN policies are warnings."""
    refusals: dict[str, str] = {}
    policy: ByteComparison | None = None
    compared, refused = False, ""
    for case in cases:
        try:
            comparison = pinned.compare(case)
        except Crashed:
            return  # the harness has reported it
        except Raised as error:
            if _is_ordinary(pinned, case):
                yield _raises(pinned, case, str(error))
                return
            finite = np.isfinite(case.values).all()
            refused = refused or (case.label if finite else "non-finite")
            refusals.setdefault(str(case) if finite else "NaN or infinity", str(error))
            continue
        except Malformed as error:
            codes = "quantize(x).codes" if pinned.output.is_object else "quantize(x)[0]"
            repro = pinned.quantizer.program(case, f"assert {codes}.element_size() == 1")
            yield Finding(
                Status.FAIL, f"for {case} it returns {error}", cause="malformed", repro=repro
            )
            return
        compared = True
        if comparison.failures:
            yield from explain(pinned, comparison)
            return
        if comparison.faults and not policy:
            policy = comparison

    if policy:
        yield Finding(
            Status.WARN,
            _POLICY,
            cause="nan-policy",
            sides=sides(policy, policy.focus(next(iter(policy.faults)))),
        )
    if refusals:
        reason = next(iter(refusals.values()))
        message = f"it refuses {listing(list(refusals), most=2)}: {reason}"
        yield Finding(Status.WARN if compared else Status.SKIP, message, cause=f"refuses:{refused}")


def explain(pinned: Pinned, comparison: ByteComparison) -> Iterator[Finding]:
    """A failure for each cause in the comparison, shown on the smallest input that has it."""
    found: dict[str, Finding] = {}
    for fault in comparison.failures:
        if fault is Mismatch.PADDING and Mismatch.SCALE in comparison.faults:
            continue  # misplaced scales land in the padding
        smallest, at = _smallest(pinned, comparison, fault)
        cause = _cause(pinned, comparison, smallest, fault, at)
        summary, assertion = evidence(smallest, fault, at)
        has_a_place = comparison.faults[fault] is not None
        if has_a_place and max(np.divide(smallest.case.shape, pinned.unit)) > 2:
            summary += f", at x[{at[0]}, {at[1]}] of {smallest.case}"
        lines = [*unpacking(smallest), *assertion]
        if pinned.memory == "unsteady":
            lines = ["for _ in range(200):", *(f"    {line}" for line in lines)]
        if pinned.memory:
            lines.insert(0, _EARLIER_CALL)
        repro = pinned.quantizer.program(smallest.case, *lines)
        message = f"{cause.text}; {summary}"
        failure = Finding(
            Status.FAIL, message, cause=cause.id, sides=sides(smallest, at), repro=repro
        )
        found.setdefault(cause.id, failure)
    yield from found.values()


def _cause(
    pinned: Pinned,
    comparison: ByteComparison,
    smallest: ByteComparison,
    fault: Mismatch,
    at: Position,
) -> Cause:
    def fails(case: Case, at: Position) -> bool:
        again = _unless_refused(pinned.compare, case)
        return again is None or again.has(fault, at)

    case, wide = smallest.case, pinned.quantizer.dtypes[-1]
    if pinned.memory:
        return _MEMORY[pinned.memory]
    if case.view:
        return Cause(
            "wrong-for-view", f"{case.view} gives other bytes than a contiguous copy of it"
        )
    cause = diagnose(pinned, comparison, fault)
    if case.dtype is FLOAT16 and wide.bits == 32 and not fails(Case(case.values, wide), at):
        return cause._replace(text=f"{cause.text}, for float16 input only")
    if cause == UNKNOWN.get(fault) and needs_its_size(case, at, pinned.unit, fails):
        return Cause(
            "wrong-for-size", f"{cause.text}, though the same block is right in a smaller matrix"
        )
    return cause


def _smallest(
    pinned: Pinned, comparison: ByteComparison, fault: Mismatch
) -> tuple[ByteComparison, Position]:
    latest = {id(comparison.case): comparison}
    zero_tensor = not comparison.case.values.any()

    def fails(case: Case, at: Position) -> bool:
        # Zeroing everything could trade this fault for one that only a zero tensor has.
        if fault in (Mismatch.SCALE, Mismatch.AMAX) and case.values.any() == zero_tensor:
            return False
        again = _unless_refused(pinned.compare, case)
        if again is None or not again.has(fault, at):
            return False
        latest[id(case)] = again
        return True

    case, at = shrink(
        comparison.case, comparison.focus(fault), pinned.recipe.format, pinned.unit, fails
    )
    return latest[id(case)], at


def _is_ordinary(pinned: Pinned, case: Case) -> bool:
    """Whether the case is finite, and the subject takes other values in the same form."""
    is_plain = not case.view and bool(np.isfinite(case.values).all())
    return is_plain and pinned.quantizer.accepts(case.shape, case.dtype)


def _raises(pinned: Pinned, case: Case, error: str) -> Finding:
    def fails(smaller: Case, at: Position) -> bool:
        return _unless_refused(pinned.compare, smaller) is None and _is_ordinary(pinned, smaller)

    smallest, _ = shrink(case, (0, 0), pinned.recipe.format, pinned.unit, fails)
    return Finding(
        Status.FAIL,
        f"finite values in {smallest} raise {error}",
        cause="raises:finite-values",
        repro=pinned.quantizer.program(smallest, "quantize(x)"),
    )


def _unless_refused(compare: Callable[[Case], ByteComparison], case: Case) -> ByteComparison | None:
    try:
        return compare(case)
    except (Raised, Malformed):
        return None
