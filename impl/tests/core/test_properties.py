"""Laws over shapes, strides and magnitudes."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import refquant as rq
from refquant import DType

FP8 = st.sampled_from([DType.kFloat8E4M3, DType.kFloat8E5M2])
ROW_WISE = ["row", (1, 32), (1, 64), (1, 128), (1, 256), (1, 512)]
LAYOUTS = st.sampled_from(["linear", "swizzled"])
FP8_OPTIONS = {"pow2_scales": st.booleans(), "amax_epsilon": st.sampled_from([0.0, 0.01])}
FAMILIES = {
    rq.Float8DelayedScalingQuantizer: {"dtype": FP8},
    rq.Float8CurrentScalingQuantizer: {"dtype": FP8, **FP8_OPTIONS},
    rq.Float8BlockQuantizer: {
        "dtype": FP8,
        "block": st.sampled_from([*ROW_WISE, (128, 128)]),
        "scale_layout": st.sampled_from(["linear", "column"]),
        **FP8_OPTIONS,
    },
    rq.MXQuantizer: {
        "dtype": st.just(DType.kFloat4E2M1) | FP8,
        "scale_rule": st.sampled_from(["floor", "ceil", "even", "rceil"]),
        "scale_layout": LAYOUTS,
    },
    rq.NVFP4Quantizer: {"block": st.sampled_from([(1, 16), (16, 16)]), "scale_layout": LAYOUTS},
    rq.IntQuantizer: {
        "dtype": st.just(DType.kInt8),
        "block": st.sampled_from(ROW_WISE),
        "symmetric": st.booleans(),
    },
}
each_family = pytest.mark.parametrize("kind", FAMILIES, ids=lambda kind: kind.__name__)
quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)


@st.composite
def tensors(draw, device="cpu", finite=False):
    leading = draw(
        st.lists(st.integers(1, 5), max_size=2) | st.lists(st.integers(0, 140), max_size=1)
    )
    shape = (*leading, draw(st.sampled_from([16, 32, 128]) | st.integers(0, 140)))
    dtype = draw(st.sampled_from([torch.float32, torch.float16, torch.bfloat16]))
    limits = torch.finfo(dtype)
    top = draw(st.integers(int(math.log2(limits.tiny)) - 8, int(math.log2(limits.max)) - 3))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))
    spread = torch.randint(draw(st.integers(1, 30)), (*shape[:-1], 1), generator=generator)
    values = torch.randn(shape, generator=generator).clamp(-3, 3) * 2.0 ** (top - spread.double())
    specials = [0.0, -0.0] + ([] if finite else [torch.nan, torch.inf, -torch.inf, limits.max])
    for special in draw(st.lists(st.sampled_from(specials), max_size=3 if values.numel() else 0)):
        values.view(-1)[draw(st.integers(0, values.numel() - 1))] = special

    strides, size = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape) - 1, -1, -1))):
        strides[axis] = size * draw(st.integers(1, 2))
        size = strides[axis] * max(shape[axis], 1)
    offset = draw(st.integers(0, 3))
    storage = torch.full((size + offset,), torch.nan, dtype=dtype, device=device)
    return storage.as_strided(shape, strides, offset).copy_(values)


@each_family
@quick
@given(data=st.data())
def test_backends_and_strides_do_not_change_a_byte(kind, place, stored, data):
    backend, device = place
    options = data.draw(st.fixed_dictionaries(FAMILIES[kind] | {"columnwise": st.booleans()}))
    x = data.draw(tensors(device))
    before = stored(x)
    t = kind(backend=backend, **options)(x)
    expected = kind(backend="torch", **options)(x.cpu().contiguous())
    assert stored(t) == stored(expected)
    assert stored(t.dequantize()) == stored(expected.dequantize())
    assert stored(x) == before


@each_family
@quick
@given(data=st.data())
def test_columnwise_is_the_quantized_transpose(kind, stored, data):
    options, x = data.draw(st.fixed_dictionaries(FAMILIES[kind])), data.draw(tensors())
    transposed = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).T
    columns = kind(columnwise=True, **options)(x).columnwise
    assert stored(columns) == stored(kind(**options)(transposed))


@each_family
@quick
@given(data=st.data())
def test_a_partial_block_counts_as_zero_extended(kind, stored, data):
    options, x = data.draw(st.fixed_dictionaries(FAMILIES[kind])), data.draw(tensors())
    rows, columns = math.prod(x.shape[:-1]), x.shape[-1]
    padded = torch.nn.functional.pad(x.reshape(rows, columns), (0, -columns % 128, 0, -rows % 128))
    whole = kind(**options)(padded).dequantize()[:rows, :columns].reshape(x.shape)
    assert stored(kind(**options)(x).dequantize()) == stored(whole)


@each_family
@quick
@given(data=st.data())
def test_finite_stays_finite_with_its_sign_and_nan_stays_nan(kind, data):
    q = kind(**data.draw(st.fixed_dictionaries(FAMILIES[kind])))
    x = data.draw(tensors(finite=True))
    values = q(x).dequantize()
    assert values.isfinite().all()
    signed = values != 0 if kind is rq.IntQuantizer else ...  # Integers have one zero.
    assert torch.equal(values.signbit()[signed], x.signbit()[signed])
    x = data.draw(tensors())
    assert q(x).dequantize()[x.isnan()].isnan().all()


@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 5), (5, 0), (2, 0, 33)])
def test_scalars_and_empty_tensors(make, shape, device):
    t = make(columnwise=True)(torch.full(shape, 4.0, device=device))
    torch.testing.assert_close(t.dequantize(), torch.full(shape, 4.0, device=device))
    assert t.columnwise.dequantize().numel() == t.numel()


def test_broadcast_and_negated_views(make, stored, device):
    for x in (
        torch.randn(1, 40, device=device).expand(3, 40),
        torch.randn(3, 1, device=device).expand(2, 3, 40),
        torch.randn(3, 40, dtype=torch.complex64, device=device).conj().imag,
    ):
        assert stored(make()(x)) == stored(make()(x.resolve_neg().contiguous()))
