"""Checks each implementation of each case, and then times it."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import libraries
import peers
import timing
import torch
from cases import CASES, FEW_ROWS, LARGE, TINY, WIDTHS, stored_parts

INPUT_BYTES = 1 << 30  # Of all the inputs of one graph: twenty times an H100's L2 cache.
# Peers order their float32 operations differently, which moves a few codes by one step.
PEER_MISMATCH = 0.05
# A fused producer's last bit moves some too. Peers round it to bfloat16 either never or twice.
FUSED_MISMATCH, FUSED_PEER_MISMATCH = 0.002, 0.1
MOST_INPUTS = 128
GPU_BYTES_PER_WORKER = 4 << 30
# The cases whose host time, and time on few rows, is compared with compiled code too.
SMALL_PEERS = ("mxfp8", "mxfp4", "fp8-row", "rmsnorm-fp8-row", "silu-mul-fp8-1x128")


def gaussians(shape, count):
    return [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(count)]


def mismatch(got, wanted):
    """The largest share of bytes that differ, over the tensors that both lists have."""
    pairs = zip(got, wanted, strict=False)
    flat = [[part.contiguous().view(torch.uint8).flatten() for part in pair] for pair in pairs]
    return max(torch.count_nonzero(a != b).item() / a.numel() for a, b in flat)


def contenders(name, matrices, peer_functions):
    """Yields each implementation's name, function, arguments and mismatch, once it is checked."""
    case = CASES[name]
    reference, (first,) = case.prepare("torch", matrices[:1])
    wanted = stored_parts(reference(*first))
    for backend in ("cuda", "triton"):
        function, arguments = case.prepare(backend, matrices)
        got = stored_parts(function(*arguments[0]))
        share = mismatch(got[:1] if case.producer else got, wanted)
        if share > (FUSED_MISMATCH if case.producer else 0):
            sys.exit(f"{name}: {share:.2%} of the {backend} backend's bytes are wrong")
        yield backend, function, arguments, share

    for label, peer in peer_functions.items():
        arguments = list(map(case.plain_arguments, case.prepare("cuda", matrices)[1]))
        share = mismatch(peer(*arguments[0])[:1], wanted)
        if share > (FUSED_PEER_MISMATCH if case.producer else PEER_MISMATCH):
            print(f"{name}: not timing {label}, as {share:.2%} of its bytes differ", flush=True)
        else:
            yield label, peer, arguments, share


def peer_shapes(name, label):
    """The shapes to run a peer on. Compiled peers get few, since each shape takes seconds."""
    shapes = {LARGE}
    if label in libraries.LABELS:
        shapes |= {*WIDTHS, *FEW_ROWS}
    elif name in SMALL_PEERS and label != "eager":
        shapes |= {*FEW_ROWS}
    return (shapes & {*CASES[name].shapes}) | ({TINY} if name in SMALL_PEERS else set())


def compile_case(name, label):
    """Run one implementation once, which leaves its kernels in the caches on disk."""
    case = CASES[name]
    if label == "refquant":
        for shape in (*case.shapes, TINY):
            for backend in ("cuda", "triton"):
                function, (arguments,) = case.prepare(backend, gaussians(shape, 1))
                function(*arguments)
    elif peer := peers.rivals(name).get(label):
        torch.compiler.reset()
        for shape in peer_shapes(name, label):
            _, (arguments,) = case.prepare("cuda", gaussians(shape, 1))
            peer(*case.plain_arguments(arguments))
    torch.cuda.empty_cache()


def compile_all(names, with_peers):
    """Compiling takes several times as long as measuring, so it gets all the cores first."""
    labels = ("torchao", "torch.compile") if with_peers else ()
    jobs = [(name, label) for label in labels for name in names if name in peers.PLAIN]
    jobs += [(name, "refquant") for name in names]
    room = torch.cuda.mem_get_info()[0] // GPU_BYTES_PER_WORKER
    workers = max(min(len(jobs), len(os.sched_getaffinity(0)), room), 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        compiling = [pool.submit(compile_case, *job) for job in jobs]
        if with_peers:
            peers.torchao_functions()  # A slow import, best done while waiting.
        for job in compiling:
            job.result()


def rows(name, bandwidth, with_peers):
    """Yields the table that each measurement of a case belongs in, and its row."""
    torch.compiler.reset()
    rivals = peers.rivals(name) | libraries.rivals(name) if with_peers else {}
    for shape in (*CASES[name].shapes, TINY):
        count = min(INPUT_BYTES // (2 * shape[0] * shape[1]), MOST_INPUTS)
        matrices = gaussians(shape, 1 if shape == TINY else count)
        floor = CASES[name].least_bytes(matrices[0]) / bandwidth
        compared = {label: it for label, it in rivals.items() if shape in peer_shapes(name, label)}
        for label, function, arguments, share in contenders(name, matrices, compared):
            row = {"case": name, "shape": shape, "implementation": label}
            if shape == TINY:
                yield "host_time", row | timing.host_time(function, arguments[0])
            else:
                row |= timing.device_time(function, arguments)
                yield (
                    "device_time",
                    row | {"floor_us": round(floor, 2), "mismatch": round(share, 6)},
                )
