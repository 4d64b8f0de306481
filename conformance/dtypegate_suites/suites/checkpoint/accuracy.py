"""Comparing each layer with the weights that it was made from."""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Context, Finding, Status, check, count
from dtypegate_suites.checkpoints.faults import findings
from dtypegate_suites.suites.checkpoint.record import ON_CHECKPOINTS, not_measured

if TYPE_CHECKING:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint
    from dtypegate_suites.checkpoints.comparison import BaseComparison

_ALLOWANCES = {
    "ROUNDING": "codes chosen by calibration",
    "SCALING": "a factor for each channel, as in AWQ and SmoothQuant",
}


@check(
    "checkpoint.accuracy",
    why="Swapped nibbles, reordered scales and shifted zero points all give plausible bytes. Only "
    "a comparison with the original weights finds them.",
    remedy="Decode one layer as the loader does, and compare it with the weight that was exported.",
    skip_reason=lambda subject: None if subject.spec.base else "it needs --base",
    **ON_CHECKPOINTS,
)
def accuracy(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """Each layer decodes to the base's weights, with about the least error its format allows."""
    comparison = subject.comparison(context.jobs)
    found = list(findings(comparison.faults))
    if comparison.layers:
        found.append(Finding(Status.PASS, _summary(comparison), cause="errors"))
        errors = {
            name: [_rounded(each.error), _rounded(each.least)]
            for name, each in comparison.layers.items()
        }
        # Attach the errors to the first finding, since a passing note is dropped if there is a
        # fault.
        found[0] = dataclasses.replace(found[0], layer_errors=errors)
    yield from found
    if rotated := comparison.rotated:
        message = f"{count(len(rotated), 'rotated layer')} cannot be compared with the base"
        yield Finding(Status.SKIP, message, members=rotated, cause="rotated")
    yield from not_measured(subject, context)


def _rounded(error: float) -> float | None:
    return float(f"{error:.4g}") if math.isfinite(error) else None


def _summary(comparison: BaseComparison) -> str:
    layers = comparison.layers
    name, worst = max(layers.items(), key=lambda item: item[1].error - item[1].least)
    error, least = (statistics.median(each[n] for each in layers.values()) for n in (0, 1))  # type: ignore[type-var]
    allowed = [text for move, text in _ALLOWANCES.items() if move in str(comparison.adjustments)]
    return (
        f"over {count(len(layers), 'layer')}, the median error is {error:.3g}, where the formats "
        f"allow {least:.3g}; the worst is {name}, with {worst.error:.3g} for {worst.least:.3g}"
        + (f". Allowed for: {'; '.join(allowed)}" if allowed else "")
    )


CHECKS = (accuracy,)
