"""The shipped profiles: torchao's known faults, and what the reference covers."""

import tomllib
from importlib import metadata, resources

import pytest

from dtypegate_suites.oracle.recipes import parse_recipe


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
            "a block of zeros dequantizes to NaN",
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


def test_torchaos_per_row_float8_makes_nan_of_a_zero_row(torchao, load, run, repro_fails):
    subject = load("dtypegate_suites.profiles.torchao_adapters:float8_tensor('PerRow')", "fp8-row")
    failure, *_ = run("zero_block", subject)
    assert (failure.status, failure.cause) == ("fail", "nan-from-zeros")
    assert repro_fails(failure.repro)


@pytest.mark.parametrize("backend", ["torch", "triton", "cuda"])
def test_the_reference_profile_has_every_recipe_and_option(backend):
    recipes = [
        parse_recipe(each["recipe"])
        for each in subjects_of("refquant")
        if f"backend='{backend}'" in each["target"] and "recipe" in each
    ]
    expected = {"fp8-current", "fp8-row", "fp8-block", "int8", "mxfp8", "mxfp4", "nvfp4"}
    expected |= {"mxfp6"} if backend == "torch" else set()
    assert {recipe.name for recipe in recipes} == expected
    chosen = {value for recipe in recipes for value in recipe.options.values()}
    assert chosen >= {"floor", "ceil", "even", "rceil", "swizzled", "128x128", "16x16", "e5m2"}
