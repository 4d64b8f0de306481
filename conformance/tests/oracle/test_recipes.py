"""Recipe strings, and answers worked out from the recipes' definitions."""

import numpy as np
import pytest

from dtypegate_suites.oracle.recipes import FAMILIES, make_recipe, parse_recipe, recipes_for, varied
from dtypegate_suites.oracle.reference import quantize


def row(*values):
    return np.float32([values])


@pytest.mark.parametrize("name", FAMILIES)
def test_every_option_survives_its_text_form_and_is_found_by_its_format(name):
    for key, option in FAMILIES[name].options.items():
        for value in option.choices:
            if recipe := varied(make_recipe(name, {}), **{key: value}):
                assert parse_recipe(str(recipe)) == recipe
                assert name in {each.name for each in recipes_for(recipe.format)}


@pytest.mark.parametrize(
    "text",
    [
        "fp8-block:block=128x128,element=e5m2,pow2_scales=true,amax_epsilon=1.0",
        "mxfp6:element=e3m2,scale_rule=even,scale_layout=swizzled",
        "nvfp4:variant=torchao,block=16x16,scale_layout=swizzled",
    ],
)
def test_released_texts_keep_their_spelling(text):
    assert str(parse_recipe(text)) == text


def test_spelling_is_forgiving_and_defaults_are_left_out():
    text = " fp8-block : element=E4M3, pow2_scales=True,amax_epsilon=1e-4,"
    assert str(parse_recipe(text)) == "fp8-block:pow2_scales=true,amax_epsilon=0.0001"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mxpf8", "did you mean mxfp8"),
        ("mxfp8:scale_rul=floor", "did you mean scale_rule"),
        ("mxfp8:scale_rule=round", "choose from rceil, floor, ceil, even"),
        ("mxfp4:element=e4m3", "choose from e2m1"),
        ("fp8-current:amax_epsilon=nan", "must be a number"),
        ("int8:block=0x4", "must be RxC"),
        ("int4:element=uint4", "add zero_points"),
        ("fp8-block:scale_layout=packed-ue8m0", "add scale_type=e8m0"),
        ("nvfp4:block=1x16,block=16x16", "twice"),
    ],
)
def test_a_bad_recipe_names_the_choices(text, words):
    with pytest.raises(ValueError, match=words):
        parse_recipe(text)


@pytest.mark.parametrize(
    ("amax", "floor", "ceil", "even", "rceil"),
    [
        (0.0, 0, 0, 0, 0),
        (256.0, 127, 127, 127, 127),
        (448.0, 127, 128, 127, 127),
        (450.0, 127, 128, 127, 128),
        (496.0, 127, 128, 128, 128),
        (2.0**-119, 0, 0, 0, 0),
        (3.4e38, 246, 247, 255, 247),
    ],
)
def test_mx_scale_rules(amax, floor, ceil, even, rceil):
    for rule, byte in {"floor": floor, "ceil": ceil, "even": even, "rceil": rceil}.items():
        assert quantize(row(-amax), parse_recipe(f"mxfp8:scale_rule={rule}")).scales == [[byte]]


def test_fp8_leaves_nan_out_of_the_amax():
    result = quantize(row(np.nan, -2.0, 1.0, -0.0), parse_recipe("fp8-current"))
    assert result.codes.tolist() == [[0x7F, 0xFE, 0x76, 0x80]]
    assert result.scales == np.float32(1) / np.float32(224)


def test_nvfp4_packs_a_ragged_row_and_isolates_infinity():
    result = quantize(row(2688, *[0] * 15, 6, -2.5, 0.75, *[0] * 13, np.inf), parse_recipe("nvfp4"))
    assert (result.scales.tolist(), result.tensor_amax) == ([[0x7E, 0x38, 0x7F]], 2688)
    stored = result.tiling.store_codes(result.codes)
    assert (len(stored), stored[0], stored[8], stored[9]) == (17, 0x07, 0xC7, 0x02)
    assert result.dequantize()[0, 16:19].tolist() == [6, -2, 1]
