"""scaled_mm is the product of the dequantized operands, whichever GEMM computes it."""

from functools import partial

import pytest
import torch

import refquant as rq
from refquant import DType
from refquant.gemm import hardware

E4M3, E5M2, INT8 = DType.kFloat8E4M3, DType.kFloat8E5M2, DType.kInt8
BF16, FP32 = torch.bfloat16, torch.float32
block = partial(rq.Float8BlockQuantizer, E4M3)
TENSOR, ROW = rq.Float8CurrentScalingQuantizer(E4M3), block(block="row")
INTS, ZERO_POINTS = rq.IntQuantizer(INT8), rq.IntQuantizer(INT8, symmetric=False)
# The two quantizers, and the GEMM that takes them.
PAIRS = {
    "tensor": (TENSOR, TENSOR, "fp8"),
    "e5m2": (rq.Float8CurrentScalingQuantizer(E5M2), ROW, "fp8"),
    "rows": (ROW, ROW, "fp8"),
    "row-tensor": (ROW, TENSOR, "fp8"),
    "blocks": (block(scale_layout="column"), block(block=(128, 128)), "fp8 blocks"),
    "groups": (block(), block(), "fp8 blocks"),
    "int8": (INTS, INTS, "int8"),
    "zero-points": (ZERO_POINTS, ZERO_POINTS, "int8"),
    "one-zero-point": (ZERO_POINTS, INTS, "int8"),
    "mixed": (block(block=(1, 64)), rq.NVFP4Quantizer(), None),
}


def operands(pair, rows, columns, depth, device):
    def values(count):
        sizes = torch.rand(count, 1) * (1 + torch.arange(depth) // 128)
        return ((torch.randn(count, depth) + 0.5) * sizes).to(device)

    return PAIRS[pair][0](values(rows)), PAIRS[pair][1](values(columns))


def assert_product(got, a, b, dtype):
    left, right = a.dequantize(torch.float64), b.dequantize(torch.float64)
    assert got.dtype is dtype and got.is_contiguous()
    bound = left.abs() @ right.abs().mT * (2**-8 if dtype is BF16 else 2**-9)
    assert ((got - left @ right.mT).abs() <= bound).all()


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("dtype", [BF16, FP32], ids=str)
@pytest.mark.parametrize("shape", [(1, 256, 512), (67, 272, 384), (32, 16, 128), (5, 7, 70)])
def test_each_pair(monkeypatch, pair, shape, dtype, device):
    if device == "cpu":  # torch has these two on a CPU too, though slowly.
        monkeypatch.setattr(hardware, "gemms", lambda device: {"int8", "fp8"})
    calls = []
    for name in ("scaled_mm", "int_mm"):
        real = getattr(hardware, name)
        monkeypatch.setattr(hardware, name, lambda *a, f=real, **k: calls.append(f) or f(*a, **k))
    a, b = operands(pair, *shape, device)
    assert_product(rq.scaled_mm(a, b, out_dtype=dtype), a, b, dtype)
    if shape[2] != 128:
        assert len(calls) == (PAIRS[pair][2] in hardware.gemms(a.device) and shape[2] % 16 == 0)


def test_leading_dimensions_stacks_and_autocast(device):
    q = block(block=(128, 128))
    x, w = torch.randn(3, 5, 64, device=device), torch.randn(3, 32, 64, device=device)
    for a, b in [(ROW(x), ROW(w[0])), (ROW(x[0, 0]), ROW(w[0])), (ROW(x), q(w, stacked=True))]:
        with torch.autocast(device):
            got = rq.scaled_mm(a, b, FP32)
        assert_product(got, a, b, FP32)
    assert rq.scaled_mm(ROW(x[0, :0]), ROW(w[0])).shape == (0, 32)


def test_a_layer_compiles_whole(device):
    def layer(x, weight, b):
        return rq.scaled_mm(rq.rms_norm(x, weight, quantizer=PAIRS["blocks"][0]), b)

    torch.compiler.reset()
    fast = torch.compile(layer, backend="aot_eager", fullgraph=True)
    weight, (_, b) = torch.rand(512, device=device), operands("blocks", 1, 128, 512, device)
    for rows in (4, 7, 9):
        x = torch.randn(rows, 512, device=device)
        assert torch.equal(fast(x, weight, b), layer(x, weight, b))


@pytest.mark.gpu
@pytest.mark.parametrize("pair", PAIRS)
def test_a_graph_replays_it(pair):
    (a, b), graph = operands(pair, 7, 256, 512, "cuda"), torch.cuda.CUDAGraph()
    rq.scaled_mm(a, b)
    with torch.cuda.graph(graph):
        got = rq.scaled_mm(a, b)
    a.quantize_(torch.randn(7, 512))
    graph.replay()
    assert_product(got, a, b, BF16)


def test_gradients_pass_straight_through(device):
    x, b = (
        torch.randn(4, 32, device=device, requires_grad=True),
        ROW(torch.randn(16, 32).to(device)),
    )
    rq.scaled_mm(ROW(x), b, FP32).sum().backward()
    torch.testing.assert_close(x.grad, b.dequantize().sum(0).expand(4, 32))


def test_bad_operands():
    a = ROW(torch.ones(4, 32))
    with pytest.raises(TypeError, match="two QuantizedTensors"):
        rq.scaled_mm(a, a.dequantize())
    with pytest.raises(ValueError, match=r"\(4, 32\) and \(32, 4\)"):
        rq.scaled_mm(a, ROW(torch.ones(32, 4)))
    with pytest.raises(TypeError, match="dtype must be"):
        rq.scaled_mm(a, a, torch.int32)
