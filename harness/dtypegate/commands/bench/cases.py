"""One operation being measured: its dry run on each side, and the samples so far."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

from dtypegate.authoring import Operation
from dtypegate.commands.bench.listing import Listed
from dtypegate.model.errors import UsageError
from dtypegate.worker.client import CallFailed, TaskFailed


@dataclass(frozen=True)
class DryRun:
    """What a first run of an operation showed, on one side."""

    operation: Operation
    seconds: float = 0.0
    #: How often one run calls each function.
    calls: Mapping[str, int] = field(default_factory=dict)
    #: For an import, the file of each module that it loads.
    modules: Mapping[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Case:
    """One operation on every side. Sides are indexed as 0 for OLD and 1 for NEW, or 0 alone."""

    listed: tuple[Listed, ...]
    dry_runs: dict[int, DryRun] = field(default_factory=dict)
    control: DryRun | None = None
    #: By side, the error that stopped the measurement.
    problems: dict[int, CallFailed] = field(default_factory=dict)
    #: For each group of fresh processes, the cost of one call on each side.
    samples: list[tuple[float, ...]] = field(default_factory=list)
    control_samples: list[float] = field(default_factory=list)

    @property
    def operation(self) -> Operation:
        return self.listed[-1].operation

    @property
    def ratios(self) -> list[float]:
        return [new / old for old, new in self.samples]

    def stop(self, side: int, error: CallFailed | UsageError) -> None:
        self.problems[side] = TaskFailed(str(error)) if isinstance(error, UsageError) else error

    def cost(self, side: int) -> float:
        return statistics.median(sample[side] for sample in self.samples)
