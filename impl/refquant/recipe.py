"""Recipe: everything that decides a quantized tensor's bytes and their layout."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import torch

from refquant.dtype import DType
from refquant.formats import FLOAT32_MAX, FORMATS, SCALE_RULES, ElementFormat, ScaleRule

Scaling = Literal["delayed", "current", "block", "mx", "nvfp4"]
Shape = tuple[int, ...]

# A tile of the swizzled scale layout.
SWIZZLE_ROWS, SWIZZLE_COLUMNS = 128, 4


class _Family(NamedTuple):
    title: str
    elements: tuple[DType, ...]
    blocks: tuple[tuple[int, int] | None, ...]
    scale_dtype: torch.dtype


_FP8 = (DType.kFloat8E4M3, DType.kFloat8E5M2)
_FAMILIES = {
    "delayed": _Family("FP8 delayed scaling", _FP8, (None,), torch.float32),
    "current": _Family("FP8 current scaling", _FP8, (None,), torch.float32),
    "block": _Family("FP8 block scaling", _FP8, ((1, 128), (128, 128)), torch.float32),
    "mx": _Family("MX", tuple(FORMATS), ((1, 32),), torch.uint8),
    "nvfp4": _Family("NVFP4", (DType.kFloat4E2M1,), ((1, 16), (16, 16)), torch.uint8),
}


def require_choice(option: str, value: object, valid: Collection[object]) -> None:
    """Raise unless `value` is one of `valid`, and of the same type: 1 is not True."""
    if not any(type(value) is type(choice) and value == choice for choice in valid):
        raise ValueError(f"{option} must be one of {', '.join(map(repr, valid))}; got {value!r}")


def cdiv(size: int, step: int) -> int:
    return (size + step - 1) // step


def matrix_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Rows and columns once the leading dimensions are flattened. A scalar is 1x1."""
    return math.prod(shape[:-1]), shape[-1] if len(shape) else 1


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A validated recipe. `block` is None where one scale serves the whole tensor."""

    scaling: Scaling
    element: DType
    block: tuple[int, int] | None = None
    scale_rule: str | None = None
    scale_layout: str = "linear"
    pow2_scales: bool = False
    amax_epsilon: float = 0.0

    def __post_init__(self) -> None:
        require_choice("scaling", self.scaling, _FAMILIES)
        family = _FAMILIES[self.scaling]
        element = DType.cast(self.element)
        if element not in family.elements:
            valid = ", ".join(dtype.name for dtype in family.elements)
            raise ValueError(f"{family.title} takes {valid}; got {element.name}")
        block = tuple(self.block) if isinstance(self.block, list | tuple) else self.block
        require_choice("block", block, family.blocks)
        rules = SCALE_RULES[element] if self.scaling == "mx" else (None,)
        require_choice("scale_rule", self.scale_rule, rules)
        require_choice("scale_layout", self.scale_layout, ("linear", "swizzled"))
        require_choice("pow2_scales", self.pow2_scales, (False, True))
        epsilon = self.amax_epsilon
        if not isinstance(epsilon, float | Real) or not 0 <= epsilon <= FLOAT32_MAX:
            raise ValueError(f"amax_epsilon must be a finite float32, 0 or more; got {epsilon!r}")
        # Equal recipes must have one spelling, because `text` is what caches and guards compare.
        vars(self).update(
            element=element,
            block=family.blocks[family.blocks.index(block)],
            amax_epsilon=abs(float(epsilon)),
        )

    @functools.cached_property
    def text(self) -> str:
        """The recipe as a string: cheap to hash, and a constant to operators and to Dynamo."""
        return json.dumps(dataclasses.astuple(self))

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def from_text(text: str) -> Recipe:
        return Recipe(*json.loads(text))

    def options(self) -> dict[str, Any]:
        """The fields that differ from their defaults, with the element as a plain int."""
        changed = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        }
        return changed | {"element": self.element.value}

    def __str__(self) -> str:
        options = self.options()
        del options["scaling"], options["element"]
        details = "".join(f", {name}={value}" for name, value in options.items())
        return f"{_FAMILIES[self.scaling].title} ({self.element.name}{details})"

    @property
    def format(self) -> ElementFormat:
        return FORMATS[self.element]

    @property
    def rule(self) -> ScaleRule:
        """The E8M0 rule of an MX recipe."""
        return SCALE_RULES[self.element][str(self.scale_rule)]

    @property
    def packed(self) -> bool:
        """Whether two codes share a byte, the even one in the low nibble."""
        return self.element.bits == 4

    @property
    def swizzled(self) -> bool:
        return self.scale_layout == "swizzled"

    @property
    def scale_dtype(self) -> torch.dtype:
        return _FAMILIES[self.scaling].scale_dtype

    def scale_cap(self, input_dtype: torch.dtype) -> float:
        """What replaces a float32 scale that overflows."""
        return torch.finfo(input_dtype).max if self.scaling == "block" else FLOAT32_MAX

    def codes_shape(self, shape: Sequence[int]) -> Shape:
        if self.packed and len(shape):
            return (*shape[:-1], cdiv(shape[-1], 2))
        return tuple(shape)

    def block_grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """How many blocks, partial ones included, lie down and across the matrix."""
        if self.block is None:
            return 1, 1
        rows, columns = matrix_shape(shape)
        return cdiv(rows, self.block[0]), cdiv(columns, self.block[1])

    def scale_grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """The unpadded scale matrix. NVFP4 repeats a tile's scale on each of its rows."""
        down, across = self.block_grid(shape)
        return matrix_shape(shape)[0] if self.scaling == "nvfp4" else down, across

    def scales_shape(self, shape: Sequence[int]) -> Shape:
        if self.block is None:
            return (1,)
        rows, columns = self.scale_grid(shape)
        if self.swizzled:
            tiles = cdiv(rows, SWIZZLE_ROWS) * cdiv(columns, SWIZZLE_COLUMNS)
            return (tiles * SWIZZLE_ROWS * SWIZZLE_COLUMNS,)
        if self.scaling == "block" and self.block[0] > 1:
            return rows, columns
        return (*shape[:-1], columns)
