"""The worker's side of `quantizers`. Each law's source is also its repro."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from dtypegate.authoring import Finding, Status
from dtypegate_suites.suites.compile import dynamo
from dtypegate_suites.suites.numerics.laws import output_bytes
from dtypegate_suites.suites.numerics.quantizer import Quantizer
from dtypegate_suites.suites.numerics.siblings import siblings
from dtypegate_suites.suites.numerics.upholding import on_quantizer, uphold

# With an empty cache, Inductor spends longer probing vector instructions and precompiling headers
# than on the kernel. Neither changes the arithmetic.
# `cpp.vec_isa_ok` will not do: the first compilation in a process fixes its effect, so the cache
# fills with code that other processes cannot build.
_QUICK_INDUCTOR = {"cpp.simdlen": dynamo.SCALAR, "cpp_cache_precompile_headers": False}


def is_one_graph(quantize: Any, x: torch.Tensor) -> None:
    torch.compiler.reset()
    torch.compile(lambda x: quantize(x), fullgraph=True, backend="eager")(x)


def matches_eager(quantize: Any, x: torch.Tensor, settings: dict[str, Any]) -> str | None:
    torch.compiler.reset()
    compiled = torch.compile(lambda x: quantize(x), dynamic=False, **settings)
    for values in (x, x.flip(1) * 3):
        pairs = zip(output_bytes(compiled(values)), output_bytes(quantize(values)), strict=True)
        for name, (got, wanted) in zip(("codes", "scales", "amax"), pairs, strict=False):
            if got != wanted:
                return f"under the {settings['backend']} backend the {name} differ from eager"
    return None


def settles(quantize: Any, x: torch.Tensor) -> str | None:
    graphs = []

    def count(graph: Any, inputs: Any) -> Any:
        graphs.append(graph)
        return graph.forward

    for what, inputs in (
        ("every call with new values", [x * (1 + step) for step in range(5)]),
        ("every new row count", [x.repeat(2 + step, 1) for step in range(5)]),
    ):
        torch.compiler.reset()
        compiled, counts = torch.compile(lambda x: quantize(x), backend=count), set()
        for values in inputs:
            compiled(values)
            counts.add(len(graphs))
        if len(counts) == len(inputs):
            return f"{what} compiles it again"
    return None


def keeps_quantizers_apart(quantize: Any, x: torch.Tensor, *others: Any) -> str | None:
    torch.compiler.reset()
    compiled = torch.compile(lambda q, x: q(x), backend="eager", dynamic=False)
    for each in (quantize, *others, quantize):
        if output_bytes(compiled(each, x)) != output_bytes(each(x)):
            return "a compiled function gives one quantizer the bytes of another: a stale graph"
    return None


@on_quantizer
def graph(quantizer: Quantizer) -> Iterator[Finding]:
    reasons: list[str] = []

    def note(error: Exception) -> Status:
        reasons.extend(filter(None, dynamo.reason_for(error)))
        return Status.WARN

    for finding in uphold(quantizer, is_one_graph, doing="compiling it", on_error=note):
        message = f"the graph breaks: {'. '.join(reasons)}"
        yield replace(finding, message=message, cause="the graph breaks")


@on_quantizer
def same_bytes(quantizer: Quantizer) -> Iterator[Finding]:
    options = {key: value for key, value in _QUICK_INDUCTOR.items() if _is_option(key, value)}

    def under(**settings: Any) -> list[Finding]:
        doing = f"compiling with {settings['backend']}"
        return list(uphold(quantizer, matches_eager, repr(settings), doing=doing, on_error=_blame))

    with dynamo.no_probing_for_scalar_code():
        found = under(backend="inductor", options=options)
    if found:
        # A fault that tracing alone has is the simpler one to show, and needs no C++ compiler.
        yield from under(backend="aot_eager") or found


@on_quantizer
def recompiles(quantizer: Quantizer) -> Iterator[Finding]:
    return uphold(quantizer, settles, doing="compiling it for several shapes", on_error=_blame)


@on_quantizer
def argument(quantizer: Quantizer) -> Iterator[Finding]:
    if others := siblings(quantizer, most=2):
        doing = "passing it to a compiled function"
        yield from uphold(quantizer, keeps_quantizers_apart, *others, doing=doing, on_error=_blame)
    else:
        yield Finding(Status.SKIP, "the target has no dtype, flag or option argument to vary")


def _is_option(key: str, value: int) -> bool:
    try:
        torch.compile(lambda: None, options={key: value})
    except RuntimeError:
        return False
    return True


def _blame(error: Exception) -> Status:
    """An error inside the compiler, such as a missing g++, is not the subject's fault."""
    return Status.WARN if type(error).__module__.startswith("torch.") else Status.FAIL
