"""Applying the laws on values to a kernel that is called with unusual arguments."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.quantizers import refusals
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.findings import harm_finding
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.judged import Judged
from dtypegate_suites.quantizers.ops.binding import Binding

#: The laws that hold under any scale. Accuracy needs a scale that suits the input.
UNDER_ANY_SCALE = (laws.FINITE, laws.NEAREST)
WRONG_ANYWAY = Finding(
    Status.SKIP, "its values are wrong with the usual arguments too; see the other numerics checks"
)


@dataclass(frozen=True, kw_only=True)
class Variation:
    id: str
    #: Starts a message.
    text: str
    binding: Binding
    remedy: str = ""
    laws: Collection[str] = (*UNDER_ANY_SCALE, laws.ACCURATE)
    may_refuse: bool = False
    status: Status = Status.FAIL
    #: Shrinking keeps to multiples of this shape. The default is the quantizer's own unit.
    unit: Shape | None = None


def judge_variation(
    judged: Judged, variation: Variation, cases: Iterable[Case]
) -> Iterator[Finding]:
    """At most one finding: the first thing that goes wrong."""
    other = judged.bound_to(replace(variation.binding, text=f" {variation.text}"))
    for case in cases:
        try:
            reading = other.read(case)
        except Crashed:
            return
        except Raised as refusal:
            if not judged.quantizer.takes(case):
                continue
            if not variation.may_refuse:
                repro = other.quantizer.program(case, "quantize(x)")
                yield refusals.warning(
                    f"{variation.text}, it raises {refusal}", variation.id, repro
                )
            return
        except (Malformed, SizeMismatch) as error:
            yield Finding(
                Status.ERROR,
                f"{variation.text}, its result cannot be read: it lacks {error}. Return the "
                "scales of each group or expert in one piece, in their order.",
            )
            return
        for violation in laws.violations(reading):
            if violation.status is not Status.FAIL or violation.law not in variation.laws:
                continue
            if judged.breaks(case):
                yield WRONG_ANYWAY
                return
            finding = harm_finding(
                other.quantizer, reading, violation, variation.unit or judged.unit
            )
            yield replace(
                finding,
                status=variation.status,
                message=f"{variation.text}, {finding.message}",
                cause=f"wrong-with:{variation.id}",
                law="",
                remedy=variation.remedy,
            )
            return
