"""Recipes and inputs for the kernel tests, and a way to run the CUDA source without a GPU."""

import ctypes
import functools
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import refquant as rq
from refquant import _torch_internals, cache
from refquant.backends.cuda import CudaKernel, compiler
from refquant.backends.gpu.tiled import grid

E4M3, E5M2, E2M1 = rq.DType.kFloat8E4M3, rq.DType.kFloat8E5M2, rq.DType.kFloat4E2M1
INT8 = rq.DType.kInt8
HOST = Path(__file__).parent / "host"


def _delayed(dtype, **options):
    quantizer = rq.Float8DelayedScalingQuantizer(dtype, history_len=2, **options)
    quantizer.scale.fill_(3.7)
    return quantizer


def _nvfp4_given(**options):
    return functools.partial(rq.NVFP4Quantizer(**options), amax=5.5)


def _static(**options):
    return functools.partial(rq.Float8StaticQuantizer(E4M3, **options), scale=0.3)


RECIPES = {
    "delayed": functools.partial(_delayed, E4M3),
    "current": functools.partial(rq.Float8CurrentScalingQuantizer, E5M2, pow2_scales=True),
    "1x128": functools.partial(rq.Float8BlockQuantizer, E4M3),
    "128x128": functools.partial(rq.Float8BlockQuantizer, E5M2, block=(128, 128), amax_epsilon=0.1),
    "mxfp8": functools.partial(rq.MXQuantizer, E4M3),
    "mxfp8-swizzled": functools.partial(
        rq.MXQuantizer, E5M2, scale_rule="even", scale_layout="swizzled"
    ),
    "mxfp4": functools.partial(rq.MXQuantizer, E2M1, scale_rule="floor"),
    "nvfp4": rq.NVFP4Quantizer,
    "nvfp4-given": functools.partial(_nvfp4_given, scale_layout="swizzled"),
    "nvfp4-16x16": functools.partial(rq.NVFP4Quantizer, block=(16, 16)),
    "static": _static,
    "row": functools.partial(rq.Float8BlockQuantizer, E4M3, block="row"),
    "1x32-column": functools.partial(
        rq.Float8BlockQuantizer, E4M3, block=(1, 32), scale_layout="column"
    ),
    "1x512": functools.partial(rq.Float8BlockQuantizer, E5M2, block=(1, 512)),
    "128x128-column": functools.partial(
        rq.Float8BlockQuantizer, E4M3, block=(128, 128), scale_layout="column"
    ),
    "int8": functools.partial(rq.IntQuantizer, INT8),
    "int8-zero-points": functools.partial(rq.IntQuantizer, INT8, symmetric=False),
    "int8-1x64-zero-points": functools.partial(
        rq.IntQuantizer, INT8, block=(1, 64), symmetric=False
    ),
}


@pytest.fixture(scope="session")
def recipes():
    """By name, a function from `backend` and `columnwise` to something that quantizes."""
    return RECIPES


@pytest.fixture(params=RECIPES)
def recipe(request):
    return RECIPES[request.param]


