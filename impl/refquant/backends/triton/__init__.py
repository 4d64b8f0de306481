"""The Triton backend. With TRITON_INTERPRET=1 it runs in Triton's interpreter, also on a CPU."""

from __future__ import annotations

import functools
import importlib.util
import os

import torch
from packaging.version import Version

from refquant.backends.gpu.tiled import Binary, Launch, TiledKernel
from refquant.backends.gpu.variant import Entry, Plan, RowTuning, Tuning, access, plan
from refquant.kernel import Request

OLDEST_TRITON = Version("3.6.0.dev0")

# Tuned on an H100 with bfloat16 16384x8192 (16383x8191 for "shifted"). The comments give times in
# microseconds for the chosen setting and for its alternatives.
TUNINGS = {
    "amax": Tuning(elements=8192, widest=512, warps=8, run=8),
    # 133; delayed scaling makes one atomic a tile, and takes 161 with 2048 elements.
    "fp8": Tuning(elements=8192, widest=512, warps=8, run=16),
    # MXFP4 takes 112; 119 with runs of 8, and 124 with 8 warps.
    "fp4": Tuning(elements=4096, widest=512, warps=4, run=16),
    "two-level": Tuning(elements=4096, widest=512, warps=4, run=16),
    "swizzled": Tuning(elements=4096, widest=512, warps=4, run=16),
    # MXFP8 takes 159, and 174 with twice the tile and warps.
    "shifted": Tuning(elements=2048, widest=512, warps=2, run=16),
    "strided": Tuning(elements=4096, widest=128, warps=4, run=16),
    # 203 with its amax pass, and 207 with 4 warps.
    "16x16": Tuning(elements=4096, widest=256, warps=2, run=16),
    # 133, and 182 with 32 warps.
    "128x128": Tuning(elements=16384, widest=128, warps=8, run=8),
    # MXFP8 takes 209; 216 with 8 warps, and 230 with 4.
    "rows and columns": Tuning(elements=16384, widest=128, warps=16, run=8),
    # FP8 takes 137 to 140 and FP4 118 to 120, for tiles from 2048 to 8192.
    "dequantize": Tuning(elements=4096, widest=512, warps=4, run=8),
    "dequantize aligned fp4": Tuning(elements=4096, widest=512, warps=8, run=8),
    "silu_mul": Tuning(elements=2048, widest=512, warps=4, run=16),
}
ROW_TUNINGS = {
    "none": RowTuning(per_warp=1024, widest=16384, most_warps=16, power_of_two=True),
    "rms_norm": RowTuning(per_warp=1024, widest=16384, most_warps=16, power_of_two=True),
    "silu_mul": RowTuning(per_warp=1024, widest=16384, most_warps=16, power_of_two=True),
}
# The interpreter's time grows with the number of programs, so it always uses the largest tile.
INTERPRETER_TUNING = Tuning(elements=16384, widest=128, warps=8, run=16)


def _interpreter_requested() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


@functools.cache
def _install_reason() -> str | None:
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed"
    import triton

    if Version(triton.__version__) < OLDEST_TRITON:
        return f"Triton {triton.__version__} is older than {OLDEST_TRITON.base_version}"
    return None


class TritonKernel(TiledKernel):
    name = "triton"
    oldest_architecture = 80
    tunings = TUNINGS
    row_tunings = ROW_TUNINGS

    def reject_reason(self, request: Request) -> str | None:
        interpret, on_cpu = _interpreter_requested(), request.device.type == "cpu"
        if on_cpu and not interpret:
            return "the tensor is on cpu, which needs the interpreter: set TRITON_INTERPRET=1"
        device_reason = None if on_cpu else super().reject_reason(request)
        if reason := device_reason or _install_reason():
            return reason
        from refquant.backends.triton import driver

        return driver.mode_reason(interpret)

    def priority(self, request: Request) -> int:
        if _interpreter_requested():
            return -1
        # CUDA's priority is 2. On an H100, Triton dequantizes aligned rows up to 2.5% faster.
        # Elsewhere it is slower or within 1%, so CUDA wins for its shorter compile time.
        return 3 if request.operation == "dequantize" and access(request) == "aligned" else 1

    def plan(self, entry: Entry, request: Request) -> Plan:
        if _interpreter_requested():
            return plan(entry, request, INTERPRETER_TUNING, ROW_TUNINGS["none"])
        return super().plan(entry, request)

    def compile(self, plan: Plan, architecture: int) -> Binary:
        from refquant.backends.triton import driver

        return driver.compile_plan(plan, architecture)

    def bind(self, plan: Plan, device: torch.device) -> Launch:
        if _interpreter_requested():
            from refquant.backends.triton import driver

            return driver.interpreter_launch(plan)
        return super().bind(plan, device)


KERNELS = (TritonKernel(),)
