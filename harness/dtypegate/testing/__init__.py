"""Declare checks and benchmarks in a pytest file, with no config.

    from dtypegate.testing import benchmarks, checks

    test_dtype = checks("mylib:DType", mirror="mylib._C:DType")
    test_overhead = benchmarks("mylib:DType")

Targets and options are those of `dtypegate.check`. Paths are relative to pytest's root folder, and
the waivers of the project's config apply.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

__all__ = ["benchmarks", "checks"]


def _plugin_is_off() -> None:
    raise RuntimeError("dtypegate's pytest plugin is not loaded. Pass `-p dtypegate`.")


@dataclass(frozen=True)
class Declaration:
    """Becomes tests when pytest collects the module that holds it. Until then nothing is loaded."""

    kind: Literal["checks", "benchmarks"]
    targets: tuple[str, ...]
    options: Mapping[str, Any]

    # If the plugin is off, pytest collects this as a test function, which fails instead of
    # vanishing.
    __call__ = __wrapped__ = staticmethod(_plugin_is_off)


def checks(*targets: str, **options: Any) -> Declaration:
    """One test for each subject and check. With no target, the subjects are the config's."""
    return Declaration("checks", targets, options)


def benchmarks(*targets: str, **options: Any) -> Declaration:
    """One pytest-benchmark test for each subject and operation that `dtypegate bench` measures."""
    return Declaration("benchmarks", targets, options)
