"""Seeded, shrinking search with Hypothesis, for any suite."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from hypothesis import settings
    from hypothesis.stateful import RuleBasedStateMachine
    from hypothesis.strategies import SearchStrategy

Example = TypeVar("Example")


class Counterexample(Exception):
    """Raised for an example that shows a fault."""


def _no_constants_from_source() -> contextlib.AbstractContextManager[object]:
    """Stop Hypothesis from mining local modules for constants.

    That is slow, and makes the examples change with any edit.
    """
    from unittest import mock

    from hypothesis.internal.conjecture import providers

    return mock.patch.object(providers, "is_local_module_file", lambda path: False, create=True)


@contextlib.contextmanager
def _searching(examples: int, **more: Any) -> Iterator[settings]:
    """Gives Hypothesis's settings. Raising `Counterexample` ends the search, once it has shrunk."""
    from hypothesis import HealthCheck, Phase, Verbosity, configuration, errors, settings

    # Hypothesis keeps caches in the current folder, which is the user's.
    with tempfile.TemporaryDirectory() as home, _no_constants_from_source():
        configuration.set_hypothesis_home_dir(home)
        with contextlib.suppress(Counterexample, errors.Flaky):
            yield settings(
                max_examples=examples,
                derandomize=True,
                database=None,
                deadline=None,
                phases=(Phase.generate, Phase.shrink),
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
                verbosity=Verbosity.quiet,
                **more,
            )
        configuration.set_hypothesis_home_dir(None)


def smallest_example(
    strategy: SearchStrategy[Example], is_wrong: Callable[[Example], object], examples: int = 100
) -> Example | None:
    """The simplest example for which `is_wrong` is true. The same in every run."""
    from hypothesis import given

    found: list[Example] = []

    @given(strategy)
    def probe(example: Example) -> None:
        if is_wrong(example):
            found.append(example)
            raise Counterexample

    with _searching(examples) as settings:
        settings(probe)()
    return found[-1] if found else None  # the last run replays the smallest


def run_machine(machine: type[RuleBasedStateMachine], runs: int, most_steps: int) -> None:
    """Seeded. If a rule raises `Counterexample`, the last run is the shortest that does."""
    from hypothesis.stateful import run_state_machine_as_test

    with _searching(runs, stateful_step_count=most_steps) as settings:
        run_state_machine_as_test(machine, settings=settings)
