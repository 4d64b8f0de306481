"""Common mistakes of a scaled GEMM. One is named only if it reproduces the whole wrong product."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import LINEAR, SWIZZLED, ScaleLayout, row_major
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.gemm.trials import Operand, Product

_TILES = (512, 256, 128, 64, 32, 16, 8, 4, 2)
_BY_LAYOUT = "Index the scales by the recipe's layout, or declare the layout that the kernel reads."
_ROUND_UP = "Round the number of tiles up, and mask the last one."


class Mistake(NamedTuple):
    id: str
    text: str
    remedy: str


def _tiling(operand: Operand) -> Tiling:
    format = replace(operand.storage.recipe.format, repeats_rows=False)
    return Tiling(format, (operand.numbers.shape[0], operand.numbers.shape[1]))


def _values(operand: Operand, scales: Array) -> Array:
    return np.asarray(operand.numbers * _tiling(operand).per_element(scales))


def _read_as(layout: ScaleLayout, operand: Operand, *, is_padded: bool = False) -> Array:
    own = _tiling(operand)
    shape = own.stored_shape if is_padded else layout.padded(own.grid)
    row, column = np.indices(own.grid)
    stored = own.store_scales(operand.scales)
    return np.asarray(stored.take(layout.offset(row, column, shape), mode="wrap"))


def _floored(operand: Operand) -> Array:
    row, column = np.indices(operand.scales.shape)
    across = operand.numbers.shape[1] // _tiling(operand).block[1]
    return np.asarray(operand.scales.take(row * across + column, mode="wrap"))


def _if_swizzled(operand: Operand, *, is_padded: bool) -> Array:
    is_plain = operand.storage.recipe.format.layout.offset is row_major
    return operand.scales if is_plain else _read_as(LINEAR, operand, is_padded=is_padded)


_TRANSPOSED = Mistake("transposed-scales", "it reads the scales of {} transposed", _BY_LAYOUT)
_UNSWIZZLED = Mistake(
    "unswizzled-scales", "it reads the swizzled scales of {} row by row", _BY_LAYOUT
)
_ADVANCE = "Load each block's own scale in the loop over K."
#: Each gives the scales that a kernel with that mistake uses.
_OF_SCALES: list[tuple[Mistake, Callable[[Operand], Array]]] = [
    (
        Mistake("ignored-scales", "it leaves out the scales of {}", "Multiply by both scales."),
        lambda each: np.ones_like(each.scales),
    ),
    (
        Mistake(
            "inverted-scales",
            "it divides by the scales of {} where the recipe multiplies, or the reverse",
            "Apply the scales in the recipe's direction, or declare the other direction.",
        ),
        lambda each: 1 / each.scales,
    ),
    (
        Mistake(
            "stale-scales",
            "the scales of {} are stale: they are those of the call before",
            "Read the scales in every call, and cache nothing that depends on them.",
        ),
        lambda each: each.earlier_scales,
    ),
    (
        Mistake(
            "stale-scales", "the scales of {} are stale: the first is used for all of K", _ADVANCE
        ),
        lambda each: each.scales[:, [0] * each.scales.shape[1]],
    ),
    (
        Mistake(
            "stale-scales", "the scales of {} are stale: each is a block late along K", _ADVANCE
        ),
        lambda each: each.scales[:, [0, *range(each.scales.shape[1] - 1)]],
    ),
    (
        Mistake("last-scale", "the last scale of {} is used for all of K", _ADVANCE),
        lambda each: each.scales[:, [-1] * each.scales.shape[1]],
    ),
    (
        Mistake("first-scale", "the scales of the first rows of {} are used for all", _BY_LAYOUT),
        lambda each: each.scales[[0] * len(each.scales)],
    ),
    (_TRANSPOSED, lambda each: each.scales.reshape(each.scales.shape[::-1]).T),
    (_TRANSPOSED, lambda each: each.scales.T.reshape(each.scales.shape)),
    (_UNSWIZZLED, lambda each: _if_swizzled(each, is_padded=False)),
    (_UNSWIZZLED, lambda each: _if_swizzled(each, is_padded=True)),
    (
        Mistake("swizzled-scales", "it reads the plain scales of {} as if swizzled", _BY_LAYOUT),
        lambda each: _read_as(SWIZZLED, each),
    ),
    (
        Mistake("scale-stride", "it rounds the number of scales in a row of {} down", _ROUND_UP),
        _floored,
    ),
]


def _candidates(product: Product) -> Iterator[tuple[Mistake, Array]]:
    right = [_values(each, each.scales) for each in product.operands]
    k = product.trial.size.k
    for kept in dict.fromkeys([*(k - k % tile for tile in _TILES), *(k - tile for tile in _TILES)]):
        if 0 <= kept < k:
            text = f"it drops the tail of K: the last {k - kept} of {k}"
            yield (
                Mistake("dropped-tail", text, _ROUND_UP),
                right[0][:, :kept] @ right[1][:, :kept].T,
            )
    for mistake, scales_of in _OF_SCALES:
        a, b = (_values(each, scales_of(each)) for each in product.operands)
        for name, pair in (("a", (a, right[1])), ("b", (right[0], b)), ("both", (a, b))):
            yield mistake._replace(text=mistake.text.format(name)), pair[0] @ pair[1].T
    if product.operands[0].storage.recipe.format.packing.is_paired and k % 2 == 0:
        text = "it takes the nibbles of one operand in the other order"
        a = _values(
            swapped := product.operands[0]._replace(
                numbers=product.operands[0].numbers[:, np.arange(k) ^ 1]
            ),
            swapped.scales,
        )
        yield (
            Mistake("nibbles-swapped", text, "Unpack both as their recipes pack them."),
            a @ right[1].T,
        )


def find_mistake(product: Product) -> Mistake | None:
    if product.trial.padding or product.trial.condition:
        return None  # the same sizes passed without it, so no index or loop is wrong
    for mistake, candidate in _candidates(product):
        if not product.differs_from(candidate).any():
            return mistake
    is_blank = (product.got == 0) | np.isnan(product.got)
    for axis, name in ((1, "M"), (0, "N")):
        first = int(product.wrong.any(axis).argmax())
        tail = is_blank[first:] if axis else is_blank[:, first:]
        size = product.got.shape[1 - axis]
        # Require a tail of part of a tile: reading past the scales' end may zero whole tiles too.
        if tail.all() and any(first == size - size % tile for tile in _TILES[2:]):
            text = f"it drops the tail of {name}: the last {size - first} of {size} are not written"
            return Mistake("dropped-tail", text, _ROUND_UP)
    return None
