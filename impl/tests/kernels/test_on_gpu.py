"""What only a GPU can show: streams, graphs, memory, and offsets past 32 bits."""

import concurrent.futures

import pytest
import torch

import refquant as rq

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("backend", ["cuda", "triton"])]
E4M3, E2M1 = rq.DType.kFloat8E4M3, rq.DType.kFloat4E2M1


def gaussian(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def assert_same(got, wanted):
    assert torch.equal(got.scales, wanted.scales)
    assert torch.equal(got.codes, wanted.codes)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_16_bit_pattern(assert_matches_torch, recipe, backend, dtype):
    patterns = torch.arange(1 << 16).to(torch.int16).view(dtype)
    # In order, a block's values are neighbours. Transposed, they span the whole range.
    assert_matches_torch(recipe, patterns.view(256, 256).cuda(), backend, True)


def test_work_is_queued_on_the_current_stream_without_waiting(backend):
    quantizer, source = rq.NVFP4Quantizer(backend=backend), gaussian(512, 1024)
    wanted = quantizer(source).dequantize()
    x, stream = torch.zeros_like(source), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        quantizer(x).dequantize()  # The allocator may wait, the first time it serves a stream.
        torch.cuda._sleep(1 << 30)
        x.copy_(source)
        got = quantizer(x).dequantize()
    assert not stream.query()
    stream.synchronize()
    assert torch.equal(got, wanted)


def test_a_thread_that_never_used_cuda(backend):
    quantizer, x = rq.MXQuantizer(E4M3, backend=backend), gaussian(64, 256)
    wanted = quantizer(x)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for got in pool.map(quantizer, [x] * 16):
            assert_same(got, wanted)


def test_a_device_that_is_not_current(backend):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    quantizer, x = rq.NVFP4Quantizer(backend=backend), gaussian(512, 256)
    got = quantizer(x.to("cuda:1"))
    assert got.codes.device.index == 1 and torch.cuda.current_device() == 0
    assert_same(got.to("cuda:0"), quantizer(x))


@pytest.mark.parametrize("name", ["current", "mxfp4", "nvfp4"])
def test_graph_capture_from_a_cold_cache(recipes, name, backend):
    quantizer, reference = (recipes[name](backend=b, columnwise=True) for b in (backend, "torch"))
    x, graph = gaussian(640, 1024), torch.cuda.CUDAGraph()
    rq.cache_clear()
    with torch.cuda.graph(graph):
        got = quantizer(x)
        values = got.dequantize()
    rq.cache_clear()  # The graph must keep working without our references.
    for size in (100, 0.01):  # Falling, so that an amax left from the last replay would show.
        x.copy_(gaussian(*x.shape) * size)
        graph.replay()
        wanted = reference(x)
        assert_same(got, wanted)
        assert_same(got.columnwise, wanted.columnwise)
        assert torch.equal(values, wanted.dequantize())


@pytest.mark.parametrize("mode", ["graph", "reduce-overhead"])
def test_delayed_scaling_advances_under_replay(backend, mode):
    ours, reference = (
        rq.Float8DelayedScalingQuantizer(E4M3, history_len=2, backend=name).cuda()
        for name in (backend, "torch")
    )

    def step(quantizer, x):
        tensor = quantizer(x)
        quantizer.update()
        return tensor.codes, tensor.scales

    x = torch.zeros(256, 1024, device="cuda", dtype=torch.bfloat16)
    if mode == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = step(ours, x)

        def run():
            graph.replay()
            return outputs
    else:
        torch.compiler.reset()
        counters = torch._dynamo.utils.counters
        counters.clear()
        compiled = torch.compile(step, mode=mode, fullgraph=True)

        def run():
            return compiled(ours, x)

    for size in (1, 50, 0.1, 0.2, 0.01, 7):
        x.copy_(gaussian(*x.shape) * size)
        for got, wanted in zip(run(), step(reference, x), strict=True):
            assert torch.equal(got, wanted)
        assert torch.equal(ours.amax_history, reference.amax_history)
    if mode == "reduce-overhead":
        assert counters["inductor"]["cudagraph_skips"] == 0


def test_no_memory_but_the_outputs(recipe, backend):
    quantizer, x = recipe(backend=backend, columnwise=False), gaussian(1024, 1024)
    quantizer(x)
    torch.cuda.reset_peak_memory_stats()
    tensor = quantizer(x)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 1024
    assert tensor.codes.is_cuda


@pytest.mark.parametrize(
    ("name", "cols", "columnwise"),
    [("current", 8192, False), ("mxfp8", 8191, False), ("nvfp4", 8192, True)],
)
def test_more_than_2_to_the_32_elements(recipes, name, cols, columnwise, backend):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GiB of free GPU memory")
    # Copies of one band: each must come out as the band alone does.
    band, copies = gaussian(256, cols), 2060
    got = recipes[name](backend=backend, columnwise=columnwise)(band.repeat(copies, 1))
    wanted = recipes[name](backend="torch", columnwise=columnwise)(band)

    def assert_repeats(whole, part):
        for chunk in whole.view(copies, *part.shape).split(103):
            assert (chunk == part).all()

    assert_repeats(got.codes, wanted.codes)
    assert_repeats(got.dequantize(), wanted.dequantize())
    if columnwise:
        codes = wanted.columnwise.codes
        assert (got.columnwise.codes.view(cols, copies, -1) == codes[:, None]).all()
    del got
    torch.cuda.empty_cache()
