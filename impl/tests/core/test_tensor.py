import copy

import numpy
import pytest
import torch

import refquant as rq
from refquant import DType


@pytest.fixture
def x(device):
    return torch.randn(2, 3, 128, device=device, dtype=torch.bfloat16)


def test_it_stands_in_for_the_input(make, x):
    t = make()(x)
    assert (t.shape, t.dtype, t.device) == (x.shape, x.dtype, x.device)
    assert t.dequantize(dtype=torch.float32).dtype == torch.float32
    assert (t.dequantize() - x).norm() < 0.15 * x.norm()
    assert type(t + 1) is torch.Tensor
    assert torch.equal(t @ x.mT, t.dequantize() @ x.mT)
    assert torch.equal(torch.cat([t, x])[:2], t.dequantize())
    assert t.tolist() == t.dequantize().tolist()
    assert t.float().cpu().numpy().shape == x.shape
    assert all(text in repr(t) for text in (t.element_dtype.name, "(2, 3, 128)", "bfloat16"))


def test_it_hands_no_null_pointer_to_other_libraries(makers, x):
    t = makers["nvfp4"]()(x)
    with pytest.raises(BufferError, match="dequantize"):
        torch.from_dlpack(t)
    assert not hasattr(t, "__cuda_array_interface__")


def test_scalars(makers, x, stored):
    three, q = makers["current"]()(x.new_tensor(3.5)), makers["nvfp4"]()
    assert (f"{three:.2f}", f"{three}") == ("3.50", repr(three))
    for amax in (three, numpy.float32(3.5)):
        assert type(q(x, amax=amax).amax) is torch.Tensor
        assert stored(q(x, amax=amax)) == stored(q(x, amax=3.5))
    assert stored(q(x).copy_(3.5)) == stored(q(torch.full_like(x, 3.5)))


def test_a_quantized_input_is_quantized_again(x, stored):
    t, q = rq.MXQuantizer(DType.kFloat8E4M3)(x), rq.NVFP4Quantizer()
    assert stored(q(t)) == stored(q(t.dequantize()))


@pytest.mark.parametrize("width", [128, 33])
def test_views_that_keep_the_last_dimension_share_storage(make, x, width, stored):
    x = x[..., :width]
    t = make(columnwise=True)(x)
    for view in (t.view(-1, width), t.reshape(3, 2, width), t.flatten(0, 1), t.detach()):
        assert stored(view) == stored(make(columnwise=True)(x.reshape(view.shape)))
        assert view.codes.data_ptr() == t.codes.data_ptr()
    with pytest.raises(RuntimeError, match="invalid for input"):
        t.view(7, width)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("current", (-1, 3)), ("1x128", (-1,)), ("mxfp6", (-1, 32)), ("nvfp4", (-1, 48))],
)
def test_views_that_keep_whole_blocks_stay_quantized(makers, name, shape, x, stored):
    q = makers[name]()
    assert stored(q(x).view(shape)) == stored(q(x.view(shape)))

    t = makers[name](columnwise=True)(x)
    before, other = stored(t), t.view(shape)
    assert stored(other) == stored(q(x.view(shape)))
    other.zero_()
    assert stored(t) == before


@pytest.mark.parametrize(
    ("name", "width"), [("1x128", 64), ("128x128", 256), ("mxfp4-swizzled", 64), ("nvfp4", 3)]
)
def test_other_views_warn_and_dequantize(makers, name, width, x):
    t = makers[name]()(x)
    with pytest.warns(UserWarning, match="dequantized copy") as warned:
        view = t.reshape(-1, width)
    assert warned[0].filename == __file__
    assert type(view) is torch.Tensor
    assert torch.equal(view, t.dequantize().view(-1, width))


def test_copies_are_independent(make, x, stored):
    t = make(columnwise=True)(x)
    before = stored(t)
    for other in (t.clone(), copy.deepcopy(t), t.to(x.device, copy=True)):
        assert stored(other) == before
        other.zero_()
        assert stored(t) == before


def test_to(make, x, stored):
    t = make(columnwise=True)(x)
    moved = t.to("cpu", torch.float16)
    assert (moved.dtype, moved.columnwise.dtype) == (torch.float16, torch.float16)
    assert stored(moved) == stored(t)
    assert t.to("meta").columnwise.scales.is_meta
    wide = t.dequantize(torch.float32).double()
    assert stored(t.double()) == stored(t.dequantize(torch.float64)) == stored(wide)


