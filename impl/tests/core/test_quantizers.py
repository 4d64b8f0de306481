"""Options, errors, kernel selection and the executor cache."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import refquant as rq
from refquant import DType, backends, cache
from refquant.backends.torch import TorchKernel

E4M3, E2M1 = DType.kFloat8E4M3, DType.kFloat4E2M1


def test_either_enum_is_stored_as_dtype():
    for tag in (E4M3, rq.native.DType.kFloat8E4M3, 7):
        q = rq.MXQuantizer(tag)
        assert q.dtype is q(torch.ones(2)).element_dtype is E4M3


def test_stateless_quantizers_are_values():
    groups = [
        [rq.Float8BlockQuantizer(7), rq.Float8BlockQuantizer(E4M3, block=[1, 128], amax_epsilon=0)],
        [rq.Float8BlockQuantizer(8)],
        [rq.Float8BlockQuantizer(7, pow2_scales=True)],
        [rq.Float8BlockQuantizer(7, backend="torch")],
        [rq.Float8BlockQuantizer(7, columnwise=True)],
        [rq.Float8CurrentScalingQuantizer(7)],
        [rq.Float8DelayedScalingQuantizer(7)],
        [rq.Float8DelayedScalingQuantizer(7)],
        [None],
    ]
    for group in groups:
        assert len(set(group)) == 1
        assert [group[0] == other[-1] for other in groups] == [group is other for other in groups]
    with pytest.raises(AttributeError):
        groups[0][0].block = (128, 128)


def test_repr_builds_the_same_quantizer(make):
    assert repr(eval(repr(make(columnwise=True)), vars(rq))) == repr(make(columnwise=True))


@pytest.mark.parametrize(
    ("kind", "dtype", "options", "valid"),
    [
        (rq.Float8CurrentScalingQuantizer, E2M1, {}, "kFloat8E4M3, kFloat8E5M2"),
        (rq.NVFP4Quantizer, E4M3, {}, "kFloat4E2M1"),
        (rq.MXQuantizer, DType.kByte, {}, "kFloat6E2M3"),
        (rq.MXQuantizer, E4M3, {"scale_rule": "up"}, "'floor', 'ceil', 'even', 'rceil'"),
        (rq.MXQuantizer, E4M3, {"scale_layout": "tiled"}, "'linear', 'swizzled'"),
        (rq.MXQuantizer, E4M3, {"backend": "tpu"}, "'auto', 'cuda', 'triton', 'torch'"),
        (rq.MXQuantizer, E4M3, {"columnwise": "no"}, "False, True"),
        (rq.NVFP4Quantizer, E2M1, {"block": 16}, r"\(1, 16\), \(16, 16\)"),
        (rq.Float8BlockQuantizer, E4M3, {"block": (1, 48)}, r"\(1, 512\), \(128, 128\)"),
        (rq.Float8BlockQuantizer, E4M3, {"amax_epsilon": float("nan")}, "0 or more"),
        (rq.Float8DelayedScalingQuantizer, E4M3, {"amax_algo": "mean"}, "'max', 'most_recent'"),
        (rq.Float8DelayedScalingQuantizer, E4M3, {"history_len": 0}, "1 or more"),
        (rq.Float8DelayedScalingQuantizer, E4M3, {"margin": 0.5}, "an int from 0"),
    ],
)
def test_a_wrong_option_names_the_valid_ones(kind, dtype, options, valid):
    with pytest.raises(ValueError, match=valid):
        kind(dtype, **options)


def test_wrong_inputs(make):
    for dtype in (torch.float64, torch.int32):
        with pytest.raises(TypeError, match=r"torch\.float32, torch\.float16, torch\.bfloat16"):
            make()(torch.ones(2, dtype=dtype))
    with pytest.raises(TypeError, match="not list"):
        make()([1.0])
    with pytest.raises(TypeError, match=r"torch\.float32"):
        make()(torch.ones(2)).dequantize(dtype=torch.int8)


@pytest.mark.parametrize("amax", [-1.0, float("nan"), "1", torch.ones(2)])
def test_a_wrong_amax(amax):
    with pytest.raises(ValueError, match="amax must"):
        rq.NVFP4Quantizer(E2M1)(torch.ones(2), amax=amax)


def test_a_named_backend_that_declines_gives_every_reason(device):
    q, x = rq.MXQuantizer(DType.kFloat6E2M3, backend="triton"), torch.ones(4, 32, device=device)
    explanation = q.explain(x)
    assert explanation.kernel is None
    assert "sub-byte" in explanation.reasons["triton"]
    assert "accepts" in explanation.reasons["torch"]
    with pytest.raises(rq.NoKernelError) as raised:
        q(x)
    assert explanation in str(raised.value)
    assert rq.MXQuantizer(DType.kFloat6E2M3).explain(x).kernel == "torch"


class Picky(TorchKernel):
    """Wants aligned input, and is preferred for more than one row."""

    name = "picky"

    def reject_reason(self, request):
        return None if request.alignment == 16 else f"aligned to {request.alignment} bytes"

    def priority(self, request):
        return 9 if request.rows > 1 else -9

    def prepare_quantize(self, request):
        cache.compiled((self.name, request.recipe), object)
        return super().prepare_quantize(request)


@pytest.fixture
def picky(monkeypatch):
    monkeypatch.setattr(backends.kernels.__module__ + ".cuda.KERNELS", (Picky(),))
    rq.cache_clear()
    yield
    rq.cache_clear()


def test_the_first_kernel_to_accept_runs(picky):
    q, x = rq.MXQuantizer(E4M3), torch.ones(2, 33)
    assert q.explain(x).kernel == "picky"
    assert q.explain(x).reasons["torch"] == "accepts, but picky comes first"
    assert q.explain(x[:1]).kernel == "torch"
    assert "picky: declined: aligned to 4 bytes" in q.explain(x[:, 1:])
    q(x[:, 1:])
    assert rq.cache_info().compilations == 0
    q(x)
    assert rq.cache_info().compilations == 1


def test_the_cache_counts_and_a_new_row_count_does_not_recompile(picky):
    for rows in (2, 2, 3, 2):
        rq.MXQuantizer(E4M3)(torch.ones(rows, 32))
    assert rq.cache_info()[:4] == (2, 2, 1, 2)


def test_the_cache_is_bounded(picky):
    q = rq.Float8CurrentScalingQuantizer(E4M3, backend="torch")
    for size in range(cache.MAX_LAUNCHES + 5):
        q(torch.empty(0, size))
    assert rq.cache_info().size == cache.MAX_LAUNCHES
    first = cache.compiled(0, object)
    for key in range(cache.MAX_KERNELS):
        cache.compiled(key + 1, object)
    assert cache.compiled(0, object) is not first


def test_threads_share_the_cache(picky, stored):
    q, inputs = rq.MXQuantizer(E4M3), [torch.randn(2 + i % 5, 40) for i in range(80)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(q, inputs))
    info = rq.cache_info()
    assert (info.hits + info.misses, info.compilations, info.size) == (80, 1, 5)
    assert [stored(t) for t in results] == [stored(q(x)) for x in inputs]
