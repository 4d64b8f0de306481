"""Naming the recipe that a function really implements."""

import pytest

from dtypegate.authoring import Context
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.calling import Quantizer


def failures(findings):
    return [each for each in findings if each.status == "fail"]


@pytest.mark.parametrize(
    "recipe",
    [
        "fp8-current",
        "fp8-row:element=e5m2",
        "fp8-block:block=128x128,pow2_scales=true",
        "int8",
        "mxfp8",
        "mxfp8:element=e5m2,scale_rule=floor",
        "mxfp6:element=e3m2,scale_rule=ceil",
        "mxfp4:scale_rule=even,scale_layout=swizzled",
        "nvfp4",
        "nvfp4:variant=torchao,block=16x16",
        "nvfp4:variant=torchao-single",
        "nvfp4:variant=nvfuser,scale_layout=swizzled",
        "fp8-block:amax_epsilon=0.0001",
        "fp8-current:pow2_scales=true,amax_epsilon=1e-12",
    ],
)
def test_auto_names_every_recipe(run, toy, recipe):
    pinned = Pinned(Quantizer(toy(recipe, declared="auto"), Context()))
    assert (str(pinned.recipe), pinned.match.exact) == (recipe, True)


def test_auto_names_the_nearest_recipe_and_what_differs(run, toy):
    nearest, failure = run("recipe", toy("mxfp4:scale_rule=even", "truncates", "auto"))
    assert "the nearest is mxfp4:scale_rule=even (" in nearest.message
    assert (failure.status, failure.cause) == ("fail", "truncated")


@pytest.mark.parametrize(
    ("check", "declared", "option"),
    [
        ("recipe", "mxfp8", "scale_rule=floor"),
        ("recipe", "mxfp4", "scale_rule=even"),
        ("recipe", "mxfp6", "element=e3m2"),
        ("recipe", "mxfp8", "scale_layout=swizzled"),
        ("recipe", "fp8-current", "pow2_scales=true"),
        ("recipe", "nvfp4", "variant=torchao"),
        ("recipe", "nvfp4", "variant=nvfuser"),
        ("recipe", "nvfp4", "block=16x16"),
        ("output", "fp8-block", "block=128x128"),
        ("zero_block", "fp8-block", "amax_epsilon=0.0001"),
    ],
)
def test_another_variant_is_named(run, toy, repro_fails, check, declared, option):
    (failure,) = failures(run(check, toy(f"{declared}:{option}", declared=declared)))
    assert failure.message.startswith(f"this is {option}, not ")
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace(f":{option}", ""))


def test_the_harmful_mistake_comes_before_the_harmless_variant(run, toy):
    mistake, variant = failures(run("recipe", toy("mxfp4:scale_rule=floor", "truncates", "mxfp4")))
    assert (mistake.cause, mistake.harmless) == ("truncated", False)
    assert "not the nearest" in mistake.message
    assert (variant.cause, variant.harmless) == ("other-recipe:scale_rule=floor", True)
    assert "--recipe mxfp4:scale_rule=floor" in variant.remedy


def test_several_options_are_one_cause(run, toy):
    (failure,) = failures(run("recipe", toy("mxfp4:scale_rule=floor", "swaps_nibbles", "mxfp4")))
    assert (failure.cause, failure.harmless) == (
        "other-recipe:scale_rule=floor,packing=high",
        False,
    )


def test_nvfusers_helper_is_not_taken_for_its_kernel(run, toy):
    (failure,) = failures(run("recipe", toy("nvfp4:variant=nvfuser", declared="nvfp4")))
    assert "nvFuser's test helper" in failure.message
