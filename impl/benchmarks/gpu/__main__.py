"""Measure refquant and its peers on a GPU: python impl/benchmarks/gpu"""

import argparse
import datetime
import importlib.metadata
import json
import platform
import subprocess
import sys
from pathlib import Path

import chart
import peers
import timing
import torch
from cases import CASES, LARGE, TINY, stored_parts

ROOT = Path(__file__).resolve().parents[3]
INPUT_BYTES = 1 << 30  # Of all the inputs of one graph: twenty times an H100's L2 cache.
# Peers order their float32 operations differently, which moves a few codes by one step.
PEER_MISMATCH = 0.02
HOST_PEERS = ("fp8-1x128", "mxfp4")


def gaussians(shape):
    count = 1 if shape == TINY else max(INPUT_BYTES // (2 * shape[0] * shape[1]), 1)
    return [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(count)]


def mismatch(got, wanted):
    """The largest share of bytes that differ, over the tensors that both lists have."""
    pairs = zip(got, wanted, strict=False)
    flat = [[part.contiguous().view(torch.uint8).flatten() for part in pair] for pair in pairs]
    return max(torch.count_nonzero(a != b).item() / a.numel() for a, b in flat)


def contenders(name, matrices, peer_functions):
    """Yields each implementation's name, function, arguments and mismatch, once it is checked."""
    case = CASES[name]
    reference, (argument,) = case.prepare("torch", matrices[:1])
    wanted = stored_parts(reference(argument))
    for backend in ("cuda", "triton"):
        function, arguments = case.prepare(backend, matrices)
        if share := mismatch(stored_parts(function(arguments[0])), wanted):
            sys.exit(f"{name}: {share:.2%} of the {backend} backend's bytes are wrong")
        yield backend, function, arguments, 0.0

    arguments = [(t.codes, t.scales, t.amax) if case.dequantize else (t,) for t in arguments]
    for label, peer in peer_functions.items():
        share = mismatch(peer(*arguments[0])[:1], wanted)
        if share > PEER_MISMATCH:
            print(f"{name}: not timing {label}, as {share:.2%} of its bytes differ", flush=True)
        else:
            yield label, lambda parts, peer=peer: peer(*parts), arguments, share


def measure(names, with_peers):
    bandwidth = timing.copy_bandwidth()
    print(f"copy: {bandwidth / 1e6:.3f} TB/s", flush=True)
    torchao = peers.torchao_functions() if with_peers else {}
    tables = {"device_time": [], "host_time": []}
    for name in names:
        torch.compiler.reset()
        rivals = {}
        if with_peers and name in peers.PLAIN:
            plain = peers.PLAIN[name]
            rivals = {"eager": plain, "torch.compile": peers.compiled(plain)}
        if name in torchao:
            rivals["torchao"] = torchao[name]
        for shape in (*CASES[name].shapes, TINY):
            matrices = gaussians(shape)
            floor = CASES[name].least_bytes(matrices[0]) / bandwidth
            compared = shape == LARGE or (shape == TINY and name in HOST_PEERS)
            for label, function, arguments, share in contenders(
                name, matrices, rivals if compared else {}
            ):
                row = {"case": name, "shape": shape, "implementation": label}
                if shape == TINY:
                    row |= timing.host_time(function, arguments[0])
                    note = "on the host"
                else:
                    row |= timing.device_time(function, arguments)
                    row |= {"floor_us": round(floor, 2), "mismatch": round(share, 6)}
                    note = f"{floor / row['median_us']:.1%} of the floor"
                tables["host_time" if shape == TINY else "device_time"].append(row)
                size = "{}x{}".format(*shape)
                print(f"{name:23}{size:11}{label:14}{row['median_us']:8.1f} us {note}", flush=True)
    return {"copy_bandwidth_tb_s": round(bandwidth / 1e6, 3)} | tables


def environment():
    versions = {"device": torch.cuda.get_device_name(), "python": platform.python_version()}
    for package in ("torch", "triton", "torchao"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = None
    return versions


def head_commit():
    try:
        command = ["git", "rev-parse", "HEAD"]
        return subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL, text=True)[:-1]
    except (OSError, subprocess.CalledProcessError):
        return None


def replace(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
    print(f"wrote {path}")


def main():
    parser = argparse.ArgumentParser(prog="python impl/benchmarks/gpu", description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="repeats; default: all")
    parser.add_argument("--no-peers", action="store_true", help="measure refquant alone")
    parser.add_argument("--commit", help="the commit to record; default: git's HEAD")
    parser.add_argument("-o", "--output", type=Path, help="default: results/gpu/MODEL.json")
    parser.add_argument("--chart", type=Path, help="default: docs/gpu-benchmark.svg")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs an NVIDIA GPU and a CUDA build of torch")

    torch.manual_seed(0)
    results = {
        "schema": 1,
        "commit": options.commit or head_commit(),
        "date": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "environment": environment(),
        **measure(options.case or CASES, with_peers=not options.no_peers),
    }
    if not (options.case or options.no_peers):  # Only a whole run replaces the recorded one.
        words = results["environment"]["device"].lower().split()
        model = next((word for word in words if any(map(str.isdigit, word))), "gpu")
        options.output = options.output or ROOT / "results" / "gpu" / f"{model}.json"
        options.chart = options.chart or ROOT / "docs" / "gpu-benchmark.svg"
    if options.output:
        replace(options.output, json.dumps(results, indent=1) + "\n")
    if options.chart:
        replace(options.chart, chart.svg(results))


if __name__ == "__main__":
    main()
