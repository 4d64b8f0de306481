"""The CUDA backend: the C++ in kernels/, compiled by NVRTC on first use."""

from __future__ import annotations

from refquant.backends.cuda import compiler, nvrtc
from refquant.backends.gpu.tiled import FIRST_WITH_FP8, Binary, TiledKernel, architecture
from refquant.backends.gpu.variant import Plan, Tuning
from refquant.kernel import Request

TUNINGS = {
    "amax": Tuning(elements=8192, widest=512, warps=8, run=16),
    "fp8": Tuning(elements=8192, widest=512, warps=8, run=16),
    "fp4": Tuning(elements=4096, widest=512, warps=4, run=16),
    "swizzled": Tuning(elements=4096, widest=256, warps=4, run=16),
    "shifted": Tuning(elements=4096, widest=512, warps=4, run=16),
    "strided": Tuning(elements=4096, widest=128, warps=4, run=16),
    "16x16": Tuning(elements=8192, widest=128, warps=4, run=16),
    "128x128": Tuning(elements=16384, widest=128, warps=16, run=16),
    "rows and columns": Tuning(elements=16384, widest=128, warps=16, run=16),
    "dequantize fp8": Tuning(elements=4096, widest=512, warps=4, run=8),
    "dequantize shifted": Tuning(elements=4096, widest=512, warps=4, run=8),
    "dequantize fp4": Tuning(elements=4096, widest=512, warps=8, run=8),
}


class CudaKernel(TiledKernel):
    name = "cuda"
    oldest_architecture = FIRST_WITH_FP8
    tunings = TUNINGS

    def reject_reason(self, request: Request) -> str | None:
        return (
            self.format_reason(request)
            or self.device_reason(request.device)
            or nvrtc.unusable_reason(architecture(request.device))
        )

    def priority(self, request: Request) -> int:
        return 2

    def compile(self, plan: Plan, architecture: int) -> Binary:
        return Binary(
            compiler.cubin(plan.variant, architecture), compiler.shared_bytes(plan.variant)
        )


KERNELS = (CudaKernel(),)
