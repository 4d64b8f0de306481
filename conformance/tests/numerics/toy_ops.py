"""Kernels for each op. A `fault` plants one mistake; without one, each is sound."""

import ctypes

import torch
from torch.nn import functional

from dtypegate_suites.ops import Op, Variant, guarded_empty

E4M3 = torch.float8_e4m3fn


def cast(values):
    return values.clamp(-448, 448).to(E4M3)


def by_rows(y, int8=False):
    amax = functional.pad(y.float().abs(), (0, 1)).amax(-1, keepdim=True)
    scale = amax.clamp(min=1e-30) / (127 if int8 else 448)
    scaled = y.float() / scale
    return (scaled.round().to(torch.int8) if int8 else cast(scaled)), scale


def by_blocks(y, height=1, width=128):
    rows, columns = y.shape
    padded = functional.pad(y.float(), (0, -columns % width, 0, -rows % height))
    tiles = padded.reshape(len(padded) // height, height, padded.shape[1] // width, width)
    scale = tiles.abs().amax((1, 3), keepdim=True).clamp(min=1e-30) / 448
    return cast(tiles / scale).reshape(padded.shape)[:rows, :columns], scale[:, 0, :, 0]


def by_tensor(y):
    scale = functional.pad(y.float().abs().flatten(), (0, 1)).max().clamp(min=1e-30) / 448
    return cast(y.float() / scale), scale


def normed(x, weight, fault="", eps=1e-6):
    """Rounds twice, as transformers does."""
    wide = x if fault == "narrow-squares" else x.float()
    squares = wide.square()
    unit = wide * torch.rsqrt(
        squares.float().mean(-1, keepdim=True) + (1e-5 if fault == "eps" else eps)
    )
    if fault == "eps-after-root":
        unit = wide / (squares.mean(-1, keepdim=True).sqrt() + eps)
    if fault == "weight-bits":
        weight = weight.view(x.dtype)[: len(weight)] if weight.dtype == torch.float32 else weight
    if fault == "weight-tile":
        weight = weight[torch.arange(len(weight)) % 1024]
    slips = {"no-weight": 1, "gemma": 1 + weight, "unsigned": weight.abs()}
    return unit.to(x.dtype) * slips.get(fault, weight)


def rmsnorm(fault="", int8=False):
    return lambda x, weight: by_rows(normed(x, weight, fault), int8)


def caching(kernel, by_version=False):
    """It keeps a copy of its last argument."""
    cache = {}

    def cached(x, last):
        key = id(last), by_version and last._version
        return kernel(x, cache.setdefault(key, (last, last.clone()))[1])

    return cached


def caching_rmsnorm(by_version=False):
    return caching(rmsnorm(), by_version)


def caching_static():
    return caching(static())


def branching_rmsnorm(x, weight):
    return by_rows(normed(x, weight) if x.any() else x)


def fake_rmsnorm(x, weight):
    codes, scale = by_rows(normed(x, weight))
    return codes.float() * scale


def numpy_rmsnorm(x, weight):
    import numpy

    wide = x.astype("f4")
    y = wide / numpy.sqrt((wide * wide).mean(-1, keepdims=True) + numpy.float32(1e-6))
    y *= weight.astype("f4")
    scale = numpy.maximum(abs(y).max(-1, keepdims=True), 1e-30) / 127
    return numpy.rint(y / scale).astype("i1"), scale


def add_rmsnorm(fault=""):
    def kernel(x, residual, weight):
        total = x + residual
        if fault == "partly":
            residual[..., :4096] = total[..., :4096]
        elif fault == "truncates" and x.dtype == torch.bfloat16:
            residual.copy_(((x.float() + residual).view(torch.int32) & -65536).view(torch.float32))
        elif fault == "dense":
            residual.as_strided(x.shape, total.stride()).copy_(total)
        elif fault != "unwritten":
            residual.copy_(total)
        if fault == "scratch":
            y = normed(total, weight)
            weight.zero_()
            return by_rows(y)
        return by_rows(normed(x if fault == "no-residual" else total, weight))

    return kernel


def layernorm(fault=""):
    def kernel(x, weight, bias):
        unit = functional.layer_norm(x.float(), x.shape[-1:]).to(x.dtype)
        if fault == "narrow-mean":
            centred = x.float() - x.mean(-1, keepdim=True)
            unit = centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        if fault == "uncentred":
            squares = x.float().square().mean(-1, keepdim=True)
            unit = (x - x.float().mean(-1, keepdim=True)) * (squares + 1e-5).rsqrt()
        return by_rows(unit * weight + (0 if fault == "no-bias" else bias))

    return kernel


def activated(x, fault="", activation=functional.silu):
    gate, up = x.chunk(2, -1)[:: -1 if fault == "swapped" else 1] if x.shape[-1] else (x, x)
    if fault == "cuts-off":
        gate = gate * (gate > -5)
    if fault == "overflows":
        return gate.float() * gate.float().exp() / (1 + gate.float().exp()) * up
    return activation(gate) * up


def silu_mul(fault=""):
    return lambda x: by_blocks(activated(x, fault))


def gelu_mul(approximate):
    return lambda x: by_rows(
        activated(x, "", lambda gate: functional.gelu(gate, approximate=approximate))
    )


def quick_gelu_mul(x):
    return by_rows(activated(x.float(), "", lambda gate: gate * (1.702 * gate).sigmoid()))


def squared_relu(x):
    return x.relu() * x


def of_squared_relu(fault=""):
    return lambda x: by_rows(x.float().relu() if fault else squared_relu(x.float()))


def _ramp(x):
    return (torch.arange(x.shape[-1], device=x.device) % 7 + 1).to(x.dtype)


SMOOTH = Op(
    reference=lambda x, factors: x / factors,
    arguments={"factors": _ramp},
    variants=[
        Variant(
            id="negative", text="with negative factors", arguments={"factors": lambda x: -_ramp(x)}
        )
    ],
    mistakes={"it multiplies by the factors": lambda x, factors: x * factors},
)


def smooth(fault=""):
    def kernel(x, factors):
        factors = {"multiplies": 1 / factors.float(), "unsigned": factors.abs()}.get(fault, factors)
        return by_rows(x.float() / factors)

    return kernel


def static(fault="", kind="fp8", multiplies=False):
    def kernel(x, scale):
        if fault == "scale-bits":
            scale = torch.cat([scale, scale.new_zeros(1)]).view(torch.float32)[:1]
        if fault == "dynamic":
            return by_tensor(x)
        step = 1 / scale.float() if multiplies else scale.float()
        scaled = x.float() / step
        if fault == "inverts":
            scale.reciprocal_()
        if kind == "int8":
            scaled = scaled.round() if fault == "wraps" else scaled.round().clamp(-127, 127)
            return scaled.int().to(torch.int8)
        codes = cast(scaled)
        if fault == "nan":
            codes = cast(scaled.where(scaled.abs() <= 464, torch.nan))
        return {"fp8": codes, "pair": (codes, scale), "fake": codes.float() * step}[kind]

    return kernel


def static_affine(kind):
    """Its zero point leaves 100 codes below and 155 above."""

    def kernel(x, scale):
        codes = (x.float() / scale.float()).round().add(100).clamp(0, 255)
        if kind == "fake":
            return (codes - 100) * scale.float()
        return codes.byte(), scale, torch.tensor([100], dtype=torch.uint8)

    return kernel


def static_by_amax(x, amax):
    scale = amax.float() / 448
    return cast(x.float() / scale), scale


def static_with_floor(x, scale):
    """As libraries do, it takes a scale below float32's eps for that of an empty tensor."""
    return static("", "fake")(x, scale.float().where(scale.float() > 2**-23, 1))


def static_int4(x, scale):
    return (x.float() / scale.float()).round().clamp(-8, 7).to(torch.int8)


def static_nvfp4(x, scale):
    """Its global scale is 2688 over the amax."""
    blocks = x.float().unflatten(-1, (-1, 16))
    scales = cast(blocks.abs().amax(-1, keepdim=True) * scale.float() / 6)
    scaled = (blocks * scale.float() / scales.float()).nan_to_num(0).flatten(-2)
    codes = torch.bucketize(scaled.abs(), torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]))
    codes = (codes + 8 * (scaled < 0)).byte()
    return codes[..., 0::2] | codes[..., 1::2] << 4, scales[..., 0]


