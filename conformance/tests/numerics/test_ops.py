"""Kernels that take more than `x`: a sound one for each op, and one for each kind of fault."""

import subprocess
import sys
from pathlib import Path

import pytest

from dtypegate.authoring import Context, UsageError
from dtypegate_suites.suites.overhead.programs import quantize as timed_call

LAWS = ["output", "nearest", "unbiased", "contained", "strided", "ragged", "repeatable", "guards"]
OWN = ["op", "arguments", "writes", "given_scale", "history", "groups", "dead_rows"]
BLOCKS = {"recipe": "fp8-block:pow2_scales=false", "recipe_b": "fp8-block:block=128x128"}
SWIZZLED = {"recipe": "mxfp8:scale_layout=swizzled"}
GEMM = ["output", "writes", "gemm", "gemm_ragged", "gemm_strided", "gemm_drift"]


@pytest.fixture
def kernel(load):
    return lambda target, op, **keys: load(f"toy_ops:{target}", op=op, **keys)


def faults(findings):
    return [each for each in findings if each.status in ("fail", "warn", "error")]


def test_a_fused_kernel_that_rounds_twice_passes_every_check(kernel, statuses):
    assert statuses(kernel("rmsnorm('', True)", "rmsnorm"), large=True) == {}


@pytest.mark.parametrize(
    ("target", "op", "words"),
    [
        ("add_rmsnorm()", "add-rmsnorm", "E4M3 codes, multiplied by one float scale for each row"),
        ("layernorm()", "layernorm:eps=1e-5", "for each row"),
        ("gelu_mul('tanh')", "gelu-mul", "for each row"),
        ("of_squared_relu()", "toy_ops:squared_relu", "for each row"),
        ("static_rmsnorm", "rmsnorm+static", "for the tensor"),
        ("DelayedNorm()", "delayed+rmsnorm", "for the tensor"),
        ("grouped('', 'tiles')", "grouped", "for each 128x128 block"),
        ("masked('', 1, True)", "masked+silu-mul", "for each 1x128 block"),
    ],
)
def test_sound_kernels_keep_the_laws(kernel, run, target, op, words):
    subject = kernel(target, op)
    assert words in run("recipe", subject)[0].message
    assert not faults(each for check in LAWS + OWN for each in run(check, subject))


@pytest.mark.parametrize(
    ("target", "op", "check", "words"),
    [
        ("static()", "static", "given_scale", "it divides by the scale"),
        ("static('', 'int8', True)", "static", "given_scale", "it multiplies by the scale"),
        ("static('', 'pair', True)", "static", "given_scale", "it multiplies by the scale"),
        ("static('', 'fake')", "static", "given_scale", "it divides by the scale"),
        ("static_affine('codes')", "static", "given_scale", "it divides by the scale"),
        ("static_affine('fake')", "static", "given_scale", "it divides by the scale"),
        ("static_by_amax", "static", "given_scale", "it is given the amax"),
        ("static_with_floor", "static", "given_scale", "it divides by the scale"),
        ("static_int4", "static", "given_scale", "it divides by the scale"),
        ("grouped('limit')", "grouped", "groups", None),
        ("static_nvfp4", "static", "given_scale", "it multiplies by the scale"),
        ("static_silu_mul", "static+silu-mul", "given_scale", "it multiplies by the scale"),
        ("Delayed('', 7)", "delayed", "history", "the largest amax of 7 steps"),
        ("SelfUpdating('', 1)", "delayed", "history", "the largest amax of 1 step"),
        ("grouped()", "grouped", "groups", None),
        ("grouped('', 'rows')", "grouped", "groups", None),
        ("masked('', 128)", "masked", "dead_rows", None),
        ("smooth()", "toy_ops:SMOOTH", "arguments", None),
        ("caching_rmsnorm(True)", "rmsnorm", "writes", None),
        ("layernorm('narrow-mean')", "layernorm", "op", None),
        ("fake_rmsnorm", "rmsnorm", "op", None),
        ("gelu_mul('none')", "gelu-mul", "op", None),
        ("rmsnorm('eps')", "rmsnorm:eps=1e-5", "op", None),
        ("into_outputs()", None, "guards", None),
        ("into_outputs('', 'empty')", None, "guards", None),
    ],
)
def test_a_convention_passes(kernel, run, target, op, check, words):
    found = run(check, kernel(target, op))
    assert [each.status for each in found] == (["pass"] if words else [])
    assert not words or words in found[0].message


