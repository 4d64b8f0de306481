"""Measure refquant and its peers on a GPU: python impl/benchmarks/gpu"""

import argparse
import datetime
import importlib.metadata
import json
import platform
import subprocess
from pathlib import Path

import chart
import measure
import timing
import torch
from cases import CASES

ROOT = Path(__file__).resolve().parents[3]


def describe(row):
    size = "{}x{}".format(*row["shape"])
    note = f"{row['floor_us'] / row['median_us']:.1%} of the floor" if "floor_us" in row else "host"
    return f"{row['case']:23}{size:12}{row['implementation']:19}{row['median_us']:8.1f} us  {note}"


def environment():
    versions = {"device": torch.cuda.get_device_name(), "python": platform.python_version()}
    for package in ("torch", "triton", "torchao", "vllm", "transformer-engine"):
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

    names, with_peers = options.case or list(CASES), not options.no_peers
    print("compiling", flush=True)
    measure.compile_all(names, with_peers)
    torch.manual_seed(0)
    bandwidth = timing.copy_bandwidth()
    print(f"copy: {bandwidth / 1e6:.3f} TB/s", flush=True)
    results = {
        "schema": 1,
        "commit": options.commit or head_commit(),
        "date": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "environment": environment(),
        "copy_bandwidth_tb_s": round(bandwidth / 1e6, 3),
        "device_time": [],
        "host_time": [],
    }
    for name in names:
        for table, row in measure.rows(name, bandwidth, with_peers):
            results[table].append(row)
            print(describe(row), flush=True)
        if options.output:  # A file that was asked for survives an interrupted run.
            replace(options.output, json.dumps(results, indent=1) + "\n")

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
