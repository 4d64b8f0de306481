"""Sound quantizers raise no alarm, whatever their habits."""

import pytest

AT_MODEL_SIZES = {"fp8-row", "mxfp8"}
NAN_POLICY = {"nan", "infinity", "input_dtypes"}


@pytest.mark.parametrize(
    ("recipe", "trait"),
    [
        ("fp8-current", "typed"),
        ("fp8-block:element=e5m2,amax_epsilon=1e-4", ""),
        ("fp8-block:block=128x128,pow2_scales=true", ""),
        ("fp8-row", ""),
        ("int8", ""),
        ("mxfp8", "typed"),
        ("mxfp6:element=e3m2,scale_rule=even", ""),
        ("mxfp4:scale_rule=ceil,scale_layout=swizzled", ""),
        ("nvfp4", ""),
        ("nvfp4:block=16x16", "one_scale_a_tile"),
        ("nvfp4:variant=nvfuser", ""),
    ],
)
def test_a_sound_quantizer_passes_every_check(statuses, toy, recipe, trait):
    assert statuses(toy(recipe, trait), large=recipe in AT_MODEL_SIZES) == {}


@pytest.mark.parametrize(
    ("recipe", "trait", "remarks"),
    [
        ("mxfp8:scale_rule=floor", "aligned_only", {"ragged", "empty"}),
        ("nvfp4:variant=torchao-single", "picky", {"ragged", "strided", "input_dtypes"}),
        ("nvfp4:variant=torchao", "", {"subnormals", "exponent_range"}),
        ("mxfp6", "finite_only", NAN_POLICY),
        ("mxfp8", "skips_nan", NAN_POLICY),
        ("fp8-block", "propagates_nan", {"nan", "input_dtypes"}),
        ("nvfp4", "propagates_nan", NAN_POLICY),
    ],
)
def test_refusals_and_other_nan_policies_are_remarked_on(statuses, toy, recipe, trait, remarks):
    found = statuses(toy(recipe, trait))
    assert found.keys() == remarks
    assert set().union(*found.values()) == {"warn"}


@pytest.mark.parametrize(
    ("recipe", "trait"),
    [("fp8-block", "reciprocal"), ("fp8-block", "divides_by_scale"), ("nvfp4", "reordered")],
)
def test_a_tolerance_admits_inexact_arithmetic(run, toy, recipe, trait):
    checks = ("scale_arithmetic", "scale_boundaries", "exponent_range")
    found = [each for check in checks for each in run(check, toy(recipe, trait, tolerance=1e-6))]
    assert {(each.status, each.cause) for each in found} == {("pass", "tolerated")}


def test_a_tolerance_does_not_admit_more(run, toy, repro_fails):
    (failure,) = run("ties", toy("mxfp8", "truncates", tolerance=1e-6))
    assert failure.cause == "truncated"
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace("truncates", ""))
