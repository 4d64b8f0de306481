"""Hypothesis strategies of tensors that are hard to quantize."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from hypothesis import strategies as st

from dtypegate_suites.oracle.elements import midpoints, round_to
from dtypegate_suites.oracle.formats import INPUTS, FloatFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.recipes import parse_recipe
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.quantizers.blocks import nudged
from dtypegate_suites.quantizers.cases import Case, noise

if TYPE_CHECKING:
    import torch

__all__ = ["hard_tensors"]


def hard_tensors(
    recipe: str,
    *,
    dtypes: Sequence[torch.dtype | str] = ("bfloat16", "float32"),
    multiple_of: tuple[int, int] | None = None,
) -> st.SearchStrategy[torch.Tensor]:
    """Finite 2-D CPU tensors, rich in ties, scale boundaries, zeros and extreme magnitudes.

    Their shapes are whole blocks of the recipe, unless `multiple_of` says otherwise: `(1, 1)`
    allows ragged edges.
    """
    parsed = parse_recipe(recipe)
    names = [str(dtype).removeprefix("torch.") for dtype in dtypes]
    if not names or not set(names) <= set(INPUTS):
        raise ValueError(f"dtypes must be among {', '.join(INPUTS)}, not {names}")
    unit = multiple_of or parsed.format.block.on((1, 1))
    cases = hard_cases(parsed.format, [INPUTS[name] for name in names], unit)
    return cases.map(lambda case: case.tensor("cpu"))


@st.composite
def hard_cases(
    draw: st.DrawFn, format: BlockFormat, dtypes: Sequence[FloatFormat], unit: Shape
) -> Case:
    dtype, element = draw(st.sampled_from(dtypes)), format.element
    rows = unit[0] * draw(st.integers(1, max(2, 40 // unit[0])))
    columns = unit[1] * draw(st.integers(1, max(2, 3 * (format.block.columns or 128) // unit[1])))
    exponent = draw(st.integers(max(dtype.emin, -100), dtype.emax - element.emax))

    # Noise of any magnitude, in rows that lie up to 40 binades below the first.
    drops = [0, *draw(st.lists(st.integers(0, 40), max_size=4))]
    background = noise((rows, columns), dtype, draw(st.integers(0, 2**16))).values
    gain = draw(st.sampled_from([0.0, 1.0, 0.3, element.max / 16]))
    values = background * gain * np.exp2(exponent - np.resize(drops, (rows, 1)))

    landmarks = [0.0, element.max, 2.0**element.emax, *midpoints(element).tolist()]
    notable = st.sampled_from(landmarks) | st.floats(2.0**-10, 2 * element.max, width=32)
    edits = st.tuples(st.integers(0, values.size - 1), notable, st.integers(-1, 1), st.booleans())
    for position, magnitude, steps, negative in draw(st.lists(edits, max_size=12)):
        value = nudged(magnitude * 2.0**exponent, dtype, steps if magnitude else 0)
        values.flat[position] = -value if negative else value
    return Case(round_to(values, dtype), dtype)
