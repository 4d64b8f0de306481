"""rms_norm and silu_mul as a caller sees them: values, state, gradients, compile and errors."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional

import refquant as rq

E4M3 = rq.DType.kFloat8E4M3
ROW = rq.Float8BlockQuantizer(E4M3, block="row")


@pytest.mark.parametrize("columnwise", [False, True])
def test_every_recipe_gives_the_unfused_result(make, columnwise, stored):
    x, residual = torch.randn(2, 3, 5, 320).bfloat16()
    weight, total = torch.randn(320).bfloat16(), x + residual
    q = make(columnwise=columnwise)
    normalized = functional.rms_norm(total.double(), [320], weight.double(), 0.5).bfloat16()
    assert stored(rq.rms_norm(x, weight, 0.5, quantizer=q, residual=residual)) == stored(
        q(normalized)
    )
    assert torch.equal(residual, total)
    gate, up = x.double().chunk(2, -1)
    product = (gate * gate.sigmoid() * up).bfloat16()
    assert stored(rq.silu_mul(x, quantizer=q)) == stored(q(product))


def test_scales_that_are_given(device):
    x, weight = torch.full((2, 8), 3.0, device=device), torch.full((8,), 2.0, device=device)
    t = rq.rms_norm(x, weight, 0.0, quantizer=rq.Float8StaticQuantizer(E4M3), scale=0.25)
    assert t.scales.item() == 0.25 and (t.codes.view(torch.float8_e4m3fn).float() == 8).all()
    delayed = rq.Float8DelayedScalingQuantizer(E4M3, history_len=2)
    rq.rms_norm(x, weight, 0.0, quantizer=delayed)
    delayed.update()
    assert delayed.scale.item() == pytest.approx(448 / 2)


def test_a_strided_residual_is_written_and_its_version_moves(device):
    x, weight = torch.randn(4, 64, device=device), torch.ones(64, device=device)
    for residual in (torch.ones(64, 4, device=device).T, torch.ones(4, 64, device=device)):
        version = residual._version
        rq.rms_norm(x, weight, quantizer=ROW, residual=residual)
        assert torch.equal(residual, x + 1) and residual._version > version


def test_quantized_operands(device, stored):
    x, residual = map(ROW, torch.randn(2, 4, 64, device=device))
    weight, total = torch.ones(64, device=device), residual.dequantize()
    wanted = rq.rms_norm(x.dequantize(), weight, quantizer=ROW, residual=total)
    assert stored(rq.rms_norm(x, weight, quantizer=ROW, residual=residual)) == stored(wanted)
    assert stored(residual) == stored(ROW(total))


@pytest.mark.parametrize("shape", [(0, 64), (3, 0), (64,)])
def test_empty_tensors_and_vectors(shape, device):
    x = torch.ones(shape, device=device)
    assert rq.rms_norm(x, x.new_ones(shape[-1]), quantizer=ROW).dequantize().shape == shape
    assert rq.silu_mul(x, quantizer=ROW).shape == (*shape[:-1], shape[-1] // 2)


def test_gradients_pass_straight_through(device):
    x = torch.randn(4, 64, device=device, requires_grad=True)
    weight = torch.nn.Parameter(torch.randn(64, device=device))
    got = torch.autograd.grad(rq.rms_norm(x, weight, quantizer=ROW).dequantize().sum(), (x, weight))
    wanted = torch.autograd.grad(functional.rms_norm(x, [64], weight, 1e-6).sum(), (x, weight))
    torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("1x32-column", "inductor"),
        ("int4-zero-points", "aot_eager"),
        ("delayed", "aot_eager"),
        ("nvfp4", "aot_eager"),
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_one_graph_serves_every_shape(makers, name, backend, mode, device, stored):
    def run(q, x, weight, residual):
        a = rq.rms_norm(x, weight, eps=1e-5, quantizer=q, residual=residual)
        b = rq.silu_mul(x, quantizer=q)
        return a, a.scales + 0, b.dequantize(), residual

    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    fast = torch.compile(run, backend=counter, fullgraph=True, dynamic=True)
    ours, reference = (makers[name]() for _ in range(2))
    if name == "delayed":
        ours, reference = ours.to(device), reference.to(device)
    compilations = set()
    for shape in [(3, 5, 256), (4, 7, 640)]:
        x, weight = torch.randn(shape, device=device), torch.randn(shape[-1], device=device)
        with mode(), torch._functorch.config.patch(enable_autograd_cache=False):
            got = fast(ours, x, weight, torch.ones_like(x))
            wanted = run(reference, x, weight, torch.ones_like(x))
        assert list(map(stored, got)) == list(map(stored, wanted))
        compilations.add(counter.frame_count)
    assert len(compilations) == 1
    if name == "delayed":
        assert torch.equal(ours.amax_history, reference.amax_history)


@pytest.mark.parametrize("name", ["1x32-column", "int4-zero-points", "delayed"])
def test_the_fake_tells_the_truth(makers, name, device):
    q, (x, residual) = makers[name](), torch.randn(2, 3, 5, 96, device=device)
    given = x.new_ones(1) if name == "delayed" else None
    arguments = x, x.new_ones(96), residual, given, "rms_norm", 1e-6, q._recipe, "auto"
    tests = "test_schema", "test_faketensor"
    results = torch.library.opcheck(torch.ops.refquant.fused.default, arguments, test_utils=tests)
    assert set(results.values()) == {"SUCCESS"}


X, W = torch.ones(2, 8), torch.ones(8)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: rq.silu_mul(X[:, :7], quantizer=ROW), ValueError, "two equal halves"),
        (lambda: rq.silu_mul(X[0, 0], quantizer=ROW), ValueError, "scalar"),
        (lambda: rq.silu_mul(X.double(), quantizer=ROW), TypeError, "float64"),
        (lambda: rq.silu_mul([1.0], quantizer=ROW), TypeError, "not list"),
        (lambda: rq.silu_mul(X, quantizer=None), TypeError, "refquant quantizer"),
        (lambda: rq.silu_mul(X, quantizer=ROW, scale=1.0), TypeError, "Float8StaticQuantizer"),
        (lambda: rq.silu_mul(X, quantizer=rq.Float8StaticQuantizer(E4M3)), ValueError, "scale"),
        (lambda: rq.rms_norm(X, W[:4], quantizer=ROW), ValueError, r"shape \(8,\)"),
        (lambda: rq.rms_norm(X, W.int(), quantizer=ROW), ValueError, "int32"),
        (lambda: rq.rms_norm(X, None, quantizer=ROW), TypeError, "NoneType"),
        (lambda: rq.rms_norm(X, W, -1.0, quantizer=ROW), ValueError, "eps"),
        (lambda: rq.rms_norm(X, W, quantizer=ROW, residual=X.half()), ValueError, "like x"),
        (
            lambda: rq.rms_norm(X, W, quantizer=ROW, residual=W.expand(2, 8)),
            RuntimeError,
            "single memory location",
        ),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
