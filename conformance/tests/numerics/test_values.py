"""With no recipe, a quantizer is named rightly, and fails only for harm."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

LAWS = ("finite", "nearest", "accurate", "unbiased", "contained")
HARMLESS = (
    "ties_away",
    "unsigned_zero",
    "floor",
    "reciprocal",
    "bf16_scale",
    "zero_scale",
    "inverse",
)


def target(description):
    return f"toy_values:build({', '.join(map(repr, description.split()))})"


FORMATS = {
    "e4m3 tensor": "E4M3 codes, multiplied by one float scale for the tensor",
    "e5m2 128x128 bytes inverse": "E5M2 codes, divided by one float scale for each 128x128 block",
    "fnuz column bytes": "E4M3FNUZ codes, multiplied by one float scale for each column",
    "e4m3 1x512": "for each 1x512 block",
    "e4m3 1x128 transposed": "layout is transposed-padded",
    "e4m3 1x128 tma": "layout is tma-aligned",
    "e4m3 1x128 e8m0 words": "E8M0 scale for each 1x128 block; the scales' layout is packed-ue8m0",
    "e2m1 1x32 e8m0 8x4 high_first": "high nibble, multiplied by one E8M0 scale for each 1x32",
    "e2m1 1x16 two_level global_divides mapping": "a global scale that divides",
    "e2m1 1x16 two_level numbers": "a global scale that multiplies",
    "int8 row zero_points": "INT8 codes, multiplied by one float scale for each row; it has zero",
    "int4 1x64 unsigned zero_points": "UINT4 codes",
    "int4 1x64 packed search": "INT4 plus 8 codes",
    "e2m1 1x32 e8m0 stochastic": "rounding is stochastic",
    "e4m3 row fake": "values on an E4M3 grid, with one float scale for each row",
    "e2m1 1x32 e8m0 object": "values on an E2M1 grid, with one power-of-two scale for each 1x32",
    "e2m1 1x16 two_level fake": "values on an E2M1 grid",
    "int4 1x128 zero_points fake": "for each 1x128 block; it has zero points",
    "int4 1x32 search fake": "values on an INT4 grid",
    "int8 tensor stochastic fake": "rounding is stochastic",
}


@pytest.mark.parametrize("description", FORMATS)
def test_a_sound_quantizer_is_named_and_keeps_the_laws(load, run, monkeypatch, description):
    monkeypatch.setattr("dtypegate_suites.suites.numerics.results._exact_recipe", lambda _: None)
    subject = load(target(description))
    note, *warnings = run("recipe", subject)
    assert [each.cause for each in warnings] == ["nibbles-swapped"][
        : description.count("high_first")
    ]
    assert note.status == "pass"
    assert FORMATS[description] in note.message
    # Where the scales lie cannot change how accurate they are, and that is the slowest law.
    laws = [law for law in LAWS if law != "accurate" or "layout" not in FORMATS[description]]
    for check in (*laws, "ragged", "padding"):
        assert [
            each.message for each in run(check, subject) if each.status in ("fail", "skip")
        ] == []


@pytest.mark.parametrize("description", ["e4m3 1x128", "int4 1x32 zero_points stochastic fake"])
def test_a_sound_quantizer_fails_nothing(load, statuses, description):
    found = statuses(load(target(description)), large="fake" not in description)
    assert set().union(*found.values()) <= {"warn", "skip"}


# A sound quantizer, the fault that is added to it, and the check and cause that tell of it.
BROKEN = [
    ("e4m3 row", "no_zero_case", "finite", "nan-from-zeros"),
    ("e4m3 1x32 e8m0", "overflows", "finite", "not-finite"),
    ("e4m3 1x128", "misplaced", "finite", "not-nearest"),
    ("int8 row", "truncates", "nearest", "not-nearest"),
    ("e2m1 1x16 two_level", "truncates", "nearest", "not-nearest"),
    ("e4m3 1x32 fake", "truncates", "nearest", "not-nearest"),
    ("int4 1x32", "timid_noise", "nearest", "not-nearest"),
    ("int8 row", "drifts_down", "nearest", "not-nearest"),
    ("int4 1x32 fake", "drifts_down", "unbiased", "biased"),
    ("int4 1x64 unsigned", "zeros_off_by_one", "nearest", "not-nearest"),
    ("e4m3 1x128", "misses_last", "accurate", "clipped"),
    ("e2m1 1x32 e8m0 fake", "misses_last", "accurate", "clipped"),
    ("int8 tensor", "signed_amax", "accurate", "clipped"),
    ("int8 row", "high_floor", "accurate", "inaccurate"),
    ("int8 1x64", "half_range", "accurate", "inaccurate"),
    ("e4m3 row", "slightly_large", "unbiased", "biased"),
    ("e4m3 1x128", "nan_spreads", "contained", "spreads"),
    ("int8 1x32", "pads_badly", "ragged", "wrong-when-ragged"),
    ("int8 row", "ignores_strides", "strided", "wrong-for-view"),
    ("e4m3 row", "pow2_widths", "shapes", "refuses-some-shapes"),
    ("e4m3 row", "wrong_with_grad", "modes", "wrong-in-mode:requires_grad"),
    ("e4m3 row", "wrong_in_inference", "modes", "wrong-in-mode:inference_mode"),
    ("e4m3 row", "wrong_in_autocast", "modes", "wrong-in-mode:autocast"),
    ("e4m3 row", "wrong_default_dtype", "modes", "wrong-in-mode:default_dtype"),
    ("e4m3 row", "wrong_by_default", "modes", "wrong-in-mode:default"),
    ("e4m3 row", "wrong_when_permuted", "ranks", "wrong-for-view"),
    ("e4m3 row", "reuses_large", "repeatable", "buffer-reused"),
]
LARGE = [
    ("int8 row", "wrong_when_large", "model_sizes", "wrong-for-size"),
    ("int8 row", "wrong_large_float32", "model_sizes", "wrong-for-size"),
]


@pytest.mark.parametrize(("sound", "fault", "check", "cause"), BROKEN + LARGE)
def test_a_fault_is_caught_with_a_repro(load, run, repro_fails, sound, fault, check, cause):
    failures = [f for f in run(check, load(target(f"{sound} {fault}"))) if f.status == "fail"]
    (failure,) = (each for each in failures if each.cause == cause)
    assert len(failure.repro) < 4000
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace(repr(fault), "''"))


@settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.sampled_from(BROKEN), st.sets(st.sampled_from(HARMLESS), min_size=1, max_size=3))
def test_a_harmless_difference_hides_no_fault(load, run, broken, habits):
    sound, fault, check, _ = broken
    habits -= {"floor"} if fault == "no_zero_case" else set()  # which would mend it
    subject = load(target(" ".join([sound, fault, *sorted(habits)])))
    assert "fail" in {each.status for each in run(check, subject)}


def test_a_block_wider_than_the_first_probe_is_found(load, run, monkeypatch):
    monkeypatch.setattr("dtypegate_suites.suites.numerics.results._exact_recipe", lambda _: None)
    subject = load(target("e4m3 1x2048"))
    assert "for each 1x2048 block" in run("recipe", subject)[0].message
    assert run("nearest", subject) == []


def test_the_block_of_a_grid_with_an_offset_is_found(load, run):
    message = run("recipe", load("toy_values:from_the_least"))[0].message
    assert "UINT4 grid, with one float scale for each 1x64 block" in message


def test_a_fault_of_small_blocks_is_not_blamed_on_the_size(load, run):
    subject = load(target("e2m1 1x16 two_level misreads_subnormal_scales"))
    assert [each.cause for each in run("nearest", subject)] == ["not-nearest"]
    assert [each.message for each in run("ragged", subject) if each.status == "fail"] == []


def test_one_fault_breaks_one_law(load, run):
    subject = load(target("int8 row truncates"))
    checks = (*LAWS, "ragged", "strided", "modes", "explore")
    assert [c for c in checks if any(f.status == "fail" for f in run(c, subject))] == ["nearest"]


@pytest.mark.parametrize(
    ("description", "check", "words"),
    [
        ("e4m3 row half_range", "accurate", "half of the range is unused"),
        ("e4m3 row wrong_in_3d", "ranks", "for three dimensions"),
        ("int8 row floor", "accurate", "loses precision on tensors with amax below"),
    ],
)
def test_a_choice_that_can_bite_is_a_warning(load, run, description, check, words):
    found = run(check, load(target(description)))
    assert {each.status for each in found} == {"warn"}
    assert any(words in each.message for each in found)


@pytest.mark.parametrize(
    ("description", "recipe", "lacks"),
    [
        ("e2m1 1x32 e8m0 ties_away unsigned_zero", "mxfp4", None),
        ("e2m1 1x16 two_level global_divides", "nvfp4", None),
        ("e2m1 1x32 e8m0 high_first", "mxfp4", "nibbles"),
        ("e4m3 1x64", "fp8-block", "each 1x128 block"),
        ("e4m3 1x32", "mxfp8", "E8M0 scales"),
    ],
)
def test_a_declared_format_is_held_but_conventions_are_free(load, run, description, recipe, lacks):
    (finding,) = run("recipe", load(target(description), recipe, match="values"))
    assert finding.status == ("fail" if lacks else "pass")
    assert (lacks or "") in finding.message


def test_an_unknown_format_is_an_error_until_it_has_a_decoder(load, run, statuses):
    subject = load("toy_values:in_an_unknown_code")
    (error,) = run("output", subject)
    assert error.status == "error"
    assert "uint8 (128, 256), float32 (128, 1)" in error.message
    assert "--dequantize" in error.message
    assert [each.status for each in run("finite", subject)] == ["skip"]
    decoded = load("toy_values:in_an_unknown_code", dequantize="toy_values:from_the_unknown_code")
    assert "values on an INT8 grid" in run("recipe", decoded)[0].message


@pytest.mark.parametrize("zeros", ["zero_points", "zeros_off_by_one"])
def test_zero_points_that_cannot_be_read_are_not_left_out(load, run, zeros):
    (error,) = run("output", load(target(f"int4 1x64 unsigned {zeros} packed_zeros")))
    assert error.status == "error"
    assert "--dequantize" in error.message


def test_state_is_named_as_the_cause(load, run):
    subject = load(target("int8 row delayed"))
    found = [each for check in ("finite", "ragged") for each in run(check, subject)]
    assert {each.cause for each in found if each.status == "fail"} == {"keeps-state"}


def test_dequantize_meets_partial_blocks(load, run, repro_fails):
    quantize = target("e4m3 1x32")
    assert run("dequantize", load(quantize, dequantize="toy_values:reads_rightly")) == []
    (failure,) = run("dequantize", load(quantize, dequantize="toy_values:reads_ragged_wrongly"))
    assert failure.status == "fail"
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace("reads_ragged_wrongly", "reads_rightly"))


def test_numpy_arrays(load, run, statuses, repro_fails):
    found = statuses(load("toy_values:with_numpy", array="numpy"))
    assert set().union(*found.values()) <= {"warn"}
    (failure,) = run("nearest", load("toy_values:with_numpy_truncating", array="numpy"))
    assert "torch" not in failure.repro.split("def ")[0]
    assert repro_fails(failure.repro)
    assert not repro_fails(failure.repro.replace("with_numpy_truncating", "with_numpy"))


def test_jax_arrays(load, run):
    pytest.importorskip("jax")
    subject = load("toy_values:with_jax", array="jax")
    assert "E4M3 codes" in run("recipe", subject)[0].message
    assert run("nearest", subject) == []
