"""What timing and counting have in common."""

from __future__ import annotations

import abc
import contextlib
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dtypegate.commands.bench.cases import Case, DryRun
from dtypegate.commands.bench.processes import Bench, CaseFailed, Group
from dtypegate.commands.bench.statistics import Bounds
from dtypegate.worker.timing import sampler

# Short enough that most blocks run without being interrupted.
_BLOCK_SECONDS = 4e-4
_WARM_UP_SECONDS = 0.02
_WARM_UP_CALLS = 64
_CONTROL_SAMPLES = 3
_FAR_APART = 50


@dataclass(frozen=True)
class Block:
    """A run of calls that is measured as one."""

    case: Case
    side: int
    dry_run: DryRun
    calls: int
    #: What the block is expected to take.
    seconds: float
    is_control: bool = False

    @property
    def is_quick(self) -> bool:
        """Whether it is cheap to run again, and short enough for cold caches to matter."""
        return self.seconds < _WARM_UP_SECONDS and not self.case.operation.once

    @property
    def key(self) -> str:
        return f"{id(self.case)} {self.is_control}"


def blocks_of(case: Case) -> list[Block]:
    """One block for each side, plus one for the control until it has enough samples."""
    slowest = max(each.seconds for each in case.dry_runs.values())

    def block(side: int, dry_run: DryRun, is_control: bool = False) -> Block:
        # A call costs more in a short block than in a long one, so both sides get the same number
        # of calls, unless their costs are too far apart for that to affect the verdict.
        is_close = not is_control and _FAR_APART * dry_run.seconds > slowest
        seconds = slowest if is_close else dry_run.seconds
        calls = 1 if case.operation.once else max(1, round(_BLOCK_SECONDS / seconds))
        return Block(case, side, dry_run, calls, calls * seconds, is_control)

    blocks = [block(side, case.dry_runs[side]) for side in range(len(case.listed))]
    if case.control and len(blocks) > 1 and len(case.control_samples) < _CONTROL_SAMPLES:
        blocks.append(block(len(blocks) - 1, case.control, is_control=True))
    return blocks


def prepare(group: Group, blocks: Sequence[Block], *, copies: int = 1) -> None:
    def prepare_side(side: int) -> None:
        for block in (each for each in blocks if each.side == side):
            wanted = max(1, _WARM_UP_CALLS // block.calls)
            warm_ups = max(1, min(wanted, int(_WARM_UP_SECONDS / block.seconds)))
            arguments = {
                "key": block.key,
                "statement": block.dry_run.operation.statement,
                "setup": block.dry_run.operation.setup,
                "calls": block.calls,
                "blocks": 0 if block.case.operation.once else warm_ups,
                "copies": copies if block.is_quick else 1,
            }
            group.ask(side, block.case, sampler.prepare, arguments)

    group.at_once(prepare_side)


def read(group: Group, block: Block, method: str, lead_in: int = 0) -> tuple[float, int]:
    """Measure a prepared block. Returns the reading for one call, and the worker's pid."""
    arguments = {"key": block.key, "calls": block.calls, "method": method, "lead_in": lead_in}
    reading, pid = group.ask(block.side, block.case, sampler.measure, arguments)
    return reading, pid


def record(blocks: Sequence[Block], rounds: Sequence[Sequence[float]]) -> None:
    """Add one sample to the blocks' case, from rounds that each hold a cost for every block."""
    case = blocks[0].case
    # Each cost is divided by the first side's cost in the same round, which cancels slow drift.
    first = statistics.median(costs[0] for costs in rounds)
    sample = [
        first * statistics.median(costs[place] / costs[0] for costs in rounds)
        for place in range(len(blocks))
    ]
    if blocks[-1].is_control:
        case.control_samples.append(sample.pop())
    case.samples.append(tuple(sample))


class Method(abc.ABC):
    """A way to measure: how to take samples, and how to bound and show their costs."""

    most_pairs: int
    #: An import may always cost this much more, since any edit is a large share of a small module.
    import_allowance: float
    #: What to suggest when there is no verdict.
    advice: str

    def sample(self, bench: Bench, cases: Sequence[Case], number: int) -> None:
        """Add a sample from fresh processes to each case, or stop at the first that fails."""
        imports = [blocks_of(case) for case in cases if case.operation.once]
        others = [blocks_of(case) for case in cases if not case.operation.once]
        with contextlib.suppress(CaseFailed):
            self._sample(bench, [imports, others], number)

    @abc.abstractmethod
    def _sample(self, bench: Bench, stages: list[list[list[Block]]], number: int) -> None:
        """Take one sample of each case. A stage is a list with each case's blocks.

        A stage may be prepared only after the previous one has been measured.
        """

    @abc.abstractmethod
    def bounds(self, ratios: Sequence[float], operations: int) -> Bounds: ...

    @abc.abstractmethod
    def show(self, cost: float) -> str:
        """A cost with its unit."""
