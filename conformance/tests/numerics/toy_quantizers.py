"""Every recipe in plain torch, sound or with one named fault or quirk."""

import os

import torch
import torch.nn.functional as F

# Mantissa bits, smallest normal exponent, largest exponent, largest value, sign bit.
ELEMENTS = {
    "e4m3": (3, -6, 8, 448.0, 128),
    "e5m2": (2, -14, 15, 57344.0, 128),
    "e2m3": (3, 0, 2, 7.5, 32),
    "e3m2": (2, -2, 4, 28.0, 32),
    "e2m1": (1, 0, 2, 6.0, 8),
}
DEFAULTS = {
    "fp8-current": {"element": "e4m3"},
    "fp8-block": {"element": "e4m3", "block": "1x128"},
    "fp8-row": {"element": "e4m3"},
    "int8": {"element": "int8"},
    "mxfp8": {"element": "e4m3", "block": "1x32"},
    "mxfp6": {"element": "e2m3", "block": "1x32"},
    "mxfp4": {"element": "e2m1", "block": "1x32"},
    "nvfp4": {"element": "e2m1", "block": "1x16"},
}
LARGEST = torch.finfo(torch.float32).max


def power_of_two(exponent):
    return ((exponent.long() + 1023) << 52).view(torch.float64).float()


def over(number, tensor):
    return torch.full_like(tensor, number) / tensor


def encode(values, element, trait=""):
    if element == "int8":
        away = (values.double().abs() + 0.5).floor() * values.sign()
        rounded = away if trait == "ties_away" else values.round()
        return rounded.nan_to_num().clamp(-128, 127).to(torch.int8).view(torch.uint8)
    mantissa, emin, _, largest, sign_bit = ELEMENTS[element]
    size = values.abs().nan_to_num(0.0).clamp(max=largest)
    exponent = ((size.view(torch.int32) >> 23) - 127).clamp(min=emin)
    steps = size * power_of_two(mantissa - exponent)
    rounded = steps.round()
    if trait == "ties_away":
        rounded = (steps.double() + 0.5).floor()
    if trait == "truncates":
        rounded = steps.floor()
    if trait == "stochastic":
        rounded = (steps + torch.rand_like(steps)).floor()
    codes = rounded.int() + ((exponent - emin) << mantissa)
    if trait == "flushes_codes":
        codes = torch.where(codes < 2**mantissa, 0, codes)
    if trait == "one_wrong_value":
        codes = torch.where(size == 0.3046875, 1, codes)
    if trait == "overflows":
        codes = torch.where(values.abs() > 464, 127, codes)
    negative = values < 0 if trait == "unsigned_zero" else values.view(torch.int32) < 0
    codes = codes + negative * sign_bit
    if trait != "loses_nan":
        codes = torch.where(values.isnan(), sign_bit - 1, codes)
    return codes.to(torch.uint8)


def decode(codes, element):
    mantissa, emin, _, _, sign_bit = ELEMENTS[element]
    field, fraction = (codes.int() % sign_bit) >> mantissa, codes.int() % 2**mantissa
    size = (fraction + (field > 0) * 2**mantissa) * power_of_two(
        field.clamp(min=1) - 1 + emin - mantissa
    )
    size = torch.where((codes % 128 == 127) & (sign_bit == 128), torch.nan, size)
    return torch.where(codes >= sign_bit, -size, size)


def fp8_scales(amax, options, cap, trait):
    amax = amax.clamp(min=float(options.get("amax_epsilon", 0)))
    largest = ELEMENTS[options["element"]][3]
    scale = largest / amax if trait == "reciprocal" else over(largest, amax)
    if trait == "one_bit_off":
        scale = torch.where(scale < 2.0**100, scale.nextafter(scale * 0), scale)
    scale = scale.clamp(max=LARGEST) if trait == "wrong_cap" else scale.nan_to_num(posinf=cap)
    if options.get("pow2_scales") == "true":
        scale = (scale.view(torch.int32) >> 23 << 23).view(torch.float32)
    usable = amax.isfinite() & ((amax > 0) | (trait == "no_zero_case"))
    scale = torch.where(usable, scale, 1.0)
    if trait == "propagates_nan":
        scale = torch.where(amax.isnan(), torch.nan, scale)
    return (scale if trait == "forward_scale" else over(1, scale)), scale


def mx_scales(amax, options, trait):
    mantissa, _, emax, largest, _ = ELEMENTS[options["element"]]
    bits, rule = amax.view(torch.int32), options.get("scale_rule", "rceil")
    if rule == "rceil":
        bits = (amax * (1 / largest)).view(torch.int32)
        byte = torch.where(
            bits <= 0x400000 - (trait == "leaves_byte_zero_early"), 0, (bits + 0x7FFFFF) >> 23
        )
    else:
        field = (bits + {"floor": 0, "ceil": 0x7FFFFF, "even": 1 << 22 - mantissa}[rule]) >> 23
        byte = torch.where((field == 255) & (rule == "even"), 255, (field - emax).clamp(min=0))
    if trait == "rounded_log2":
        byte = ((amax / largest).log2().ceil().clamp(-127, 127).nan_to_num() + 127).int()
    byte = torch.where(amax.isfinite(), byte, 254 if trait == "skips_nan" else 255)
    factor = power_of_two(127 - byte.clamp(min=int(trait == "halves_byte_zero")))
    return byte.to(torch.uint8), factor


