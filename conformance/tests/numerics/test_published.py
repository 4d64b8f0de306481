"""Published quantizers, judged on values: each fails for its real faults and for nothing else."""

import tomllib
from importlib import metadata, resources

import pytest
import torch

import dtypegate

# For each profile, the distribution and the release that the verdicts are true of.
RELEASES = {
    "compressed-tensors": ("compressed-tensors", "0.21.0"),
    "modelopt": ("nvidia-modelopt", "0.49.0"),
    "torchao": ("torchao", "0.18.0"),
    "transformer-engine": ("transformer-engine", "2.20.2"),
    "vllm": ("vllm", "0.35.0"),
}

SOUND = set()
# The checks that must fail, as found by decoding each result in float64 with its own scales.
ON_A_CPU = {
    "compressed-tensors:fp8-tensor": SOUND,
    "compressed-tensors:fp8-channel": SOUND,
    "compressed-tensors:fp8-group": SOUND,
    "compressed-tensors:fp8-block": SOUND,
    "compressed-tensors:int8": SOUND,
    "compressed-tensors:int4": SOUND,
    "compressed-tensors:int4-zero-points": SOUND,
    "compressed-tensors:mxfp4": SOUND,
    "compressed-tensors:mxfp8": SOUND,
    # Below an amax of 0.041 the global scale overflows float16, and becomes 1.
    "compressed-tensors:nvfp4": {"accurate"},
    # These three make NaN of a zero tensor, and the second of a zero block too.
    "modelopt:fp8-tensor": {"finite"},
    "modelopt:fp8-block": {"finite"},
    "modelopt:nvfp4": {"finite"},
    "modelopt:mxfp4": SOUND,
    "modelopt:mxfp8": SOUND,
    # These two make NaN of a zero tensor, and the second of a zero row too.
    "torchao:Float8Tensor-tensor": {"finite"},
    "torchao:Float8Tensor-row": {"finite"},
    "torchao:Int8Tensor-tensor": SOUND,
    "torchao:Int8Tensor-row": SOUND,
    "torchao:Int8Tensor-row-zero-points": SOUND,
    "torchao:int4": SOUND,
    "torchao:int4-zero-points": SOUND,
}
# For speed, two or three of each library meet the checks of views, modes and shapes too. The rest
# are judged on their arithmetic.
IN_FULL = {
    "compressed-tensors:int4-zero-points",
    "compressed-tensors:nvfp4",
    "modelopt:fp8-block",
    "modelopt:nvfp4",
    "torchao:Float8Tensor-row",
    "torchao:Int8Tensor-row-zero-points",
    "torchao:int4",
}
ARITHMETIC = ("output", "finite", "nearest", "accurate", "unbiased", "contained")
ON_A_GPU = {
    "transformer-engine:fp8-tensor": SOUND,
    # A 128x0 tensor kills the process, and 128x128 also faults on a misaligned view.
    "transformer-engine:fp8-1x128": {"empty"},
    "transformer-engine:fp8-128x128": {"empty", "misaligned"},
    "vllm:fp8-tensor": SOUND,
    "vllm:fp8-token": SOUND,
    "vllm:int8-token": SOUND,
    "vllm:fp8-1x128": SOUND,
    "vllm:fp8-1x128-ue8m0": SOUND,
    "vllm:fp8-1x128-column-major": SOUND,
    "vllm:fp8-1x128-triton": SOUND,
}


def judged_on_values(profile):
    text = (resources.files("dtypegate_suites.profiles") / f"{profile}.toml").read_text()
    return {
        each["name"]: each
        for each in tomllib.loads(text)["tool"]["dtypegate"]["subject"]
        if "_adapters:" in each["target"]
        and not each.keys() & {"recipe", "op"}
        and "numerics" in each.get("suites", ["numerics"])
    }


def target_of(name):
    """Skips the test unless the release that its verdict is true of is installed."""
    profile = name.partition(":")[0]
    distribution, release = RELEASES[profile]
    installed = {
        each.version.partition("+")[0] for each in metadata.distributions(name=distribution)
    }
    if installed != {release}:
        pytest.skip(f"the verdict is that of {distribution} {release}")
    return judged_on_values(profile)[name]["target"]


def test_every_subject_has_a_verdict():
    devices = {
        name: keys.get("device", "cpu")
        for profile in RELEASES
        for name, keys in judged_on_values(profile).items()
    }
    assert devices == dict.fromkeys(ON_A_CPU, "cpu") | dict.fromkeys(ON_A_GPU, "cuda")


@pytest.mark.parametrize("name", ON_A_CPU)
def test_on_a_cpu(load, statuses, run, repro_fails, name):
    subject = load(target_of(name))
    found = statuses(subject, only=None if name in IN_FULL else ARITHMETIC, large="int4" in name)
    assert not [check for check, seen in found.items() if "error" in seen]
    assert {check for check, seen in found.items() if "fail" in seen} == ON_A_CPU[name]
    for check in ON_A_CPU[name]:
        assert all(repro_fails(each.repro) for each in run(check, subject) if each.status == "fail")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("name", ON_A_GPU)
def test_on_a_gpu(name):
    """In workers, since some of these faults end the process or spoil its CUDA context."""
    results = dtypegate.check(target_of(name), suites=["numerics"], device="cuda")
    assert not [result.message for result in results if result.status == "error"]
    failed = {result.check for result in results if result.status == "fail"}
    assert failed == {f"numerics.{check}" for check in ON_A_GPU[name]}
