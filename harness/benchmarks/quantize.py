"""What a quantizer's call costs on the host, and its kernels on a GPU."""

import dataclasses

import torch

from .support import quantizers, timing

SHAPE = (16384, 8192)  # Five times an H100's L2 cache.
_PLAIN_FP8 = "(x * (448 / x.abs().amax())).clamp(-448, 448).to(torch.float8_e4m3fn)"


class Host:
    params = (quantizers.RECIPES,)
    param_names = ("recipe",)

    @timing.benchmark("call on a tiny CPU tensor", timing.times("FP8 in plain torch"))
    def track_call(self, recipe):
        call = timing.operations(quantizers.target(recipe))["quantize"]
        control = dataclasses.replace(call, statement=_PLAIN_FP8)
        return timing.ratios(timing.timer(call), timing.timer(control))


class Gpu:
    params = (quantizers.RECIPES, ["cuda", "triton"])
    param_names = ("recipe", "backend")

    def setup(self, recipe, backend):
        if not torch.cuda.is_available():
            raise NotImplementedError("no GPU")  # asv's way to skip

    @timing.benchmark("GPU kernel time", "seconds")
    def track_kernels(self, recipe, backend):
        quantize = quantizers.build(recipe, backend)
        if isinstance(quantize, torch.nn.Module):
            quantize.cuda()
        x = torch.randn(SHAPE, device="cuda", dtype=torch.bfloat16)
        quantize(x)
        graph = torch.cuda.CUDAGraph()  # Replaying a graph leaves the host's time out.
        with torch.cuda.graph(graph):
            quantize(x)
        return timing.as_samples(_replay_seconds(graph) for _ in range(timing.SAMPLES))


def _replay_seconds(graph, replays=50):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / replays
