"""Each check catches a broken quantizer, names the cause, and gives a repro that tells."""

import pytest

from dtypegate_suites.suites.numerics.records import MATRICES

SWIZZLED = "mxfp8:scale_layout=swizzled"
BROKEN = [
    ("recipe", "mxfp4", "truncates", "truncated toward zero"),
    ("recipe", "fp8-current", "forward_scale", "the scale multiplies when quantizing"),
    ("recipe", "nvfp4", "returns_tensor_scale", "amax / 2688"),
    ("recipe", "mxfp8", "stochastic", "depend on chance"),
    ("cast", "mxfp8", "one_wrong_value", "0.3046875 gets the code 0x01"),
    ("ties", "mxfp8", "ties_away", "this is ties=away"),
    ("ties", "nvfp4", "ties_away", "this is ties=away"),
    ("ties", "fp8-block:block=128x128", "ties_away", "this is ties=away"),
    ("saturation", "mxfp8:scale_rule=floor", "overflows", "do not saturate"),
    ("signed_zero", "nvfp4", "unsigned_zero", "zero_sign=below-zero"),
    ("subnormals", "mxfp6", "flushes_codes", "subnormal codes are flushed"),
    ("subnormals", "mxfp8", "flushes_input", "subnormal inputs are flushed"),
    ("packing", "mxfp4", "swaps_nibbles", "even element is in the high nibble"),
    ("scale_boundaries", "mxfp8", "rounded_log2", "scale_rule=log2"),
    ("amax_position", "mxfp8", "signed_amax", "ignores negative values"),
    ("amax_position", "nvfp4", "misses_last", "overlooks the last column"),
    ("amax_position", "fp8-block:block=128x128", "misses_last", "overlooks the last column"),
    ("scale_arithmetic", "fp8-current", "reciprocal", "multiplier=reciprocal"),
    ("scale_arithmetic", "fp8-block", "divides_by_scale", "apply=divide"),
    ("scale_arithmetic", "nvfp4", "reordered", "off in its last bits"),
    ("exponent_range", "mxfp8", "halves_byte_zero", "come back halved"),
    ("exponent_range", "mxfp8", "leaves_byte_zero_early", "scale byte 1"),
    ("exponent_range", "fp8-block", "wrong_cap", "scale_cap=float32"),
    ("zero_block", "fp8-block", "no_zero_case", "with amax 0.0 gets the scale"),
    ("zero_tensor", "nvfp4:variant=torchao", "no_zero_case", "zeros dequantizes to NaN"),
    ("zero_tensor", "mxfp8", "raises_on_zero", "raise ZeroDivisionError"),
    ("nan", "fp8-block", "loses_nan", "NaN comes back as a finite value"),
    ("nan", "mxfp4", "skips_nan", "NaN comes back as a finite value"),
    ("infinity", "mxfp8", "infinity_spreads", "finite input decodes to NaN"),
    ("scale_layout", SWIZZLED, "tiles_by_column", "in the wrong order"),
    ("scale_layout", "fp8-block", "transposes_scales", "scale_layout=transposed"),
    ("padding", SWIZZLED, "dirty_padding", "padding of the swizzled scales"),
    ("large", "mxfp8", "stops_early", "of a 1"),
    ("large", "mxfp8", "16_bit_rows", "is right in a smaller matrix"),
    ("large", "mxfp8", "drops_wide_tail", "is right in a smaller matrix"),
    ("ragged", "mxfp8", "drops_wide_tail", "of a 1x1027"),
    ("ragged", "mxfp8", "pads_with_one", "partial block"),
    ("ragged", "mxfp4", "dirty_nibble", "spare nibble"),
    ("empty", "mxfp8", "never_empty", "wrong size"),
    ("strided", "mxfp8", "ignores_strides", "a transposed view gives other bytes"),
    ("strided", "mxfp8", "stochastic", "depend on chance"),
    ("misaligned", "mxfp8", "ignores_offset", "a storage offset of 1 gives other bytes"),
    ("input_dtypes", "mxfp8", "narrows_float16", "for float16 input only"),
    ("input_unchanged", "mxfp8", "scribbles", "overwrites its torch.float32 input"),
    ("repeatable", "mxfp8", "reuses_buffer", "a buffer is reused"),
    ("repeatable", "mxfp8", "stochastic", "from one call to the next"),
    ("repeatable", "mxfp8", "caches_scales", "constant, or cached"),
    ("amax_position", "fp8-row", "signed_amax", "ignores negative values"),
    ("ties", "int8", "ties_away", "this is ties=away"),
    ("explore", "mxfp8", "wrong_in_some_shapes", " gets the "),
]


