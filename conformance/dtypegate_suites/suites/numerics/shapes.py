"""Checks on sizes, shapes, strides and input dtypes."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from dtypegate_suites.oracle.formats import (
    FLOAT16,
    INPUTS,
)
from dtypegate_suites.quantizers.lazy import (
    blocks,
    cases,
    np,
)
from dtypegate_suites.suites.numerics.records import (
    MATRICES,
    on_cases,
)

if TYPE_CHECKING:
    from dtypegate_suites.oracle.layouts import Shape
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
    from dtypegate_suites.quantizers.cases import Case

# Above any value of `noise`, and exact in every input dtype.
_OUTLIER = -40960.0
# Just past a 16-bit index, which is also CUDA's limit on a grid's second dimension.
_PAST_16_BITS = 2**16 + 1
# On a CPU, a subject may be an interpreter or a Python loop. It is spared the largest inputs.
_MOST_CPU_ELEMENTS = 2_200_000
_SLOW_SECONDS = 5.0


@on_cases(
    "scale_layout",
    why="A matrix unit reads scales by position, and one tile hides a wrong order of tiles.",
    remedy="Store scales row-major; when swizzling, order the 128x4 tiles row-major too.",
)
def scale_layout(pinned: Pinned) -> Iterator[Case]:
    """Each scale lies where the layout puts it, across several 128x4 tiles."""
    return _whole_blocks(pinned, [(256, 512), (384, 128), (128, 640)])


@on_cases(
    "padding",
    why="Fresh memory is often zero, so unwritten padding passes tests and later reads as NaN.",
    remedy="Write the padding in the kernel, or allocate with `torch.zeros`.",
)
def padding(pinned: Pinned) -> Iterator[Case]:
    """Swizzled scales are padded with zeros even in dirty memory; other scales are not padded."""
    width = blocks.run_width(pinned.recipe)
    for case in _whole_blocks(pinned, [(1, width), (130, 5 * width), (33, 128), (256, 3 * width)]):
        pinned.quantizer.junk_sizes = (
            pinned.output.tiling(pinned.recipe.format, case.shape).scale_count,
        )
        yield case


@on_cases(
    "large",
    why="Loop bounds, grids and split reductions go wrong only past one tile's worth of work.",
    remedy="Round the grid up, and combine every partial amax.",
)
def large(pinned: Pinned) -> Iterator[Case]:
    """Wide, tall and million-element matrices are right to their last element."""
    start = time.thread_time()
    for case in _whole_blocks(pinned, [(2, 16640), (4224, 32), (1152, 1024)]):
        yield _with_outlier(case)
    is_quick = time.thread_time() - start < _SLOW_SECONDS
    on_gpu = pinned.quantizer.context.device == "cuda"
    for shape in ((2, _PAST_16_BITS), (_PAST_16_BITS, 32)):
        rows, columns = _fitted(pinned, shape)
        if on_gpu or (is_quick and rows * columns <= _MOST_CPU_ELEMENTS):
            case = cases.noise((rows, columns), pinned.plain.dtype)
            yield _with_outlier(case, at=(rows * 5 // 8, columns * 5 // 8))


@on_cases(
    "ragged",
    why="A kernel without masks reads into the next row, or drops the tail, with no error.",
    remedy="Mask loads with 0 and mask stores, or raise on such shapes.",
)
def ragged(pinned: Pinned) -> Iterator[Case]:
    """A partial block at an edge counts as zero-extended, or the shape is refused."""
    (rows, columns), width = pinned.unit, blocks.run_width(pinned.recipe)
    shapes = [(rows, columns + width // 2), (rows, columns + 2), (3 * rows, 2 * columns + 1)]
    shapes += [(rows + 1, columns), (2 * blocks.block_height(pinned.recipe) + 3, 3 * width - 1)]
    shapes += [(1, 1), (3, 7), (131, 142), (rows, 4099)]
    for dtype in pinned.quantizer.dtypes:
        for shape in shapes:
            case = cases.noise(shape, dtype)
            yield case
            yield _with_outlier(case)
            # Padding with anything but zeros would outweigh these.
            yield case.with_values(case.values * np.float32(2.0**-12 if dtype.emin < -100 else 1))


@on_cases(
    "empty",
    why="An expert that gets no tokens is routine in a mixture of experts.",
    remedy="Return before the launch when there are no elements.",
)
def empty(pinned: Pinned) -> Iterator[Case]:
    """An empty matrix gives empty codes, or is refused."""
    rows, columns = pinned.plain.shape
    for shape in ((0, columns), (rows, 0), (0, 0)):
        yield cases.Case(np.zeros(shape, np.float32), pinned.plain.dtype)


@on_cases(
    "strided",
    why="A kernel that assumes contiguous memory quantizes other values, with no error.",
    remedy="Use the strides, call `.contiguous()`, or raise.",
)
def strided(pinned: Pinned) -> Iterator[Case]:
    """A strided view gives the bytes of its contiguous copy, or is refused."""
    return _viewed(cases.STRIDED, pinned)


@on_cases(
    "misaligned",
    why="Slices of a flat buffer are contiguous but unaligned, and wide loads fault on them.",
    remedy="Check the pointer's alignment and fall back to narrow loads.",
)
def misaligned(pinned: Pinned) -> Iterator[Case]:
    """A tensor that starts at an odd address is right, or is refused."""
    return _viewed(cases.MISALIGNED, pinned)


@on_cases(
    "input_dtypes",
    why="Arithmetic in the input's own dtype rounds early, and overflows in float16.",
    remedy="Widen to float32 first.",
)
def input_dtypes(pinned: Pinned) -> Iterator[Case]:
    """Float32, bfloat16 and float16 input each give the recipe's bytes, or are refused."""
    for dtype in INPUTS.values():
        yield cases.noise(pinned.plain.shape, dtype)
    if pinned.quantizer.accepts(pinned.plain.shape, FLOAT16):
        for name in ("cast", "ties", "subnormals", "exponent_range", "nan"):
            yield from pinned.cases(MATRICES[name], [FLOAT16])


def _viewed(views: Iterable[str], pinned: Pinned) -> Iterator[Case]:
    shape = _fitted(pinned, (6, 256))
    for dtype in pinned.quantizer.dtypes:
        yield from (replace(cases.noise(shape, dtype), view=view) for view in views)


def _whole_blocks(pinned: Pinned, shapes: Iterable[Shape]) -> Iterator[Case]:
    for shape in dict.fromkeys(_fitted(pinned, shape) for shape in shapes):
        yield cases.noise(shape, pinned.plain.dtype)


def _fitted(pinned: Pinned, shape: Shape) -> Shape:
    (rows, columns), (height, width) = shape, pinned.unit
    return rows + -rows % height, columns + -columns % width


def _with_outlier(case: Case, at: Shape = (-1, -1)) -> Case:
    edited = case.values.copy()
    edited[at] = _OUTLIER
    return replace(case, values=edited)


CHECKS = (
    scale_layout,
    padding,
    large,
    ragged,
    empty,
    strided,
    misaligned,
    input_dtypes,
)
