"""Each way of reading and writing tiles gives the torch backend's bytes."""

import os

import pytest
import torch

import refquant as rq

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32

# shape, layout, dtype, columnwise
LAYOUTS = {
    "aligned": ((224, 640), "dense", BF16, False),
    "aligned-columns": ((144, 272), "padded", FP16, True),
    "aligned-odd-rows": ((131, 256), "dense", FP32, True),
    "ragged": ((67, 1203), "dense", BF16, False),
    "ragged-columns": ((273, 301), "offset", BF16, True),
    "misaligned": ((40, 384), "offset", FP32, False),
    "transposed": ((130, 70), "transposed", FP16, False),
    "stepped": ((9, 5), "stepped", FP32, True),
    "wide": ((3, 66_001), "offset", BF16, False),
    "barely-wide": ((2, 33_001), "offset", BF16, False),
}
# Without a GPU, each recipe and each layout at least once.
SAMPLE = [
    ("delayed", "ragged-columns"),
    ("current", "ragged"),
    ("1x128", "aligned-odd-rows"),
    ("128x128", "transposed"),
    ("mxfp8", "misaligned"),
    ("mxfp8-swizzled", "aligned-columns"),
    ("mxfp4", "ragged"),
    ("nvfp4", "aligned"),
    ("nvfp4-given", "stepped"),
    ("nvfp4-16x16", "ragged-columns"),
    ("static", "ragged-columns"),
    ("row", "aligned-odd-rows"),
    ("1x32-column", "ragged-columns"),
    ("1x512", "stepped"),
    ("128x128-column", "aligned"),
    ("int8", "ragged"),
    ("int8-zero-points", "barely-wide"),
    ("int8-1x64-zero-points", "misaligned"),
]


@pytest.fixture
def check(matrix, assert_matches_torch):
    def run(recipe, name, backend, device):
        shape, layout, dtype, columnwise = LAYOUTS[name]
        for infinite in (False, True):
            x = matrix(shape, layout, dtype, device, infinite)
            assert_matches_torch(recipe, x, backend, columnwise)

    return run


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "triton"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_on_a_gpu(check, recipe, layout, backend):
    check(recipe, layout, backend, "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [BF16, FP16, FP32], ids=str)
@pytest.mark.parametrize("layout", ["padded", "offset", "transposed"])
def test_every_triton_tile(matrix, assert_matches_torch, recipe, layout, dtype):
    """Triton lays out each variant anew, and has miscompiled single ones."""
    for cols, columnwise in [(112, False), (240, False), (1008, False), (240, True)]:
        assert_matches_torch(
            recipe, matrix((144, cols), layout, dtype, "cuda"), "triton", columnwise
        )


@pytest.mark.parametrize(("name", "layout"), SAMPLE)
def test_cuda_source_on_the_host(cuda_on_host, check, recipes, name, layout):
    check(recipes[name], layout, "cuda", "cpu")


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") != "1", reason="needs TRITON_INTERPRET=1")
@pytest.mark.parametrize(("name", "layout"), SAMPLE)
def test_triton_in_the_interpreter(check, recipes, name, layout):
    pytest.importorskip("triton")
    check(recipes[name], layout, "triton", "cpu")


@pytest.fixture
def check_seams(matrix, assert_matches_torch, recipes):
    def run(name, layout, dtype, device):
        # Last tiles that are shorter than the shared sector, of whole runs, and nearly full.
        for rows in (257, 144, 255):
            x = matrix((rows, 133), layout, dtype, device)
            assert_matches_torch(recipes[name], x, "cuda", True)

    return run


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["delayed", "current", "mxfp8-swizzled", "mxfp4", "nvfp4"])
@pytest.mark.parametrize(("layout", "dtype"), [("offset", BF16), ("stepped", FP32)], ids=str)
def test_on_a_gpu_columns_join_across_tiles(check_seams, name, layout, dtype):
    check_seams(name, layout, dtype, "cuda")


@pytest.mark.parametrize(
    ("name", "layout", "dtype"), [("mxfp8", "stepped", FP32), ("mxfp4", "offset", BF16)], ids=str
)
def test_on_the_host_columns_join_across_tiles(cuda_on_host, check_seams, name, layout, dtype):
    check_seams(name, layout, dtype, "cpu")


@pytest.mark.parametrize("columnwise", [False, True])
def test_a_new_row_count_does_not_recompile(cuda_on_host, columnwise):
    quantizer = rq.MXQuantizer(rq.DType.kFloat4E2M1, backend="cuda", columnwise=columnwise)
    for rows in (128, 1, 3, 16, 129):
        quantizer(torch.ones(rows, 96)).dequantize()
    assert rq.cache_info().compilations == 2
