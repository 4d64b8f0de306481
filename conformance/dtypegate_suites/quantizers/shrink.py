"""Cutting a failing input down to the few values that matter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.cases import Case, Position

# Each try is a call and an oracle run, so the work is bounded in tries and in elements.
_MOST_TRIES = 120
_MOST_ELEMENTS = 12_000_000


@dataclass
class _Search:
    case: Case
    at: Position
    fails: Callable[[Case, Position], bool]
    tries: int = 0
    elements: int = 0

    def adopt(self, case: Case, at: Position | None = None) -> bool:
        self.tries += 1
        self.elements += case.values.size
        if self.tries > _MOST_TRIES or self.elements > _MOST_ELEMENTS:
            return False
        if failing := self.fails(case, at or self.at):
            self.case, self.at = case, at or self.at
        return failing

    def keep_only(self, kept: Array) -> bool:
        return self.adopt(self.case.with_values(np.where(kept, self.case.values, np.float32(0))))


def shrink(
    case: Case,
    at: Position,
    format: BlockFormat,
    unit: Shape,
    fails: Callable[[Case, Position], bool],
) -> tuple[Case, Position]:
    """A smaller case that `fails` at the same element, and where that element now is."""
    search = _Search(case, at, fails)
    if case.view:
        search.adopt(replace(case, values=case.seen, view=None, draw=None))
    if case.values.size:
        if not any(search.adopt(*window) for window in _windows(search.case, search.at, unit)):
            for axis in (0, 1):
                while any(search.adopt(*half) for half in _halves(search, axis, unit[axis])):
                    pass
        _clear(search, format)
    # A seeded case is one line of source, which is better than a smaller one that must be packed.
    if case.draw is not None and not search.case.is_short:
        return case, at
    return search.case, search.at


def needs_its_size(
    case: Case, at: Position, unit: Shape, fails: Callable[[Case, Position], bool]
) -> bool:
    """Whether the element comes out right once its surroundings are cut away."""
    return not any(fails(*window) for window in _windows(case, at, unit))


def _windows(case: Case, at: Position, unit: Shape) -> Iterator[tuple[Case, Position]]:
    """The smallest window around the element, alone and then with the tensor's amax above it."""
    top, left = at[0] - at[0] % unit[0], at[1] - at[1] % unit[1]
    window = case.values[top : top + unit[0], left : left + unit[1]]
    yield case.with_values(window.copy()), (at[0] - top, at[1] - left)
    anchor = np.zeros((unit[0], window.shape[1]), np.float32)
    anchor[0, 0] = case.values[_largest(case.values)]
    yield case.with_values(np.vstack([anchor, window])), (at[0] - top + unit[0], at[1] - left)


def _halves(search: _Search, axis: int, step: int) -> Iterator[tuple[Case, Position]]:
    """The case with all, or half, of what lies after or before the element removed."""
    case, at = search.case, search.at
    size, before = case.shape[axis], at[axis] // step
    after = (size - 1) // step - before
    spans = [(0, (before + 1 + kept) * step) for kept in (0, after // 2) if after]
    spans += [((before - kept) * step, size) for kept in (0, before // 2) if before]
    for start, stop in dict.fromkeys(spans):
        moved = (at[0] - start, at[1]) if axis == 0 else (at[0], at[1] - start)
        yield case.with_values(case.values.take(range(start, min(stop, size)), axis)), moved


def _clear(search: _Search, format: BlockFormat) -> None:
    """Zero the values that the fault does not need."""
    values = search.case.values
    block = Tiling(format, search.case.shape).block_at(search.at)
    kept = np.zeros(values.shape, bool)
    kept[search.at] = True
    if search.keep_only(kept):
        return
    kept[block][_largest(values[block])] = kept[_largest(values)] = True
    if search.keep_only(kept):
        return
    chunk = values.size
    while chunk > 1 and search.tries < _MOST_TRIES and search.elements < _MOST_ELEMENTS:
        others = np.flatnonzero(search.case.values)
        others = others[others != np.ravel_multi_index(search.at, values.shape)]
        chunk = max(min(chunk, len(others)) // 2, 1)
        for start in range(0, len(others), chunk)[:_MOST_TRIES]:
            kept = np.ones(values.shape, bool)
            kept.flat[others[start : start + chunk]] = False
            search.keep_only(kept)


def _largest(values: Array) -> tuple[np.intp, ...]:
    magnitudes = np.where(np.isfinite(values), np.abs(values), 0)
    return np.unravel_index(np.argmax(magnitudes), values.shape)
