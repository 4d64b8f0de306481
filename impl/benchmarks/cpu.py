"""The torch backend on a CPU, beside torchao's to_mx: python impl/benchmarks/cpu.py"""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import torch

import refquant as rq

SHAPE, ROUNDS = (4096, 8192), 7
ELEMENTS = {
    "mxfp8": (rq.DType.kFloat8E4M3, torch.float8_e4m3fn),
    "mxfp4": (rq.DType.kFloat4E2M1, torch.float4_e2m1fn_x2),
}


def contenders(name):
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    ours, theirs = ELEMENTS[name]
    return {
        "refquant": rq.MXQuantizer(ours, backend="torch"),
        "torchao": lambda x: to_mx(x, theirs, 32, ScaleCalculationMode.RCEIL),
    }


def extra_memory(name, label):
    """The growth of peak memory as a multiple of the input's size. Run it in a fresh process."""
    function, x = contenders(name)[label], torch.empty(SHAPE, dtype=torch.bfloat16).normal_()
    function(x[:1])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    function(x)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / x.nbytes


def main():
    # Before this process grows, since a child's peak starts from its parent's.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        jobs = [(name, label) for name in ELEMENTS for label in ("refquant", "torchao")]
        memory = {job: pool.submit(extra_memory, *job).result() for job in jobs}
    x = torch.randn(SHAPE).bfloat16()
    print(f"bfloat16 {SHAPE[0]}x{SHAPE[1]}, {torch.get_num_threads()} threads")
    for name in ELEMENTS:
        functions = contenders(name)
        seconds = {label: [] for label in functions}
        for _ in range(ROUNDS):
            for label, function in functions.items():
                start = time.perf_counter()
                function(x)
                seconds[label].append(time.perf_counter() - start)
        for label, times in seconds.items():
            median = 1000 * statistics.median(times)
            print(f"{name} {label:9}{median:7.0f} ms, {memory[name, label]:5.2f} times the input")


if __name__ == "__main__":
    main()