def nvfp4_scales(amax, top, variant, trait):
    def limited(scale):
        return scale.clamp(2.0**-6, 448)

    overall = torch.where(top > 0, over(2688, top).clamp(max=LARGEST), 1.0)
    if variant == "te":
        scale = amax * (overall * (1 / 6)) if trait != "reordered" else amax / 6 * overall
        stored = encode(scale, "e4m3")
        value = decode(stored, "e4m3")
        if trait == "misreads_small_scales":
            value = torch.where((stored > 0) & (stored < 8), value / 2 + 2.0**-7, value)
        return stored, over(1, value * over(1, overall)).clamp(max=LARGEST)
    if variant == "nvfuser":
        unrounded = limited(amax / 6 * overall)
        return encode(unrounded, "e4m3"), unrounded / overall
    level = torch.ones_like(top) if variant == "torchao-single" else top / 2688
    level = torch.where((level > 0) | (trait == "no_zero_case"), level, 1.0)
    stored = encode(limited(amax / 6 / level), "e4m3")
    return stored, over(1, level) / decode(stored, "e4m3")


def swizzle(scales, trait):
    rows, columns = scales.shape
    allocate = scales.new_empty if trait == "dirty_padding" else scales.new_zeros
    padded = allocate(rows + -rows % 128, columns + -columns % 4)
    padded[:rows, :columns] = scales
    tiles = padded.view(len(padded) // 128, 4, 32, padded.shape[1] // 4, 4)
    order = (3, 0, 2, 1, 4) if trait == "tiles_by_column" else (0, 3, 2, 1, 4)
    return tiles.permute(order).flatten()


def load(x, trait):
    """The input as float32, as a kernel with the trait reads it."""
    if trait == "aligned_only" and (x.shape[0] % 128 or x.shape[1] % 128 or not x.numel()):
        raise ValueError("both dimensions must be multiples of 128")
    if trait == "picky" and (x.dtype != torch.bfloat16 or x.shape[1] % 32 or not x.is_contiguous()):
        raise TypeError("contiguous bfloat16 in whole blocks only")
    if trait == "finite_only" and not x.isfinite().all():
        raise ValueError("the input is not finite")
    if trait == "raises_on_zero" and x.numel() and not x.any():
        raise ZeroDivisionError("the amax is 0")
    if trait == "aborts_on_empty" and not x.numel():
        os.abort()
    if trait == "ignores_strides" and x.stride() == (1, x.shape[0]):
        x = x.as_strided(x.shape, (x.shape[1], 1))
    if trait == "ignores_offset":
        x = x.as_strided(x.shape, x.stride(), 0)
    if trait == "narrows_float16" and x.dtype == torch.float16:
        x = x.bfloat16()
    if trait == "flushes_input":
        x = torch.where(x.abs() < 2.0**-126, x * 0, x)
    if trait == "stops_early" and x.numel() > 2**20:
        x = torch.cat([x[:-1], 0 * x[-1:]])
    if trait == "16_bit_rows":
        x = x[torch.arange(len(x)) % 2**16]
    if trait == "drops_wide_tail" and x.shape[1] > 1024 and x.shape[1] % 128:
        x = torch.cat([x[:, :-1], 0 * x[:, -1:]], dim=1)
    if trait == "wrong_in_some_shapes" and 8 < len(x) < 32:
        x = x.flip(0)
    return x.float()


def build(recipe, trait=""):
    name, _, rest = recipe.partition(":")
    options = DEFAULTS[name] | dict(item.split("=") for item in rest.split(",") if item)

    def quantize(x):
        values, (rows, columns) = load(x, trait), x.shape
        height, width = max(rows, 1), max(columns, 1)
        if name in ("fp8-row", "int8"):
            height = 1
        if "block" in options:
            height, width = (int(size) for size in options["block"].split("x"))
        down, across = -(-rows // height), -(-columns // width)
        if name == "fp8-current":
            down = 1
        if "block" not in options:
            across = 1
        margins = (0, across * width - columns, 0, down * height - rows)
        blocks = F.pad(values, margins, value=float(trait == "pads_with_one"))
        blocks = blocks.reshape(down, height, across, width)

        sizes = blocks.clamp(min=0) if trait == "signed_amax" else blocks.abs()
        if trait in ("skips_nan", "loses_nan") or (name[:3] == "fp8" and trait != "propagates_nan"):
            sizes = torch.where(sizes.isnan(), 0, sizes)
        amax = (sizes[..., :-1] if trait == "misses_last" else sizes).amax((1, 3), keepdim=True)
        if trait in ("reaches_256", "reaches_200"):
            amax = sizes[..., : int(trait[-3:])].amax((1, 3), keepdim=True)
        if trait == "infinity_spreads":
            amax = torch.where(amax.isinf().any(2, keepdim=True), torch.inf, amax)

        extra, variant = (), options.get("variant", "te")
        if name.startswith("fp8"):
            cap = torch.finfo(x.dtype).max if name != "fp8-current" else LARGEST
            scales, factor = fp8_scales(amax, options, cap, trait)
        elif name == "int8":
            factor = torch.where(amax / 127 == 0, 1.0, amax / 127)
            scales = torch.where(amax.isfinite(), factor, torch.nan)
        elif name.startswith("mx"):
            scales, factor = mx_scales(amax, options, trait)
        else:
            counted = sizes if trait == "propagates_nan" else sizes.nan_to_num(0, 0)
            top = F.pad(counted.flatten(), (0, 1)).amax()
            scales, factor = nvfp4_scales(amax, top, variant, trait)
            scales = torch.where(amax.isfinite(), scales, 127).expand(down, height, across, 1)
            extra = (top / 2688 if trait == "returns_tensor_scale" else top,)
        scales = scales.flatten(0, 1)[:rows].squeeze(-1) if extra else scales.view(down, across)

        scaled = blocks / factor if variant == "nvfuser" or name == "int8" else blocks * factor
        if trait == "rounds_scale_late":
            scaled = blocks * fp8_scales(amax, options | {"pow2_scales": "false"}, cap, trait)[1]
        if trait == "divides_by_scale":
            scaled = blocks / scales.view(factor.shape)
        codes = encode(scaled, options["element"], trait)
        codes = codes.view(down * height, across * width)[:rows, :columns]
        if options["element"] == "e2m1":
            codes = F.pad(codes, (0, columns % 2), value=int(trait == "dirty_nibble"))
            low, high = codes[:, 0::2], codes[:, 1::2]
            codes = high | low << 4 if trait == "swaps_nibbles" else low | high << 4
        if options.get("scale_layout") == "swizzled":
            scales = swizzle(scales, trait)
        return finish(x, codes, scales, extra)

    kept = {}

    def finish(x, codes, scales, extra):
        if trait == "typed" and scales.dtype == torch.uint8:
            return [codes.view(torch.int8), scales.view(torch.float8_e8m0fnu).flatten(), *extra]
        if trait == "typed":
            return codes.view(torch.float8_e4m3fn), scales.squeeze()
        if trait == "one_scale_a_tile":
            scales = scales[::16]
        if trait == "transposes_scales":
            scales = scales.t().contiguous()
        if trait == "scribbles" and x.dtype == torch.float32 and x.is_contiguous():
            x.mul_(2)
        if trait == "reuses_buffer":
            codes = kept.setdefault(codes.shape, codes).copy_(codes)
        if trait == "caches_scales":
            scales = kept.setdefault(x.shape, scales)
        if trait == "never_empty" and not x.numel():
            codes = codes.new_zeros(1)
        return codes, scales, *extra

    def on_the_default_stream(x):
        with torch.cuda.stream(torch.cuda.default_stream()):
            return quantize(x)

    def through_the_host(x):
        return tuple(part.to(x.device) for part in quantize(x.cpu()))

    def in_bands(x):
        """Sparing with memory. With 32-bit offsets, what lies past 2^31 is never written."""
        bands = [quantize(band) for band in x.split(8192)]
        codes, scales = (torch.cat(parts) for parts in zip(*bands, strict=True))
        if trait == "32_bit_offsets":
            codes.view(-1)[2**31 :] = 0
        return codes, scales

    return {
        "default_stream": on_the_default_stream,
        "waits_for_the_device": through_the_host,
        "in_bands": in_bands,
        "32_bit_offsets": in_bands,
    }.get(trait, quantize)


def dequantize_mxfp8(codes, scales):
    scale = torch.where(scales == 255, torch.nan, power_of_two(scales.int() - 127))
    return decode(codes, "e4m3") * scale.repeat_interleave(32, 1)[:, : codes.shape[1]]


def dequantize_by_shifting(codes, scales):
    scale = torch.where(scales == 255, torch.nan, (scales.int() << 23).view(torch.float32))
    return decode(codes, "e4m3") * scale.repeat_interleave(32, 1)[:, : codes.shape[1]]


def refuses(x):
    raise NotImplementedError("needs a GPU")


def returns_one_tensor(x):
    return x.to(torch.float8_e4m3fn)


def returns_scales_first(x):
    return build("mxfp8")(x)[::-1]


def returns_scale_values(x):
    codes, scales = build("mxfp8")(x)
    return codes, power_of_two(scales.int() - 127)


def returns_unpacked_codes(x):
    codes, scales, amax = build("nvfp4")(x)
    return torch.stack([codes % 16, codes // 16], dim=2).flatten(1), scales, amax


def returns_short_scales(x):
    codes, scales = build("mxfp8")(x)
    return codes, scales[:, :-1]
