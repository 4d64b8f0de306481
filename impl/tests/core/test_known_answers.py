"""Answers worked out from the formats' definitions, on every backend."""

import ml_dtypes
import numpy as np
import pytest
import torch

import refquant as rq
from refquant import DType
from refquant.backends.torch.codes import encode, table
from refquant.formats import FORMATS

E4M3, E5M2, E2M1 = DType.kFloat8E4M3, DType.kFloat8E5M2, DType.kFloat4E2M1
NAN, INF = float("nan"), float("inf")
PEERS = {
    E4M3: ml_dtypes.float8_e4m3fn,
    E5M2: ml_dtypes.float8_e5m2,
    DType.kFloat6E2M3: ml_dtypes.float6_e2m3fn,
    DType.kFloat6E3M2: ml_dtypes.float6_e3m2fn,
    E2M1: ml_dtypes.float4_e2m1fn,
}


@pytest.fixture
def run(place):
    backend, device = place

    def quantize(kind, dtype, values, input_dtype=torch.float32, **options):
        x = torch.as_tensor(values, dtype=input_dtype, device=device)
        return kind(dtype, backend=backend, **options)(x)

    return quantize


@pytest.mark.parametrize("dtype", PEERS)
def test_codes_agree_with_ml_dtypes(dtype, stored):
    element, peer = FORMATS[dtype], PEERS[dtype]
    codes = torch.arange(1 << dtype.bits).to(torch.uint8)
    values = torch.from_numpy(codes.numpy().view(peer).astype(np.float32))
    assert stored(table(dtype, codes)[codes.int()]) == stored(values)
    assert element.max == values[values.isfinite()].max().item()

    grid = values[values.isfinite()].sort().values
    ties = (grid[1:] + grid[:-1]) / 2
    probes = torch.cat((grid, ties, ties.nextafter(grid[1:]), ties.nextafter(grid[:-1])))
    assert (
        encode(probes.clone(), dtype).tolist()
        == probes.numpy().astype(peer).view(np.uint8).tolist()
    )


def test_current_scaling(run):
    t = run(rq.Float8CurrentScalingQuantizer, E4M3, [[-7.0, 1.0, -0.0, 17 / 64, 19 / 64]])
    assert t.scales.tolist() == [1 / 64]
    assert t.codes.tolist() == [[0xFE, 0x68, 0x80, 0x58, 0x5A]]
    assert t.dequantize().tolist() == [[-7.0, 1.0, 0.0, 16 / 64, 20 / 64]]


@pytest.mark.parametrize(
    ("values", "options", "scale"),
    [
        ([3.0], {"pow2_scales": True}, 2.0**-7),
        ([2.0**-20], {"amax_epsilon": 3.5}, 2.0**-7),
        ([0.0], {}, 1.0),
        ([INF, 2.0], {}, 1.0),
        ([NAN, 7.0], {}, 2.0**-6),
        ([7.0, NAN], {}, 2.0**-6),
        ([2.0**-140], {}, 2.0**-128),
    ],
)
def test_fp8_scales(run, values, options, scale):
    for kind in (rq.Float8CurrentScalingQuantizer, rq.Float8BlockQuantizer):
        assert run(kind, E4M3, values, **options).scales.tolist() == [scale]


def test_a_block_scale_that_overflows_takes_the_input_dtypes_largest_value(run):
    t = run(rq.Float8BlockQuantizer, E4M3, [2.0**-130], torch.bfloat16)
    assert t.scales.item() == np.float32(1) / np.float32(torch.finfo(torch.bfloat16).max)


@pytest.mark.parametrize(("dtype", "largest"), [(E4M3, 0x7E), (E5M2, 0x7B)])
def test_fp8_saturates_and_keeps_nan(run, dtype, largest):
    t = run(rq.Float8DelayedScalingQuantizer, dtype, [1e30, -INF, NAN, -NAN])
    assert t.codes.tolist() == [largest, 0x80 | largest, 0x7F, 0x7F]
    assert t.dequantize().isnan().tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("floor", [127, 127, 127, 127, 0, 0, 255, 255]),
        ("ceil", [127, 128, 128, 128, 0, 0, 255, 255]),
        ("even", [127, 127, 127, 128, 0, 0, 255, 255]),
        ("rceil", [127, 127, 128, 128, 0, 0, 255, 255]),
    ],
)
def test_mx_scale_rules(run, rule, expected):
    amax = [[256.0], [-448.0], [480.0], [496.0], [0.0], [2.0**-120], [NAN], [-INF]]
    t = run(rq.MXQuantizer, E4M3, amax, scale_rule=rule)
    assert t.scales.flatten().tolist() == expected
    assert t.dequantize()[5].item() == 2.0**-120
    assert t.dequantize()[6:].isnan().all()


def test_fp4_ties_go_to_even_and_the_even_element_is_the_low_nibble(run):
    t = run(rq.MXQuantizer, E2M1, [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0, -0.1, -6.0])
    assert t.scales.tolist() == [127]
    assert t.codes.tolist() == [0x20, 0x42, 0x64, 0x86, 0x0F]


def test_nvfp4(run):
    t = run(rq.NVFP4Quantizer, E2M1, [[10.5, -3.5], [0.75, 0.125], [0.0, -0.0], [INF, 1], [1, NAN]])
    assert t.amax.tolist() == [10.5]
    assert t.scales.flatten().tolist() == [0x7E, 0x60, 0, 0x7F, 0x7F]
    assert t.codes.flatten().tolist() == [0xC7, 0x27, 0x80, 0, 0]
    assert t.dequantize()[:3].tolist() == [[10.5, -3.5], [0.75, 0.125], [0.0, 0.0]]
    assert t.dequantize()[3:].isnan().all()


def test_nvfp4_tiles_repeat_their_scale_and_survive_the_largest_float(run):
    x = torch.zeros(17, 16)
    x[3, 3] = 1.75 * 2.0**127
    t = run(rq.NVFP4Quantizer, E2M1, x, block=(16, 16))
    assert t.scales.flatten().tolist() == [0x7E] * 16 + [0]
    torch.testing.assert_close(t.dequantize().cpu(), x)


def test_a_given_amax_is_used_and_copied(place, stored):
    backend, device = place
    q, x = rq.NVFP4Quantizer(E2M1, backend=backend), torch.tensor([[5.25, 0.0]], device=device)
    amax = torch.tensor(10.5, device=device)
    t = q(x, amax=amax)
    amax.zero_()
    assert (t.amax.item(), t.scales.item()) == (10.5, 0x76)
    assert stored(q(x, amax=10.5)) == stored(t)
    assert stored(q(x, amax=torch.tensor([[10.5]], dtype=torch.float16))) == stored(t)


def test_swizzled_scales_and_their_padding(run):
    x = torch.zeros(130, 160)
    x[33, 64], x[129, 128] = 256.0, 512.0
    t = run(rq.MXQuantizer, E4M3, x, scale_layout="swizzled")
    assert t.scales.shape == (2048,)
    assert {int(at): int(t.scales[at]) for at in t.scales.nonzero()} == {22: 127, 1552: 128}
    assert torch.equal(t.dequantize().cpu(), x)
