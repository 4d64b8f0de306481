"""The records of the numerics checks."""

from __future__ import annotations

from typing import Any

from dtypegate.authoring import Check, SubjectInfo
from dtypegate_suites.suites.numerics.records import quantizer_check


def _without_recipe(subject: SubjectInfo) -> str | None:
    return None if subject.spec.recipe else "it needs --recipe"


def _check(name: str, law: str, why: str, remedy: str, **fields: Any) -> Check:
    text = {"law": law, "why": why, "remedy": remedy, "skip_reason": _without_recipe}
    return quantizer_check(f"numerics.{name}", "numerics.running:run", name, **text, **fields)


CHECKS = (
    _check(
        "output",
        "The function takes a plain matrix and returns codes and scales of the recipe's sizes.",
        "Nothing else can be compared until this holds.",
        "Return (codes, scales), or (codes, scales, amax) for NVFP4: row-major and unpadded.",
    ),
    _check(
        "recipe",
        "Everyday data gets the bytes of the declared recipe.",
        "Variants of one format give other bytes, so a kernel and its consumer must agree on one.",
        "Mend what the message names, or declare the variant that `--recipe auto` finds.",
    ),
    _check(
        "cast",
        "Every bfloat16 value gets the nearest code.",
        "A hand-written cast is usually wrong on a few values that random data never holds.",
        "Clamp to the format's largest value, round to nearest even, then copy the sign.",
    ),
    _check(
        "ties",
        "A value halfway between two codes gets the even one, and its neighbours the nearer one.",
        "Ties are common in bfloat16 data, and rounding them one way biases every sum.",
        "Round once, from float32, to nearest even.",
    ),
    _check(
        "saturation",
        "A scaled value past the format's largest gets the largest code.",
        "A plain cast overflows to NaN or infinity on some formats, devices and torch versions.",
        "Clamp before the cast.",
    ),
    _check(
        "signed_zero",
        "Negative zero, and a negative value that rounds to zero, keep their sign.",
        "Hardware casts keep it, so a kernel that does not cannot be compared byte for byte.",
        "Take the sign from the sign bit, not from `x < 0`.",
    ),
    _check(
        "subnormals",
        "Subnormal inputs and subnormal codes are kept.",
        "Flushing them loses the small values of a block, and all of a tiny one.",
        "Turn flush-to-zero off, and treat the exponent field 0 apart in a software cast.",
    ),
    _check(
        "packing",
        "Codes are row-major, with the even FP4 element in the low nibble and FP6 in the low bits.",
        "A round trip through your own dequantize hides the order; a matrix unit does not.",
        "Pack FP4 as `even | odd << 4`.",
    ),
    _check(
        "scale_boundaries",
        "An amax on or next to a scale boundary, of either sign, gets the recipe's scale.",
        "One step in the scale clips a block's largest value or costs all its values a bit.",
        "Read the exponent from the float's bits; `log2` rounds.",
    ),
    _check(
        "amax_position",
        "The largest magnitude sets the scale wherever it lies, and whatever its sign.",
        "A reduction that misses a lane clips the outliers that matter most.",
        "Reduce `abs(x)` over the whole block.",
    ),
    _check(
        "scale_arithmetic",
        "Scales and scaled values come from the recipe's float32 operations, in its order.",
        "A product with a reciprocal differs from a division for a quarter of all amaxes.",
        "Divide tensor by tensor, correctly rounded, or set `tolerance` to accept the difference.",
    ),
    _check(
        "exponent_range",
        "Blocks of every magnitude are right, from the smallest subnormal to the largest float.",
        "At both ends scales leave float32's normal range: 2^-127 is a subnormal.",
        "Multiply by 2^(127 - byte), which is always exact, and cap a scale that overflows.",
    ),
    _check(
        "zero_block",
        "A block of zeros gets the recipe's scale and zero codes.",
        "Padding and masked activations are zeros, and 0 / 0 makes NaN of them.",
        "Give an amax of 0 its own case.",
    ),
    _check(
        "zero_tensor",
        "A tensor of zeros gives zeros.",
        "Zero-initialised weights and unused gradients are common; NaN from them ends a run.",
        "Give a tensor amax of 0 its own case.",
    ),
    _check(
        "nan",
        "NaN never comes back finite and harms no other block, wherever it lies.",
        "A lost NaN hides a diverged run, and defeats loss scaling.",
        "Keep the NaN code, or give the block a NaN scale.",
    ),
    _check(
        "infinity",
        "Infinity harms no other block, wherever it lies.",
        "One overflow must not take the finite blocks around it along.",
        "Keep a block's non-finite amax from reaching its neighbours.",
    ),
    _check(
        "scale_layout",
        "Each scale lies where the layout puts it, across several 128x4 tiles.",
        "A matrix unit reads scales by position, and one tile hides a wrong order of tiles.",
        "Store scales row-major; when swizzling, order the 128x4 tiles row-major too.",
    ),
    _check(
        "padding",
        "Swizzled scales are padded with zeros even in dirty memory; other scales are not padded.",
        "Fresh memory is often zero, so unwritten padding passes tests and later reads as NaN.",
        "Write the padding in the kernel, or allocate with `torch.zeros`.",
    ),
    _check(
        "large",
        "Wide, tall and million-element matrices are right to their last element.",
        "Loop bounds, grids and split reductions go wrong only past one tile's worth of work.",
        "Round the grid up, and combine every partial amax.",
    ),
    _check(
        "ragged",
        "A partial block at an edge counts as zero-extended, or the shape is refused.",
        "A kernel without masks reads into the next row, or drops the tail, with no error.",
        "Mask loads with 0 and mask stores, or raise on such shapes.",
    ),
    _check(
        "empty",
        "An empty matrix gives empty codes, or is refused.",
        "An expert that gets no tokens is routine in a mixture of experts.",
        "Return before the launch when there are no elements.",
    ),
    _check(
        "strided",
        "A strided view gives the bytes of its contiguous copy, or is refused.",
        "A kernel that assumes contiguous memory quantizes other values, with no error.",
        "Use the strides, call `.contiguous()`, or raise.",
    ),
    _check(
        "misaligned",
        "A tensor that starts at an odd address is right, or is refused.",
        "Slices of a flat buffer are contiguous but unaligned, and wide loads fault on them.",
        "Check the pointer's alignment and fall back to narrow loads.",
    ),
    _check(
        "input_dtypes",
        "Float32, bfloat16 and float16 input each give the recipe's bytes, or are refused.",
        "Arithmetic in the input's own dtype rounds early, and overflows in float16.",
        "Widen to float32 first.",
    ),
    _check(
        "input_unchanged",
        "The call leaves its input as it was.",
        "`x.float()` of a float32 tensor is that tensor, so an in-place step changes the caller's.",
        "Use out-of-place operations on the input.",
    ),
    _check(
        "repeatable",
        "The same input gives the same bytes, and a later call leaves them alone.",
        "Reused buffers and stale caches pass every test that makes one call.",
        "Allocate outputs for each call, and keep no state that depends on values.",
    ),
    _check(
        "dequantize",
        "Dequantizing gives code times scale, for E8M0 bytes 0, 254 and 255 too.",
        "A dequantize that shares the quantizer's mistake misreads everyone else's bytes.",
        "Decode in float32. E8M0 byte 0 is 2^-127, not zero, and 255 is NaN.",
    ),
    _check(
        "explore",
        "Shapes and values that Hypothesis makes up get the recipe's bytes.",
        "Some faults need a combination that no fixed input has.",
        "Mend what the message names; the repro holds the smallest failing input.",
        needs=("torch", "numpy", "hypothesis.strategies"),
    ),
    _check(
        "stream",
        "The kernel runs on the current CUDA stream.",
        "On another stream it races with whatever produces its input.",
        "Launch on `torch.cuda.current_stream()`.",
        device="cuda",
    ),
    _check(
        "cuda_graph",
        "The call can be captured in a CUDA graph and replayed on new input.",
        "A value read on the host breaks the capture, or is frozen into the graph.",
        "Keep the amax and the scale on the device.",
        device="cuda",
    ),
    _check(
        "huge",
        "An input of more than 2^31 elements is right at both ends, or is refused.",
        "A 32-bit offset wraps there, and large activations and embeddings get there.",
        "Widen the program index to 64 bits before multiplying.",
        device="cuda",
    ),
)
