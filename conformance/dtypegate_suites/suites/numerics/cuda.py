"""Checks that need a GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.lazy import properties, torch
from dtypegate_suites.quantizers.raw import named_parts, output_bytes
from dtypegate_suites.quantizers.records import pins_bytes, unless_torch
from dtypegate_suites.suites.numerics.records import kernel_check

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer


@kernel_check(
    "stream",
    why="A kernel on another stream races with whatever produces its input.",
    remedy="Launch on `torch.cuda.current_stream()`.",
    device="cuda",
    skip_reason=unless_torch,
)
def stream(quantizer: Quantizer) -> Iterator[Finding]:
    """The kernel runs on the current CUDA stream."""
    return properties.compare_bytes(
        quantizer, follows_the_stream, doing="using a side stream", step="side-stream"
    )


def follows_the_stream(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    expected = output_bytes(quantize(x))
    ballast = torch.ones(4096, 4096, device=x.device)
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    for _ in range(3):  # the first round may wait for allocations and module loads
        late = torch.zeros_like(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(30):
                torch.mm(ballast, ballast)
            late.copy_(x)
            result = quantize(late)
        torch.cuda.synchronize()
        if output_bytes(result) != expected:
            return (
                "wrong-stream",
                "the kernel does not run on the current stream: it read its input too early",
            )
    return None


@kernel_check(
    "cuda_graph",
    why="A value read on the host breaks the capture, or is frozen into the graph.",
    remedy="Keep the amax and the scale on the device.",
    device="cuda",
    skip_reason=unless_torch,
)
def cuda_graph(quantizer: Quantizer) -> Iterator[Finding]:
    """The call can be captured in a CUDA graph and replayed on new input."""
    for finding in properties.compare_bytes(
        quantizer, replays_in_a_graph, doing="graph capture", step="graph-capture"
    ):
        # A call that cannot be captured fails loudly. Only a wrong replay is silent.
        is_loud = finding.cause in ("synchronizes", "raises:graph-capture")
        yield (
            replace(finding, status=Status.WARN)
            if is_loud and not pins_bytes(quantizer.subject.spec)
            else finding
        )


def replays_in_a_graph(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    expected = output_bytes(quantize(x))
    static, graph = x.flip(0) / 16, torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
        quantize(static)
        torch.cuda.synchronize()
        torch.cuda.set_sync_debug_mode("error")  # a failed capture would say less, and do damage
        try:
            quantize(static)
        except RuntimeError:
            return (
                "synchronizes",
                "the call waits for the device, as .item() does, so it cannot be captured",
            )
        finally:
            torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            result = quantize(static)
        finally:
            graph.capture_end()
    static.copy_(x)
    graph.replay()
    torch.cuda.synchronize()
    if output_bytes(result) != expected:
        return (
            "wrong-in-graph",
            "replaying a CUDA graph on new input gives other bytes than a direct call",
        )
    return None


@kernel_check(
    "huge",
    why="A 32-bit offset overflows at 2^31 elements, which large activations and embeddings reach.",
    remedy="Widen the program index to 64 bits before multiplying.",
    device="cuda",
    skip_reason=unless_torch,
)
def huge(quantizer: Quantizer) -> list[Finding]:
    """An input of more than 2^31 elements is right at both ends, or is refused."""
    doing = "an input past 2^31 elements"
    # Other checks share the GPU, and would fail if this one took all of it.
    torch.cuda.set_per_process_memory_fraction(0.7)
    found = list(
        properties.compare_bytes(
            quantizer,
            reaches_past_int32,
            repr(not (quantizer.format and quantizer.format.layout.is_transposed)),
            repr(1 if quantizer.budget.tunes_itself else 8),
            doing=doing,
            step="huge-input",
            on_error=_after_huge_input,
        )
    )
    with contextlib.suppress(RuntimeError):  # after an illegal access, every CUDA call raises
        torch.cuda.set_per_process_memory_fraction(1.0)
        torch.cuda.empty_cache()
    return found


def _after_huge_input(error: Exception) -> Status:
    """Running out of memory proves nothing, and raising without a GPU fault is allowed."""
    return Status.SKIP if isinstance(error, (torch.OutOfMemoryError, MemoryError)) else Status.WARN


def reaches_past_int32(
    quantize: Any, x: torch.Tensor, with_scales: bool, across: int
) -> tuple[str, str] | None:
    """Quantize many small copies of a band and then the band itself; compare both ends."""

    def flat(result: Any) -> list[torch.Tensor]:
        parts = list(named_parts(result).values())[: 2 if with_scales else 1]
        return [torch.as_tensor(part).reshape(-1).view(torch.uint8) for part in parts]

    band = x.repeat(1, across)
    expected = flat(quantize(torch.cat([band / 4, band])))
    huge = (band / 4).repeat(2**31 // band.numel() + 2, 1)
    huge[-len(band) :] = band
    for got, wanted in zip(flat(quantize(huge)), expected, strict=True):
        half = len(wanted) // 2 if got.numel() > wanted.numel() else 0
        if not torch.equal(torch.cat([got[:half], got[-half:]]), wanted):
            return (
                "offset-overflow",
                "elements past 2^31 are wrong or left out: an offset overflows 32 bits",
            )
    return None


CHECKS = (stream, cuda_graph, huge)
