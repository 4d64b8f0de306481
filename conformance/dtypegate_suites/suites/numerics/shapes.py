"""Checks on sizes and shapes."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.formats import FLOAT16
from dtypegate_suites.quantizers.lazy import cases, np
from dtypegate_suites.suites.numerics.records import numerics_check, on_cases

if TYPE_CHECKING:
    from dtypegate_suites.oracle.layouts import Shape
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged

# Just past a 16-bit index, which is also CUDA's limit on a grid's second dimension.
_PAST_16_BITS = 2**16 + 1
# On a CPU, a subject may be an interpreter or a Python loop, so it skips the largest inputs.
_MOST_CPU_ELEMENTS = 2_200_000
_SLOW_SECONDS = 5.0
# Hidden and MLP widths of well-known models.
_MODEL_WIDTHS = (4096, 5120, 7168, 8192, 11008, 14336)


@numerics_check(
    "shapes",
    why="A buffer kept from the first call, or a tile size that has to divide the width, "
    "passes a test of one shape.",
    remedy="Size buffers and grids from each call's own shape, and mask what is left over.",
)
def shapes(judged: Judged) -> Iterator[Finding]:
    """A quantizer that takes one shape of whole blocks is right on others of the same alignment."""
    from dtypegate_suites.quantizers.by_values.judge import judge_conditions

    (rows, columns), dtype = judged.shape, judged.quantizer.plain.dtype
    sizes = [(2 * rows, columns), (3 * rows, 2 * columns), (rows, 3 * columns), (rows, columns)]
    return judge_conditions(judged, (judged.varied(each, dtype) for each in sizes), must_take=True)


@on_cases(
    "scale_layout",
    why="The GPU's matrix unit reads scales by position, and a test with one tile cannot find "
    "tiles in the wrong order.",
    remedy="Store scales row-major; when swizzling, order the 128x4 tiles row-major too.",
)
def scale_layout(judged: Judged) -> Iterator[Case]:
    """Each scale lies where the layout puts it, across several 128x4 tiles."""
    return _whole_blocks(judged, [(256, 512), (384, 128), (128, 640)])


@on_cases(
    "padding",
    why="Fresh memory is often zero, so unwritten padding passes tests and later reads as NaN.",
    remedy="Write the padding in the kernel, or allocate with `torch.zeros`.",
)
def padding(judged: Judged) -> Iterator[Case]:
    """Swizzled scales are padded with zeros even in dirty memory; other scales are not padded."""
    width, quantizer = judged.format.block.columns or 128, judged.quantizer
    output = quantizer(quantizer.plain)
    for case in _whole_blocks(judged, [(1, width), (130, 5 * width), (33, 128), (256, 3 * width)]):
        quantizer.junk_sizes = (output.tiling(judged.format, case.shape).scale_count,)
        yield case


@on_cases(
    "large",
    why="Mistakes in loop bounds, grids and split reductions show only on more than one tile.",
    remedy="Round the grid up, and combine every partial amax.",
)
def large(judged: Judged) -> Iterator[Case]:
    """Wide, tall and million-element matrices are right to their last element."""
    start = time.thread_time()
    for shape in dict.fromkeys(map(judged.fitted, [(2, 16640), (4224, 32), (1152, 1024)])):
        yield judged.everyday(shape, outlier=(-1, -1))
    is_quick = time.thread_time() - start < _SLOW_SECONDS
    on_gpu = judged.quantizer.context.device == "cuda"
    for rows, columns in map(judged.fitted, [(2, _PAST_16_BITS), (_PAST_16_BITS, 32)]):
        if on_gpu or (is_quick and rows * columns <= _MOST_CPU_ELEMENTS):
            yield judged.everyday((rows, columns), outlier=(rows * 5 // 8, columns * 5 // 8))


@numerics_check(
    "model_sizes",
    why="Kernels switch to other code for large or wide input, often for one dtype only.",
    remedy="Round the grid up, combine every partial amax, and index scales by the real shape.",
)
def model_sizes(judged: Judged) -> Iterator[Finding]:
    """Matrices of a model's sizes are right, in every input dtype."""
    from dtypegate_suites.quantizers.by_values.judge import judge_conditions

    left_out: list[str] = []

    def sized() -> Iterator[Case]:
        quantizer, start = judged.quantizer, time.thread_time()
        first, *others = quantizer.all_dtypes
        rows = 8 if judged.unit[0] == 1 else judged.unit[0]
        plan = [((rows, width), first) for width in _MODEL_WIDTHS]
        plan += [((1024, 1024), dtype) for dtype in others] + [((2048, 2048), first)]
        for shape, dtype in plan:
            if quantizer.context.device == "cpu" and time.thread_time() - start > 3 * _SLOW_SECONDS:
                left_out.append(f"{shape[0]}x{shape[1]}")
            else:
                yield judged.varied(
                    _like_plain(judged, shape),
                    dtype,
                    outlier=(-1, -1) if shape[0] == rows else None,
                )

    yield from judge_conditions(judged, sized(), must_take=True)
    if left_out:
        yield Finding(Status.SKIP, f"it is too slow on a CPU to be given {', '.join(left_out)}")


@on_cases(
    "ragged",
    why="A kernel without masks reads into the next row, or drops the tail, with no error.",
    remedy="Mask loads with 0 and mask stores, or raise on such shapes.",
)
def ragged(judged: Judged) -> Iterator[Case]:
    """A partial block at an edge is quantized as if padded with zeros, or the shape is refused."""
    (rows, columns), (height, width) = judged.unit, judged.format.block.on((1, 128))
    sizes = [(rows, columns + width // 2), (rows, columns + 2), (3 * rows, 2 * columns + 1)]
    sizes += [(rows + 1, columns), (2 * height + 3, 3 * width - 1)]
    sizes += [(1, 1), (3, 7), (131, 142), (rows, 4099)]
    for dtype in judged.quantizer.dtypes:
        for shape in sizes:
            yield (case := judged.everyday(shape, dtype))
            yield judged.everyday(shape, dtype, outlier=(-1, -1))
            if dtype is not FLOAT16:  # padding with anything but zeros would outweigh these
                yield case.with_values(
                    case.values * np.float32(2.0**-12 if judged.pinned else 2.0**-7)
                )


@on_cases(
    "empty",
    why="An expert that gets no tokens is routine in a mixture of experts.",
    remedy="Return before the launch when there are no elements.",
)
def empty(judged: Judged) -> Iterator[Case]:
    """An empty matrix gives empty codes, or is refused."""
    plain = judged.quantizer.plain
    for shape in ((0, plain.shape[1]), (plain.shape[0], 0), (0, 0)):
        yield cases.Case(np.zeros(shape, np.float32), plain.dtype)


def _whole_blocks(judged: Judged, sizes: Iterable[Shape]) -> Iterator[Case]:
    return map(judged.everyday, dict.fromkeys(map(judged.fitted, sizes)))


def _like_plain(judged: Judged, shape: Shape) -> Shape:
    """Round the width up to a multiple of the plain shape's, which the quantizer takes."""
    return judged.fitted((shape[0], shape[1] + -shape[1] % judged.shape[1]))


CHECKS = (shapes, scale_layout, padding, large, model_sizes, ragged, empty)
