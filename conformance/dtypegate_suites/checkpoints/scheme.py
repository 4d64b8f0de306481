"""Records of what a config declares, and of how a layer is stored."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dtypegate.authoring import clip
from dtypegate_suites.checkpoints import reading
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.names import Patterns
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import Shape, ceil_div
from dtypegate_suites.oracle.storage import FLOAT_SCALE, Block, BlockFormat

#: A layer's tensors, by what follows its name.
Parts = Mapping[str, Tensor]


@dataclass(frozen=True)
class Part:
    """A tensor that holds a matrix of outputs by inputs: of codes, scales or zero points."""

    name: str
    dtypes: tuple[str, ...]
    #: The width of an entry, where several are packed into an element.
    bits: int | None = None
    #: Packed entries are neighbouring outputs, not inputs.
    packs_rows: bool = False
    #: The position of each entry within a word, if they are not packed lowest first.
    order: tuple[int, ...] = ()
    is_transposed: bool = False

    @cached_property
    def _word(self) -> int:
        return 8 * reading.array_type(self.dtypes[0]).itemsize

    def _words(self, shape: Shape) -> Shape:
        rows, columns = shape
        if not self.bits:
            return shape
        if self.packs_rows:
            return ceil_div(rows * self.bits, self._word), columns
        return rows, ceil_div(columns * self.bits, self._word)

    def stored_shape(self, shape: Shape) -> Shape:
        rows, columns = self._words(shape)
        return (columns, rows) if self.is_transposed else (rows, columns)

    def capacity(self, stored: Sequence[int]) -> Shape:
        """The largest matrix that has this stored shape."""
        rows, columns = stored[::-1] if self.is_transposed else stored
        if not self.bits:
            return rows, columns
        if self.packs_rows:
            return rows * self._word // self.bits, columns
        return rows, columns * self._word // self.bits

    def rows(self, tensor: Tensor, index: int, shape: Shape) -> reading.Rows:
        """One matrix of a stack, unpacked. A tensor of one matrix serves the whole stack."""
        height, width = self._words(shape)
        first = index * height * width % tensor.elements
        words = reading.stored_rows(tensor, first, (height, width), transposed=self.is_transposed)
        if not (bits := self.bits):
            return words
        if not self.packs_rows:
            return lambda a, b: reading.unpack(words(a, b), bits)[:, : shape[1]]
        # The fewest entries that end on a word.
        run = self._word // math.gcd(self._word, bits)

        def rows(a: int, b: int) -> Array:
            start, end = a // run, ceil_div(b, run)
            stored = words(
                start * run * bits // self._word, min(end * run * bits // self._word, height)
            )
            if self._word % bits:
                entries = reading.unpack(stored.T, bits).T
            else:
                places = np.array(self.order or range(self._word // bits), stored.dtype)
                shifted = stored[:, None] >> (places * bits)[:, None]
                entries = (shifted.astype(np.uint8) & 2**bits - 1).reshape(-1, width)
            return entries[a - start * run : b - start * run]

        return rows


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """How one layer is stored. Each tensor that it names is required, unless noted."""

    format: BlockFormat
    codes: Part
    scales: Part
    #: More shapes that the scales may have, given their rows and columns.
    scale_shapes: Callable[[int, int], Sequence[tuple[int, ...]]] = lambda rows, columns: ()
    global_scale: str | None = None
    zero_points: Part | None = None
    #: What is added to a stored zero point, modulo the number of codes.
    zero_offset: int = 0
    #: Scales that do not affect the weight's values, such as the input's.
    other_scales: tuple[str, ...] = ()
    #: The tensor that holds the weight's shape.
    shape: str | None = None
    #: The tensor that holds each input's group. Optional unless `is_reordered`.
    group_index: str | None = None
    is_reordered: bool = False
    #: Tensors that contradict this scheme.
    forbidden: tuple[str, ...] = ()
    has_power_of_two_scales: bool = False

    @cached_property
    def label(self) -> str:
        """Such as "e2m1 in 1x16 blocks, E4M3 scales, a global scale that divides"."""
        own = self.format
        block = f"in {own.block} blocks" if None not in own.block[:2] else f"per {own.block}"
        element = f"int{own.element.bits}" if "int" in own.element.name else own.element.name
        scales = [] if own.scale is FLOAT_SCALE else [f"{own.scale.name} scales"]
        return ", ".join([f"{element} {block}", *scales, *([own.third.text] if own.third else [])])


class Adjustment(enum.Flag):
    """The ways in which a method deliberately departs from rounding the weights to nearest."""

    NONE = 0
    #: GPTQ, AutoRound and clipping searches choose other codes.
    ROUNDING = enum.auto()
    #: AWQ and SmoothQuant shift a factor for each channel between neighbouring layers.
    SCALING = enum.auto()
    ROTATION = enum.auto()


class UnknownFormat(Exception):
    """The format is not one that dtypegate reads. The argument names it."""


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What a config says."""

    writer: str
    #: For a layer that is not excluded; None if no target names it. May raise `UnknownFormat`.
    scheme_of: Callable[[str, Parts], Scheme | None]
    excluded: Patterns = field(default_factory=Patterns)
    #: Whether a matrix must be quantized unless it is excluded. None means that it must if other
    #: layers of the same role are.
    demands: Callable[[str, Tensor], bool | None] = lambda name, weight: None
    #: Loaders convert every linear layer of a block that is not excluded.
    covers_every_linear: bool = False
    #: transformers gives scales to linear layers and embeddings, and drops any others.
    needs_linear_layers: bool = False
    adjustments: Adjustment = Adjustment.NONE
    #: False where the config does not tell whether a method such as GPTQ chose the codes.
    names_its_method: bool = True
    has_cache_scales: bool = False
    #: Where its files contradict each other.
    conflicts: Sequence[str] = ()


_KINDS = {int: "a whole number", str: "a string", list: "a list", dict: "an object"}


def setting(table: Any, key: str, kind: type, default: Any = ...) -> Any:
    """A config's value. Null counts as absent. Raises ValueError."""
    if not isinstance(table, dict):
        raise ValueError(f"expected an object with `{key}`, not {clip(repr(table), 60)}")
    if (value := table.get(key)) is None:
        if default is ...:
            raise ValueError(f"`{key}` is missing")
        return default
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    if type(value) is not kind:
        raise ValueError(f"`{key}` must be {_KINDS.get(kind, 'true or false')}, not {value!r:.60}")
    return value


def strings(table: Any, key: str) -> list[str]:
    values: list[Any] = setting(table, key, list, [])
    if not all(isinstance(each, str) for each in values):
        raise ValueError(f"`{key}` must be a list of strings")
    return values


def block_of(sizes: Sequence[Any], key: str) -> Block:
    if len(sizes) != 2 or not all(type(size) is int and 0 < size < 2**24 for size in sizes):
        raise ValueError(
            f"`{key}` gives blocks of {list(sizes)!r:.60}, but needs two positive sizes"
        )
    return Block(*sizes)


def group_of(table: Any, default: Any = ...) -> Block:
    """A `group_size` of -1 is a whole row."""
    size = setting(table, "group_size", int, default)
    return Block(1, None) if size == -1 else block_of((1, size), "group_size")
