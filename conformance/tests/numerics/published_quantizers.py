"""The arithmetic of published quantizers in plain torch, from their descriptions."""

import torch
import torch.nn.functional as F

E4M3, FNUZ = torch.float8_e4m3fn, torch.float8_e4m3fnuz
E2M1_BOUNDS = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0])
# fmt: off
NF4 = torch.tensor([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
    0.7229568362236023, 1.0,
])
# fmt: on


def groups(x, width=None):
    width = width or x.shape[1]
    if x.shape[1] % width or not x.numel():
        raise ValueError("whole groups only")
    return x.reshape(len(x), -1, width)


def amax(v):
    return v.abs().amax(-1, keepdim=True)


def over(number, tensor):
    return torch.full_like(tensor, number) / tensor


def fp8(v, top=448, dtype=E4M3):
    return v.clamp(-top, top).to(dtype).flatten(1)


def int8(v, low=-128, high=127):
    return v.clamp(low, high).nan_to_num().to(torch.int8).flatten(1)


def e2m1(v, negative=None, to_even=True):
    size = v.abs().float().contiguous()
    codes = torch.bucketize(size, E2M1_BOUNDS)
    if to_even:
        codes += (size == 0.75) | (size == 1.75) | (size == 3.5)
    return paired(codes + 8 * (v.signbit() if negative is None else negative(v, codes)))


def paired(codes):
    codes = codes.flatten(1).to(torch.uint8)
    return codes[:, 0::2] | codes[:, 1::2] << 4


def raised_exponent(d):
    return (d.view(torch.int32) + 0x7FFFFF) >> 23


def vllm_row(x):
    v = groups(x.float())
    d = (amax(v) / 448).clamp(min=1 / (448 * 512))
    return fp8(v / d), d[..., 0]


def vllm_row_fnuz(x):
    v = groups(x.float())
    d = (amax(v) / 224).clamp(min=1 / (224 * 512))
    return fp8(v * (1 / d), 224, FNUZ), d[..., 0]


def unguarded_row(x):
    v = groups(x.float())
    d = amax(v) / 448
    return fp8(v * (1 / d)), d[..., 0]


def vllm_tensor(x):
    """The kernel's clamp turns NaN into the largest value."""
    d = F.pad(x.float().nan_to_num(0, torch.inf, torch.inf).abs().flatten(), (0, 1)).max() / 448
    scaled = x.float() * torch.where(d == 0, 0, 1 / d)
    return fp8(torch.where(x.isnan(), 448, scaled.nan_to_num(0))), d


def vllm_triton_ue8m0(x):
    v = groups(x.float(), 128)
    d = (amax(v).clamp(min=1e-10) * (1 / 448)).log2().ceil().exp2()
    return fp8(v / d), d[..., 0].t().contiguous().t()


def sglang_group(x):
    v = groups(x.float(), 128)
    a = amax(v).clamp(min=1e-10)
    scales = torch.empty(v.shape[1], len(v) + -len(v) % 4).t()[: len(v)]
    return fp8(v * over(448, a)), scales.copy_(a[..., 0] * (1 / 448))


def deepgemm(x, width=128):
    v = groups(x.float(), width)
    d = amax(v).clamp(min=1e-4) / 448
    return fp8(v * (1 / d)), d[..., 0]


def deepgemm_wide(x):
    return deepgemm(x, 512)


def deepgemm_columns(x):
    codes, scales = deepgemm(x.t())
    return codes.t(), scales.t()


def deepgemm_packed(x):
    v = groups(x.float(), 128)
    a = amax(v).clamp(min=1e-4)
    field = torch.where(a.isfinite(), raised_exponent(a / 448).clamp(1, 254), 255)
    codes = fp8(v * (1 / (field << 23).view(torch.float32)))
    return codes, F.pad(field[..., 0], (0, -v.shape[1] % 4)).to(torch.uint8).view(torch.int32)


def deepgemm_fp4(x):
    v = groups(x.float(), 128)
    d = amax(v).clamp(min=1e-4) / 6
    return e2m1(v * (1 / d), lambda v, codes: (v < 0) & (codes > 0), to_even=False), d[..., 0]


def reciprocal_multiplier(x):
    v = groups(x.float())
    s = 448.0 / amax(v).clamp(min=1e-12)
    return fp8(v * s), s[..., 0]


def floor_of_log2(x):
    v = groups(x.float())
    s = over(448, amax(v).clamp(min=1e-12)).log2().floor().exp2()
    return fp8(v * s), 1 / s[..., 0]


def in_the_input_dtype(x):
    v = groups(x, 128)
    d = amax(v) / 448
    d = torch.where(d == 0, torch.finfo(x.dtype).eps, d)
    return fp8(v / d + 0), d[..., 0]


def bounded_row(x):
    v = groups(x.float())
    s = over(448, amax(v).clamp(1e-12, 1200))
    return fp8(v * s), 1 / s[..., 0]


def bitsandbytes_int8(x):
    v = groups(x.float())
    return int8((v * over(127, amax(v))).round()), amax(v).flatten()


def gguf_q8(x):
    v = groups(x.float(), 32)
    d = amax(v) / 127
    scaled = (v * torch.where(d == 0, 0, 1 / d)).double()
    return int8((scaled.abs() + 0.5).floor() * scaled.sign()), d[..., 0].half()


def narrow_int8(x):
    v = groups(x.float())
    d = (amax(v) / 127.5).clamp(min=2.0**-23)
    return int8((v / d).round(), -127), d[..., 0]


def torchao_int4(x):
    v = groups(x, 32)
    d = (amax(v) / 7.5).clamp(min=torch.finfo(x.dtype).tiny)
    return int8((v * (1 / d)).round(), -8, 7), d[..., 0]


