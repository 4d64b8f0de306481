"""How a recipe's operand is handed to a GEMM, as source text for `operands`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dtypegate.authoring import SubjectSpec, UsageError
from dtypegate_suites.oracle.formats import FLOAT32, FloatFormat, IntFormat
from dtypegate_suites.oracle.layouts import LINEAR
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import parse_recipe
from dtypegate_suites.oracle.storage import TENSOR, Packing, ScaleUse

_TYPED_CODES = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e2m1": "float4_e2m1fn_x2",
}
_TYPED_SCALES = {"E8M0": "float8_e8m0fnu", "E4M3": "float8_e4m3fn"}
_FORMS = {"packed-ue8m0": "tma-aligned", "transposed-padded": "transposed"}


@dataclass(frozen=True)
class Storage:
    """A recipe, plus the dtypes and shapes that it does not specify."""

    recipe: Recipe
    #: Whether one-byte codes and scales have torch's own dtype for them, or come as bytes.
    has_typed_codes: bool = True
    has_typed_scales: bool = True
    #: For a tensor's one scale, or one a row: `scalar`, `flat` or `matrix`.
    form: str = "matrix"
    padding: int = 0

    @property
    def source(self) -> str:
        format = self.recipe.format
        return f"({(*format.block[:2], format.repeats_rows)}, {self._codes}, {self._scales})"

    @property
    def grid(self) -> tuple[float, int, float]:
        """For `gemm_numbers`. Within E4M3's range, so that a float16 product holds any of them."""
        element = self.recipe.element
        bits = element.mantissa_bits if isinstance(element, FloatFormat) else element.bits
        return min(element.max, 448.0), bits, max(element.smallest, 2.0**-9)

    @property
    def takes_any_scale(self) -> bool:
        """False where the recipe's scales are powers of two, on which a kernel may rely."""
        format, amax = self.recipe.format, np.array([[3.3]], np.float32)
        scale = format.scale.decode(self.recipe.scaling(amax, np.float32(7), FLOAT32).stored)
        return format.scale_use is ScaleUse.MULTIPLIES and bool(np.frexp(scale)[0] != 0.5)

    @property
    def has_free_strides(self) -> bool:
        """Whether the scales are a matrix whose strides the recipe leaves open."""
        format = self.recipe.format
        return format.layout is LINEAR and format.block != TENSOR and self.form == "matrix"

    @property
    def _codes(self) -> str:
        element, packing = self.recipe.element, self.recipe.format.packing
        typed = _TYPED_CODES.get(element.name, "uint8")
        if isinstance(element, IntFormat):
            cast = "uint8" if element.bias else "int8"
            given = [cast, "uint8" if packing.is_paired else cast]
        elif element.bits == 8:
            given = [typed, typed if self.has_typed_codes else "uint8"]
        else:
            is_typed = self.has_typed_codes and packing.is_paired
            given = ["uint8", typed if is_typed else "uint8"]
        listed = list(map(repr, given))
        if isinstance(element, FloatFormat) and element.bits < 8:
            listed.append(repr(tuple(map(float, element.magnitudes))))
        if isinstance(element, IntFormat) and element.bias:
            listed.append(f"bias={element.bias}")
        if packing.is_paired:
            listed.append(f"even_shift={0 if packing is Packing.LOW else 4}")
        return f"code_writer({', '.join(listed)})"

    @property
    def _scales(self) -> str:
        format, layout = self.recipe.format, self.recipe.format.layout
        kind = "inverse" if format.scale_use is ScaleUse.DIVIDES else format.scale.name
        dtype = "float32"
        if format.scale.is_byte:
            typed = _TYPED_SCALES[kind] if self.has_typed_scales else "uint8"
            dtype = "int32" if layout.per_word > 1 else typed
        form = _FORMS.get(layout.name, layout.name)
        if layout is LINEAR and format.block.columns is None:
            form = "flat" if self.form == "scalar" and format.block.rows else self.form
        padding = f", padding={self.padding}" if self.padding else ""
        return (
            f"scale_writer({kind!r}, {dtype!r}, {layout.offset.__name__}, {layout.multiple}, "
            f"{form!r}{padding})"
        )


def operand_recipes(spec: SubjectSpec) -> tuple[Recipe, Recipe]:
    """Raises `UsageError`."""
    if spec.recipe is None:
        raise UsageError("--op gemm needs a --recipe, which says how the operands are stored.")
    return _operand_recipe(spec.recipe), _operand_recipe(spec.recipe_b or spec.recipe)


def _operand_recipe(text: str) -> Recipe:
    try:
        recipe = parse_recipe(text)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    format = recipe.format
    if (
        format.has_zero_points
        or format.block.flat
        or format.scale_use is ScaleUse.AMAX
        or not {-2, -1, 0, 1, 2} <= set(format.element.values)
    ):
        raise UsageError(
            f"{text} cannot be a GEMM's operand. It needs codes for -2 to 2, blocks that stay "
            "within rows, scales that multiply or divide, and no zero points."
        )
    return recipe
