"""Guessing the scheme of a layer that no config describes, from its tensors alone."""

from __future__ import annotations

from contextlib import suppress

from dtypegate_suites.checkpoints import reading
from dtypegate_suites.checkpoints.formats import awq, compressed_tensors, gpt_oss, gptq, modelopt
from dtypegate_suites.checkpoints.formats.common import (
    FP8_CODES,
    INT8_CODES,
    flat_if_one_column,
    scaled,
)
from dtypegate_suites.checkpoints.scheme import Parts, Scheme, UnknownFormat
from dtypegate_suites.oracle.formats import E4M3, ELEMENTS
from dtypegate_suites.oracle.layouts import ceil_div
from dtypegate_suites.oracle.storage import ROW, TENSOR, Block


def guess(parts: Parts) -> Scheme | None:
    with suppress(LookupError, UnknownFormat, ValueError, ZeroDivisionError):
        if "blocks" in parts:
            return gpt_oss.SCHEME
        if "qweight" in parts:
            return _gptq_or_awq(parts)
        return _packed(parts) if "weight_packed" in parts else _in_weight(parts)
    return None


def _gptq_or_awq(parts: Parts) -> Scheme:
    (height, width), (groups, outputs) = parts["qweight"].shape, parts["scales"].shape
    if width != outputs:
        return awq.scheme({"group_size": height // groups})
    bits = 32 * parts["qzeros"].shape[1] // outputs
    return gptq.scheme({"bits": bits, "group_size": height * 32 // bits // groups})


def _packed(parts: Parts) -> Scheme:
    codes, scales = parts["weight_packed"], parts["weight_scale"]
    if codes.dtype == "U8":
        format, size = ("nvfp4", 16) if scales.dtype == "F8_E4M3" else ("mxfp4", 32)
        weights = {"type": "float", "num_bits": 4, "group_size": size}
        return compressed_tensors.scheme(f"{format}-pack-quantized", {"weights": weights})
    inputs = int(reading.read(parts["weight_shape"], 0, len(codes.shape))[-1])
    weights = {
        "num_bits": codes.shape[-1] * 32 // inputs,
        "group_size": inputs // scales.shape[-1],
        "symmetric": "weight_zero_point" not in parts,
    }
    return compressed_tensors.scheme("pack-quantized", {"weights": weights})


def _in_weight(parts: Parts) -> Scheme | None:
    name = [each for each in ("weight_scale_inv", "weight_scale", "scale") if each in parts][0]  # noqa: RUF015
    codes, scales = parts["weight"], parts[name]
    if name == "weight_scale" and codes.dtype == "U8":
        algorithm = {"F8_E4M3": "W4A16_NVFP4", "U8": "MXFP4"}[scales.dtype]
        return modelopt.scheme(algorithm, None)
    if name == "weight_scale" and (codes.dtype, scales.dtype) == ("F8_E4M3", "U8"):
        return modelopt.scheme("MXFP8", None)
    if scales.dtype not in reading.FLOATS or "weight_zero_point" in parts:
        return None
    *stack, rows, columns = codes.shape
    grid = scales.shape[len(stack) :]
    if len(grid) == 4:
        return modelopt.scheme("FP8_PB_WO", rows // grid[0])
    if grid in ((), (1,)) or grid in ((rows,), (rows, 1)):
        block = TENSOR if grid in ((), (1,)) else ROW
    else:  # the smallest powers of two that give this many blocks
        sizes = (ceil_div(*pair) for pair in zip((rows, columns), grid, strict=True))
        height, width = (1 << (size - 1).bit_length() for size in sizes)
        block = Block(height, width)
    part, element = {"F8_E4M3": (FP8_CODES, E4M3), "I8": (INT8_CODES, ELEMENTS["int8"])}[
        codes.dtype
    ]
    return scaled(part, block, element, scales=name, scale_shapes=flat_if_one_column)
