import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import refquant as rq
from refquant.formats import FORMATS

LARGEST = {dtype: element.max for dtype, element in FORMATS.items()}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # A cached graph would hide a change in refquant's tracing.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def test_one_graph_serves_every_shape(make, device, stored):
    def run(q, x):
        t = q(x)
        return t, t.dequantize(dtype=torch.float32), t.codes, t.columnwise.dequantize()

    counter = CompileCounterWithBackend("aot_eager")
    fast, q = compiled(run, counter, dynamic=True), make(columnwise=True)
    for shape in [(3, 150, 400), (5, 131, 777), (2, 256, 512)]:
        x = torch.randn(shape, device=device, dtype=torch.bfloat16)
        expected = list(map(stored, run(q, x)))
        outputs = fast(q, x)
        assert list(map(stored, outputs)) == expected
        assert outputs[0].is_contiguous()
    assert counter.frame_count == 1


def test_inductor_gives_the_bytes_of_eager(makers, device, stored):
    def run(quantizers, x):
        tensors = [q(x.T * 2).view(1, -1, len(x)) for q in quantizers]
        return [*tensors, *(t.dequantize() for t in tensors)]

    fast = compiled(run, "inductor", dynamic=True)
    quantizers = [make(columnwise=True) for make in makers.values()]
    for shape in [(300, 200), (257, 384)]:
        x = torch.randn(shape, device=device)
        expected = list(map(stored, run(quantizers, x)))
        assert list(map(stored, fast(quantizers, x))) == expected


