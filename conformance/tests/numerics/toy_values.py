"""Quantizers to be judged on values: any format, with any conventions and faults by name."""

import types

import torch
import torch.nn.functional as F

FLOAT8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "fnuz": torch.float8_e4m3fnuz}
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
BLOCKS = {"tensor": (None, None), "row": (1, None), "column": (None, 1)}


def grid_of(element):
    if element in FLOAT8:
        values = torch.arange(256, dtype=torch.uint8).view(FLOAT8[element]).float()
        return values[values.isfinite()].unique()
    if element == "e2m1":
        return torch.tensor([*E2M1, *(-each for each in E2M1)]).unique()
    half = 2 ** (int(element[3:]) - 1)
    return torch.arange(-half, half).float()


def to_nearest_even(inside, element):
    if element in FLOAT8:
        return inside.to(FLOAT8[element]).float()
    if element != "e2m1":
        return inside.round()
    step = inside.abs().div(2).floor().clamp(0.5, 2)
    return (inside / step).round() * step


def rounded_otherwise(inside, grid, traits):
    is_integer = bool((grid.diff() == 1).all())
    above = (inside.ceil() - grid[0]).long() if is_integer else torch.bucketize(inside, grid)
    above = above.clamp(1, len(grid) - 1)
    low, high = grid[above - 1], grid[above]
    share = (inside - low) / (high - low)
    goes_up = (share > 0.5) | ((share == 0.5) & (inside > 0))
    if "truncates" in traits:
        goes_up = torch.where(inside > 0, share == 1, share > 0)
    if "stochastic" in traits:
        goes_up = torch.rand_like(share) < share
    if "timid_noise" in traits:
        goes_up = 0.25 + torch.rand_like(share) / 2 < share
    if "drifts_down" in traits:
        goes_up = share + torch.rand_like(share) / 2 >= 1
    return torch.where(inside.isnan(), inside, torch.where(goes_up, high, low))


def rounded(values, element, grid, traits):
    """NaN stays NaN."""
    inside = values.clamp(grid[0], grid[-1]).contiguous()
    if traits & {"ties_away", "truncates", "stochastic", "timid_noise", "drifts_down"}:
        result = rounded_otherwise(inside, grid, traits)
    else:
        result = to_nearest_even(inside, element)
    if "overflows" in traits:
        result = torch.where(values.abs() > grid[-1] * 1.04, torch.nan, result)
    return result + 0.0 if "unsigned_zero" in traits else result.copysign(values)


def stored_codes(values, element, traits):
    if "numbers" in traits:
        return values
    if element in FLOAT8:
        codes = values.to(FLOAT8[element])
        return codes.view(torch.uint8) if "bytes" in traits else codes
    if element == "e2m1":
        index = torch.bucketize(values.abs().nan_to_num().contiguous(), torch.tensor(E2M1))
        codes = (index + 8 * values.signbit()).to(torch.uint8)
    elif "unsigned" in traits:
        return (values.nan_to_num() + 8).to(torch.uint8)
    elif "packed" in traits:
        codes = (values.nan_to_num() + 8).to(torch.uint8)
    else:
        return values.nan_to_num().to(torch.int8)
    codes = F.pad(codes, (0, codes.shape[1] % 2))
    low, high = codes[:, 0::2], codes[:, 1::2]
    return high | low << 4 if "high_first" in traits else low | high << 4


