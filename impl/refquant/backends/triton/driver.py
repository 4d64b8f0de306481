"""Compiles or interprets the kernels. Importing this imports Triton."""

from __future__ import annotations

import threading

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from refquant import cache
from refquant.backends.gpu.tiled import Binary, Launch, grid
from refquant.backends.gpu.variant import Plan
from refquant.backends.triton.kernels import entries
from refquant.dtype import DType

_POINTERS = {
    DType.kByte: "*u8",
    DType.kInt8: "*i8",
    DType.kFloat32: "*fp32",
    DType.kFloat16: "*fp16",
    DType.kBFloat16: "*bf16",
}
_interpreter_lock = threading.Lock()  # The interpreter keeps its state in globals.


def mode_reason(interpret: bool) -> str | None:
    """Why Triton is in the wrong mode, or None. Interpreting or compiling is fixed at import."""
    if any(isinstance(each, triton.JITFunction) == interpret for each in (tl.max, entries.amax)):
        return "TRITON_INTERPRET changed after Triton was imported; set it before Python starts"
    return None


def compile_plan(plan: Plan, architecture: int) -> Binary:
    """A cubin for the native launcher, which takes less host time than Triton's own."""
    variant = plan.variant
    function = getattr(entries, variant.entry)
    constants = {"V": variant, "SM": architecture}
    types = [_POINTERS[dtype] for dtype in plan.operands] + ["i64"] * len(plan.sizes)
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))

    # Outputs are fresh allocations. Anything else is aligned only if the variant says so.
    multiples = {"out": 16} if variant.entry == "dequantize" else {"codes": 16, "codes_t": 16}
    if variant.access == "aligned":
        multiples |= {
            "x": 16,
            "weight": 16,
            "residual": 16,
            "codes": 16,
            "cols": 16,
            "row_stride": 8,
        }
    attributes = {
        (index,): [["tt.divisibility", multiples[name]]]
        for index, name in enumerate(signature)
        if name in multiples
    }
    compiled = triton.compile(
        ASTSource(function, signature, constants, attributes),
        target=GPUTarget("cuda", architecture, 32),
        options={"num_warps": variant.warps, "enable_fp_fusion": False},
    )
    metadata = compiled.metadata
    if metadata.global_scratch_size or metadata.profile_scratch_size:
        raise RuntimeError(
            f"Triton {triton.__version__} wants scratch memory for {variant.entry}, which "
            "refquant does not provide. Turn its instrumentation off, or use backend='cuda'."
        )
    return Binary(compiled.asm["cubin"], metadata.shared)


def interpreter_launch(plan: Plan) -> Launch:
    blocks, zeroed = grid(plan, processors=1)
    variant = plan.variant
    function = cache.compiled(("interpreter", variant), lambda: getattr(entries, variant.entry))

    def launch(*tensors: Tensor | None) -> None:
        if zeroed is not None and (target := tensors[zeroed]) is not None:
            target.zero_()
        operands = [
            tensor.view(torch.uint8) if tensor is not None and dtype is DType.kByte else tensor
            for tensor, dtype in zip(tensors, plan.operands, strict=True)
        ]
        with _interpreter_lock, np.errstate(all="ignore"):
            function[(blocks,)](*operands, *plan.sizes, V=variant, SM=0)

    return launch
