"""A recipe: a format, and the arithmetic that chooses its scales and codes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, cast_to
from dtypegate_suites.oracle.formats import FLOAT32, INPUTS, ElementFormat, FloatFormat
from dtypegate_suites.oracle.rounding import Rounding
from dtypegate_suites.oracle.storage import BlockFormat

ONE = np.float32(1)
FLOAT32_MAX = np.float32(FLOAT32.max)

Options = Mapping[str, str]


class Blocks(NamedTuple):
    """What a scale rule sees of the input. The blocks may come from several tensors."""

    amax: Array
    #: One for all the blocks, or one for each.
    tensor_amax: Any
    dtype: FloatFormat
    #: The least and the greatest value of each block.
    ends: Callable[[], tuple[Array, Array]]

    def rounder(self, dtype: str) -> Callable[[Any], Array]:
        """What an operation in that dtype does to its result. "input" names the input's."""
        return lambda values: cast_to(values, INPUTS.get(dtype, self.dtype))


class Scaling(NamedTuple):
    """For each block, the scale that is stored and the factor that is applied to its elements."""

    stored: Array
    factor: Array
    divides: bool = False
    #: False where the rule overflows or divides by zero, so that the bytes are undefined.
    defined: Any = True
    #: The third result, if the format has one.
    third: Any = None
    #: Subtracted from the elements before the factor is applied.
    origin: Array | None = None
    #: Added after the factor: after rounding, or before it if `shifts_first`.
    shift: Array | None = None
    shifts_first: bool = False

    def spread(self, per_element: Callable[[Array], Array]) -> Scaling:
        """Expand `factor`, `origin` and `shift` to one entry per element."""
        return self._replace(
            factor=per_element(self.factor),
            origin=None if self.origin is None else per_element(self.origin),
            shift=None if self.shift is None else per_element(self.shift),
        )


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A family builds one, and `recipes.make_recipe` adds its name, options and text."""

    name: str = ""
    options: Options = field(default_factory=dict, hash=False)
    #: With the defaults left out.
    text: str = ""
    format: BlockFormat
    #: Each float32 operator in it is one IEEE operation, in the order written.
    rule: Callable[[Blocks], Scaling] = field(compare=False)
    rounding: Rounding = field(default_factory=Rounding)
    #: The dtype to which a scaled value is rounded before it becomes a code.
    quotient_dtype: str = "float32"
    #: Whether NaN may come back as a finite value.
    may_lose_nan: bool = False
    #: The largest amax whose block has the scale 1, if that is not the element's largest value.
    unit_amax: float | None = None
    #: False where the codes are made with the scale as it was before it was rounded.
    rounds_scale_first: bool = True
    #: Amaxes at which the rule's behaviour changes, such as a floor.
    breakpoints: tuple[float, ...] = ()
    #: What a report must add when it names this recipe.
    remark: str = ""

    def __str__(self) -> str:
        return self.text

    @property
    def element(self) -> ElementFormat:
        return self.format.element

    def scaling(
        self,
        amax: Array,
        tensor_amax: Any,
        dtype: FloatFormat,
        ends: Callable[[], tuple[Array, Array]] | None = None,
    ) -> Scaling:
        """Apply the scale rule. Without `ends`, each block is taken to span -amax to amax."""
        with np.errstate(all="ignore"):
            return self.rule(Blocks(amax, tensor_amax, dtype, ends or (lambda: (-amax, amax))))

    def scaled(self, values: Array, spread: Scaling, dtype: FloatFormat) -> Array:
        narrow = INPUTS.get(self.quotient_dtype, dtype)
        with np.errstate(all="ignore"):
            if spread.origin is not None:
                values = cast_to(values - spread.origin, narrow)
            return cast_to(
                values / spread.factor if spread.divides else values * spread.factor, narrow
            )

    def codes(self, scaled: Array, spread: Scaling, dtype: FloatFormat) -> Array:
        with np.errstate(all="ignore"):
            if spread.shift is not None and spread.shifts_first:
                scaled = cast_to(scaled + spread.shift, INPUTS.get(self.quotient_dtype, dtype))
            elif spread.shift is not None:
                scaled = self.rounding.to_integers(scaled) + spread.shift
            return self.rounding(scaled, self.element)
