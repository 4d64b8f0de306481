"""Running fixed scripts of steps, and reporting their results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from dtypegate.authoring import Finding, Status, describe
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.suites.tensor.steps import Script, Step
from dtypegate_suites.suites.tensor.twins import (
    PLAIN,
    InvalidStep,
    Setup,
    StepFault,
    StepRefused,
    Twins,
)

#: By cause: the law that is broken, and the remedy.
_ADVICE = {
    "wrong-values": (
        "An operation gives what it gives on the dequantized values, or raises.",
        "Move the scales with the codes, requantize after a write, or raise.",
    ),
    "wrong-shape": (
        "An operation gives the shape that it gives on the dequantized values, or raises.",
        "Work out the result's shape as torch does, or raise.",
    ),
    "unreadable": (
        "An operation that returns leaves tensors that can be dequantized.",
        "Carry the scales and the settings over to the result.",
    ),
    "lost-write": (
        "A write reaches the tensor and its views, or raises.",
        "If an operator writes to a dequantized copy, requantize that into the tensor, or raise.",
    ),
    "shared-storage": (
        "A write to one tensor changes no copy of it.",
        "Clone the codes and the scales.",
    ),
    "narrowed-scale": (
        "A cast leaves the scales as they are.",
        "Change only the dtype that the tensor dequantizes to.",
    ),
    "lost-subclass": (
        "An operation that splits no block gives a quantized tensor, or raises.",
        "Apply it to the codes and the scales, and wrap them again. Given a plain tensor, FSDP and "
        "optimizers continue in high precision.",
    ),
}


class NotApplicable(Exception):
    """The result is not a tensor subclass that behaves like its dequantized values."""


def setup_for(quantizer: Quantizer) -> Setup:
    """Raises `NotApplicable`."""
    result = quantizer.result(quantizer.plain)
    if not isinstance(result, torch.Tensor) or type(result) in PLAIN:
        raise NotApplicable("it returns no tensor subclass")
    setup, name = Setup(quantizer), type(result).__name__
    if not result.is_floating_point() or result.element_size() == 1:
        raise NotApplicable(f"its {name} is {result.dtype}, so it stands for codes, not values")
    try:
        shape = setup.values(result).shape
    except Exception as error:
        raise NotApplicable(f"dequantizing its {name} raises {describe(error)}") from None
    if shape != result.shape:
        raise NotApplicable(f"its {name} has another shape than the values that it holds")
    return setup


def finding(setup: Setup, fault: StepFault, steps: Sequence[str] = ()) -> Finding:
    """`steps` names all those that have this fault."""
    law, remedy = _ADVICE[fault.cause]
    return Finding(
        Status.FAIL if fault.is_harmful else Status.WARN,
        fault.message,
        members=steps,
        cause=f"{fault.cause}:{', '.join(steps) or 'sequence'}",
        repro=setup.program(fault.lines),
        law=law,
        remedy=remedy,
    )


@dataclass
class StepResults:
    """Which steps ran, raised or had faults, by name."""

    setup: Setup
    faults: dict[str, list[StepFault]] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    ran: set[str] = field(default_factory=set)

    def is_sound(self, step: Step) -> bool:
        """Whether it ran, and did no harm."""
        faults = self.faults.get(step.name, ())
        return step.name in self.ran and not any(fault.is_harmful for fault in faults)

    def add(self, step: Step, fault: StepFault | None) -> None:
        self.ran.add(step.name)
        if fault:
            self.faults.setdefault(step.name, []).append(fault)

    def run(self, scripts: Iterable[Script]) -> StepResults:
        """Faults count against a script's first step.

        If that step fails alone, the script is skipped.
        """
        for script in scripts:
            first, *later = (step for step, _ in script)
            if (later and not self.is_sound(first)) or not self.setup.attempt(script):
                continue
            twins = Twins(self.setup)
            try:
                faults = [twins.run(step, operand) for step, operand in script]
            except InvalidStep:
                continue
            except StepRefused:
                if not later:
                    self.refused.append(first.name)
                continue
            self.add(first, faults[-1])
        return self

    def findings(self) -> Iterator[Finding]:
        """One for each cause, with its steps as members."""
        by_cause: dict[str, dict[str, StepFault]] = {}
        for name, faults in self.faults.items():
            for fault in faults:
                by_cause.setdefault(fault.cause, {}).setdefault(name, fault)
        for steps in by_cause.values():
            yield finding(self.setup, next(iter(steps.values())), list(steps))
        if self.refused:
            yield Finding(Status.PASS, f"these raise: {', '.join(self.refused)}")
        elif not self.ran:
            yield Finding(Status.SKIP, "no step could be tried")
