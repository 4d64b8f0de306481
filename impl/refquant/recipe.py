"""Recipe: everything that decides a quantized tensor's bytes and their layout."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import torch

from refquant.dtype import DType
from refquant.formats import FLOAT32_MAX, FORMATS, INT8, INTEGERS, ElementFormat, IntegerFormat
from refquant.granularity import PER_ROW, PER_TENSOR, Granularity, Shape, cdiv, matrix_shape
from refquant.recipes import FAMILIES
from refquant.recipes.family import ScaleRule

T = TypeVar("T")

# A tile of the swizzled scale layout.
SWIZZLE_ROWS, SWIZZLE_COLUMNS = 128, 4


def require_choice(option: str, value: object, valid: Collection[T]) -> T:
    """The one of `valid` that equals `value` and has its type: 1 is not True."""
    for choice in valid:
        if type(value) is type(choice) and value == choice:
            return choice
    raise ValueError(f"{option} must be one of {', '.join(map(repr, valid))}; got {value!r}")


class Part(NamedTuple):
    """How one output lies in memory."""

    shape: Shape
    dtype: torch.dtype
    strides: Shape

    @staticmethod
    def dense(shape: Sequence[int], dtype: torch.dtype) -> Part:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return Part(tuple(shape), dtype, tuple(strides))

    def new(self, like: torch.Tensor) -> torch.Tensor:
        return like.new_empty_strided(self.shape, self.strides, dtype=self.dtype)

    def lays_out(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor of this shape has the strides, where they matter."""
        axes = zip(self.shape, self.strides, tensor.stride(), strict=True)
        return not tensor.numel() or all(size == 1 or a == b for size, a, b in axes)

    def laid_out(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.lays_out(tensor) else self.new(tensor).copy_(tensor)


@dataclass(frozen=True)
class Recipe:
    """A family's name and keywords, as checkpoints store them, and the properties that follow."""

    scaling: str
    element: DType
    block: object = None
    scale_rule: str | None = None
    scale_layout: str = "linear"
    pow2_scales: bool = False
    amax_epsilon: float = 0.0
    stacked: bool = False  # Each matrix in the last two dimensions is quantized separately.

    granularity: Granularity = field(init=False)
    scale_type: DType = field(init=False)
    rule: ScaleRule = field(init=False)
    rounding: str = field(init=False)
    outputs: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        family = FAMILIES[require_choice("scaling", self.scaling, FAMILIES)]
        element = DType.cast(self.element)
        if element not in family.elements:
            valid = ", ".join(dtype.name for dtype in family.elements)
            raise ValueError(f"{family.title} takes {valid}; got {element.name}")
        block = tuple(self.block) if isinstance(self.block, list | tuple) else self.block
        block = require_choice("block", block, family.granularities)
        rule = family.scale_rule
        rules: Mapping[str | None, ScaleRule]
        rules = {None: rule} if isinstance(rule, ScaleRule) else rule[element]
        rule = rules[require_choice("scale_rule", self.scale_rule, rules)]
        require_choice("scale_layout", self.scale_layout, family.scale_layouts)
        require_choice("pow2_scales", self.pow2_scales, (False, True))
        require_choice("stacked", self.stacked, (False, True))
        epsilon = self.amax_epsilon
        if not isinstance(epsilon, float | Real) or not 0 <= epsilon <= FLOAT32_MAX:
            raise ValueError(f"amax_epsilon must be a finite float32, 0 or more; got {epsilon!r}")
        # Equal recipes must have one spelling, because `text` is what caches and guards compare.
        vars(self).update(element=element, block=block, amax_epsilon=abs(float(epsilon)))
        vars(self).update(
            granularity=family.granularities[block],
            scale_type=family.scale_type,
            rule=replace(rule, pow2_scales=self.pow2_scales, amax_epsilon=self.amax_epsilon),
            rounding=family.rounding,
            outputs=family.outputs,
        )

    @functools.cached_property
    def text(self) -> str:
        """The recipe as a string: cheap to hash, and a constant to operators and to Dynamo."""
        return json.dumps([getattr(self, each.name) for each in fields(self) if each.init])

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def from_text(text: str) -> Recipe:
        return Recipe(*json.loads(text))

    def options(self) -> dict[str, Any]:
        """The arguments that differ from their defaults, with the element as a plain int."""
        changed = {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if each.init and getattr(self, each.name) != each.default
        }
        return changed | {"element": self.element.value}

    def __str__(self) -> str:
        options = self.options()
        del options["scaling"], options["element"]
        details = "".join(f", {name}={value}" for name, value in options.items())
        return f"{FAMILIES[self.scaling].title} ({self.element.name}{details})"

    @property
    def format(self) -> ElementFormat | IntegerFormat:
        return INTEGERS[self.element] if self.integer else FORMATS[self.element]

    @property
    def integer(self) -> bool:
        return self.element in INTEGERS

    @property
    def reach(self) -> float:
        """The value that a block's amax is scaled to.

        With zero points, half the range of the codes.
        """
        return self.format.max + 0.5 * (self.rule.kind == "range")

    @property
    def packed(self) -> bool:
        """Whether two codes share a byte, the even one in the low nibble."""
        return self.element.bits == 4

    @property
    def swizzled(self) -> bool:
        return self.scale_layout == "swizzled"

    @property
    def column_major(self) -> bool:
        return self.scale_layout == "column"

    @property
    def scale_dtype(self) -> torch.dtype:
        return torch.uint8 if self.scale_type.bits == 8 else self.scale_type.to_torch()

    @property
    def per_tensor(self) -> bool:
        return self.granularity == PER_TENSOR

    @property
    def per_row(self) -> bool:
        return self.granularity == PER_ROW

    @property
    def needs_tensor_amax(self) -> bool:
        """Whether no element can be encoded before the whole tensor's amax is known."""
        return self.rule.kind == "two_level" or (self.rule.kind == "amax" and self.per_tensor)

    @property
    def row_by_row(self) -> bool:
        """Whether a row can be encoded as soon as it is known."""
        return not self.needs_tensor_amax and (self.per_tensor or self.granularity.rows == 1)

    @functools.cached_property
    def alone(self) -> Recipe:
        """The recipe of each matrix of a stack."""
        return replace(self, stacked=False)

    def can_join_matrices(self, rows: int) -> bool:
        """Whether a stack of matrices of this height has the bytes of one tall matrix."""
        if self.per_tensor or self.needs_tensor_amax or self.column_major:
            return False
        return rows % (SWIZZLE_ROWS if self.swizzled else self.granularity.rows or 1) == 0

    def can_join_rows(self, columns: int) -> bool:
        """Whether rows of this width have the same bytes when they are read as one long row."""
        rows, width, _ = self.granularity
        if rows == 1 and width is not None:
            return columns % width == 0 and self.scale_layout == "linear"
        return self.per_tensor

    def scale_cap(self, input_dtype: torch.dtype) -> float:
        """What replaces a float32 scale that overflows."""
        return torch.finfo(input_dtype).max if self.rule.capped_by_input else FLOAT32_MAX

    def transposed(self, shape: Sequence[int]) -> Shape:
        """The shape of the column-wise copy."""
        return (*shape[:-2], shape[-1], shape[-2]) if self.stacked else matrix_shape(shape)[::-1]

    def output_specs(self, shape: Sequence[int]) -> dict[str, Part]:
        """Each output, for an input of this shape."""
        if self.stacked:
            matrix = self.alone.output_specs(shape[-2:])
            return {name: _stack(shape[:-2], part) for name, part in matrix.items()}
        codes = (*shape[:-1], cdiv(shape[-1], 2)) if self.packed and len(shape) else tuple(shape)
        scales = self._scales(shape)
        specs = {
            "codes": Part.dense(codes, torch.int8 if self.element is INT8 else torch.uint8),
            "scales": scales,
            "amax": Part.dense((1,), torch.float32),
            "zero_points": scales._replace(dtype=torch.int8),
        }
        return {name: specs[name] for name in self.outputs}

    def _scales(self, shape: Sequence[int]) -> Part:
        dtype = self.scale_dtype
        if self.per_tensor:
            return Part.dense((1,), dtype)
        rows, columns = self.granularity.scale_grid(shape)
        if self.swizzled:
            tiles = cdiv(rows, SWIZZLE_ROWS) * cdiv(columns, SWIZZLE_COLUMNS)
            return Part.dense((tiles * SWIZZLE_ROWS * SWIZZLE_COLUMNS,), dtype)
        leading = shape[:-1] if self.granularity.scale_rows == 1 else (rows,)
        if self.column_major and not self.per_row:
            return Part((*leading, columns), dtype, (*Part.dense(leading, dtype).strides, rows))
        return Part.dense((*leading, columns), dtype)


def _stack(leading: Sequence[int], part: Part) -> Part:
    shape = (*leading, *part.shape)
    outer = Part.dense(shape, part.dtype).strides[: len(leading)]
    return Part(shape, part.dtype, (*outer, *part.strides))
