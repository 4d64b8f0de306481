"""refquant's outputs in the hands of their consumers, on a GPU."""

import os

import pytest
import torch

import refquant as rq

pytestmark = pytest.mark.gpu
E4M3 = rq.DType.kFloat8E4M3


@pytest.mark.parametrize("blocks", [(None, None), ((1, 128), (128, 128)), ((1, 128), (1, 128))])
def test_fp8_goes_through_scaled_mm(blocks):
    if blocks[0] and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("torch has these block scales on sm_90 only")
    x, w = (torch.randn(rows, 1024, device="cuda", dtype=torch.bfloat16) for rows in (256, 512))
    a, b = (
        (
            rq.Float8BlockQuantizer(E4M3, block=block)
            if block
            else rq.Float8CurrentScalingQuantizer(E4M3)
        )(side)
        for block, side in zip(blocks, (x, w), strict=True)
    )
    # Scales of 1x128 blocks go in column-major.
    scale_a, scale_b = (
        t.scales.T.contiguous().T if block == (1, 128) else t.scales
        for block, t in zip(blocks, (a, b), strict=True)
    )
    product = torch._scaled_mm(
        a.codes.view(torch.float8_e4m3fn),
        b.codes.view(torch.float8_e4m3fn).T,
        scale_a,
        scale_b.t(),
        out_dtype=torch.float32,
    )

    def error(expected):
        return ((product - expected).norm() / expected.norm()).item()

    assert error(a.dequantize(torch.float32) @ b.dequantize(torch.float32).T) < 1e-3
    # Three mantissa bits leave 2.6% in each Gaussian operand, so 3.7% in the product.
    assert 0.03 < error(x.float() @ w.float().T) < 0.045


ON_A_CPU = """
import sys, torch, refquant
assert not torch.cuda.is_available()
for q, t, values in torch.load(sys.argv[1], weights_only=True, map_location="cpu"):
    assert torch.equal(t.dequantize(), values) and q(values).is_cpu
"""


def test_a_gpu_checkpoint_loads_where_there_is_no_gpu(makers, python, tmp_path):
    x, cases = torch.randn(40, 70, device="cuda"), []
    for make in makers.values():
        q = make(columnwise=True)
        cases.append((q, q(x), q(x).dequantize()))
    torch.save(cases, tmp_path / "gpu.pt")
    python("-c", ON_A_CPU, tmp_path / "gpu.pt", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
