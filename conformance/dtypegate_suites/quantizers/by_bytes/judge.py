"""Running cases through a quantizer, and reporting each way in which it departs from its recipe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.quantizers.by_bytes import causes
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch, compare
from dtypegate_suites.quantizers.by_bytes.diagnosis import Diagnosis, Difference
from dtypegate_suites.quantizers.by_bytes.findings import finding, remark
from dtypegate_suites.quantizers.by_bytes.identify import is_ordinary
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.by_values.findings import harm_finding
from dtypegate_suites.quantizers.calling import Crashed, Raised, Stop
from dtypegate_suites.quantizers.cases import Case, Position
from dtypegate_suites.quantizers.outputs import Malformed
from dtypegate_suites.quantizers.shrink import shrink

# A check ends once this many of its cases have shown harm, and no new cause of it.
_MOST_REPEATS = 4
_MILDER = {grave.id: mild.id for grave, mild in causes.HARMLESS.items()}


def judge(pinned: Pinned, cases: Iterable[Case]) -> Iterator[Finding]:
    """One finding for each cause: those that do harm, then the harmless ones, then warnings."""
    check = _Check(pinned)
    try:
        for case in cases:
            yield from check.harm_in(case)
            if check.repeats >= _MOST_REPEATS:
                break
    except Crashed:
        pass  # the harness has reported it
    except Stop as stop:
        # After a fault on the GPU no call works, and the rest needs calls.
        yield from check.rest() if stop.finding.status is not Status.FAIL else ()
        raise
    yield from check.rest()


class _Check:
    """What the cases of one check have shown so far."""

    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.diagnosis = pinned, Diagnosis(pinned)
        self.repeats = 0
        self.reported: set[str] = set()
        #: Held back, since a later case may show that the same cause does harm.
        self.harmless: dict[str, Difference] = {}
        self.remarks: dict[str, Finding] = {}
        self.refusals: dict[str, tuple[Case, Raised]] = {}

    def harm_in(self, case: Case) -> Iterator[Finding]:
        try:
            comparison = self.pinned.compare(case)
        except Crashed:
            raise
        except (Raised, Malformed) as error:
            yield from self._no_result(case, error)
            return
        self._note_remarks(comparison)
        if not comparison.failures:
            return
        known, is_harmful = len(self.reported), False
        for difference in self.diagnosis.differences(comparison):
            if not difference.is_harmful:
                self.harmless.setdefault(difference.cause.id, difference)
            elif difference.fault is not Mismatch.NAN_LOST:
                is_harmful = True
            if difference.is_harmful:
                yield from self._once(difference)
        self.repeats += is_harmful and len(self.reported) == known

    def rest(self) -> Iterator[Finding]:
        self.reported |= {_MILDER[id] for id in self.reported & _MILDER.keys()}
        for difference in self.harmless.values():
            yield from self._once(difference)
        if self.reported:
            self.remarks.pop("tolerated", None)  # it did not pass
        yield from (each for id, each in self.remarks.items() if id not in self.reported)
        yield from self._refused()

    def _once(self, difference: Difference) -> Iterator[Finding]:
        if difference.cause.id not in self.reported:
            found = finding(self.pinned, difference)
            if found.cause not in self.reported:
                yield found
            self.reported |= {difference.cause.id, found.cause}

    def _note_remarks(self, c: ByteComparison) -> None:
        for fault, cause in (
            (Mismatch.NAN_LET_GO, causes.NAN_LET_GO),
            (Mismatch.POLICY, causes.NAN_POLICY),
        ):
            is_lost = Mismatch.NAN_LOST in c.faults or Mismatch.NAN_LET_GO in c.faults
            if fault in c.faults and not (fault is Mismatch.POLICY and is_lost):
                self.remarks.setdefault(cause.id, remark(c, fault))
        for harm in c.harms_where_undefined(Status.WARN):
            if harm.cause not in self.remarks:
                quantizer, unit = self.pinned.quantizer, self.pinned.unit
                self.remarks[harm.cause] = harm_finding(quantizer, c.reading, harm, unit)
        may_be_tolerated = c.tolerance and not c.failures and "tolerated" not in self.remarks
        if may_be_tolerated and compare(c.case, c.recipe, c.output).failures:
            message = f"its bytes are the recipe's only within the tolerance of {c.tolerance:g}"
            self.remarks["tolerated"] = Finding(Status.PASS, message, cause="tolerated")

    def _no_result(self, case: Case, error: Raised | Malformed) -> Iterator[Finding]:
        quantizer = self.pinned.quantizer
        if isinstance(error, Raised) and not is_ordinary(quantizer, case):
            is_finite = np.isfinite(case.values).all()
            self.refusals.setdefault(str(case) if is_finite else "NaN or infinity", (case, error))
            return
        cause = "raises:finite-values" if isinstance(error, Raised) else "malformed"
        if cause in self.reported:
            self.repeats += 1
        elif isinstance(error, Raised):
            yield _raises(self.pinned, case, error)
        else:
            codes = self.pinned.output.codes.source
            test = f"result = quantize(x)\nassert to_numpy({codes}).itemsize == 1"
            yield Finding(
                Status.FAIL,
                f"for {case} it returns {error}",
                cause=cause,
                repro=quantizer.program(case, test),
                law="Every input that is not refused gives codes and scales.",
                remedy="Return the same kind of result for every input, or raise.",
            )
        self.reported.add(cause)

    def _refused(self) -> Iterator[Finding]:
        too_large = [text for text, (_, error) in self.refusals.items() if error.is_out_of_memory]
        if too_large:
            yield Finding(Status.SKIP, f"memory ran out for {listing(too_large, most=2)}")
        if refused := [text for text in self.refusals if text not in too_large]:
            case, error = self.refusals[refused[0]]
            what = case.mode.id if case.mode else case.label
            yield Finding(
                Status.WARN,
                f"it refuses {listing(refused, most=2)}: {error}",
                cause=f"refuses:{what if np.isfinite(case.values).all() else 'non-finite'}",
                repro=self.pinned.quantizer.program(case, "quantize(x)"),
                law="A refusal is safe, but callers have to work round it.",
                remedy="Handle such input, or say in its documentation that it is refused.",
            )


def _raises(pinned: Pinned, case: Case, error: Raised) -> Finding:
    quantizer = pinned.quantizer

    def fails(smaller: Case, at: Position) -> bool:
        return not quantizer.takes(smaller) and is_ordinary(quantizer, smaller)

    smallest, _ = shrink(case, (0, 0), pinned.recipe.format, pinned.unit, fails)
    return Finding(
        Status.FAIL,
        f"finite values in {smallest} raise {error}",
        cause="raises:finite-values",
        repro=quantizer.program(smallest, "quantize(x)"),
        law="No finite values raise in a shape and dtype that the quantizer takes.",
        remedy="Give zeros and extreme magnitudes a result too.",
    )
