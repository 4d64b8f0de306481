"""Both backends compile for real GPUs on a machine without one, and cubins are cached on disk."""

import itertools
import os
import pickle
import subprocess
import sys

import pytest
import torch

from refquant import DType
from refquant.backends import cuda, triton
from refquant.backends.cuda import compiler, nvrtc
from refquant.backends.gpu.tiled import entry_of
from refquant.kernel import Producer, Request
from refquant.recipe import Recipe

E4M3, E5M2, E2M1 = DType.kFloat8E4M3, DType.kFloat8E5M2, DType.kFloat4E2M1
RECIPES = [
    Recipe("delayed", E4M3),
    Recipe("current", E5M2, pow2_scales=True, amax_epsilon=1e-40),
    Recipe("block", E4M3, (1, 128)),
    Recipe("block", E5M2, (128, 128)),
    Recipe("mx", E4M3, (1, 32), "even", "swizzled"),
    Recipe("mx", E2M1, (1, 32), "rceil"),
    Recipe("nvfp4", E2M1, (1, 16), scale_layout="swizzled"),
    Recipe("nvfp4", E2M1, (16, 16)),
    Recipe("static", E4M3),
    Recipe("block", E4M3, (1, 32), scale_layout="column"),
]
# recipe, producer, columns
ROWWISE = [
    (
        Recipe("int-asymmetric", DType.kInt8, "row"),
        Producer("rms_norm", 0, torch.float32, True),
        70_000,
    ),
    (Recipe("block", E4M3, "row"), Producer("rms_norm", 0, torch.bfloat16), 5120),
    (Recipe("delayed", E4M3), Producer("silu_mul"), 1001),
    (Recipe("int", DType.kInt8, (1, 512)), None, 4096),
]
# dtype, columns, column stride, columnwise
FORMS = [
    (torch.bfloat16, 4096, 1, False),
    (torch.float16, 1001, 1, False),
    (torch.float32, 4096, 1, True),
    (torch.bfloat16, 64, 2, False),
]
ELF = b"\x7fELF"


def requests(turn):
    """Every entry point of every recipe. With each turn, the recipes move on to the next form."""
    forms = itertools.islice(itertools.cycle(FORMS), turn, None)
    for recipe, (dtype, cols, step, columnwise) in zip(RECIPES, forms, strict=False):
        fixed = recipe, (300, cols), dtype, torch.device("cpu")
        request = Request("quantize", *fixed, (cols * step, step), 16, columnwise)
        yield "quantize", request
        yield "dequantize", Request("dequantize", *fixed, (cols, 1), 16)
        if recipe.needs_tensor_amax:
            yield "amax", request
    for (recipe, producer, cols), (dtype, _, step, _) in zip(ROWWISE, forms, strict=False):
        fixed = recipe, (300, cols), dtype, torch.device("cpu")
        request = Request("quantize", *fixed, (2 * cols * step, step), 16, producer=producer)
        yield entry_of(request), request
        yield "dequantize", Request("dequantize", *fixed, (cols, 1), 16)


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    if reason := nvrtc.unusable_reason(90):
        pytest.skip(reason)
    monkeypatch.setenv("REFQUANT_CACHE_DIR", str(tmp_path))
    return tmp_path / compiler.CACHE_FOLDER


@pytest.mark.parametrize(("turn", "architecture"), list(enumerate([89, 90, 100])))
def test_cuda_compiles(cache_folder, turn, architecture):
    (kernel,) = cuda.KERNELS
    for entry, request in requests(turn):
        assert kernel.compile(kernel.plan(entry, request), architecture).cubin.startswith(ELF)


def test_triton_compiles(tmp_path):
    pytest.importorskip("triton")
    # In another process, as this one may have imported Triton for its interpreter.
    program = """
import pickle, sys
from refquant.backends.triton import KERNELS
(kernel,) = KERNELS
for architecture, entry, request in pickle.load(sys.stdin.buffer):
    print(kernel.compile(kernel.plan(entry, request), architecture).cubin[1:4].decode())
"""
    jobs = [(90, *job) for job in requests(0)]
    jobs += [(sm, *job) for sm, job in zip(itertools.cycle([100, 100, 80]), requests(1))]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(jobs),
        env=environment,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.split() == [b"ELF"] * len(jobs)


@pytest.mark.parametrize("backend", [cuda, triton])
@pytest.mark.parametrize("columnwise", [False, True])
@pytest.mark.parametrize("cols", [96, 1001, 4096])
def test_variants_do_not_depend_on_the_row_count(backend, columnwise, cols):
    def variant(entry, recipe, rows):
        fixed = recipe, (rows, cols), torch.bfloat16, torch.device("cpu"), (cols, 1), 16
        return backend.KERNELS[0].plan(entry, Request("quantize", *fixed, columnwise)).variant

    for entry, recipe in itertools.product(("amax", "quantize"), RECIPES):
        assert len({variant(entry, recipe, rows) for rows in (1, 7, 16, 128, 1 << 33)}) == 1


@pytest.fixture
def variant():
    return cuda.KERNELS[0].plan(*next(requests(0))).variant


@pytest.fixture
def compilations(monkeypatch, cache_folder):
    """Stands in for NVRTC, and lists what it was asked for."""
    asked = []

    def compile_cubin(*arguments):
        asked.append(arguments)
        return b"cubin %d" % len(asked)

    monkeypatch.setattr(nvrtc, "compile_cubin", compile_cubin)
    return asked


def test_the_disk_cache_is_keyed_by_all_that_matters(compilations, variant, monkeypatch):
    assert compiler.cubin(variant, 90) == compiler.cubin(variant, 90) == b"cubin 1"
    assert compiler.cubin(variant, 89) == b"cubin 2"
    edited = compiler.sources(variant) | {"tile.cuh": ""}
    for module, name, value in [
        (compiler, "OPTIONS", ("--use_fast_math",)),
        (compiler, "sources", lambda variant: edited),
        (nvrtc, "version", lambda: (99, 0)),
    ]:
        monkeypatch.setattr(module, name, value)
        compiler.cubin(variant, 90)
    assert len(compilations) == 5


def test_a_damaged_entry_is_compiled_again(compilations, variant, cache_folder):
    compiler.cubin(variant, 90)
    (entry,) = cache_folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert compiler.cubin(variant, 90) == compiler.cubin(variant, 90) == b"cubin 2"
    assert list(cache_folder.iterdir()) == [entry]


def test_an_unwritable_cache_is_no_error(compilations, variant, cache_folder):
    cache_folder.write_text("a file where the folder should be")
    assert compiler.cubin(variant, 90) == b"cubin 1"


def test_a_compile_error_shows_the_log(cache_folder):
    with pytest.raises(nvrtc.NvrtcError, match=r"(?s)cannot compile bad\.cu.*no_such_name"):
        nvrtc.compile_cubin("bad.cu", {"bad.cu": "__global__ void f() { no_such_name(); }"}, [])
