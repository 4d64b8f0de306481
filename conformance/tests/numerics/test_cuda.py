"""The checks that need a GPU."""

from pathlib import Path

import pytest
import torch

import dtypegate

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]


@pytest.mark.parametrize(
    ("check", "trait", "mended", "words"),
    [
        ("stream", "default_stream", "", "does not run on the current stream"),
        ("cuda_graph", "waits_for_the_device", "", "cannot be captured"),
        ("huge", "32_bit_offsets", "in_bands", "past 2^31"),
    ],
)
def test_a_fault_is_caught(run, toy, repro_fails, check, trait, mended, words):
    if check == "huge" and torch.cuda.mem_get_info()[0] < 16 * 2**30:
        pytest.skip("it needs 16 GiB of free GPU memory")
    assert run(check, toy("mxfp8", mended), "cuda") == []
    (failure,) = run(check, toy("mxfp8", trait), "cuda")
    assert failure.status == "fail"
    assert words in failure.message
    assert repro_fails(failure.repro)
    torch.cuda.empty_cache()


def test_bytes_are_compared_on_the_device(run, toy, repro_fails):
    assert run("ties", toy("mxfp8"), "cuda") == []
    (failure,) = run("padding", toy("mxfp8:scale_layout=swizzled", "dirty_padding"), "cuda")
    assert "x.to('cuda')" in failure.repro
    assert repro_fails(failure.repro)


def test_a_fault_on_the_device_is_the_subjects_failure():
    """In workers, since it ends the CUDA context."""
    options = {"suites": ["numerics"], "device": "cuda", "path": [str(Path(__file__).parent)]}
    results = dtypegate.check("toy_values:faults_when_misaligned", **options)
    wrong = [(r.check, r.status, r.cause) for r in results if r.status in ("fail", "error")]
    assert wrong == [("numerics.misaligned", "fail", "cuda-fault")]
