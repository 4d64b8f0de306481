"""One quantized matrix, decoded a band of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dtypegate_suites.checkpoints import reading
from dtypegate_suites.checkpoints.layers import Layer
from dtypegate_suites.checkpoints.reading import Rows
from dtypegate_suites.checkpoints.scheme import Part
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.formats import E2M1, E4M3
from dtypegate_suites.oracle.layouts import Shape, ceil_div, round_up
from dtypegate_suites.oracle.storage import BlockFormat, Third
from dtypegate_suites.oracle.tiling import Tiling

#: A range of rows: start and stop.
Band = tuple[int, int]

# As float32, with its temporaries, this many elements stay in a core's own cache.
_BAND_ELEMENTS = 2**17


@dataclass(frozen=True, kw_only=True)
class Matrix:
    format: BlockFormat
    shape: Shape
    #: One code per byte.
    codes: Rows
    #: As float32, by rows of blocks. Likewise the zero points.
    scales: Rows
    zero_points: Rows | None = None
    #: What the global scale multiplies the values by.
    factor: float = 1.0
    #: The block of each column, where blocks are not runs of columns.
    groups: Array | None = None

    @property
    def grid(self) -> Shape:
        return Tiling(self.format, self.shape).grid

    def per_element(self, per_block: Rows, a: int, b: int) -> Array:
        """Per-block values for rows `a` to `b`, in a shape that broadcasts against those rows."""
        height, width = self.format.block.on(self.shape)
        first, end = a // height, ceil_div(b, height)
        values = per_block(first, end)
        if self.groups is not None:
            values = values.take(self.groups, axis=1)
        elif values.shape[1] > 1:
            values = values.repeat(width, axis=1)[:, : self.shape[1]]
        if height > 1 and end - first > 1:
            values = values[np.arange(a, b) // height - first]
        return values

    def steps(self, a: int, b: int) -> Array:
        """The values before they are scaled."""
        values = reading.decode(self.codes(a, b), self.format.element)
        if self.zero_points:
            values -= self.per_element(self.zero_points, a, b)
        return values

    def rows(self, a: int, b: int) -> Array:
        values = self.steps(a, b)
        values *= self.per_element(lambda c, d: self.scales(c, d) * np.float32(self.factor), a, b)
        return values


def matrix_of(layer: Layer, index: int = 0) -> Matrix:
    """For a layer that `is_readable`. `index` counts through a stack."""
    scheme, parts, element = layer.scheme, layer.parts, layer.scheme.format.element
    zero_points, groups, factor = None, None, 1.0
    if part := scheme.zero_points:
        codes = part.rows(parts[part.name], index, layer.grid)

        def zero_points(a: int, b: int) -> Array:
            return reading.decode(codes(a, b) + np.uint8(scheme.zero_offset), element)

    if scheme.global_scale:
        value = np.float64(global_scale(layer, index))
        factor = float(1 / value if scheme.format.third is Third.DIVIDES else value)
    if scheme.group_index and scheme.group_index in parts:
        width = layer.shape[1]
        groups = reading.read(parts[scheme.group_index], index * width, width)
        is_plain = (groups == np.arange(width) // scheme.format.block.on(layer.shape)[1]).all()
        groups = None if is_plain else groups
    return Matrix(
        format=scheme.format,
        shape=layer.shape,
        codes=scheme.codes.rows(parts[scheme.codes.name], index, layer.shape),
        scales=scale_rows(layer, index, scheme.scales),
        zero_points=zero_points,
        factor=factor,
        groups=groups,
    )


def scale_rows(layer: Layer, index: int, part: Part) -> Rows:
    tensor = layer.parts[part.name]
    stored = part.rows(tensor, index, layer.grid)
    return lambda a, b: reading.floats(stored(a, b), tensor.dtype)


def global_scale(layer: Layer, index: int) -> float:
    values = reading.read_floats(layer.parts[layer.scheme.global_scale or layer.scheme.scales.name])
    return float(values[index % len(values)])


def input_factors(layer: Layer) -> Array | None:
    """ModelOpt's AWQ and SmoothQuant multiply the input by these, and divide the weight."""
    tensor = layer.parts.get("pre_quant_scale")
    return reading.read_floats(tensor) if tensor else None


def input_range(layer: Layer) -> float | None:
    """The largest input that the static input scale covers. None if it is absent or invalid."""
    for name in layer.scheme.other_scales:
        tensor = layer.parts.get(name)
        if name == "weight_scale_2" or not tensor or tensor.dtype not in reading.FLOATS:
            continue
        if tensor.size and 0 < (scale := float(reading.read_floats(tensor).max())) < np.inf:
            # Inputs are taken to be stored as the weight is, or else in FP8.
            largest = E4M3.max * (E2M1.max if layer.scheme.global_scale else 1)
            return largest / scale if name == "input_global_scale" else largest * scale
    return None


def bands(shape: Shape, multiple: int = 1) -> Iterator[Band]:
    # A word may pack eight rows.
    height = round_up(max(8, _BAND_ELEMENTS // shape[1] // 8 * 8), multiple)
    return ((a, min(a + height, shape[0])) for a in range(0, shape[0], height))


def sample(shape: Shape, elements: int, multiple: int = 1, places: int = 4) -> list[Band]:
    """Bands that are spread over the matrix and hold about that many elements, or all of it."""
    height = round_up(ceil_div(elements, places * shape[1]), multiple)
    height = min(height, round_up(ceil_div(_BAND_ELEMENTS, shape[1]), multiple))
    count = max(
        min(places, ceil_div(4 * elements, height * shape[1])), elements // height // shape[1]
    )
    if 2 * count * height > shape[0]:
        return list(bands(shape, multiple))
    starts = ((2 * n + 1) * (shape[0] // height) // (2 * count) * height for n in range(count))
    return [(a, a + height) for a in starts]


def gather(rows: Rows, chosen: Sequence[Band]) -> Array:
    return np.concatenate([rows(*band) for band in chosen])
