"""The records that describe a family of recipes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from refquant.dtype import DType
from refquant.granularity import Granularity


@dataclass(frozen=True)
class ScaleRule:
    """How a block's scale is chosen. The kinds:

    given: the caller gives what the elements are multiplied by, and is told the tensor's amax.
    fixed: the caller gives what the codes are multiplied by.
    amax: the format's largest value over the block's amax.
    range: the same for half the span of the codes and half that of the block, which takes in 0.
        The zero point is the lowest code, less the block's lowest value scaled and rounded.
    two_level: as amax, rounded to the scale type, under a float32 scale from the tensor's amax.
    exponent: a power of two. With `bits` the float32 bit pattern of a finite value:
        d = bits(amax * float32(factor))
        exponent = 0 if d <= zero_up_to else (d + round_up) >> 23
        byte = 255 if exponent == 255 and overflow_is_nan else max(exponent - shift, 0)
    """

    kind: Literal["given", "fixed", "amax", "range", "two_level", "exponent"]
    # What replaces an amax scale that overflows: the largest value of the input's dtype or float32.
    capped_by_input: bool = False
    pow2_scales: bool = False  # This and the next come from the quantizer's keywords.
    amax_epsilon: float = 0.0
    factor: float = 1.0
    zero_up_to: int = 0
    round_up: int = 0
    shift: int = 0
    overflow_is_nan: bool = False


class Family(NamedTuple):
    """What a quantizer class computes, and the choices that its keywords have."""

    name: str  # Checkpoints store it.
    title: str
    elements: tuple[DType, ...]
    granularities: Mapping[object, Granularity]  # By the keyword `block`.
    scale_type: DType
    # One rule, or for each element type the rules that the keyword `scale_rule` names.
    scale_rule: ScaleRule | Mapping[DType, Mapping[str | None, ScaleRule]]
    rounding: str = "nearest_even"
    scale_layouts: tuple[str, ...] = ("linear",)
    outputs: tuple[str, ...] = ("codes", "scales")