def test_requantizing_in_place(make, x, stored):
    q = make(columnwise=True)
    t, y = q(x), torch.randn_like(x)
    address, view = t.codes.data_ptr(), t.view(6, 128)
    assert t.quantize_(y) is t
    assert stored(t) == stored(q(y))
    assert stored(view) == stored(q(y.view(6, 128)))
    assert stored(t.copy_(q(x))) == stored(q(x))
    assert stored(t.copy_(y[0, 0])) == stored(q(y[0, 0].expand_as(x)))

    other = rq.MXQuantizer(DType.kFloat8E5M2)(y)
    assert stored(t.copy_(other)) == stored(q(other.dequantize()))
    assert stored(torch.empty_like(x).copy_(t)) == stored(t.dequantize())

    expected = q(t.dequantize() + x)
    assert t.add_(x) is t
    assert stored(t) == stored(expected)
    assert stored(torch.mul(x, 2, out=t)) == stored(q(x * 2))
    t[1] = 0
    assert not t.dequantize()[1].any()
    assert t.codes.data_ptr() == address


def test_a_delayed_tensor_lowers_its_scale_rather_than_clip(makers):
    t = makers["delayed"]()(torch.ones(2))
    assert t.copy_(torch.tensor([1792.0, 4.0])).tolist() == [1792.0, 4.0]


def test_what_cannot_work_in_place_raises(makers, x, stored):
    t, other = makers["nvfp4"]()(x), makers["current"]()(x[0])
    with pytest.raises(NotImplementedError, match="dequantize"):
        t.transpose_(0, 1)
    with pytest.raises(TypeError, match="quantize_"):
        t.data = x
    with pytest.raises(TypeError, match="call a quantizer"):
        rq.QuantizedTensor(x)
    t.data = other
    assert stored(t) == stored(other)


def test_the_gradient_passes_straight_through(make, x):
    weights = torch.randn_like(x)
    for read in (lambda t: t.dequantize(torch.float32), lambda t: t, lambda t: t.clone().float()):
        leaf = x.clone().requires_grad_()
        (read(make()(leaf).view(6, 128)) * weights.view(6, 128)).sum().backward()
        assert type(leaf.grad) is torch.Tensor
        assert torch.equal(leaf.grad, weights)
    with torch.no_grad():
        assert not make()(leaf).requires_grad


def linear(q):
    layer = torch.nn.Linear(64, 8)
    layer.weight = torch.nn.Parameter(q(layer.weight.detach()))
    layer.register_buffer("table", q(torch.randn(4, 64)))
    return layer


def test_life_in_a_module(make, device, stored):
    layer, twin = linear(make()).to(device, torch.bfloat16), linear(make())
    assert isinstance(layer.weight, rq.QuantizedTensor)
    assert layer.weight.codes.device.type == layer.table.codes.device.type == device
    x = torch.randn(5, 64, device=device, dtype=torch.bfloat16)
    expected = torch.nn.functional.linear(x, layer.weight.dequantize(), layer.bias)
    assert torch.equal(layer(x), expected)
    with torch.inference_mode():
        assert torch.equal(layer(x), expected)
        assert isinstance(layer.table.reshape(2, 2, 64).to(torch.float16), rq.QuantizedTensor)
        assert isinstance(make()(x).reshape(1, 5, 64), rq.QuantizedTensor)

    twin.load_state_dict(layer.state_dict())
    assert stored(twin.weight) == stored(copy.deepcopy(layer).weight) == stored(layer.weight)
    assert twin.share_memory().table.codes.is_shared()


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizer_trains_a_quantized_parameter(foreach):
    layer, x = linear(rq.MXQuantizer(DType.kFloat8E4M3)), torch.randn(32, 64)
    optimizer, losses = torch.optim.SGD(layer.parameters(), lr=1.0, foreach=foreach), []
    layer.bias.requires_grad_(False)
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(layer(x).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert isinstance(layer.weight, rq.QuantizedTensor)
    assert losses[-1] < losses[0] / 4
