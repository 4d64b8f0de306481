"""Slices and transposes follow their QuantizedTensor, and write to it."""

import copy
import io

import pytest
import torch

import refquant as rq


@pytest.fixture
def x(device):
    return torch.randn(8, 128, device=device)


WRITES = {
    "row": lambda t: t[1].zero_(),
    "diagonal": lambda t: t.fill_diagonal_(9.0),
    "view of a view": lambda t: t.T[3:70][::2].add_(1),
    "item of a view": lambda t: t[2].__setitem__(5, 7.0),
    "out": lambda t: torch.ones(128, device=t.device, out=t[4]),
    "batch norm": lambda t: torch.nn.functional.batch_norm(t[2:] + 9, t[0], t[1], training=True),
    "two views at once": lambda t: torch._foreach_mul_([t[0], t[7]], 3.0),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_through_a_view_reaches_the_tensor(make, x, write, stored):
    q = make(columnwise=True)
    t = q(x)
    values = t.dequantize()
    write(values)
    write(t)
    assert stored(t) == stored(q(values))


def test_methods_that_bypass_the_dispatcher():
    t = rq.MXQuantizer(rq.DType.kFloat8E4M3)(torch.ones(2, 32))
    t.apply_(lambda value: value + 1)
    t[1].map_(t[0], lambda own, other: own * other)
    assert t[:, 0].tolist() == [2, 4]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_view_shows_later_writes(makers, x, mode):
    with mode():
        t = makers["1x128"](columnwise=True)(x)
        row, column = t[1], t.columnwise[:, 1]
        t.view(2, 4, 128).fill_(2.0)
    assert row.tolist() == column.tolist() == [2.0] * 128


def test_a_view_serves_as_a_plain_tensor(makers, x):
    t = makers["nvfp4"]()(x)
    view, values = t[2:4], t.dequantize()[2:4]
    torch.save(view, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    for plain in (
        view + 0,
        view.dequantize(),
        copy.deepcopy(view),
        torch.from_dlpack(view),
        loaded,
    ):
        assert type(plain) is torch.Tensor
        assert torch.equal(plain, values)
    assert (view.cpu().numpy() == values.cpu().numpy()).all()
    assert repr(view) == repr(values)
    assert torch.equal(view.unsqueeze_(0), values[None])


def test_views_under_compile(makers, x):
    def compiled(function, **options):
        torch.compiler.reset()
        return torch.compile(function, backend="aot_eager", fullgraph=True, **options)

    t = makers["1x128"]()(x)
    values = t.dequantize()
    assert torch.equal(compiled(lambda v: v * 2, dynamic=True)(t[1:].detach()), values[1:] * 2)
    row = t[1]
    compiled(lambda t: t[1].zero_().sum())(t)
    assert not t.dequantize()[1].any() and not row.any()
    with pytest.raises(NotImplementedError, match="read-only"):
        compiled(lambda x: makers["1x128"]()(x)[1])(x).zero_()


def test_a_small_optimizer_step_is_rounded_away():
    weight = torch.nn.Parameter(rq.MXQuantizer(rq.DType.kFloat8E4M3)(torch.ones(1, 32)))
    weight.grad = torch.ones(1, 32)
    optimizer = torch.optim.SGD([weight], lr=0.01)
    for _ in range(10):
        optimizer.step()
    assert weight.tolist() == [[1.0] * 32]


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("view", [lambda t: t, lambda t: t[1], lambda t: t.unsqueeze(0)])
def test_an_output_of_another_shape_raises_and_nothing_is_written(view):
    t = rq.MXQuantizer(rq.DType.kFloat8E4M3)(torch.ones(4, 32))
    with pytest.raises(NotImplementedError, match="would resize"):
        torch.neg(torch.ones(2, 64), out=view(t))
    assert (t == 1).all()
