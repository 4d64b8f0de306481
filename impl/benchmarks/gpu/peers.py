"""The recipes as one would write them in plain PyTorch, and as torchao has them.

Each function returns its codes, or its dequantized values, first. Unlike refquant, none handles
NaN or ragged edges.
"""

import importlib.util
from functools import cache, partial

import torch
from cases import EPS, KNOWN_AMAX

FP8 = torch.float8_e4m3fn
# Each shape is compiled anew, and all partials count as one function.
torch._dynamo.config.recompile_limit = 64


def _to_fp8(values):
    return values.clamp(-448, 448).to(FP8)


def _to_fp4(values):
    # Counts the midpoints passed. At those of the second kind, a tie goes up to the even code.
    a = values.abs()
    codes = sum((a > point).to(torch.uint8) for point in (0.25, 1.25, 2.5, 5.0))
    codes = codes + sum((a >= point).to(torch.uint8) for point in (0.75, 1.75, 3.5))
    codes = (codes | values.signbit().to(torch.uint8) << 3).flatten(1)
    return codes[:, 0::2] | codes[:, 1::2] << 4


def delayed(x, transpose=False):
    codes = _to_fp8(x.float() * (448 / KNOWN_AMAX))
    return codes, x.abs().amax(), codes.T.contiguous() if transpose else None


def current(x):
    amax = x.abs().amax().float()
    return _to_fp8(x.float() * (448 / amax)), amax / 448


def block(x, rows):
    blocks = x.float().view(x.shape[0] // rows, rows, -1, 128)
    amax = blocks.abs().amax((1, 3), keepdim=True)
    return _to_fp8(blocks * (448 / amax)), amax / 448


def row(x, largest=448, encode=_to_fp8):
    amax = x.abs().amax(1, keepdim=True).float()
    return encode(x.float() * (largest / amax)), amax / largest


def rms_norm(x, weight, then):
    wide = x.float()
    return then((wide * (wide.square().mean(1, keepdim=True) + EPS).rsqrt() * weight).to(x.dtype))


def silu_mul(x, then):
    gate, up = x.float().chunk(2, 1)
    return then((torch.nn.functional.silu(gate) * up).to(x.dtype))


def mx(x, largest, encode):
    blocks = x.float().view(x.shape[0], -1, 32)
    ratio = blocks.abs().amax(2, keepdim=True) * (1 / largest)
    byte = (ratio.view(torch.int32) + 0x7FFFFF) >> 23
    return encode(blocks * ((254 - byte) << 23).view(torch.float32)), byte.to(torch.uint8)


def nvfp4(x, amax=None):
    factor = 2688 / (x.abs().amax().float() if amax is None else amax)
    blocks = x.float().view(x.shape[0], -1, 16)
    scales = _to_fp8(blocks.abs().amax(2, keepdim=True) * (factor / 6))
    return _to_fp4(blocks * (factor / scales.float())), scales


def dequantize_fp8(codes, scale, amax):
    return ((codes.view(FP8).float() * scale).bfloat16(),)


def dequantize_nvfp4(codes, scales, amax):
    nibbles = torch.stack((codes & 15, codes >> 4), 2).view(*scales.shape, 16).int()
    values = ((nibbles & 8) << 28 | (nibbles & 7) << 22).view(torch.float32) * 2.0**126
    return ((values * (scales.view(FP8).float() * (amax / 2688))[..., None]).bfloat16(),)


PLAIN = {
    "fp8-delayed": delayed,
    "fp8-delayed+columns": partial(delayed, transpose=True),
    "fp8-current": current,
    "fp8-1x128": partial(block, rows=1),
    "fp8-128x128": partial(block, rows=128),
    "fp8-row": row,
    "int8-row": partial(row, largest=127, encode=lambda values: values.round().to(torch.int8)),
    "rmsnorm-fp8-row": partial(rms_norm, then=row),
    "rmsnorm-fp8-1x128": partial(rms_norm, then=partial(block, rows=1)),
    "silu-mul-fp8-row": partial(silu_mul, then=row),
    "silu-mul-fp8-1x128": partial(silu_mul, then=partial(block, rows=1)),
    "mxfp8": partial(mx, largest=448, encode=_to_fp8),
    "mxfp4": partial(mx, largest=6, encode=_to_fp4),
    "nvfp4-amax-given": partial(nvfp4, amax=KNOWN_AMAX),
    "nvfp4": nvfp4,
    "dequantize-fp8": dequantize_fp8,
    "dequantize-nvfp4": dequantize_nvfp4,
}


@cache
def torchao_functions():
    """By case: torchao's Triton kernel where it has one for this GPU, else its code, compiled."""
    if importlib.util.find_spec("torchao") is None:
        return {}
    from torchao.float8.float8_utils import tensor_to_scale, to_fp8_saturated
    from torchao.prototype.blockwise_fp8_training import kernels as blockwise
    from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
    from torchao.prototype.mx_formats.config import ScaleCalculationMode

    def ao_current(x):
        scale = tensor_to_scale(x, FP8)
        return to_fp8_saturated(x.float() * scale, FP8), scale

    def ao_mx(x, element):
        return mx_tensor.to_mx(x, element, 32, ScaleCalculationMode.RCEIL)[::-1]

    def ao_nvfp4(x, amax=None):
        scale = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().amax() if amax is None else amax)
        return nvfp4_tensor.nvfp4_quantize(x, 16, scale)[::-1]

    sources = {
        "fp8-current": ao_current,
        "mxfp8": partial(ao_mx, element=FP8),
        "mxfp4": partial(ao_mx, element=torch.float4_e2m1fn_x2),
        "nvfp4-amax-given": partial(ao_nvfp4, amax=torch.tensor(KNOWN_AMAX, device="cuda")),
        "nvfp4": ao_nvfp4,
    }
    return {name: compiled(function) for name, function in sources.items()} | {
        "fp8-1x128": blockwise.triton_fp8_blockwise_act_quant_lhs,
        "fp8-128x128": blockwise.triton_fp8_blockwise_weight_quant_rhs,
    }


def compiled(function):
    # Launch parameters are tuned again in each process: the warm-up chose them on a busy GPU.
    options = {"autotune_local_cache": False, "compile_threads": 1}
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def rivals(name):
    """The peers of a case, by label."""
    found = {}
    if name in PLAIN:
        found = {"eager": PLAIN[name], "torch.compile": compiled(PLAIN[name])}
    if name in torchao_functions():
        found["torchao"] = torchao_functions()[name]
    return found
