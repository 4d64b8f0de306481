"""Paired timing: the sides take turns on one CPU, so whatever slows one slows the other."""

from __future__ import annotations

import os
import random
from collections.abc import Sequence

from dtypegate.commands.bench import statistics
from dtypegate.commands.bench.method import Block, Method, prepare, read, record
from dtypegate.commands.bench.processes import Bench, Group
from dtypegate.worker.timing import sampler

_COPIES = 7
# Starting a pair of processes costs more than its rounds, so fewer operations get more rounds each.
_ROUNDS_A_PAIR = 168
_FEWEST_ROUNDS, _MOST_ROUNDS = 2 * _COPIES, 4 * _COPIES
_ROUNDS_SECONDS = 0.03
_FORK_SECONDS = 0.004
_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))


class Timing(Method):
    most_pairs = 100
    import_allowance = 1e-3
    advice = "Try a quieter machine, or --method instructions."

    def _sample(self, bench: Bench, stages: list[list[list[Block]]], number: int) -> None:
        cpus = list(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        random.shuffle(cpus)
        with Group(bench, hash_seed=random.randrange(1, 2**32)) as group:
            for stage in filter(None, stages):
                random.shuffle(stage)
                _pin(group, cpus)
                prepare(group, [block for blocks in stage for block in blocks], copies=_COPIES)
                _pin(group, cpus[:1])
                rounds = min(max(_ROUNDS_A_PAIR // len(stage), _FEWEST_ROUNDS), _MOST_ROUNDS)
                for blocks in stage:
                    record(blocks, _rounds(group, blocks, rounds))

    def bounds(self, ratios: Sequence[float], operations: int) -> statistics.Bounds:
        return statistics.timing_bounds(ratios, operations)

    def show(self, cost: float) -> str:
        size, unit = next((each for each in _UNITS if cost >= 0.9995 * each[0]), _UNITS[-1])
        return f"{cost / size:.3g} {unit}"


def _pin(group: Group, cpus: Sequence[int]) -> None:
    for side in range(len(group.workers)):
        group.tell(side, sampler.pin, {"cpus": cpus})


def _rounds(group: Group, blocks: Sequence[Block], most: int) -> list[list[float]]:
    once = blocks[0].case.operation.once
    longest = max(block.seconds for block in blocks) + (_FORK_SECONDS if once else 0)
    wanted = min(most, _ROUNDS_SECONDS / longest)
    order = random.sample(range(len(blocks)), len(blocks))
    rounds: list[list[float]] = []
    while len(rounds) < wanted:
        costs = [0.0] * len(blocks)
        for place in order:
            block = blocks[place]
            lead_in = block.calls // 4 + 1 if block.is_quick else 0
            costs[place], _ = read(group, block, "time", lead_in)
            costs[place] += group.shared_seconds[block.side] if once else 0
        rounds.append(costs)
        order.reverse()
        if once and not all(worker.forked for worker in group.workers):
            break  # a thread prevented the fork, so the module is now imported
    return rounds
