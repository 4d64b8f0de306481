"""The mistakes that writers are known to make, each with the way to undo it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dtypegate_suites.checkpoints.formats.awq import ORDER
from dtypegate_suites.checkpoints.layers import Layer
from dtypegate_suites.checkpoints.matrix import Matrix, scale_rows
from dtypegate_suites.checkpoints.reading import Rows
from dtypegate_suites.checkpoints.scheme import Scheme
from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import IntFormat
from dtypegate_suites.oracle.layouts import SWIZZLED, SWIZZLED_8X4, ScaleLayout, round_up


class Mistake(NamedTuple):
    cause: str
    #: It completes "in this layer, ...".
    text: str
    remedy: str
    undo: Callable[[Matrix], Matrix]


def of_codes(matrix: Matrix, scheme: Scheme) -> Iterator[Mistake]:
    element, part = matrix.format.element, scheme.codes
    axis = 0 if part.packs_rows else 1
    if part.bits == 4 and not part.order and matrix.shape[axis] % 2 == 0:
        yield Mistake(
            "swapped-nibbles",
            "the nibbles of each byte are swapped",
            "Pack the even element into the low nibble.",
            lambda it: replace(it, codes=_reordered(it.codes, (1, 0), axis)),
        )
    if part.bits == 4 and "I32" in part.dtypes and matrix.shape[axis] % 8 == 0:
        own = np.array(part.order or range(8))
        orders = {
            "swapped-nibbles": ("the nibbles of each byte are swapped", own ^ 1),
            "reversed-nibbles": ("the nibbles of each word are in reverse order", 7 - own),
            "nibble-order": (
                "the nibbles of each word are in plain order, not AWQ's"
                if part.order
                else "the nibbles of each word are in AWQ's order",
                np.array(range(8) if part.order else ORDER),
            ),
        }
        for cause, (text, places) in list(orders.items())[not part.order :]:
            order = tuple(np.argsort(own)[places].tolist())
            yield from _word_orders(cause, text, order, axis, scheme)
    if isinstance(element, IntFormat):
        top = np.uint8(2 ** (element.bits - 1))
        yield Mistake(
            "signedness",
            "signed and unsigned codes are confused",
            "Store each code signed." if element.bias is None else "Store each code unsigned.",
            lambda it: replace(it, codes=lambda a, b: it.codes(a, b) ^ top),
        )


def _word_orders(
    cause: str, text: str, order: tuple[int, ...], axis: int, scheme: Scheme
) -> Iterator[Mistake]:
    def in_codes(it: Matrix) -> Matrix:
        return replace(it, codes=_reordered(it.codes, order, axis))

    def in_both(it: Matrix) -> Matrix:
        return replace(
            in_codes(it), zero_points=it.zero_points and _reordered(it.zero_points, order, 0)
        )

    remedy = "Pack the nibbles in this format's order."
    yield Mistake(cause, text, remedy, in_codes)
    if scheme.zero_points and scheme.zero_points.bits and axis == 0:
        yield Mistake(cause, f"{text}, in codes and zero points", remedy, in_both)


def _reordered(rows: Rows, order: tuple[int, ...], axis: int) -> Rows:
    size = len(order)

    def reordered(a: int, b: int) -> Array:
        if axis:
            return rows(a, b).reshape(b - a, -1, size).take(order, axis=2).reshape(b - a, -1)
        first = a - a % size
        whole = rows(first, b + -b % size)
        taken = whole.reshape(-1, size, whole.shape[1]).take(order, axis=1)
        return taken.reshape(whole.shape)[a - first : b - first]

    return reordered


def of_scales(matrix: Matrix, layer: Layer, index: int) -> Iterator[Mistake]:
    scheme = layer.scheme
    if scheme.global_scale:
        verb = scheme.format.third.text.rpartition(" ")[2] if scheme.format.third else ""
        yield Mistake(
            "inverted-global-scale",
            "the global scale is inverted",
            f"Store the reciprocal: in this format {scheme.global_scale} {verb}.",
            lambda it: replace(it, factor=1 / it.factor if it.factor else 0.0),
        )
    else:
        yield Mistake(
            "inverted-scale",
            "the scales are inverted",
            f"Store the reciprocals: {scheme.scales.name} multiplies the codes.",
            lambda it: replace(it, scales=lambda a, b: 1 / it.scales(a, b)),
        )
    remedy = "Store the scales unpadded and in this format's order; loaders rearrange them."
    if min(matrix.grid) > 1:
        turned = replace(scheme.scales, is_transposed=not scheme.scales.is_transposed)
        scales = scale_rows(layer, index, turned)
        yield Mistake(
            "transposed-scales",
            "the scales are transposed",
            remedy,
            lambda it: replace(it, scales=scales),
        )
    for layout in (SWIZZLED, SWIZZLED_8X4):
        if layout.padded(matrix.grid) == matrix.grid:
            text = "the scales are swizzled in {}x{} tiles".format(*layout.multiple)
            yield Mistake("swizzled-scales", text, remedy, partial(_unswizzled, layout))
    if isinstance(matrix.format.element, IntFormat):
        yield from _of_zero_points(matrix)
    if matrix.groups is not None:
        yield Mistake(
            "stale-group-index",
            f"{scheme.group_index} reorders columns that are already in order",
            "Save the group index that the codes were made with.",
            lambda it: replace(it, groups=None),
        )


def _unswizzled(layout: ScaleLayout, matrix: Matrix) -> Matrix:
    height, columns = layout.multiple[0], matrix.grid[1]

    def scales(a: int, b: int) -> Array:
        first = a - a % height
        tiles = matrix.scales(first, round_up(b, height))
        rows = np.arange(a - first, b - first)[:, None]
        return np.asarray(tiles.ravel()[layout.offset(rows, np.arange(columns), tiles.shape)])

    return replace(matrix, scales=scales)


def _of_zero_points(matrix: Matrix) -> Iterator[Mistake]:
    element = matrix.format.element
    bias, count = getattr(element, "bias", None) or 0, 2**element.bits

    def shifted(by: int) -> Callable[[Matrix], Matrix]:
        def zero_points(a: int, b: int) -> Array:
            if not matrix.zero_points:
                return np.full((b - a, matrix.grid[1]), by, np.float32)
            return decode((matrix.zero_points(a, b).astype(int) + bias + by) % count, element)

        return lambda it: replace(it, zero_points=zero_points)

    for by, word in ((-1, "high"), (1, "low")):
        yield Mistake(
            "zero-point-off-by-one",
            f"the zero point is off by one: it is read one too {word}",
            "Fix the offset. Only GPTQ's first format stores the zero point minus one.",
            shifted(by),
        )
    if matrix.zero_points:
        yield Mistake(
            "zero-point-signedness",
            "signed and unsigned zero points are confused",
            "Give the zero points the same offset as the codes.",
            shifted(count // 2),
        )


def constant_factor(factor: float) -> Mistake:
    return Mistake(
        "constant-factor",
        f"every value is {factor:.3g} times what it should be",
        "Save the scales that the codes were computed with, and check any bias or range in them.",
        lambda it: replace(it, factor=it.factor / factor),
    )


def both(first: Mistake, second: Mistake) -> Mistake:
    return Mistake(
        f"{first.cause}-and-{second.cause}",
        f"{first.text}, and {second.text}",
        f"{first.remedy} {second.remedy}",
        lambda it: second.undo(first.undo(it)),
    )
