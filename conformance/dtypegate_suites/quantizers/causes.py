"""The causes that the checks of bytes and of values report, each with its law and remedy.

Waivers hold the ids, and a report has one entry for each id and remedy.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import differences
from dtypegate_suites.quantizers.arrays import Mode


class Cause(NamedTuple):
    id: str
    text: str
    law: str
    remedy: str

    def saying(self, text: str) -> Cause:
        return self._replace(text=text)

    def finding(self, status: Status, message: str, **fields: Any) -> Finding:
        return Finding(status, message, cause=self.id, law=self.law, remedy=self.remedy, **fields)


_FINITE = "Finite input decodes to finite values near it."
_ACCURATE = "The error is at most 1.5 times the least that the format allows."
_HARMS = (
    Cause(
        "nan-from-zeros",
        "a block of zeros dequantizes to NaN",
        "Zeros decode to zeros.",
        "Handle an amax of 0 separately, or give it a floor, so that nothing divides by 0.",
    ),
    Cause(
        "not-finite",
        "finite input decodes to NaN or infinity",
        _FINITE,
        "Compute the scale in float32, keep it above 0 and finite, and clamp before the cast.",
    ),
    Cause(
        "far-off",
        "a value is off by more than its block's amax",
        _FINITE,
        "Make sure that every code is written, and is read with the scale that it was computed "
        "with.",
    ),
    Cause(
        "beyond-scale-type",
        "values are wrong at an extreme magnitude, where the scale runs out of range",
        _FINITE,
        "If such input can occur, compute the scale in float32 and keep it a normal number.",
    ),
    Cause(
        "not-nearest",
        "a code is not the nearest under the scale that is returned",
        "Each code is the nearest to `x / scale`, or with stochastic rounding a neighbour.",
        "Compute each code with its own block's scale as it is stored, and round to nearest.",
    ),
    Cause(
        "clipped",
        "a block's scale is too small for its largest value, which is clipped",
        _ACCURATE,
        "Take the scale from the largest magnitude of the whole block.",
    ),
    Cause(
        "inaccurate",
        "a block loses far more precision than its format needs to",
        _ACCURATE,
        "Take each scale from its own block's amax, in float32.",
    ),
)
#: The ways to break a law on values, by id.
HARMS = {cause.id: cause for cause in _HARMS}

# Differences that no known mistake explains.
_SCALES, _CODES = "Each block has the recipe's scale.", "Each element has the recipe's code."
_TRACE = "Run the repro, and follow that block through the kernel."
WRONG_SCALE = Cause("wrong-scale", "a scale is wrong", _SCALES, _TRACE)
WRONG_CODE = Cause("wrong-code", "a code is wrong", _CODES, _TRACE)
WRONG_ZERO_POINT = Cause(
    "wrong-zero-point", "a zero point is wrong", "Each block has the recipe's zero point.", _TRACE
)
WRONG_AMAX = Cause(
    "wrong-amax",
    "the tensor's amax or global scale is wrong",
    "The tensor's amax or global scale is the recipe's.",
    "Take it from the largest magnitude of the whole tensor.",
)
_BY_VALUES = "If the exact bytes do not matter, check the values instead: --match values."
#: The same differences when no law on values is broken. They have their own ids, so that waiving a
#: harmless one does not waive a harmful one.
HARMLESS = {
    WRONG_SCALE: Cause("other-scale", "a scale is not the recipe's", _SCALES, _BY_VALUES),
    WRONG_CODE: Cause("other-code", "a code is not the recipe's", _CODES, _BY_VALUES),
}
LAST_BIT = Cause(
    "last-bit",
    "a scale or a scaled value is off in its last bits",
    "Scales and codes come from the recipe's float32 operations, in its order.",
    "Use correctly rounded operations in that order, or allow this with --tolerance 1e-6.",
)
ZERO_BLOCK_SCALE = Cause(
    "zero-block-scale",
    "a block of zeros gets another scale",
    "A block of zeros has the recipe's scale.",
    "Handle an amax of 0 separately, or declare its scale with the option zero_scale.",
)
SCALE_ORDER = Cause(
    "scale-order",
    "the scales are right but in the wrong order",
    "Each scale lies where the layout puts it.",
    "Store scales row-major; when swizzling, order the tiles row-major too.",
)
NAN_LOST = Cause(
    "nan-lost",
    "NaN comes back as a finite value",
    "NaN does not decode to a finite value, which would hide a diverged run.",
    "Keep the NaN code or give the block a NaN scale. The option nan=lost makes this a warning.",
)
NAN_LOSS_ALLOWED = NAN_LOST._replace(
    remedy="If callers look for NaN, keep the NaN code or give the block a NaN scale."
)
NAN_POLICY = Cause(
    "nan-policy",
    "blocks that hold NaN or infinity, or whose scale overflows, differ from the reference, "
    "though no NaN is lost; libraries differ here",
    "A block with NaN or infinity has the reference's bytes.",
    "Nothing, unless a consumer depends on the bytes of such a block.",
)
WRONG_SIZE = Cause(
    "wrong-size",
    "the output has the wrong size",
    "Every element has a code, and every block a scale.",
    "Round the number of blocks up, or raise on such shapes.",
)
WRONG_STRIDES = Cause(
    "wrong-strides",
    "the scales do not have the layout's shape and strides",
    "Scales have the shape and strides of the recipe's layout.",
    "Allocate the scales in that layout, or declare the layout that they are in.",
)
DIRTY_PADDING = Cause(
    "dirty-padding",
    "the padding of the swizzled scales is not zeroed",
    "Swizzled scales are padded with zeros, since a matrix unit reads whole tiles.",
    "Write the padding in the kernel, or allocate with `torch.zeros`.",
)
SPARE_NIBBLE = Cause(
    "spare-nibble",
    "the spare nibble after an odd width is not zero",
    "An odd width leaves its last nibble zero.",
    "When loading past the end of a row, mask with 0.",
)
PARTIAL_BLOCK = Cause(
    "partial-block",
    "a partial block at the edge is wrong, though it is right when filled up with zeros",
    "A partial block at an edge is right, or the shape is refused.",
    "Mask loads with 0 and mask stores, and round the number of blocks up; or raise.",
)
WRONG_WHEN_RAGGED = PARTIAL_BLOCK._replace(id="wrong-when-ragged")
WRONG_FOR_SIZE = Cause(
    "wrong-for-size",
    "an element is wrong, though it is right in a smaller matrix",
    "A matrix of any size is right to its last element.",
    "Round the grid up, combine every partial amax, and index scales by the real shape.",
)
KEEPS_STATE = Cause(
    "keeps-state",
    "after other input, but not when called again",
    "A result does not depend on earlier calls.",
    "Take each scale from the call's own input, or reset the state in a wrapper.",
)
STATEFULNESS = {
    "unsteady": Cause(
        "unsteady",
        "the bytes depend on chance or on earlier calls",
        "The same input gives the same bytes.",
        "Keep no state between calls. If rounding is stochastic, check it with --match values.",
    ),
    "stale": Cause(
        "stale-scales",
        "the scales do not follow the input: they are constant, or cached",
        "Each call's scales come from its own input.",
        "Compute the scales on every call.",
    ),
}


def for_view(view: str) -> Cause:
    return Cause(
        "wrong-for-view",
        f"{view} gives other bytes than a contiguous copy of it",
        "A view gives what its contiguous copy gives, or is refused.",
        "Use the strides and the offset, call `.contiguous()`, or raise.",
    )


def in_mode(mode: Mode) -> Cause:
    return Cause(
        f"wrong-in-mode:{mode.id}",
        f"the bytes are different {mode.text}",
        "The result means the same in every mode of torch.",
        "Pass a dtype to every tensor that you create, and take the same path in every mode.",
    )


# Options whose name does not say enough.
_IN_WORDS = {
    "ties=away": "ties round away from zero",
    "ties=zero": "ties round toward zero",
    "zero_sign=below-zero": "the sign of zero is lost",
    "zero_sign=dropped": "the sign of zero is lost",
    "packing=high": "the even element is in the high nibble",
    "stores=multiplier": "the scale multiplies when quantizing",
    "multiplier=reciprocal": "in torch, `number / tensor` is a reciprocal times the number",
    "global_scale=multiplies": "the third result is amax / 2688",
    "global_scale=divides": "the third result is 2688 / amax",
    "scale_rule=log2": "a rounded log2",
}


def name_variant(variant: Recipe, declared: Recipe) -> str:
    found, asked, words = str(variant), str(declared), []
    if variant.name == declared.name:
        options = differences(variant, declared)
        found, asked = ",".join(options), ",".join(differences(declared, variant))
        words = [_IN_WORDS[each] for each in options if each in _IN_WORDS]
    words += dict.fromkeys(each.remark for each in (variant, declared) if each.remark)
    return f"this is {found}, not {asked}" + (f" ({'; '.join(words)})" if words else "")


def other_recipe(variant: Recipe, declared: Recipe) -> Cause:
    is_same_family = variant.name == declared.name
    return Cause(
        f"other-recipe:{','.join(differences(variant, declared)) if is_same_family else variant}",
        name_variant(variant, declared),
        "A quantizer has the format and the conventions of the recipe that it is pinned to.",
        f"If this is meant, pin --recipe {variant}",
    )
