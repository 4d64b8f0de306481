"""Each published arithmetic has a recipe, needs every option of it, and is found by the search."""

import contextlib
import functools
import itertools
import re

import pytest

from dtypegate.authoring import Context
from dtypegate_suites.oracle.formats import INPUTS
from dtypegate_suites.oracle.recipes import FAMILIES, make_recipe, parse_recipe, varied
from dtypegate_suites.quantizers.blocks import oriented
from dtypegate_suites.quantizers.by_bytes import probes
from dtypegate_suites.quantizers.by_bytes.compare import Mismatch, compare
from dtypegate_suites.quantizers.by_bytes.identify import gives_exact_bytes, nearest_recipe
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import noise
from dtypegate_suites.quantizers.errors import Raised
from dtypegate_suites.suites.numerics.records import MATRICES

DEEPGEMM = "amax_epsilon=0.0001,scale_form=divide,apply=reciprocal"
RECIPES = {
    "vllm_row": "fp8-row:scale_floor=4.359654e-06,scale_form=divide,apply=divide",
    "vllm_row_fnuz": (
        "fp8-row:element=e4m3fnuz,max=224,scale_floor=8.719308e-06,scale_form=divide,"
        "apply=reciprocal"
    ),
    "vllm_tensor": "fp8-current:scale_form=divide,apply=reciprocal,zero_scale=0,nan=lost",
    "vllm_triton_ue8m0": (
        "fp8-block:pow2_scales=log2,amax_epsilon=1e-10,scale_form=multiply,"
        "scale_layout=column-major"
    ),
    "sglang_group": "fp8-block:amax_epsilon=1e-10,scale_form=multiply,scale_layout=tma-aligned",
    "deepgemm": f"fp8-block:{DEEPGEMM}",
    "deepgemm_wide": f"fp8-block:block=1x512,{DEEPGEMM}",
    "deepgemm_columns": f"fp8-block:block=128x1,{DEEPGEMM}",
    "deepgemm_packed": (
        "fp8-block:amax_epsilon=0.0001,scale_type=e8m0,scale_layout=packed-ue8m0-row-major"
    ),
    "deepgemm_fp4": "fp4-block:amax_epsilon=0.0001,ties=zero,zero_sign=dropped",
    "reciprocal_multiplier": "fp8-row:amax_epsilon=1e-12,multiplier=reciprocal,stores=multiplier",
    "floor_of_log2": "fp8-row:pow2_scales=floor-log2,amax_epsilon=1e-12",
    "in_the_input_dtype": (
        "fp8-block:scale_form=divide,apply=divide,zero_scale=eps,scale_dtype=input,"
        "quotient_dtype=input,zero_sign=below-zero"
    ),
    "bounded_row": "fp8-row:amax_epsilon=1e-12,amax_limit=1200",
    "bitsandbytes_int8": "int8:apply=multiplier,stores=amax",
    "gguf_q8": "int8:block=1x32,apply=reciprocal,zero_scale=0,stored_dtype=float16,ties=away",
    "narrow_int8": "int8:max=127.5,narrow_range=true,scale_floor=1.1920929e-07",
    "torchao_asymmetric": "int8:zero_points=torchao,scale_floor=1.1920929e-07,apply=reciprocal",
    "vllm_asymmetric": "int8:zero_points=vllm,apply=reciprocal,zero_scale=0",
    "compressed_int4": (
        "int4:zero_points=compressed-tensors,scale_dtype=input,packing=none,quotient_dtype=input"
    ),
    "torchao_int4": (
        "int4:block=1x32,max=7.5,scale_floor=tiny,apply=reciprocal,scale_dtype=input,packing=none,"
        "quotient_dtype=input"
    ),
    "vllm_int4": "int4:element=uint4b8,max=ends,zero_scale=none",
    "vllm_uint4": "int4:element=uint4,zero_points=vllm-reference,amax_epsilon=1e-05",
    "tinygemm": "int4:element=uint4b8,zero_points=tinygemm,scale_floor=1e-06",
    "mlx_affine": "int4:block=1x64,element=uint4,zero_points=mlx,scale_floor=1e-07",
    "bitsandbytes_nf4": "nf4",
    "modelopt_mxfp4": "mxfp4:scale_rule=log2,scale_form=divide,ties=zero,zero_sign=not-above-zero",
    "mlx_mxfp8": "mxfp8:scale_rule=round-log2",
    "gguf_mxfp4": "mxfp4:scale_rule=floor-log2",
    "triton_kernels_up": "mxfp8:scale_rule=rceil-bits,scale_form=divide",
    "triton_kernels_down": "mxfp8:scale_rule=rfloor,scale_form=divide",
    "mx_with_unit_zero_block": "mxfp8:scale_rule=floor,zero_scale=1",
    "vllm_nvfp4": "nvfp4:variant=vllm,global_scale=divides,multiplier=reciprocal",
    "modelopt_nvfp4": "nvfp4:variant=modelopt,global_scale=multiplies,zero_sign=below-zero",
    "modelopt_nvfp4_8x4": (
        "nvfp4:variant=modelopt,global_scale=inverted,scale_layout=swizzled-8x4,"
        "zero_sign=below-zero"
    ),
    "torchao_nvfp4_on_cuda": "nvfp4:variant=torchao,scale_form=multiply",
}


