"""Under a pinned recipe: no cause that is false, and one cause for one fault."""

import pytest

CHECKS = ("ties", "amax_position", "scale_arithmetic", "exponent_range")


@pytest.fixture
def failures(run):
    def failures(subject, checks=CHECKS):
        found = (each for check in checks for each in run(check, subject))
        return [each for each in found if each.status == "fail"]

    return failures


@pytest.mark.parametrize(
    ("recipe", "trait", "cause", "words"),
    [
        ("fp8-block:pow2_scales=true", "rounds_scale_late", "scale-rounded-late", "before the"),
        ("fp8-block:block=1x512", "reaches_256", "amax-overlooks", "the first 256 columns"),
        ("fp8-block:block=1x512", "reaches_200", "wrong-scale", "a scale is wrong"),
        ("nvfp4", "misreads_small_scales", "wrong-code", "a code is wrong"),
    ],
)
def test_a_fault_has_its_true_cause_or_only_evidence(failures, toy, recipe, trait, cause, words):
    found = failures(toy(recipe, trait))
    assert len({(each.cause, each.law, each.remedy) for each in found}) == 1
    assert found[0].cause == cause
    assert all(words in each.message for each in found if each.cause == cause)
    assert not all(each.harmless for each in found)


@pytest.mark.parametrize(
    ("trait", "cause"),
    [("reciprocal", "other-recipe:multiplier=reciprocal"), ("one_bit_off", "last-bit")],
)
def test_a_scale_one_bit_off_is_one_harmless_cause(failures, toy, trait, cause):
    found = failures(toy("fp8-block", trait))
    assert len(found) > 1
    assert {(each.cause, each.harmless) for each in found} == {(cause, True)}


@pytest.mark.parametrize(
    ("check", "trait", "cause"),
    [
        ("cast", "one_wrong_value", "wrong-code"),
        ("amax_position", "misses_last", "amax-overlooks"),
        ("strided", "ignores_strides", "wrong-for-view"),
        ("large", "stops_early", "wrong-for-size"),
    ],
)
def test_a_harmless_difference_hides_no_fault(failures, toy, check, trait, cause):
    first, *rest = failures(toy("mxfp8:scale_rule=ceil", trait, "mxfp8"), [check])
    assert (first.cause, first.harmless) == (cause, False)
    assert [(each.cause, each.harmless) for each in rest] == [
        ("other-recipe:scale_rule=ceil", True)
    ]


def test_nan_from_zeros_is_not_an_unusual_scale_for_them(failures, toy, load):
    recipe = "nvfp4:variant=torchao"
    (nan,) = failures(toy(recipe, "no_zero_case"), ["zero_tensor"])
    assert (nan.cause, nan.harmless) == ("nan-from-zeros", False)
    (unusual,) = failures(toy("fp8-block", "no_zero_case"), ["zero_tensor"])
    assert unusual.harmless


def test_where_a_rule_divides_by_zero_only_the_laws_apply(failures, load, toy, repro_fails):
    assert not failures(toy("fp8-row", declared="fp8-row:zero_scale=none"), ["zero_block"])
    recipe = "fp8-row:scale_form=divide,apply=reciprocal,zero_scale=none"
    (nan,) = failures(load("published_quantizers:unguarded_row", recipe), ["zero_block"])
    assert nan.cause == "nan-from-zeros"
    assert repro_fails(nan.repro)


def test_lost_nan_is_a_warning_if_the_recipe_allows_it(run, toy):
    (found,) = run("nan", toy("mxfp4", "skips_nan", "mxfp4:nan=lost"))
    assert (found.status, found.cause) == ("warn", "nan-lost")
