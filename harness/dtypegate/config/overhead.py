"""The settings of `bench` that need more than their type checked."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import Any

from dtypegate.config.settings import Settings
from dtypegate.model.errors import UsageError, unknown
from dtypegate.registry import registry


def read_thresholds(texts: Iterable[str]) -> dict[str, Any]:
    """The config keys that `--threshold 5 --threshold hash=10` stands for."""
    values: dict[str, Any] = {}
    for text in texts:
        operation, _, number = text.rpartition("=")
        try:
            percent = float(number.removesuffix("%"))
        except ValueError:
            raise UsageError(
                f"--threshold takes a percentage, as in 5 or hash=10, not {text!r}."
            ) from None
        if operation:
            values.setdefault("thresholds", {})[operation] = percent
        else:
            values["threshold"] = percent
    return values


def validate_overhead(settings: Settings) -> None:
    for percent in (settings.threshold, *settings.thresholds.values()):
        if not 0 < percent < math.inf:
            raise UsageError(f"a threshold is a percentage above 0, not {percent:g}.")
    known = registry().operation_names
    for name in settings.thresholds:
        # Any other key is a statement, which may be given in another run.
        if name.isidentifier() and name not in {*known, *settings.stmt, "statement"}:
            raise UsageError(f"thresholds: {unknown('operation', name, known)}")
    for statement in settings.stmt:
        if not statement.strip():
            raise UsageError("a statement is empty. Give --stmt the code to measure.")
        _require_syntax(statement, f"the statement {statement!r}")
    _require_syntax("\n".join(settings.setup), "the setup")


def _require_syntax(source: str, what: str) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "<statement>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{what} is not valid Python: {error.args[0]}.") from None
