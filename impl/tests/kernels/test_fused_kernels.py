"""The fused kernels give what the torch backend gives, but for a producer's last bit."""

import functools
import os

import pytest
import torch

import refquant as rq

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
PRODUCERS = ["rms_norm", "residual", "silu_mul"]
ROW_WISE = [
    "delayed",
    "static",
    "row",
    "1x128",
    "1x32-column",
    "1x512",
    "mxfp8-swizzled",
    "mxfp4",
    "int8",
    "int8-zero-points",
    "int8-1x64-zero-points",
]
# The result's shape, the input's layout and dtype, and the weight's dtype
FORMS = {
    "narrow": ((67, 96), "dense", BF16, BF16),
    "5120": ((9, 5120), "padded", FP16, FP32),
    "ragged": ((9, 1203), "offset", BF16, BF16),
    "strided": ((9, 70), "stepped", FP32, FP16),
    "wide": ((2, 65_536), "dense", BF16, BF16),
    "wide-ragged": ((2, 33_001), "offset", FP32, FP32),
    "odd": ((9, 1203), "dense", BF16, BF16),  # Only the weight is aligned.
}
# Without a GPU, each recipe and each form of each producer at least once.
SAMPLE = [
    (producer, ROW_WISE[(4 * first + second) % len(ROW_WISE)], form)
    for first, producer in enumerate(PRODUCERS)
    for second, form in enumerate(FORMS)
]
# In Triton these two take the paths of the ragged ones, and the interpreter is slow.
INTERPRETED = [each for each in SAMPLE if each[2] not in ("wide", "odd")]


def run(producer, quantize, x, weight, residual):
    """`quantize` may be a quantizer with its keywords bound."""
    bound = isinstance(quantize, functools.partial)
    options = (
        {"quantizer": quantize.func, **quantize.keywords} if bound else {"quantizer": quantize}
    )
    if producer == "silu_mul":
        return rq.silu_mul(x, **options)
    return rq.rms_norm(x, weight, residual=residual if producer == "residual" else None, **options)


@pytest.fixture
def check(matrix, recipes, assert_matches_torch):
    def compare(producer, name, form, backend, device):
        (rows, cols), layout, dtype, weight_dtype = FORMS[form]
        x = matrix((rows, 2 * cols if producer == "silu_mul" else cols), layout, dtype, device)
        x.copy_(x.clamp(-100, 100))
        weight = torch.linspace(-1, 2, cols + 1, device=device).to(weight_dtype)
        weight = weight[1:] if layout == "offset" else weight[:-1]
        residual = matrix((rows, cols), "offset" if layout == "offset" else "dense", dtype, device)
        residual.copy_(residual.flip(1).clamp(-100, 100))
        before, total = x.clone(), residual.clone()
        ours, reference = (recipes[name](backend=b) for b in (backend, "torch"))
        got = run(producer, ours, x, weight, residual)
        wanted = run(producer, reference, x, weight, total)

        assert_close = functools.partial(torch.testing.assert_close, atol=0, equal_nan=True)
        assert_close(x, before, rtol=0)
        assert_close(residual, total, rtol=0)
        assert (got.shape, got.dtype) == ((rows, cols), dtype)
        assert got.scales.stride() == wanted.scales.stride()
        if name == "delayed":
            assert_close(ours.amax_history, reference.amax_history, rtol=2**-7)
        # A last bit moves a few codes by one step, or a scale by that bit.
        a, b = (t.cpu().dequantize(FP32) for t in (got, wanted))
        assert torch.equal(a.isnan(), b.isnan())
        a, b = a.nan_to_num(), b.nan_to_num()
        largest = b.abs().amax(1, keepdim=True)
        assert ((a - b).abs() <= largest / 2 + 1e-30).all()
        assert (~a.isclose(b, rtol=2**-7, atol=1e-30)).float().mean() < 0.004

    return compare


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "triton"])
@pytest.mark.parametrize("producer", PRODUCERS)
@pytest.mark.parametrize("name", ROW_WISE)
@pytest.mark.parametrize("form", FORMS)
def test_on_a_gpu(check, producer, name, form, backend):
    check(producer, name, form, backend, "cuda")


@pytest.mark.parametrize(("producer", "name", "form"), SAMPLE)
def test_cuda_source_on_the_host(cuda_on_host, check, producer, name, form):
    check(producer, name, form, "cuda", "cpu")


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") != "1", reason="needs TRITON_INTERPRET=1")
@pytest.mark.parametrize(("producer", "name", "form"), INTERPRETED)
def test_triton_in_the_interpreter(check, producer, name, form):
    pytest.importorskip("triton")
    check(producer, name, form, "triton", "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "triton"])
@pytest.mark.parametrize("producer", PRODUCERS)
@pytest.mark.parametrize("name", ["row", "1x32-column", "int8-zero-points"])
def test_a_graph_replays_it_and_holds_only_the_outputs(recipes, producer, name, backend):
    quantizer = recipes[name](backend=backend)
    x, residual = torch.randn(2, 256, 7168, device="cuda", dtype=BF16)
    weight, graph = torch.randn(7168, device="cuda", dtype=BF16), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = run(producer, quantizer, x, weight, residual)
    for size in (100, 0.01):
        x.copy_(torch.randn_like(x) * size)
        total = residual.clone()
        graph.replay()
        torch.cuda.reset_peak_memory_stats()
        wanted = run(producer, quantizer, x, weight, total)
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
        assert torch.equal(got.codes, wanted.codes) and torch.equal(got.scales, wanted.scales)
        assert torch.equal(residual, total)
        del wanted