def _values(rows, cols, dtype):
    """Gaussian rows of very different sizes, with zeros, and a few values of any bit pattern."""
    generator = torch.Generator().manual_seed(rows * cols)
    x = torch.randn(rows, cols, generator=generator)
    x *= 2.0 ** torch.randint(-9, 6, (rows, 1), generator=generator)
    x[1::7] *= torch.finfo(dtype).tiny
    x[2::7, : cols // 2] *= 0
    x = x.to(dtype)
    noise = torch.randint(256, x.view(torch.uint8).shape, generator=generator, dtype=torch.uint8)
    x[3::131] = noise.view(dtype)[3::131]
    x[4::137, 0], x[5::137, -1], x[6::139, :128] = torch.nan, -torch.nan, torch.nan
    return x


def _matrix(shape, layout, dtype, device, infinite=False):
    rows, cols = shape
    x = _values(rows, cols, dtype)
    if infinite:
        x[0, cols // 2] = -torch.inf
    else:  # Else a per-tensor scale flushes all that is ordinary to zero.
        x[x.abs() > 1000] = 1.5
    strides, offset = {
        "dense": ((cols, 1), 0),
        "offset": ((cols, 1), 1),
        "padded": ((cols + 24, 1), 8),
        "transposed": ((1, rows), 0),
        "stepped": ((3 * cols, 2), 3),
    }[layout]
    # No byte to spare after the last element, so that a memory checker sees any overrun.
    size = offset + (rows - 1) * strides[0] + (cols - 1) * strides[1] + 1
    storage = torch.full((size,), 999.0, dtype=dtype)
    storage.as_strided(shape, strides, offset).copy_(x)
    return storage.to(device).as_strided(shape, strides, offset)


@pytest.fixture(scope="session")
def matrix():
    return _matrix


def _same_bits(got, wanted, what):
    assert got.stride() == wanted.stride(), what
    got, wanted = got.cpu().flatten(), wanted.flatten()
    if wanted.is_floating_point():  # NaN has many spellings, and zero's sign counts.
        assert torch.equal(got.isnan(), wanted.isnan()), what
        got, wanted = (t.nan_to_num(1, torch.inf, -torch.inf) for t in (got, wanted))
    torch.testing.assert_close(
        got.view(torch.uint8), wanted.view(torch.uint8), msg=lambda text: f"{what}: {text}"
    )


def _assert_matches_torch(make, x, backend, columnwise):
    ours, reference = (make(backend=name, columnwise=columnwise) for name in (backend, "torch"))
    got, wanted = ours(x), reference(x.cpu())
    sides = [("rows", got, wanted)]
    if columnwise:
        sides.append(("columns", got.columnwise, wanted.columnwise))
    for side, a, b in sides:
        for part in ("amax", "scales", "zero_points", "codes"):
            if getattr(b, part) is not None:
                _same_bits(getattr(a, part), getattr(b, part), f"{side} {part}")
        _same_bits(a.dequantize(), b.dequantize(), f"{side} dequantized")
    if hasattr(reference, "amax_history"):
        _same_bits(ours.amax_history, reference.amax_history, "history")


@pytest.fixture
def assert_matches_torch(monkeypatch):
    """Compares every output with the torch backend's. Outputs start dirty, so gaps show."""
    clean = _torch_internals.allocator

    def dirty(*arguments):
        def allocate():
            tensor = clean(*arguments)()
            tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).fill_(0x5A)
            return tensor

        return allocate

    monkeypatch.setattr(_torch_internals, "allocator", dirty)
    rq.cache_clear()
    yield _assert_matches_torch
    rq.cache_clear()


@pytest.fixture(scope="session")
def host_library(tmp_path_factory):
    """Builds a variant of the CUDA source for this machine's CPU."""
    if shutil.which("g++") is None:
        pytest.skip("needs g++")
    common = tmp_path_factory.mktemp("host")
    shutil.copy(HOST / "runtime.h", common)
    command = ["g++", "-std=c++20", "-fPIC", "-ffp-contract=off", "-w", "-fvisibility=hidden"]
    command += ["-fsanitize=alignment,bounds"]
    subprocess.run([*command, "-x", "c++-header", "runtime.h"], cwd=common, check=True)

    @functools.cache
    def build(variant):
        folder = tmp_path_factory.mktemp("variant")
        main = (
            f'#include "{variant.entry}.cu"\n'
            'extern "C" [[gnu::visibility("default")]]\n'
            "void launch(unsigned blocks, const std::uint64_t* words) {\n"
            f"  host::launch({variant.entry}, blocks, kThreads, words);\n}}\n"
        )
        files = {"ptx.cuh": (HOST / "ptx.cuh").read_text(), "main.cpp": main}
        for name, text in (compiler.sources(variant) | files).items():
            (folder / name).write_text(text)
        rest = ["-include", common / "runtime.h", "-shared", "main.cpp", "-o", "main.so"]
        subprocess.run([*command, *rest], cwd=folder, check=True)
        return ctypes.CDLL(str(folder / "main.so"))

    return build


@pytest.fixture
def cuda_on_host(monkeypatch, host_library, capfd):
    """Makes backend="cuda" take CPU tensors. A misaligned access or bad index fails the test."""

    def bind(self, plan, device):
        library = cache.compiled(("host", plan.variant), lambda: host_library(plan.variant))
        blocks, zeroed = grid(plan, processors=1)

        def launch(*tensors):
            if zeroed is not None:
                tensors[zeroed].zero_()
            words = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
            words += plan.sizes
            library.launch(blocks, (ctypes.c_uint64 * len(words))(*words))
            assert capfd.readouterr().err == ""

        return launch

    monkeypatch.setattr(CudaKernel, "reject_reason", lambda self, request: None)
    monkeypatch.setattr(CudaKernel, "bind", bind)
    rq.cache_clear()
    yield
    rq.cache_clear()