@pytest.mark.parametrize(("check", "recipe", "trait", "words"), BROKEN)
def test_a_fault_is_caught_and_named(run, toy, repro_fails, check, recipe, trait, words):
    failure, *_ = (each for each in run(check, toy(recipe, trait)) if each.status == "fail")
    assert words in failure.message
    assert len(failure.repro) < 4000
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace(repr(trait), "''"))


def test_every_check_of_the_arithmetic_has_a_broken_subject():
    assert {case[0] for case in BROKEN} >= MATRICES.keys()


def test_the_smallest_failing_block_is_shown(run, toy):
    (failure,) = run("ties", toy("mxfp4", "ties_away"))
    assert failure.sides == {
        "input": "a 1x32 bfloat16 tensor: x[0, 19] = 5.0, the rest 0",
        "expected": "scale byte 127 (1), codes 0x06, which mean 4.0",
        "actual": "scale byte 127 (1), codes 0x07, which mean 6.0",
    }


def test_refusing_every_input_fails(run, load, repro_fails):
    subject = load("toy_quantizers:refuses", "mxfp8")
    (failure,) = run("output", subject)
    assert failure.status == "fail"
    assert "refuses every input: NotImplementedError: needs a GPU" in failure.message
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace("refuses", "returns_one_tensor"))
    assert [finding.status for finding in run("ties", subject)] == ["skip"]


@pytest.mark.parametrize(
    ("name", "recipe", "words"),
    [
        ("returns_one_tensor", "mxfp8", "one Tensor of float8_e4m3fn, with no scales"),
        ("returns_short_scales", "mxfp8", "where mxfp8 has 128x8 one-byte scales"),
        ("returns_scales_first", "mxfp8", "Return the codes first"),
        ("returns_short_scales", "auto", "fits no known recipe"),
        ("build('mxfp4')", "mxfp8", "this is mxfp4, not mxfp8"),
    ],
)
def test_wrong_shapes_are_one_error_and_no_pass(run, load, statuses, name, recipe, words):
    subject = load(f"toy_quantizers:{name}", recipe)
    found = statuses(subject)
    assert found.pop("output") == {"error"}
    assert len(found) > 20
    assert all(each == {"skip"} for each in found.values())
    assert words in run("output", subject)[0].message


@pytest.mark.parametrize(
    ("name", "recipe", "option"),
    [
        ("returns_scale_values", "mxfp8", "scale_type=float"),
        ("returns_unpacked_codes", "nvfp4", "packing=none"),
    ],
)
def test_other_sizes_that_an_option_gives_are_named(run, load, repro_fails, name, recipe, option):
    (failure,) = run("output", load(f"toy_quantizers:{name}", recipe))
    assert failure.message.startswith(f"this is {option}")
    assert repro_fails(failure.repro)


def test_dequantize(run, toy, repro_fails):
    assert run("dequantize", toy("mxfp8", dequantize="toy_quantizers:dequantize_mxfp8")) == []
    (failure,) = run("dequantize", toy("mxfp8", dequantize="toy_quantizers:dequantize_by_shifting"))
    assert "misreads the scale byte 0" in failure.message
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace("by_shifting", "mxfp8"))


def test_a_repro_passes_once_the_input_is_refused(run, toy, repro_fails):
    failure, *_ = run("ragged", toy("mxfp8", "pads_with_one"))
    assert not repro_fails(failure.repro.replace("pads_with_one", "picky"))
