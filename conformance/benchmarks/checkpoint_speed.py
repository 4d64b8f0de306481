"""Time `dtypegate check` on a large checkpoint beside `sha256sum`, and watch its memory.

    python conformance/benchmarks/checkpoint_speed.py 2 20 --formats nvfp4 fp8 awq

Each size is that of the checkpoint, in GB. Its base takes up to 3.9 times as much disk again,
unless `--no-base` is given. The files are made in a temporary folder and deleted afterwards.
Memory is the sum of the resident sets of all the run's processes, so Linux only.
"""

from __future__ import annotations

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "checkpoints"))

from toy_checkpoints import BF16, FORMATS, write

#: The tests' writers, with the settings that they go with.
CHOICES = {"nvfp4": "modelopt-nvfp4", "fp8": "fp8", "int4": "ct-int4", "gptq": "gptq", "awq": "awq"}
#: Of an 8B model's MLP, and of one expert of a 30B mixture.
SHAPES = {"dense": (14336, 4096), "experts": (768, 2048)}
SHARD_BYTES = 10**9


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def make(folder: Path, format: str, shape: str, gigabytes: float, with_base: bool) -> None:
    """One layer is quantized, and stored again and again under other names."""
    layer, settings = FORMATS[CHOICES[format]]
    weight = (np.random.default_rng(0).standard_normal(SHAPES[shape], np.float32) / 50).astype(BF16)
    parts, _ = layer(weight.astype(np.float32), float(abs(weight).max()))
    parts = {part: np.array(each, order="C") for part, each in parts.items()}
    size = sum(each.nbytes for each in parts.values())
    names = [f"model.layers.{n}.mlp.up_proj" for n in range(round(gigabytes * 1e9 / size))]
    sides = [("model", parts, {"quantization_config": settings}), ("base", {"weight": weight}, {})]
    for side, tensors, config in sides[: 1 + with_base]:
        (own := folder / side).mkdir()
        (own / "config.json").write_text(json.dumps(config))
        places, each = {}, SHARD_BYTES // size
        for number, start in enumerate(range(0, len(names), each)):
            pairs = itertools.product(names[start : start + each], tensors)
            shard = {f"{name}.{part}": tensors[part] for name, part in pairs}
            write(own / f"model-{number}.safetensors", shard)
            places |= dict.fromkeys(shard, f"model-{number}.safetensors")
        (own / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def measure(*command: object) -> Run:
    """Workers are killed and never waited for, so their CPU time is read while they live."""
    started, peak, ticks = time.monotonic(), 0, {}
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        family, pages = [process.pid], 0
        for pid in family:
            with suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                ticks[pid], pages = int(fields[11]) + int(fields[12]), pages + int(fields[21])
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    family += map(int, children.read_text().split())
        peak = max(peak, pages)
        time.sleep(0.03)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Run(time.monotonic() - started, sum(ticks.values()) / 100, peak * 4096 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sizes", nargs="+", type=float, metavar="GB")
    parser.add_argument("--formats", nargs="+", choices=CHOICES, default=["nvfp4"])
    parser.add_argument("--shape", choices=SHAPES, default="dense")
    parser.add_argument("--no-base", action="store_true")
    parser.add_argument("--folder", help="where to make the files")
    given = parser.parse_args()
    print("| format | GB | `--base` | dtypegate, s (CPU) | sha256sum, s (CPU) | ratio | MB |")
    print("|---|---|---|---|---|---|---|")
    for size, format in itertools.product(given.sizes, given.formats):
        with tempfile.TemporaryDirectory(dir=given.folder) as name:
            make(folder := Path(name), format, given.shape, size, not given.no_base)
            check = (sys.executable, "-m", "dtypegate", "check", folder / "model")
            runs = [("no", (), "model"), ("yes", ("--base", folder / "base"), "*")]
            for label, options, sides in runs[: 2 - given.no_base]:
                theirs = measure("sha256sum", *sorted(folder.glob(f"{sides}/*.safetensors")))
                ours = measure(*check, *options)
                times = [f"{run.seconds:.1f} ({run.cpu_seconds:.1f})" for run in (ours, theirs)]
                cells = [format, f"{size:g}", label, *times, f"{ours.seconds / theirs.seconds:.2f}"]
                print(f"| {' | '.join(cells)} | {ours.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