def static_rmsnorm(x, weight, scale):
    return static()(normed(x, weight), scale)


def static_silu_mul(x, scale):
    return cast(activated(x).float() * scale.float()), 1 / scale.float()


class Delayed:
    def __init__(self, fault="", length=4):
        self.fault, self.history, self.scale = fault, torch.zeros(length), torch.ones(())

    def __call__(self, x):
        amax = functional.pad(x.float().abs().flatten(), (0, 1)).max()
        self.history[0] = torch.maximum(self.history[0], amax.detach())
        scaled = x.float() / self.scale
        if self.fault == "nan":
            scaled = scaled.where(scaled.abs() <= 464, torch.nan)
        return cast(scaled), self.scale if self.fault == "aliased" else self.scale.clone()

    def update(self):
        amax = self.history.max()
        if self.fault == "rolls-when-idle" and amax == 0:
            self.scale.fill_(1)
        if self.fault == "stuck-slot" and self.history[0] < self.history[1] < self.history[2]:
            amax = self.history[0]
        if amax > 0 and (amax.isfinite() or self.fault == "poisoned") and self.fault != "frozen":
            self.scale.copy_((amax / 448).clamp(min=1e-30))
        if self.fault != "never-forgets":
            self.history = functional.pad(self.history[:-1], (1, 0))