def ends(v, with_zero=False):
    low, high = v.amin(-1, keepdim=True), v.amax(-1, keepdim=True)
    return (low.clamp(max=0), high.clamp(min=0)) if with_zero else (low, high)


def torchao_asymmetric(x):
    v = groups(x.float())
    low, high = ends(v, with_zero=True)
    d = ((high - low) / 255).clamp(min=2.0**-23)
    z = (-128 - (low / d).round()).clamp(-128, 127)
    return int8((v * (1 / d)).round() + z), d[..., 0], int8(z)


def vllm_asymmetric(x):
    v = groups(x.float())
    low, high = ends(v)
    d = (high - low) / 255
    z = (-128 - low / d).round().nan_to_num()
    return int8((v * (1 / d)).round() + z), d[..., 0], z[..., 0].int()


def compressed_int4(x):
    v = groups(x, 128)
    low, high = ends(v, with_zero=True)
    d = (high - low) / 15
    z = (-8 - low / d).clamp(-8, 7).round().nan_to_num()
    d = torch.where(d == 0, torch.finfo(x.dtype).eps, d)
    return int8((v / d + z).clamp(-8, 7).round()), d[..., 0], int8(z)


def vllm_int4(x):
    v = groups(x.float(), 128)
    low, high = ends(v)
    d = torch.maximum((high / 7).abs(), (low / -8).abs())
    return paired(int8((v / d).round(), -8, 7) + 8), d[..., 0]


def vllm_uint4(x):
    v = groups(x.float(), 128)
    low, high = ends(v)
    d = (high - low).clamp(min=1e-5) / 15
    z = (low / d).abs().round().clamp(0, 15)
    return paired(int8((v / d).round() + z, 0, 15)), d[..., 0], int8(z)


def tinygemm(x):
    v = groups(x.float(), 128)
    low, high = ends(v)
    d = ((high - low) / 15).clamp(min=1e-6)
    z = low + d * 8
    return paired(int8(((v - (z - d * 8)) / d).round(), 0, 15)), d[..., 0], z[..., 0]


def mlx_affine(x):
    v = groups(x.float(), 64)
    low, high = ends(v)
    d = ((high - low) / 15).clamp(min=1e-7)
    below = low.abs() > high.abs()
    d, end = torch.where(below, d, -d), torch.where(below, low, high)
    q = (end / d).round()
    d, bias = torch.where(q == 0, d, end / q), torch.where(q == 0, 0, end)
    return paired(int8(((v - bias) / d).round(), 0, 15)).view(torch.int32), d[..., 0], bias[..., 0]


def bitsandbytes_nf4(x):
    v = F.pad(x.float().flatten(), (0, -x.numel() % 64)).view(-1, 64)
    scaled = v * (1 / amax(v).clamp(min=1e-38))
    codes = torch.bucketize(scaled, (NF4[:-1] + NF4[1:]) / 2).flatten().to(torch.uint8)
    return (codes[0::2] << 4 | codes[1::2])[: (x.numel() + 1) // 2, None], amax(v).flatten()


def mx(x, exponent, encode):
    v = groups(x.float(), 32)
    e = exponent(amax(v)).clamp(-127, 127)
    byte = torch.where(amax(v).isfinite(), e + 127, 255).to(torch.uint8)
    return encode(v * torch.exp2(-e.double()).float()), byte[..., 0]


def modelopt_mxfp4(x):
    return mx(x, lambda a: (a / 6).log2().ceil(), lambda v: e2m1(v, lambda v, _: v <= 0, False))


def mlx_mxfp8(x):
    return mx(x, lambda a: (a / 448).log2().round(), fp8)


def gguf_mxfp4(x):
    return mx(x, lambda a: a.log2().floor() - 2, e2m1)


def triton_kernels_up(x):
    return mx(x, lambda a: raised_exponent(a / 448) - 127, fp8)


def triton_kernels_down(x):
    return mx(x, lambda a: ((a / 448).view(torch.int32) >> 23) - 127, fp8)


def mx_with_unit_zero_block(x):
    return mx(x, lambda a: torch.where(a == 0, 0, (a.view(torch.int32) >> 23) - 135), fp8)


def vllm_nvfp4(x):
    v = groups(x.float(), 16)
    g = (2688.0 / amax(v).max()).nan_to_num(1, 1)
    s = fp8(g * (amax(v) * (1 / 6)))
    d = s.float()[..., None] * (1 / g)
    return e2m1(v * torch.where(d == 0, 0, 1 / d)), s, g


def modelopt_nvfp4(x):
    v = groups(x.float(), 16)
    p = amax(v).max() / 2688
    p = torch.where(p == 0, 1, p)
    w = amax(v) / (6 * p)
    s = fp8(torch.where(w == 0, 1, w).clamp(min=2.0**-9))
    return e2m1(v / (s.float()[..., None] * p), lambda v, _: v < 0), s, p


def modelopt_nvfp4_8x4(x):
    codes, s, p = modelopt_nvfp4(x)
    s = F.pad(s.view(torch.uint8), (0, -s.shape[1] % 4, 0, -len(s) % 8))
    return codes, s.view(len(s) // 8, 8, -1, 4).transpose(1, 2).flatten(), 1 / p


def torchao_nvfp4_on_cuda(x):
    v = groups(x.float(), 16)
    top = amax(v).max()
    p = torch.where(top > 2.0**-110, top * (1 / 2688), 1.0)
    s = fp8((amax(v) * (1 / 6) / p).clamp(min=2.0**-6))
    return e2m1(v * ((1 / p) / s.float()[..., None])), s, top
