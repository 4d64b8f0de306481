"""The shipped profiles: torchao's known faults, and what the reference covers."""

import tomllib
from importlib import metadata, resources

import pytest

from dtypegate_suites.oracle.recipe import OPTIONS, parse_recipe


def subjects_of(profile):
    text = (resources.files("dtypegate_suites.profiles") / f"{profile}.toml").read_text()
    return tomllib.loads(text)["tool"]["dtypegate"]["subject"]


@pytest.fixture
def torchao(load):
    pytest.importorskip("torchao")
    if metadata.version("torchao") != "0.18.0":
        pytest.skip("the faults are those of torchao 0.18.0")

    def subject(name):
        (keys,) = (each for each in subjects_of("torchao") if each.get("name") == f"torchao:{name}")
        return load(keys["target"], keys["recipe"], dequantize=keys.get("dequantize"))

    return subject


@pytest.mark.parametrize(
    ("name", "failing", "check", "words"),
    [
        ("float8", set(), None, None),
        ("nvfp4_quantize-single-level", set(), None, None),
        ("to_mx-mxfp8-floor", {"subnormals", "exponent_range"}, "exponent_range", "back halved"),
        (
            "to_mx-mxfp8-rceil",
            {"subnormals", "exponent_range", "scale_boundaries"},
            "exponent_range",
            "scale byte is 0 (2^-127) are wrong: they come back as zero",
        ),
        (
            "nvfp4_quantize-two-level",
            {"zero_tensor"},
            "zero_tensor",
            "an all-zero tensor gives a NaN scale",
        ),
    ],
)
def test_torchao(torchao, statuses, run, repro_fails, name, failing, check, words):
    subject = torchao(name)
    found = {each for each, seen in statuses(subject).items() if seen - {"warn", "skip"}}
    assert found - {"explore"} == failing
    assert failing or not found
    if check:
        (failure,) = run(check, subject)
        assert words in failure.message
        assert repro_fails(failure.repro)


@pytest.mark.parametrize("backend", ["torch", "triton", "cuda"])
def test_the_reference_profile_has_every_recipe_and_option(backend):
    recipes = [
        parse_recipe(each["recipe"])
        for each in subjects_of("refquant")
        if f"backend='{backend}'" in each["target"]
    ]
    expected = set(OPTIONS) - (set() if backend == "torch" else {"mxfp6"})
    assert {recipe.name for recipe in recipes} == expected
    chosen = {value for recipe in recipes for value in recipe.options.values()}
    assert chosen >= {"floor", "ceil", "even", "rceil", "swizzled", "128x128", "16x16", "e5m2"}
