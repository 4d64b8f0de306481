"""Seeded, shrinking search with Hypothesis, for any suite."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Example = TypeVar("Example")


class _Found(Exception):
    pass


def _no_constants_from_source() -> contextlib.AbstractContextManager[object]:
    """Hypothesis parses each local module for constants: slow, and any edit changes examples."""
    from unittest import mock

    from hypothesis.internal.conjecture import providers

    return mock.patch.object(providers, "is_local_module_file", lambda path: False, create=True)


def smallest_example(
    strategy: SearchStrategy[Example], is_wrong: Callable[[Example], object], examples: int = 100
) -> Example | None:
    """The simplest example for which `is_wrong` is true. The same in every run."""
    from hypothesis import HealthCheck, Phase, Verbosity, configuration, errors, given, settings

    found: list[Example] = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy)
    def probe(example: Example) -> None:
        if is_wrong(example):
            found.append(example)
            raise _Found

    # Hypothesis keeps caches in the current folder, which is the user's.
    with tempfile.TemporaryDirectory() as home, _no_constants_from_source():
        configuration.set_hypothesis_home_dir(home)
        with contextlib.suppress(_Found, errors.Flaky):
            probe()
        configuration.set_hypothesis_home_dir(None)
    return found[-1] if found else None  # the last run replays the smallest