@pytest.mark.parametrize("name", ["delayed", "128x128", "mxfp4-swizzled", "nvfp4"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_tensors_pass_in_and_out(makers, name, dynamic, device, stored):
    def run(t, x):
        return t.view(-1, t.shape[-1]), t.clone().half(), t.dequantize(), t * x, t.columnwise + 1

    fast = compiled(run, dynamic=dynamic)
    for shape in [(2, 3, 160), (4, 5, 290)] if dynamic else [(2, 3, 160)]:
        x = torch.randn(shape, device=device)
        t = makers[name](columnwise=True)(x.flatten(0, 1)).view(shape)
        assert list(map(stored, fast(t, x))) == list(map(stored, run(t, x)))


@pytest.mark.parametrize("name", ["delayed", "nvfp4"])
def test_requantizing_an_input(makers, name, device, stored):
    q, (x, y) = makers[name](columnwise=True), torch.randn(2, 4, 64, device=device)
    fast = compiled(lambda t, y: t.quantize_(y))
    for t in (q(x), q(x).clone()):  # Only the first shares parts with its column-wise copy.
        fast(t, y)
        assert stored(t) == stored(q(y))


def test_backward(make, device):
    q, x = make(), torch.randn(4, 64, device=device, requires_grad=True)
    compiled(lambda x: q(x).dequantize().square().sum())(x).backward()
    assert torch.equal(x.grad, 2 * q(x).dequantize())


def test_a_module_with_a_quantized_parameter(device):
    layer, x = torch.nn.Linear(64, 8, device=device), torch.randn(4, 64, device=device)
    layer.weight = torch.nn.Parameter(rq.NVFP4Quantizer()(layer.weight.detach()))
    compiled(layer)(x).sum().backward()
    torch.testing.assert_close(layer.weight.grad, x.sum(0).expand(8, 64))
    with torch.inference_mode():
        assert torch.equal(compiled(layer)(x), layer(x))


def test_inference_mode(makers, device, stored):
    q, x = makers["nvfp4"](), torch.randn(4, 64, device=device)
    with torch.inference_mode():
        assert stored(compiled(lambda x: q(x))(x)) == stored(q(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda q, x: q(x).dequantize(),
        lambda q, x: x * LARGEST[q.dtype],
        lambda q, x: x * q(x).element_dtype.bits,
        lambda q, x: rq.MXQuantizer(q.dtype, scale_rule=q.scale_rule)(x).dequantize(),
    ],
    ids=["call", "table", "tensor", "construct"],
)
def test_quantizers_that_differ_only_in_dtype_get_their_own_answers(function):
    counter, x = CompileCounterWithBackend("eager"), torch.randn(4, 64)
    fast = compiled(function, counter)
    for dtype in [*FORMATS, *reversed(FORMATS)]:
        assert torch.equal(fast(rq.MXQuantizer(dtype), x), function(rq.MXQuantizer(dtype), x))
    assert counter.frame_count == len(FORMATS)


@pytest.mark.parametrize("spell", [rq.DType, rq.native.DType, int])
def test_a_quantizer_is_built_inside_from_a_dtype_argument(spell, stored):
    fast, x = compiled(lambda dtype, x: rq.MXQuantizer(dtype)(x), "eager"), torch.randn(4, 64)
    for dtype in FORMATS:
        assert stored(fast(spell(dtype), x)) == stored(rq.MXQuantizer(dtype)(x))


def test_tensors_that_differ_only_in_dtype_get_their_own_answers():
    fast, x = compiled(lambda t: t.dequantize() * LARGEST[t.element_dtype]), torch.randn(4, 64)
    for dtype in FORMATS:
        t = rq.MXQuantizer(dtype)(x)
        assert torch.equal(fast(t), t.dequantize() * LARGEST[dtype])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_delayed_scaling_keeps_its_state(backend, device, stored):
    def step(q, x):
        t = q(x)
        q.update()
        return t

    fast = compiled(step, backend)
    ours, eager = (rq.Float8DelayedScalingQuantizer(7, history_len=2) for _ in range(2))
    for size in (3.0, 70.0, 0.1, 0.2):
        x = torch.randn(4, 64, device=device) * size
        assert stored(fast(ours, x)) == stored(step(eager, x))
        assert list(map(stored, ours.buffers())) == list(map(stored, eager.buffers()))


def test_a_delayed_quantizer_compiles_in_place(stored):
    ours, eager = (rq.Float8DelayedScalingQuantizer(7) for _ in range(2))
    counter, x = CompileCounterWithBackend("aot_eager"), torch.randn(4, 64)
    ours.compile(backend=counter, fullgraph=True)
    assert stored(ours(x)) == stored(eager(x))
    assert counter.frame_count == 1


def test_a_compiled_delayed_quantizer_runs_its_hooks():
    plain, hooked = (rq.Float8DelayedScalingQuantizer(7) for _ in range(2))
    hooked.register_forward_hook(lambda *_: "hooked")
    torch.compile(plain, backend="eager")(torch.ones(4))
    assert torch.compile(hooked, backend="eager")(torch.ones(4)) == "hooked"


def test_a_given_amax(device, stored):
    q, x = rq.NVFP4Quantizer(), torch.randn(4, 64, device=device)
    fast = compiled(lambda x, amax: q(x, amax=amax))
    for amax in (torch.tensor(5.0), 6.0, 7.0):
        assert stored(fast(x, amax)) == stored(q(x, amax=amax))


def test_a_tensor_lives_through_a_graph_break(makers, stored):
    def run(x):
        t = makers["nvfp4"]()(x)
        torch._dynamo.graph_break()
        return torch.compiler.disable(lambda t: t + 1, recursive=False)(t) * t

    x = torch.randn(4, 64)
    assert stored(torch.compile(run, backend="aot_eager")(x)) == stored(run(x))


@pytest.mark.parametrize("name", ["delayed", "128x128", "mxfp4-swizzled", "nvfp4"])
def test_opcheck(makers, name, device):
    q, x = makers[name](), torch.randn(2, 3, 40, device=device)
    t, given = q(x), getattr(q, "scale", None)
    ops = torch.ops.refquant
    torch.library.opcheck(ops.quantize, (x, given, q._recipe, "auto", True))
    torch.library.opcheck(ops.quantize_tensor, (x, given, q._recipe, "auto", False))
    arguments = t.codes, t.scales, t.amax, q._recipe, "auto", x.shape, x.dtype
    torch.library.opcheck(ops.dequantize, arguments)
    if name == "delayed":
        torch.library.opcheck(ops.delayed_step, (q.amax_history, q.scale, 448.0, False))
