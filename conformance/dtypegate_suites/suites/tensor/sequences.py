"""Sequences of steps on a quantized tensor and its plain twin: fixed pairs, then random ones."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence

from hypothesis import stateful, strategies

from dtypegate_suites.search import Counterexample, run_machine
from dtypegate_suites.suites.tensor.steps import AFTER_A_VIEW, VIEWS, Step
from dtypegate_suites.suites.tensor.twins import InvalidStep, Setup, StepFault, StepRefused, Twins

_RUNS, _MOST_STEPS = 40, 8


def shortest_fault(setup: Setup, steps: Sequence[Step]) -> StepFault | None:
    return _fault_after_a_view(setup, steps) or _fault_at_random(setup, steps)


def _fault_after_a_view(setup: Setup, steps: Sequence[Step]) -> StepFault | None:
    """A forgotten offset or stride is the commonest fault, and a random search can miss it."""
    for view, then in itertools.product(VIEWS, AFTER_A_VIEW):
        if view in steps and then in steps and setup.attempt(((view, "t"), (then, "u"))):
            twins = Twins(setup)
            with contextlib.suppress(InvalidStep, StepRefused):
                twins.run(view)
                if (fault := twins.run(then, "u")) and fault.is_harmful:
                    return fault
    return None


def _fault_at_random(setup: Setup, steps: Sequence[Step]) -> StepFault | None:
    found: list[StepFault] = []

    class Machine(stateful.RuleBasedStateMachine):
        def __init__(self) -> None:
            super().__init__()
            self.twins, self.done = Twins(setup), list[tuple[Step, str]]()

        # Counted from the newest tensor, so that dropping an earlier step changes no later one.
        @stateful.rule(step=strategies.sampled_from(steps), age=strategies.integers(0, 3))
        def take(self, step: Step, age: int) -> None:
            names = ["t", *(name for name in self.twins.names if name not in ("t", "other"))]
            operand = names[-1 - age % len(names)]
            script = (*self.done, (step, operand))
            if not setup.attempt(script):
                return
            try:
                fault = self.twins.run(step, operand)
            except (InvalidStep, StepRefused):  # either may have left one side half changed
                self.twins = Twins(setup)
                for earlier in self.done:
                    self.twins.run(*earlier)
                return
            self.done.append((step, operand))
            if fault and fault.is_harmful:
                found.append(fault)
                raise Counterexample

    run_machine(Machine, _RUNS, _MOST_STEPS)
    return found[-1] if found else None  # the last run replays the shortest
