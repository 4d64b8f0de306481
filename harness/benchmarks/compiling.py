"""How often `torch.compile` breaks the graph or compiles again. Each count should be 0."""

import torch
import torch._dynamo  # Here, so that asv imports it once, before it forks.

import refquant

from .support import quantizers

STEPS = 3


def _workload(subject):
    """A function, and the arguments of the calls that make up one step."""
    x = torch.randn(128, 128)
    if subject == "DType":
        return _use_tag, [(x, refquant.DType.kFloat8E4M3), (x, refquant.DType.kFloat4E2M1)]
    return _round_trip, [(x, quantizers.build(subject))]


def _use_tag(x, tag):
    return x.sin() * tag.bits + int(tag) + (tag == refquant.DType.kFloat8E4M3)


def _round_trip(x, quantize):
    return quantize(x.sin()).dequantize().cos()


def count_graph_breaks(function, arguments):
    torch.compiler.reset()
    try:
        torch.compile(function, backend="eager", fullgraph=True)(*arguments)
    except torch._dynamo.exc.Unsupported:
        # Dynamo's own count can read 0 here.
        return max(torch._dynamo.explain(function)(*arguments).graph_break_count, 1)
    return 0


def count_recompiles(function, calls):
    """Graphs that are compiled after the first step, though only the tensor's values change."""
    torch.compiler.reset()
    graphs, totals = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(function, backend=backend)
    for _ in range(STEPS):
        for x, argument in calls:
            compiled(torch.randn_like(x), argument)
            if isinstance(argument, refquant.Float8DelayedScalingQuantizer):
                argument.update()
        totals.append(len(graphs))
    return totals[-1] - totals[0]


class Dynamo:
    params = (["DType", *quantizers.RECIPES],)
    param_names = ("subject",)
    unit = "count"

    def track_graph_breaks(self, subject):
        function, calls = _workload(subject)
        return count_graph_breaks(function, calls[0])

    def track_recompiles(self, subject):
        return count_recompiles(*_workload(subject))

    track_graph_breaks.pretty_name = "graph breaks"
    track_recompiles.pretty_name = "recompiles"