def test_a_fixed_zero_point_is_no_inaccuracy(kernel, run):
    subject = kernel("static_affine('codes')", "static")
    assert [each.status for each in run("accurate", subject)] == ["skip"]
    assert not faults(run("nearest", subject))


def test_an_op_takes_numpy_arrays(kernel, run):
    pytest.importorskip("ml_dtypes")
    subject = kernel("numpy_rmsnorm", "rmsnorm", array="numpy")
    assert not faults(run("nearest", subject) + run("arguments", subject) + run("strided", subject))
    assert faults(run("op", kernel("numpy_rmsnorm", "rmsnorm:eps=1e-4", array="numpy")))


@pytest.mark.parametrize(
    ("target", "op", "check", "verdict", "words"),
    [
        ("rmsnorm('eps')", "rmsnorm", "op", "fail other-op", "its eps is 1e-05, not 1e-06"),
        ("rmsnorm('no-weight')", "rmsnorm", "op", "fail other-op", "leaves out the weight"),
        ("rmsnorm('gemma')", "rmsnorm", "op", "fail other-op", "1 + weight"),
        ("layernorm('no-bias')", "layernorm", "op", "fail other-op", "leaves out the bias"),
        ("add_rmsnorm('no-residual')", "add-rmsnorm", "op", "fail other-op", "without the resid"),
        ("rmsnorm('eps-after-root')", "rmsnorm", "op", "fail other-op", "after the square root"),
        ("layernorm('uncentred')", "layernorm", "op", "fail other-op", "variance before"),
        ("quick_gelu_mul", "gelu-mul", "op", "fail other-op", "QuickGELU"),
        ("silu_mul('swapped')", "silu-mul", "op", "fail other-op", "second half"),
        ("silu_mul()", "gelu-mul", "op", "fail other-op", "its activation is SiLU"),
        ("smooth('multiplies')", "toy_ops:SMOOTH", "op", "fail other-op", "by the factors"),
        ("of_squared_relu('x')", "toy_ops:squared_relu", "nearest", "fail not-nearest", ""),
        ("rmsnorm('narrow-squares')", "rmsnorm", "nearest", "fail not-nearest", "back as 0"),
        ("rmsnorm('weight-tile')", "rmsnorm", "large", "fail wrong-for-size", "2x16640"),
        ("rmsnorm('unsigned')", "rmsnorm", "arguments", "fail wrong-with:wide-weights", ""),
        ("rmsnorm('weight-bits')", "rmsnorm", "arguments", "fail wrong-with:float32-weights", ""),
        ("silu_mul('overflows')", "silu-mul", "arguments", "fail wrong-with:extreme-gates", "nan"),
        ("smooth('unsigned')", "toy_ops:SMOOTH", "arguments", "fail wrong-with:negative", ""),
        ("add_rmsnorm('unwritten')", "add-rmsnorm", "writes", "fail not-written:residual", ""),
        ("add_rmsnorm('partly')", "add-rmsnorm", "writes", "fail wrongly-written:residual", "4096"),
        ("add_rmsnorm('scratch')", "add-rmsnorm", "writes", "fail argument-overwritten:weight", ""),
        ("add_rmsnorm('dense')", "add-rmsnorm", "writes", "fail wrongly-written:residual", "slice"),
        ("add_rmsnorm('truncates')", "add-rmsnorm", "writes", "fail truncated:residual", ""),
        ("caching_rmsnorm()", "rmsnorm", "writes", "fail stale-argument:weight", ""),
        ("caching_static()", "static", "writes", "fail stale-argument:scale", ""),
        ("silu_mul('cuts-off')", "silu-mul", "arguments", "fail wrong-with:extreme-gates", ""),
        ("static('inverts')", "static", "writes", "fail argument-overwritten:scale", ""),
        ("static('scale-bits')", "static", "given_scale", "warn wrong-with:scale-dtype", ""),
        ("static('dynamic')", "static", "given_scale", "fail wrong-with:clipping-scale", "not use"),
        ("static('wraps', 'int8')", "static", "given_scale", "fail wrong-with:clipping-scale", ""),
        ("static('nan')", "static", "given_scale", "fail wrong-with:clipping-scale", "NaN"),
        ("Delayed('aliased')", "delayed", "history", "fail result-overwritten", ""),
        ("Delayed('nan')", "delayed", "history", "fail wrong-with:saturation", "NaN"),
        ("UpdatesTooSoon()", "delayed", "history", "fail scale-of-next-step", "next step's"),
        ("Delayed('frozen')", "delayed", "history", "fail ignores-history", ""),
        ("Delayed('stuck-slot')", "delayed", "history", "fail leaves-history", "4 steps"),
        ("Delayed('never-forgets')", "delayed", "history", "fail never-forgets", ""),
        ("Delayed('rolls-when-idle')", "delayed", "history", "warn moves-when-idle", ""),
        ("Delayed('poisoned')", "delayed", "history", "warn wrong-with:history-of-infinity", ""),
        ("grouped('to-the-end')", "grouped", "groups", "fail junk-changes-live-rows", ""),
        ("grouped('straddles')", "grouped", "groups", "fail groups-share-a-scale", "0 to 37"),
        ("grouped('skips-empty')", "grouped", "groups", "fail wrong-with:groups", ""),
        ("grouped('table')", "grouped", "groups", "fail wrong-with:many-groups", "260"),
        ("grouped('empty-scales')", "grouped", "groups", "warn empty-scales-unwritten", ""),
        ("masked('shared-grid')", "masked", "dead_rows", "fail wrong-with:dead-rows", ""),
        ("masked('table')", "masked", "dead_rows", "fail wrong-with:many-experts", "68"),
        ("masked('first-count')", "masked", "dead_rows", "fail wrong-with:dead-rows", ""),
        ("masked('times-mask', 128)", "masked", "dead_rows", "fail junk-changes-live-rows", "inf"),
        ("masked('first-scales')", "masked", "dead_rows", "fail wrong-with:dead-rows", ""),
        ("masked('dead-scales')", "masked", "dead_rows", "warn dead-scales-unwritten", ""),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fault_is_named(kernel, run, repro_fails, target, op, check, verdict, words):
    (finding,) = faults(run(check, kernel(target, op)))
    assert f"{finding.status} {finding.cause}" == verdict
    assert words in finding.message
    assert repro_fails(finding.repro)


def test_another_op_is_one_failure_and_no_pass_of_the_laws(kernel, run):
    subject = kernel("rmsnorm('gemma')", "rmsnorm")
    assert [each.status for each in run("nearest", subject)] == ["skip"]


@pytest.mark.parametrize("allocator", ["guarded", "empty"])
@pytest.mark.parametrize(("fault", "cause"), [("tail", "unwritten"), ("overruns", "out-of-bounds")])
def test_outputs_lie_in_junk_between_guard_bands(kernel, run, allocator, fault, cause):
    (finding,) = run("guards", kernel(f"into_outputs({fault!r}, {allocator!r})", None))
    assert (finding.status, finding.cause) == ("fail", cause)
    with pytest.raises(AssertionError):
        exec(finding.repro, {})
    sys.modules["torch"].set_deterministic_debug_mode("default")


@pytest.mark.parametrize(
    ("target", "recipes", "checks"),
    [
        ("gemm()", BLOCKS, GEMM),
        ("gemm('bfloat16-scales')", BLOCKS, ["gemm"]),
        ("swizzled_gemm()", SWIZZLED, ["gemm", "gemm_strided"]),
        ("gemm('', (1, 16), (1, 16))", {"recipe": "nvfp4"}, ["gemm"]),
        ("gemm('', (1, 0), (0, 0))", {"recipe": "int8", "recipe_b": "fp8-current"}, ["gemm"]),
    ],
)
def test_a_sound_gemm_passes(kernel, run, target, recipes, checks):
    subject = kernel(target, "gemm", **recipes)
    assert {each.status for check in checks for each in run(check, subject)} <= {"pass"}


@pytest.mark.parametrize(
    ("target", "check", "verdict", "words"),
    [
        ("gemm('transposed')", "gemm", "fail transposed-scales", "of b transposed"),
        ("gemm('late')", "gemm", "fail stale-scales", "a block late"),
        ("gemm('cached')", "gemm", "fail stale-scales", "the call before"),
        ("gemm('flushes')", "gemm", "fail wrong-product", "for some codes"),
        ("gemm('half-scales')", "gemm", "warn wrong-for-far-scales", "is wrong: with scales near"),
        ("gemm('e4m3-scales')", "gemm", "fail rounds-scales", "every bit"),
        ("gemm('ratios')", "gemm", "warn wrong-for-zero-scales", "is nan"),
        ("gemm('one-output')", "gemm", "fail result-overwritten", "a later call"),
        ("gemm('short-grid')", "gemm", "fail wrong-product", "N=4224"),
        ("gemm('seam')", "gemm", "fail wrong-product", "K=7168"),
        ("gemm('few-rows')", "gemm_ragged", "fail wrong-when-ragged", "M=1,"),
        ("gemm('mid-size')", "gemm_ragged", "fail dropped-tail", "of M: the last 18 of 50"),
        ("gemm('tail')", "gemm_ragged", "fail dropped-tail", "the last 16 of"),
        ("gemm('ignores-strides')", "gemm_strided", "fail wrong-for-view", "b_codes"),
        ("gemm('bfloat16-sums')", "gemm", "warn drifts", "narrower"),
        ("gemm('bfloat16-sums')", "gemm_drift", "warn drifts", "K=16384"),
        ("gemm('scratch')", "writes", "fail argument-overwritten:a_scales", ""),
        ("swizzled_gemm('unswizzled')", "gemm", "fail unswizzled-scales", "row by row"),
        ("swizzled_gemm('reads-padding')", "gemm_strided", "warn reads-padding", "padding"),
    ],
)
def test_a_gemms_mistake_is_named(kernel, run, repro_fails, target, check, verdict, words):
    recipes = SWIZZLED if "swizzled_" in target else BLOCKS
    (finding,) = faults(run(check, kernel(target, "gemm", **recipes)))
    assert f"{finding.status} {finding.cause}" == verdict
    assert words in finding.message
    assert repro_fails(finding.repro)


@pytest.mark.parametrize(
    ("target", "op", "keys"),
    [("silu_mul()", "silu-mul", {}), ("Delayed()", "delayed", {}), ("gemm()", "gemm", BLOCKS)],
)
def test_an_op_is_traced_and_timed(kernel, run, target, op, keys):
    subject = kernel(target, op, **keys)
    assert not faults(run("compile.quantizer_graph", subject))
    (operation,) = timed_call.operations(subject, Context())
    exec(operation.setup, names := {})
    assert eval(operation.statement, names) is not None


def test_a_fused_kernel_that_reads_a_value_breaks_the_graph(kernel, run):
    (finding,) = run("compile.quantizer_graph", kernel("branching_rmsnorm", "rmsnorm"))
    assert finding.status == "warn"


def test_diff_tells_two_fused_kernels_apart(kernel):
    from dtypegate_suites.suites.numerics.versions import digests

    old, same, new = (
        digests(kernel(f"rmsnorm({fault!r})", "rmsnorm"), Context())
        for fault in ("", "unsigned", "gemma")
    )
    assert old == same != new


def test_a_delayed_function_is_refused(kernel, run):
    with pytest.raises(UsageError, match="needs a new object"):
        run("output", kernel("by_tensor", "delayed"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fake_rmsnorm --op layernorm", "calls it as f(x, weight, bias)"),
        ("fake_rmsnorm", "with no --op it is called as f(x)"),
        ("fake_rmsnorm --op rms-norm", "f(x, residual, weight)"),
        ("fake_rmsnorm --op rmsnorm:epsilon=1", "eps"),
        ("fake_rmsnorm --op rmsnorm+silu-mul", "One producer combines"),
        ("fake_rmsnorm --op rmsnorm --recipe fp8-row --match bytes", "judged on values"),
        ("fake_rmsnorm --op toy_ops:missing", "missing"),
        ("gemm() --op gemm", "needs a --recipe"),
        ("gemm() --op gemm --recipe nf4", "cannot be a GEMM's operand"),
    ],
)
def test_a_wrong_op_exits_with_2(arguments, words):
    command = [sys.executable, "-m", "dtypegate", "check", "-j1", *f"toy_ops:{arguments}".split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert done.returncode == 2
    assert words in " ".join((done.stdout + done.stderr).split())
