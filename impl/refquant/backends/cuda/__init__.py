"""The CUDA backend: the C++ in kernels/, compiled by NVRTC on first use."""

from __future__ import annotations

from refquant.backends.cuda import compiler, nvrtc
from refquant.backends.gpu.tiled import FIRST_WITH_FP8, Binary, TiledKernel, architecture
from refquant.backends.gpu.variant import Plan, RowTuning, Tuning
from refquant.kernel import Request

# Tuned on an H100 with bfloat16 16384x8192 (16383x8191 for "shifted"). The comments give times in
# microseconds for the chosen setting and for its alternatives.
TUNINGS = {
    # Current scaling takes 218.5, and 220.0 with twice the tile.
    "amax": Tuning(elements=8192, widest=512, warps=8, run=16),
    # 133; delayed scaling makes one atomic a tile, and takes 161 with 2048 elements.
    "fp8": Tuning(elements=8192, widest=512, warps=8, run=16),
    # 111 to 113 for any tile; at 4096x4096, 15.6 against 16.4 with twice the tile.
    "fp4": Tuning(elements=2048, widest=512, warps=4, run=16),
    # At 4096x4096 with its amax pass, 29.1 against 30.0 with half the tile.
    "two-level": Tuning(elements=4096, widest=512, warps=4, run=16),
    # MXFP8 takes 137.0, and 138.2 at twice the width.
    "swizzled": Tuning(elements=4096, widest=256, warps=4, run=16),
    # MXFP4 takes 123, and 130 with half the tile or four times the width.
    "shifted": Tuning(elements=4096, widest=512, warps=4, run=16),
    "strided": Tuning(elements=4096, widest=128, warps=4, run=16),
    # 201 with its amax pass. Square blocks and transposes need a width of 128.
    "16x16": Tuning(elements=8192, widest=128, warps=4, run=16),
    # 134 with 8 or 16 warps, and 145 with 32.
    "128x128": Tuning(elements=16384, widest=128, warps=16, run=16),
    # 1x128 takes 194, and 200 with 8 warps.
    "rows and columns": Tuning(elements=16384, widest=128, warps=16, run=16),
    # FP8 takes 138 to 139; a run of 8 is one 16-byte store.
    # Shifted NVFP4 takes 130, and 136 with 8 warps.
    "dequantize": Tuning(elements=4096, widest=512, warps=4, run=8),
    # NVFP4 takes 119.8, and 120.6 with 4 warps.
    "dequantize aligned fp4": Tuning(elements=4096, widest=512, warps=8, run=8),
    # 110 for any tile; one row takes 1.3, and 1.7 with twice the tile.
    "silu_mul": Tuning(elements=2048, widest=512, warps=4, run=16),
}
ROW_TUNINGS = {
    # 132 for 512 to 2048 elements a warp.
    "none": RowTuning(per_warp=1024, widest=32768, most_warps=32, power_of_two=False),
    # 132, and 143 with 512. A row and its weights must fit the registers.
    "rms_norm": RowTuning(per_warp=1024, widest=16384, most_warps=16, power_of_two=False),
    # One row takes 1.5, and 1.7 with 1024.
    "silu_mul": RowTuning(per_warp=512, widest=32768, most_warps=32, power_of_two=False),
}


class CudaKernel(TiledKernel):
    name = "cuda"
    oldest_architecture = FIRST_WITH_FP8
    tunings = TUNINGS
    row_tunings = ROW_TUNINGS

    def reject_reason(self, request: Request) -> str | None:
        return super().reject_reason(request) or nvrtc.unusable_reason(architecture(request.device))

    def priority(self, request: Request) -> int:
        return 2

    def compile(self, plan: Plan, architecture: int) -> Binary:
        return Binary(
            compiler.cubin(plan.variant, architecture), compiler.shared_bytes(plan.variant)
        )


KERNELS = (CudaKernel(),)