class SelfUpdating(Delayed):
    update = property()

    def __call__(self, x):
        result = super().__call__(x)
        Delayed.update(self)
        return result


class UpdatesTooSoon(SelfUpdating):
    def __call__(self, x):
        return super().__call__(x)[0], self.scale.clone()


class DelayedNorm(Delayed):
    def __call__(self, x, weight):
        return super().__call__(normed(x, weight))


def grouped(fault="", kind="tensor"):
    def kernel(x, offsets):
        ends = offsets.tolist()
        if fault == "table":
            ends = [min(end, ends[:256][-1]) for end in ends]
        if fault == "limit" and len(ends) > 256:
            raise ValueError("too many groups")
        if fault == "to-the-end":
            ends = [len(x) if end == ends[-1] else end for end in ends]
        if fault == "straddles":
            return by_blocks(
                x.nan_to_num(0, 0, 0) * (torch.arange(len(x)) < ends[-1])[:, None], 128
            )
        quantize = {"tensor": by_tensor, "rows": by_blocks, "tiles": lambda y: by_blocks(y, 128)}[
            kind
        ]
        spans = list(zip([0, *ends], ends, strict=False))
        parts = [quantize(x[start:stop]) for start, stop in spans]
        codes = torch.cat([each.view(torch.uint8) for each, _ in parts])
        codes = functional.pad(codes, (0, 0, 0, len(x) - len(codes))).view(E4M3)
        scales = [each for _, each in parts]
        if fault == "empty-scales":
            scales = [each if len(codes) else torch.empty(()) for codes, each in parts]
        if fault == "skips-empty":
            kept = [each for each, (start, stop) in zip(scales, spans, strict=True) if stop > start]
            scales = kept + [torch.ones(())] * (len(spans) - len(kept))
        return codes, torch.stack(scales) if kind == "tensor" else torch.cat(scales)

    return kernel