def stored_scales(scales, traits):
    rows, columns = scales.shape
    if "e8m0" in traits:
        scales = (scales.log2() + 127).nan_to_num(255, 255, 0).to(torch.uint8)
    if "inverse" in traits and "e8m0" not in traits:
        scales = 1 / scales
    if "misplaced" in traits:
        scales = scales.t().reshape(rows, columns)
    if "transposed" in traits:
        return F.pad(scales, (0, 0, 0, -rows % 4), value=1).t().contiguous()
    if "tma" in traits:
        return F.pad(scales, (0, 0, 0, -rows % 4)).t().contiguous().t()[:rows]
    if "words" in traits:
        return (
            F.pad(scales, (0, -columns % 4))
            .contiguous()
            .flatten()
            .view(torch.int32)
            .view(rows, -(-columns // 4))
        )
    if "8x4" in traits:
        padded = F.pad(scales, (0, -columns % 4, 0, -rows % 8))
        return padded.view(len(padded) // 8, 8, padded.shape[1] // 4, 4).transpose(1, 2).flatten()
    return scales


def faulty_input(x, traits):
    """The input as a kernel with these faults sees it."""
    is_odd_mode = {
        "wrong_with_grad": x.requires_grad,
        "wrong_in_inference": torch.is_inference_mode_enabled(),
        "wrong_in_autocast": torch.is_autocast_enabled("cpu"),
        "wrong_default_dtype": torch.get_default_dtype() != torch.float32,
        "wrong_by_default": not torch.are_deterministic_algorithms_enabled(),
        "wrong_in_3d": x.ndim > 2,
        "wrong_when_permuted": x.ndim > 2 and not x.is_contiguous(),
        "wrong_when_large": x.numel() >= 2**22,
        "wrong_large_float32": x.numel() >= 2**19 and x.dtype == torch.float32,
    }
    if any(is_odd_mode[trait] for trait in traits & is_odd_mode.keys()):
        x = x.flip(-1)
    if "ignores_strides" in traits and not x.is_contiguous() and 0 not in x.stride():
        x = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage(), 0, x.shape)
    if "pow2_widths" in traits and x.shape[-1] & (x.shape[-1] - 1):
        raise ValueError("the width must be a power of two")
    return x.detach().float().flatten(0, -2)


def build(element, block, *named):
    traits, grid = set(named), grid_of(element)
    top = float(grid[-1]) / (2 if "half_range" in traits else 1)
    height, width = BLOCKS.get(block) or map(int, block.split("x"))
    kept = {}

    def quantize(x):
        values = faulty_input(x, traits)
        rows, columns = values.shape
        h, w = height or max(rows, 1), width or max(columns, 1)
        down, across = -(-rows // h), -(-columns // w)
        margins = (0, across * w - columns, 0, down * h - rows)
        tiles = F.pad(values, margins, value=100 * ("pads_badly" in traits)).view(
            down, h, across, w
        )
        sizes = tiles.clamp(min=0) if "signed_amax" in traits else tiles.abs()
        amax = (sizes[..., :-1] if "misses_last" in traits else sizes).amax((1, 3), keepdim=True)
        if "nan_spreads" in traits:
            amax = amax + 0 * amax.sum(2, keepdim=True)
        if "delayed" in traits:
            amax, kept[amax.shape] = kept.get(amax.shape, amax), amax
        if "floor" in traits:
            amax = amax.clamp(min=1e-12)
        if "high_floor" in traits:
            amax = amax.clamp(min=0.5)
        scale, zero, extra = amax * (1 / top) if "reciprocal" in traits else amax / top, 0, ()
        if "zero_points" in traits:
            low, high = tiles.amin((1, 3), True).clamp(max=0), tiles.amax((1, 3), True).clamp(min=0)
            scale = (high / 2 - low / 2) / (len(grid) - 1) * 2
        if "e8m0" in traits:
            exponent = scale.log2().ceil() if "overflows" not in traits else scale.log2().floor()
            scale = exponent.clamp(min=-126).exp2()
        if "bf16_scale" in traits:
            scale = scale.bfloat16().float()
        if "no_zero_case" not in traits:
            scale = torch.where(
                amax == 0, 2.0**-20 if "zero_scale" in traits else 1, scale.clamp(min=2.0**-126)
            )
        if "zero_points" in traits:
            zero = (grid[0] - low / scale).round()
            extra = (zero.view(down, across).nan_to_num().int(),)
        if "unsigned" in traits and "zero_points" in traits:
            extra = (extra[0] + 8,)
        elif "unsigned" in traits:
            extra = (torch.full((down, across), 8 - ("zeros_off_by_one" in traits)),)
        if "packed_zeros" in traits:
            extra = (extra[0].flatten()[::2] | extra[0].flatten()[1::2] << 4,)
        stored = scale
        if "two_level" in traits:
            level = (
                values.nan_to_num(0, 0, 0).abs().amax() if values.numel() else torch.zeros(())
            ) / (256 * top)
            level = level.clamp(min=2.0**-110)
            stored = (scale / level).clamp(2.0**-9, 448).to(torch.float8_e4m3fn)
            scale, extra = (
                stored.float() * level,
                (1 / level if "global_divides" in traits else level,),
            )
        if "misreads_subnormal_scales" in traits:
            scale = stored.float().clamp(min=2.0**-6) * level
        codes = rounded(tiles / scale + zero, element, grid, traits)
        if "search" in traits:
            other = rounded(tiles / (0.85 * scale), element, grid, traits)
            errors = [
                ((q * s - tiles) / amax).square().sum((1, 3), True)
                for q, s in ((codes, scale), (other, 0.85 * scale))
            ]
            codes = torch.where(errors[1] < errors[0], other, codes)
            stored = scale = torch.where(errors[1] < errors[0], 0.85 * scale, scale)
        if "slightly_large" in traits:
            stored, scale = stored * 1.007, scale * 1.007

        def matrix(tiled):
            return tiled.reshape(down * h, across * w)[:rows, :columns]

        if traits & {"fake", "object"}:
            restored = matrix((codes - zero) * scale).to(x.dtype).reshape(x.shape)
            return (
                restored if "fake" in traits else types.SimpleNamespace(dequantize=lambda: restored)
            )
        codes = stored_codes(matrix(codes), element, traits)
        if "reuses_large" in traits and x.numel() > 2**16:
            codes = kept.setdefault(x.shape, codes).copy_(codes)
        scales = stored.view(down, across)
        scales = scales if "two_level" in traits else stored_scales(scales, traits)
        if "mapping" in traits:
            third = "zero_points" if "zero_points" in traits else "global_scale"
            return dict(zip(("codes", "scales", third), (codes, scales, *extra), strict=False))
        return codes, scales, *extra

    return quantize


def with_numpy(x):
    import numpy

    x = numpy.asarray(x, "float32")
    scale = numpy.maximum(abs(x).max(axis=-1, keepdims=True, initial=0) / 127, 1e-37)
    return numpy.rint(x / scale).astype("int8"), scale


def with_numpy_truncating(x):
    import numpy

    _, scale = with_numpy(x)
    return (numpy.asarray(x, "float32") / scale).astype("int8"), scale


def with_jax(x):
    import jax.numpy as jnp

    scale = jnp.maximum(
        abs(x.astype("float32")).max(axis=-1, keepdims=True, initial=0) / 448, 1e-30
    )
    return (x / scale).clip(-448, 448).astype(jnp.float8_e4m3fn), scale


def in_an_unknown_code(x):
    codes, scales = build("int8", "row")(x)
    return codes.view(torch.uint8) * 37, scales


def from_the_unknown_code(codes, scales):
    return (codes * 173).view(torch.int8) * scales  # 37 * 173 is 1 modulo 256


def reads_ragged_wrongly(codes, scales):
    width = -(-codes.shape[1] // scales.shape[1])
    return codes.float() * scales.repeat_interleave(width, 1)[:, : codes.shape[1]]


def reads_rightly(codes, scales):
    return codes.float() * scales.repeat_interleave(32, 1)[:, : codes.shape[1]]


def faults_when_misaligned(x):
    if x.storage_offset():
        x.flatten()[torch.tensor([x.numel() + 99], device=x.device)].item()
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-30) / 448
    return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale


def from_the_least(x):
    """Values on 16 levels from each 1x64 block's least to its greatest, in the input's dtype."""
    blocks = x.unflatten(-1, (-1, 64))
    low, high = blocks.aminmax(dim=-1, keepdim=True)
    step = ((high - low) / 15).clamp(min=1e-7)
    return (((blocks - low) / step).round().clamp(0, 15) * step + low).flatten(-2)
