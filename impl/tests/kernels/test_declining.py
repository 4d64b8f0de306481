"""Why the GPU backends decline a request, and that asking costs nothing."""

import subprocess
import sys

import pytest
import torch

import refquant as rq
from refquant import backends, executor
from refquant.backends.cuda import nvrtc
from refquant.backends.gpu import tiled
from refquant.kernel import Request
from refquant.recipe import Recipe


@pytest.mark.parametrize(
    ("backend", "element", "capability", "reason"),
    [
        ("cuda", rq.DType.kFloat6E2M3, (9, 0), "sub-byte type of 6 bits"),
        ("triton", rq.DType.kFloat6E3M2, (9, 0), "sub-byte type of 6 bits"),
        ("cuda", rq.DType.kFloat8E4M3, (8, 6), "sm_86; sm_89 is the oldest"),
        ("triton", rq.DType.kFloat8E4M3, (7, 5), "sm_75; sm_80 is the oldest"),
        ("cuda", rq.DType.kFloat8E4M3, (77, 0), "NVRTC"),
    ],
)
def test_reasons(monkeypatch, backend, element, capability, reason):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    recipe, device = Recipe("mx", element, (1, 32), "rceil"), torch.device("cuda:0")
    request = Request("quantize", recipe, (4, 32), torch.float32, device, (32, 1), 16)
    kernel, explanation = executor.select(request, backend)
    assert kernel is None
    assert reason in explanation.reasons[backend]


def test_a_missing_nvrtc_is_a_reason_and_not_an_error(monkeypatch):
    monkeypatch.setattr(nvrtc, "_candidates", lambda: ["libnot-nvrtc.so"])
    monkeypatch.setattr(nvrtc, "_library", nvrtc._library.__wrapped__)
    assert "install nvidia-cuda-nvrtc" in nvrtc.unusable_reason.__wrapped__(90)


def test_cpu_use_starts_neither_cuda_nor_triton():
    pytest.importorskip("triton")
    program = """
import os, sys
os.environ.pop("TRITON_INTERPRET", None)
import torch, refquant as rq
quantizer, x = rq.NVFP4Quantizer(), torch.ones(4, 16)
quantizer(x).dequantize()
assert "TRITON_INTERPRET=1" in quantizer.explain(x).reasons["triton"]
assert not torch.cuda.is_initialized() and "triton" not in sys.modules

import triton
os.environ["TRITON_INTERPRET"] = "1"
assert "before Python starts" in quantizer.explain(x).reasons["triton"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("broken", [["triton"], ["triton", "cuda"]])
def test_auto_passes_over_a_backend_that_cannot_compile(monkeypatch, broken):
    def refuse(self, plan, architecture):
        raise OSError("no ptxas")

    bound = []
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(tiled, "architecture", lambda device: 90)
    for name in ("triton", "cuda"):
        kind = type(backends.kernels(name)[0])
        monkeypatch.setattr(kind, "reject_reason", lambda self, request: None)
        if name in broken:
            monkeypatch.setattr(kind, "compile", refuse)
        else:
            monkeypatch.setattr(kind, "bind", lambda *_: lambda *tensors: bound.append(tensors))
    t = rq.MXQuantizer(rq.DType.kFloat8E4M3, backend="torch")(torch.ones(4, 32))

    def dequantize(backend):
        quantizer = rq.MXQuantizer(rq.DType.kFloat8E4M3, backend=backend)
        return rq.QuantizedTensor.from_parts(quantizer, t.codes, t.scales).dequantize()

    rq.cache_clear()
    try:
        with pytest.raises(RuntimeError, match=r"triton cannot compile.*no ptxas"):
            dequantize("triton")
        with pytest.warns(UserWarning, match="no ptxas") as caught:
            values = dequantize("auto")
    finally:
        rq.cache_clear()
    assert len(caught) == len(broken)
    assert (values == 1).all() if "cuda" in broken else len(bound) == 1