@pytest.fixture
def pinned(load):
    def pinned(name, recipe=None):
        subject = load(f"published_quantizers:{name}", recipe or RECIPES[name])
        return Pinned(Quantizer(subject, Context()))

    return pinned


def telling_cases(pinned):
    yield from (noise(shape, pinned.plain.dtype) for shape in (pinned.plain.shape, (130, 640)))
    for matrices in (probes.of_the_scales, probes.of_the_last_bit, probes.with_nan):
        yield from pinned.cases(functools.partial(oriented, matrices), INPUTS.values())


@pytest.mark.parametrize("name", RECIPES)
def test_it_has_its_recipe_and_needs_each_option(pinned, name):
    subject, results = pinned(name), []
    for case in telling_cases(subject):
        with contextlib.suppress(Raised):
            results.append((case, subject.quantizer(case)))

    def fits(recipe):
        return not any(compare(case, recipe, output).failures for case, output in results)

    assert fits(subject.recipe)
    for key, default in make_recipe(subject.recipe.name, {}).options.items():
        plainer = varied(subject.recipe, **{key: default})
        # `linear` takes any strides.
        if plainer and plainer != subject.recipe and key != "scale_layout":
            assert not fits(plainer), key


@pytest.mark.parametrize("name", RECIPES)
def test_the_search_finds_a_recipe_that_fits_other_inputs_too(pinned, name):
    subject = pinned(name)
    match = nearest_recipe(subject.quantizer, subject.recipe.format)
    assert match.exact
    assert match.recipe.text.count("=") <= subject.recipe.text.count("=")
    kinds = ("saturation", "subnormals", "scale_boundaries", "zero_block", "zero_tensor")
    cases = (c for kind in kinds for c in itertools.islice(subject.cases(MATRICES[kind]), 4))
    assert gives_exact_bytes(subject.quantizer, match.recipe, cases)


def test_every_option_has_a_subject():
    released = {"element", "block", "scale_rule", "variant"}
    used = {item.split("=")[0] for text in RECIPES.values() for item in re.split("[:,]", text)}
    known = {key for family in FAMILIES.values() for key in family.options}
    assert known - released - used == {"scale_cap", "divisor_floor"}  # see below


def test_a_floor_on_the_divisor_and_a_cap_on_the_multiplier(run, load, toy):
    assert run("exponent_range", toy("fp8-block", "wrong_cap", "fp8-block:scale_cap=float32")) == []
    for recipe, fails in (("nf4", False), ("nf4:divisor_floor=0", True)):
        found = run("exponent_range", load("published_quantizers:bitsandbytes_nf4", recipe))
        assert any(each.status == "fail" for each in found) == fails


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("sglang_group", "column-major"),
        ("sglang_group", "row-major"),
        ("vllm_triton_ue8m0", "tma-aligned"),
        ("deepgemm_packed", "packed-ue8m0"),
    ],
)
def test_a_named_layout_is_held_to_its_strides(pinned, name, layout):
    subject = pinned(name, str(varied(parse_recipe(RECIPES[name]), scale_layout=layout)))
    assert subject.compare(noise((130, 640), subject.plain.dtype)).failures == [Mismatch.STRIDES]
    assert not subject.compare(noise((1, 128), subject.plain.dtype)).failures
