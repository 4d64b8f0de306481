"""The kernels of vLLM and Transformer Engine, where those are installed.

Each function allocates its outputs, as the libraries' own wrappers do, and returns its codes first.
"""

import importlib
import importlib.util
import os
from functools import cache, partial

import torch
from cases import EPS, KNOWN_AMAX, static_scale

FP8 = torch.float8_e4m3fn


@cache
def _vllm():
    """VLLM_C may name vLLM's compiled library, which works without the rest of the package."""
    if library := os.environ.get("VLLM_C"):
        torch.ops.load_library(library)
    elif importlib.util.find_spec("vllm"):
        importlib.import_module("vllm._custom_ops")
    else:
        return {}
    ops, given = torch.ops._C, static_scale("cuda")

    def kernel(call, *, dtype=FP8, group=None, narrowing=1, scales=True):
        def run(x, *others):
            rows, cols = x.shape[0], x.shape[1] // narrowing
            codes = torch.empty(rows, cols, dtype=dtype, device="cuda")
            own = torch.empty(rows, cols // (group or cols), device="cuda") if scales else None
            call(codes, own, x, *others)
            return codes, own

        return run

    def per_tensor(codes, _, x):
        ops.dynamic_scaled_fp8_quant(codes, x, torch.zeros(1, device="cuda"))

    def groups(codes, scales, x):
        ops.per_token_group_fp8_quant(x, codes, scales, 128, 1e-10, -448, 448, False, False, False)

    def zero_points(codes, scales, x):
        ops.dynamic_scaled_int8_quant(codes, x, scales, torch.empty_like(scales, dtype=torch.int32))

    def norm_rows(codes, scales, x, weight, residual=None):
        ops.rms_norm_dynamic_per_token_quant(codes, x, weight, scales, EPS, None, residual)

    def norm_groups(codes, scales, x, weight):
        ops.rms_norm_per_block_quant(codes, x, weight, scales, EPS, None, None, 128, False)

    static, int8 = partial(kernel, scales=False), partial(kernel, dtype=torch.int8)
    return {
        "fp8-current": static(per_tensor),
        "fp8-static": static(lambda q, _, x: ops.static_scaled_fp8_quant(q, x, given)),
        "fp8-row": kernel(lambda q, s, x: ops.dynamic_per_token_scaled_fp8_quant(q, x, s, None)),
        "fp8-1x128": kernel(groups, group=128),
        "int8-row": int8(lambda q, s, x: ops.dynamic_scaled_int8_quant(q, x, s, None)),
        "int8-row-zero-points": int8(zero_points),
        "rmsnorm-fp8-row": kernel(norm_rows),
        "rmsnorm-int8-row": int8(norm_rows),
        "add-rmsnorm-fp8-row": kernel(norm_rows),
        "rmsnorm-fp8-1x128": kernel(norm_groups, group=128),
        "rmsnorm-fp8-static": static(
            lambda q, _, x, weight: ops.rms_norm_static_fp8_quant(q, x, weight, given, EPS)
        ),
        "silu-mul-fp8-1x128": kernel(
            lambda q, s, x: ops.silu_and_mul_per_block_quant(q, x, s, 128), group=128, narrowing=2
        ),
        "silu-mul-fp8-static": static(
            lambda q, _, x: ops.silu_and_mul_quant(q, x, given), narrowing=2
        ),
    }


@cache
def _transformer_engine():
    if importlib.util.find_spec("transformer_engine") is None:
        return {}
    import transformer_engine.pytorch as te
    from transformer_engine.pytorch.constants import TE_DType, tex

    element = te.DType.kFloat8E4M3
    state = torch.tensor([448 / KNOWN_AMAX], device="cuda"), torch.zeros(1, device="cuda")
    given = te.Float8Quantizer(*state, element, columnwise=False)
    current = te.Float8CurrentScalingQuantizer(element, "cuda", columnwise=False)
    options = {"rowwise": True, "columnwise": False, "force_pow_2_scales": False}
    groups, squares = (
        te.Float8BlockQuantizer(element, block_scaling_dim=dimensions, **options)
        for dimensions in (1, 2)
    )

    def norm(quantizer, x, weight):
        return tex.rmsnorm_fwd(x, weight, EPS, None, quantizer, TE_DType[x.dtype], 0, False)[0]

    def kernel(quantizer, call=lambda quantizer, x: quantizer(x)):
        codes = "_rowwise_data" if isinstance(quantizer, te.Float8BlockQuantizer) else "_data"
        return lambda *arguments: (getattr(result := call(quantizer, *arguments), codes), result)

    return {
        "fp8-delayed": kernel(given),
        "fp8-current": kernel(current),
        "fp8-1x128": kernel(groups),
        "fp8-128x128": kernel(squares),
        "rmsnorm-fp8-1x128": kernel(groups, norm),
        "rmsnorm-fp8-static": kernel(given, norm),
        "silu-mul-fp8-1x128": kernel(groups, lambda quantizer, x: tex.swiglu(x, quantizer)),
        "silu-mul-fp8-static": kernel(given, lambda quantizer, x: tex.swiglu(x, quantizer)),
    }


LABELS = {"vllm": _vllm, "transformer-engine": _transformer_engine}


def rivals(name):
    """The peers of a case, by label."""
    return {label: kernels()[name] for label, kernels in LABELS.items() if name in kernels()}
