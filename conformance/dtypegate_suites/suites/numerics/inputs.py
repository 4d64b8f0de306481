"""The cases of each check that compares with the oracle."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dtypegate_suites.oracle.elements import Array, round_to
from dtypegate_suites.oracle.formats import FLOAT16, INPUTS, FloatFormat
from dtypegate_suites.oracle.layout import Layout, Shape, round_up
from dtypegate_suites.suites.numerics import values
from dtypegate_suites.suites.numerics.blocks import block_height, run_width
from dtypegate_suites.suites.numerics.cases import MISALIGNED, STRIDED, Case, noise
from dtypegate_suites.suites.numerics.trial import Trial

# Above any value of `noise`, and exact in every input dtype.
_OUTLIER = -40960.0
# Just past a 16-bit index, which is also CUDA's limit on a grid's second dimension.
_PAST_16_BITS = 2**16 + 1
# On a CPU, a subject may be an interpreter or a Python loop. It is spared the largest inputs.
_MOST_CPU_ELEMENTS = 2_200_000
_SLOW_SECONDS = 5.0


def value_cases(
    matrices: values.Matrices, trial: Trial, dtypes: Iterable[FloatFormat] | None = None
) -> Iterator[Case]:
    for dtype in dtypes or trial.quantizer.dtypes:
        for matrix in matrices(trial.recipe, dtype):
            yield exact_case(matrix, dtype).repeated_to(trial.unit)


def exact_case(matrix: Array, dtype: FloatFormat) -> Case:
    exact = round_to(matrix, dtype)
    # Assignment, unlike arithmetic, keeps a NaN's sign and payload.
    special = ~np.isfinite(matrix)
    exact[special] = matrix[special]
    return Case(exact, dtype)


def input_dtypes(trial: Trial) -> Iterator[Case]:
    for dtype in INPUTS.values():
        yield noise(trial.plain.shape, dtype)
    if trial.quantizer.accepts(trial.plain.shape, FLOAT16):
        for matrices in (
            values.cast,
            values.ties,
            values.subnormals,
            values.exponent_range,
            values.nan,
        ):
            yield from value_cases(matrices, trial, [FLOAT16])


def scale_layout(trial: Trial) -> Iterator[Case]:
    return _whole_blocks(trial, [(256, 512), (384, 128), (128, 640)])


def padding(trial: Trial) -> Iterator[Case]:
    width = run_width(trial.recipe)
    for case in _whole_blocks(trial, [(1, width), (130, 5 * width), (33, 128), (256, 3 * width)]):
        trial.quantizer.litter = (Layout(trial.recipe, case.shape).scale_count,)
        yield case


def large(trial: Trial) -> Iterator[Case]:
    start = time.thread_time()
    for case in _whole_blocks(trial, [(2, 16640), (4224, 32), (1152, 1024)]):
        yield _with_outlier(case)
    is_quick = time.thread_time() - start < _SLOW_SECONDS
    on_gpu = trial.quantizer.context.device == "cuda"
    for shape in ((2, _PAST_16_BITS), (_PAST_16_BITS, 32)):
        rows, columns = _fitted(trial, shape)
        if on_gpu or (is_quick and rows * columns <= _MOST_CPU_ELEMENTS):
            case = noise((rows, columns), trial.plain.dtype)
            yield _with_outlier(case, at=(rows * 5 // 8, columns * 5 // 8))


def ragged(trial: Trial) -> Iterator[Case]:
    (rows, columns), width = trial.unit, run_width(trial.recipe)
    shapes = [(rows, columns + width // 2), (rows, columns + 2), (3 * rows, 2 * columns + 1)]
    shapes += [(rows + 1, columns), (2 * block_height(trial.recipe) + 3, 3 * width - 1)]
    shapes += [(1, 1), (3, 7), (131, 142), (rows, 4099)]
    for dtype in trial.quantizer.dtypes:
        for shape in shapes:
            case = noise(shape, dtype)
            yield case
            yield _with_outlier(case)
            # Padding with anything but zeros would outweigh these.
            yield case.with_values(case.values * np.float32(2.0**-12 if dtype.emin < -100 else 1))


def empty(trial: Trial) -> Iterator[Case]:
    rows, columns = trial.plain.shape
    for shape in ((0, columns), (rows, 0), (0, 0)):
        yield Case(np.zeros(shape, np.float32), trial.plain.dtype)


def _viewed(views: Iterable[str], trial: Trial) -> Iterator[Case]:
    shape = _fitted(trial, (6, 256))
    for dtype in trial.quantizer.dtypes:
        yield from (replace(noise(shape, dtype), view=view) for view in views)


def _whole_blocks(trial: Trial, shapes: Iterable[Shape]) -> Iterator[Case]:
    for shape in dict.fromkeys(_fitted(trial, shape) for shape in shapes):
        yield noise(shape, trial.plain.dtype)


def _fitted(trial: Trial, shape: Shape) -> Shape:
    return round_up(shape[0], trial.unit[0]), round_up(shape[1], trial.unit[1])


def _with_outlier(case: Case, at: Shape = (-1, -1)) -> Case:
    edited = case.values.copy()
    edited[at] = _OUTLIER
    return replace(case, values=edited)


CASES: dict[str, Callable[[Trial], Iterator[Case]]] = {
    **{name: partial(value_cases, matrices) for name, matrices in values.BY_NAME.items()},
    "input_dtypes": input_dtypes,
    "scale_layout": scale_layout,
    "padding": padding,
    "large": large,
    "ragged": ragged,
    "empty": empty,
    "strided": partial(_viewed, STRIDED),
    "misaligned": partial(_viewed, MISALIGNED),
}