def masked(fault="", height=1, gated=False):
    def kernel(x, counts):
        y = activated(x) if gated else x
        if fault == "shared-grid":
            counts = counts.clamp(max=1280 // len(counts)) if 1 < len(counts) < 8 else counts
        if fault == "first-count":
            counts = counts.clamp(max=counts[0])
        if fault == "table":
            counts = counts * (torch.arange(len(counts)) < 64)
        is_live = (torch.arange(x.shape[1]) < counts[:, None])[..., None]
        y = y * is_live if fault == "times-mask" else y.where(is_live, 0)
        parts = [by_blocks(each, height) for each in y]
        codes = torch.stack([each.view(torch.uint8) for each, _ in parts]).view(E4M3)
        scales = torch.stack([each for _, each in parts])
        if fault == "dead-scales":
            scales = scales.where(is_live, torch.empty(scales.shape))
        if fault == "first-scales":
            scales = scales[:1].expand_as(scales).clone()
        return codes, scales

    return kernel


def into_outputs(fault="", allocator="guarded"):
    """As the adapter of a kernel that takes its outputs as arguments."""

    def adapter(x):
        codes, scales = by_rows(x)
        make = guarded_empty if allocator == "guarded" else torch.empty
        out = make(x.shape, dtype=torch.uint8)
        kept = x.shape[1] // 16 * 16 if fault == "tail" else x.shape[1]
        out[:, :kept] = codes.view(torch.uint8)[:, :kept]
        if fault == "overruns":
            ctypes.memset(out.data_ptr() + x.numel(), 0, -x.numel() % 16)
        return out.view(E4M3), make(scales.shape, dtype=torch.float32).copy_(scales)

    return adapter


def _decoded(codes, scales, block, fault=""):
    if codes.dtype == torch.uint8 or codes.dtype == torch.float4_e2m1fn_x2:
        nibbles = (
            torch.stack([codes.view(torch.uint8) & 15, codes.view(torch.uint8) >> 4], -1)
            .flatten(1)
            .long()
        )
        codes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[nibbles & 7] * (1 - 2 * (nibbles >> 3))
    if fault == "ignores-strides":
        codes = codes.as_strided(codes.shape, (codes.shape[1], 1))
    if fault == "flushes":
        codes = codes.float() * (codes.float().abs() >= 2**-6)
    scales = (scales.half() if fault == "half-scales" else scales).float()
    if fault == "transposed":
        scales = scales.reshape(scales.shape[::-1]).t()
    if fault == "late":
        scales = torch.cat([scales[:, :1], scales[:, :-1]], 1)
    height, width = block[0] or len(codes), block[1] or codes.shape[1]
    spread = scales.repeat_interleave(height, 0).repeat_interleave(width, 1)
    return codes.float() * spread[: len(codes), : codes.shape[1]]


def gemm(fault="", a_block=(1, 128), b_block=(128, 128)):
    cache = {}

    def kernel(a_codes, a_scales, b_codes, b_scales):
        if fault == "cached":
            b_scales = cache.setdefault(b_scales.shape, b_scales.clone())
        if fault in ("bfloat16-scales", "e4m3-scales"):
            a_scales = a_scales.bfloat16() if "bfloat16" in fault else a_scales.to(E4M3)
        if fault == "ratios":
            a_scales = a_scales * (a_scales / a_scales)
        a, b = _decoded(a_codes, a_scales, a_block), _decoded(b_codes, b_scales, b_block, fault)
        if fault == "tail":
            a, b = (each[:, : each.shape[1] // 128 * 128] for each in (a, b))
        if fault == "bfloat16-sums":
            total = torch.zeros(len(a), len(b), dtype=torch.bfloat16)
            for left, right in zip(a.split(16, 1), b.split(16, 1), strict=True):
                total += left @ right.t()
            return total
        if fault == "short-grid":
            b[4096:] = 0
        if (fault == "seam" and a.shape[1] > 4096) or (fault == "few-rows" and len(a) == 1):
            a[:, 2050:2051] = 0
        if fault == "one-output":
            return cache.setdefault((len(a), len(b)), torch.zeros(len(a), len(b))).copy_(a @ b.t())
        if fault == "mid-size" and 32 < len(a) <= 64:
            a[32:] = 0
        if fault == "scratch":
            a_scales.zero_()
        return (a @ b.t()).bfloat16()

    return kernel


def swizzled_gemm(fault=""):
    def plain(scales, codes):
        if fault != "unswizzled":
            tiles = scales.view(torch.uint8).reshape(len(scales) // 128, -1, 32, 4, 4)
            scales = tiles.permute(0, 3, 2, 1, 4).reshape(scales.shape).view(scales.dtype)
        if fault == "reads-padding":
            return scales.float() + 0 * scales.float().sum()
        return scales

    inner = gemm("", (1, 32), (1, 32))
    return lambda a, a_scales, b, b_scales: inner(a, plain(a_scales, a), b, plain(b_scales, b))
