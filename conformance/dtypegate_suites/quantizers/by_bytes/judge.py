"""Running cases through a quantizer, and reporting each way that it differs from its recipe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.quantizers import causes, refusals
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch, compare
from dtypegate_suites.quantizers.by_bytes.diagnosis import Diagnosis, Difference
from dtypegate_suites.quantizers.by_bytes.findings import finding, nan_warning
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.by_values.findings import harm_finding
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, StopCheck

# A check stops after this many harmful cases that show no new cause.
_MOST_REPEATS = 4
_MILDER = {grave.id: mild.id for grave, mild in causes.HARMLESS.items()}


def judge(pinned: Pinned, cases: Iterable[Case]) -> Iterator[Finding]:
    """One finding for each cause: those that do harm, then the harmless ones, then warnings."""
    results = _Results(pinned)
    try:
        for case in cases:
            yield from results.add(case)
            if results.repeats >= _MOST_REPEATS:
                break
    except Crashed:
        pass  # the harness has reported it
    except StopCheck as stop:
        # After a GPU fault every call fails, so the remaining findings cannot be shrunk.
        yield from results.held_back() if stop.finding.status is not Status.FAIL else ()
        raise
    yield from results.held_back()


class _Results:
    """What the cases of one check have shown so far."""

    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.diagnosis = pinned, Diagnosis(pinned)
        self.repeats = 0
        self.reported: set[str] = set()
        #: Held back, since a later case may show that the same cause does harm.
        self.harmless: dict[str, Difference] = {}
        self.notes: dict[str, Finding] = {}
        self.refused: dict[str, tuple[Case, Raised]] = {}

    def add(self, case: Case) -> Iterator[Finding]:
        """Run a case, and yield any harmful fault that is new."""
        try:
            comparison = self.pinned.compare(case)
        except Crashed:
            raise
        except (Raised, Malformed) as error:
            yield from self._no_result(case, error)
            return
        self._add_notes(comparison)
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

    def held_back(self) -> Iterator[Finding]:
        """After the last case: the harmless differences, the notes and the refusals."""
        self.reported |= {_MILDER[id] for id in self.reported & _MILDER.keys()}
        for difference in self.harmless.values():
            yield from self._once(difference)
        if self.reported:
            self.notes.pop("tolerated", None)  # it did not pass
        yield from (each for id, each in self.notes.items() if id not in self.reported)
        yield from self._refused()

    def _once(self, difference: Difference) -> Iterator[Finding]:
        if difference.cause.id not in self.reported:
            found = finding(self.pinned, difference)
            if found.cause not in self.reported:
                yield found
            self.reported |= {difference.cause.id, found.cause}

    def _add_notes(self, c: ByteComparison) -> None:
        for fault, cause in (
            (Mismatch.NAN_LOSS_ALLOWED, causes.NAN_LOSS_ALLOWED),
            (Mismatch.POLICY, causes.NAN_POLICY),
        ):
            is_lost = Mismatch.NAN_LOST in c.faults or Mismatch.NAN_LOSS_ALLOWED in c.faults
            if fault in c.faults and not (fault is Mismatch.POLICY and is_lost):
                self.notes.setdefault(cause.id, nan_warning(c, fault))
        for harm in c.harms_where_undefined(Status.WARN):
            if harm.cause not in self.notes:
                quantizer, unit = self.pinned.quantizer, self.pinned.unit
                self.notes[harm.cause] = harm_finding(quantizer, c.reading, harm, unit)
        may_be_tolerated = c.tolerance and not c.failures and "tolerated" not in self.notes
        if may_be_tolerated and compare(c.case, c.recipe, c.output).failures:
            message = f"its bytes are the recipe's only within the tolerance of {c.tolerance:g}"
            self.notes["tolerated"] = Finding(Status.PASS, message, cause="tolerated")

    def _no_result(self, case: Case, error: Raised | Malformed) -> Iterator[Finding]:
        quantizer = self.pinned.quantizer
        if isinstance(error, Raised) and not refusals.should_take(quantizer, case):
            is_finite = np.isfinite(case.values).all()
            self.refused.setdefault(str(case) if is_finite else "NaN or infinity", (case, error))
            return
        cause = "raises:finite-values" if isinstance(error, Raised) else "malformed"
        if cause in self.reported:
            self.repeats += 1
        elif isinstance(error, Raised):
            yield refusals.failure(
                quantizer, case, error, self.pinned.recipe.format, self.pinned.unit
            )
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
        too_large = [text for text, (_, error) in self.refused.items() if error.is_out_of_memory]
        if too_large:
            yield refusals.out_of_memory(too_large)
        if refused := [text for text in self.refused if text not in too_large]:
            case, error = self.refused[refused[0]]
            what = case.mode.id if case.mode else case.label
            yield refusals.warning(
                f"it refuses {listing(refused, most=2)}: {error}",
                what if np.isfinite(case.values).all() else "non-finite",
                self.pinned.quantizer.program(case, "quantize(x)"),
            )
