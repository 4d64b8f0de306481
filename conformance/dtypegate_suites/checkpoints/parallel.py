"""One pass over a checkpoint, in forks that each take a contiguous part of a shard."""

from __future__ import annotations

import gc
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from dtypegate.authoring import report_progress

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MIB = 2**20
_STRETCH_BYTES = 16 * _MIB
# The fixed cost of an item, as the number of bytes that take as long to process.
_ITEM_BYTES = 2**17
# The memory budget, and a fork's share of it: a fixed amount plus a copy of each item's record.
_MEMORY, _PER_PROCESS, _PER_ITEM = 850 * _MIB, 90 * _MIB, 3000

# Forks inherit it, so that nothing but numbers is sent to them.
_work: Callable[[int], Any]


def each_of(
    items: Sequence[Item],
    work: Callable[[Item], Answer],
    size: Callable[[Item], int],
    *,
    jobs: int,
    doing: str,
) -> list[Answer]:
    """Apply `work` to each item, in order. Progress reports, in MiB, restart the time limit."""
    global _work
    _work = lambda place: work(items[place])  # noqa: E731
    sizes = list(map(size, items))
    stretches, total = list(_stretches(sizes)), sum(sizes) // _MIB + 1
    answers: list[Answer] = []
    done = 0
    most_jobs = _MEMORY // (_PER_PROCESS + _PER_ITEM * len(items)) - 1
    with ExitStack() as stack:
        apply: Any = map
        if (jobs := min(jobs, len(stretches) // 2, most_jobs)) > 1:
            gc.freeze()  # a collection in a fork would copy every page of the headers
            stack.callback(gc.unfreeze)
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"))
            stack.callback(pool.shutdown, cancel_futures=True)
            apply = pool.map
        for stretch, found in zip(stretches, apply(_work_on, stretches), strict=True):
            answers += found
            done += sum(sizes[stretch.start : stretch.stop])
            report_progress(done // _MIB, total, f"MiB, {doing}")
    return answers


def _stretches(sizes: Sequence[int]) -> Iterator[range]:
    start, cost = 0, 0
    for place, size in enumerate(sizes, 1):
        cost += size + _ITEM_BYTES
        if cost >= _STRETCH_BYTES or place == len(sizes):
            yield range(start, place)
            start, cost = place, 0


def _work_on(stretch: range) -> list[Any]:
    with np.errstate(all="ignore"):  # NaN and overflow are what is being looked for
        return list(map(_work, stretch))
