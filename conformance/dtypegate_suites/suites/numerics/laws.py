"""Laws that need no oracle. Each returns what is wrong, or None.

A law's source is also its repro, so it uses nothing but torch, `output_bytes` and its own imports.
"""

from __future__ import annotations

from typing import Any

import torch


def output_bytes(result: Any) -> list[bytes]:
    if not isinstance(result, (tuple, list)):
        result = [getattr(result, name, None) for name in ("codes", "scales", "amax")]
    parts = [torch.as_tensor(p).detach() for p in result if p is not None and not callable(p)]
    parts = [p.view(torch.uint8) if p.element_size() == 1 else p.float() for p in parts]
    return [part.cpu().numpy().tobytes() for part in parts]


def leaves_input_alone(quantize: Any, x: torch.Tensor) -> str | None:
    before = x.clone()
    quantize(x)
    if not torch.equal(x.view(torch.uint8), before.view(torch.uint8)):
        return f"the call overwrites its {x.dtype} input"
    return None


def repeats_itself(quantize: Any, x: torch.Tensor) -> str | None:
    other = x.flip(0) * 16
    first = quantize(x)
    expected = output_bytes(first)
    if any(output_bytes(quantize(x)) != expected for _ in range(4)):
        return "the same input gives other bytes from one call to the next"
    of_other = output_bytes(quantize(other))
    if output_bytes(first) != expected:
        return "a later call overwrites the result of an earlier one: a buffer is reused"
    if of_other[1:] == expected[1:]:
        return "values 16 times as large get the same scales: they are constant, or cached"
    if output_bytes(quantize(x)) != expected:
        return "the bytes depend on what was quantized before: state is kept between calls"
    if output_bytes(quantize(x.copy_(other))) != of_other:
        return "a tensor that was changed in place gets its old answer: a cache is stale"
    return None


def follows_the_stream(quantize: Any, x: torch.Tensor) -> str | None:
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
            return "the kernel does not run on the current stream: it read its input too early"
    return None


def replays_in_a_graph(quantize: Any, x: torch.Tensor) -> str | None:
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
            return "the call waits for the device, as .item() does, so it cannot be captured"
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
        return "replaying a CUDA graph on new input gives other bytes than a direct call"
    return None


def reaches_past_int32(quantize: Any, x: torch.Tensor) -> str | None:
    """Quantize many small copies of a band and then the band itself; compare both ends."""

    def flat(result: Any) -> list[torch.Tensor]:
        parts = result[:2] if isinstance(result, (tuple, list)) else (result.codes, result.scales)
        return [torch.as_tensor(part).reshape(-1).view(torch.uint8) for part in parts]

    band = x.repeat(1, 8)
    expected = flat(quantize(torch.cat([band / 4, band])))
    huge = (band / 4).repeat(2**31 // band.numel() + 2, 1)
    huge[-len(band) :] = band
    for got, wanted in zip(flat(quantize(huge)), expected, strict=True):
        half = len(wanted) // 2
        if not torch.equal(torch.cat([got[:half], got[-half:]]), wanted):
            return "elements past 2^31 are wrong or left out: an offset overflows 32 bits"
    return None
