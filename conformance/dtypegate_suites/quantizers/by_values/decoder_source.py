"""Source text that decodes a result, for the repros of the laws on values."""

from __future__ import annotations

import math

from dtypegate_suites.oracle.formats import ElementFormat, FloatFormat, IntFormat
from dtypegate_suites.oracle.layouts import row_major
from dtypegate_suites.oracle.storage import Packing, ScaleUse, Third
from dtypegate_suites.quantizers.by_values.reading import Reading
from dtypegate_suites.quantizers.outputs import Part

_THIRDS = {
    Third.MULTIPLIES: "scale = scale * {third}",
    Third.DIVIDES: "scale = scale / {third}",
    Third.AMAX: "scale = scale * ({third} / {full_range:g})",
    Third.AMAX_256: "scale = scale * ({third} / {full_range:g})",
    Third.ZERO_POINTS: "zero = {third}",
    Third.OFFSETS: "zero = -{third} / scale",
}


def decoding(reading: Reading) -> list[str]:
    """Statements that quantize `x`, and leave the input in `given` and the decoded values in `got`.

    Where there are codes, they also leave `levels`, and for each element `code` and `scale`.
    """
    shape, tiling, output = reading.case.shape, reading.tiling, reading.output
    reader = "from_torch" if all(part.is_torch for part in output.parts.values()) else "to_numpy"
    given = f"{reader}(x).astype(float)"
    if output.target:
        given = f"{output.target.source}(x.flatten(0, -2)).double().cpu().numpy()"
    lines = [
        "import numpy",
        f"given = {given}.reshape{shape}",
        "result = quantize(x)",
    ]

    def flat(part: Part) -> str:
        return f"{reader}({part.source}).ravel()"

    def as_bytes(part: Part) -> str:
        return flat(part) + ("" if part.array.itemsize == 1 else '.view("u1")')

    def as_numbers(part: Part) -> str:
        return flat(part) + ('.view("i1")' if part.dtype == "int8" else "") + ".astype(float)"

    if output.values:
        return [*lines, f"got = {as_numbers(output.values)}.reshape{shape}"]
    format, (height, width) = tiling.format, (tiling.scale_height, tiling.block[1])
    lines += [*_levels("levels", format.element), f"row, column = numpy.indices({shape})"]
    if format.block.flat:
        lines.append(f"row, column = 0 * row, row * {shape[1]} + column")
    place = f"row * {tiling.code_shape[1]} + column"
    if format.packing is Packing.VALUES:
        lines.append(f"code = {as_numbers(output.codes)}[{place}]")
    elif format.packing.is_paired:
        shift = "column % 2" if format.packing is Packing.LOW else "(1 - column % 2)"
        lines.append(f"code = levels[{as_bytes(output.codes)}[{place} // 2] >> {shift} * 4 & 15]")
    else:
        lines.append(f"code = levels[{as_bytes(output.codes)}[{place}].astype(int) % len(levels)]")
    block = f"row // {height} * {{}} + column // {width}"
    at = block.format(tiling.stored_shape[1])
    if format.layout.offset is not row_major:
        offset = format.layout.offset.__name__
        at = f"{offset}(row // {height}, column // {width}, {tiling.stored_shape})"
    if format.scale.format:
        lines += [
            *_levels("scales", format.scale.format),
            f"scale = scales[{as_bytes(output.scales)}[{at}]]",
        ]
    elif format.scale.is_byte:
        lines.append(f"byte = {as_bytes(output.scales)}[{at}]")
        lines.append("scale = numpy.where(byte == 255, numpy.nan, 2.0 ** (byte - 127.0))")
    else:
        lines.append(f"scale = {as_numbers(output.scales)}[{at}]")
    if format.scale_use is not ScaleUse.MULTIPLIES:
        is_amax = format.scale_use is ScaleUse.AMAX
        lines.append(f"scale = scale / {format.element.max:g}" if is_amax else "scale = 1 / scale")
    if format.third and (third := output.third(format)):
        index = block.format(tiling.scale_shape[1]) if format.has_zero_points else 0
        lines.append(
            _THIRDS[format.third].format(
                third=f"{as_numbers(third)}[{index}]", full_range=format.full_range
            )
        )
    return [
        *lines,
        "got = (code - zero) * scale" if format.has_zero_points else "got = code * scale",
    ]


def _levels(name: str, element: ElementFormat) -> list[str]:
    """Statements that leave the value of each code in `name`."""
    count = 2**element.bits
    if count <= 16:
        return [f"{name} = numpy.array({[float(value) for value in element.values]})"]
    if isinstance(element, IntFormat):
        if element.bias is None:
            return [f"{name} = (numpy.arange({count}.0) + {count // 2}) % {count} - {count // 2}"]
        return [f"{name} = numpy.arange({count}.0) - {element.bias}"]
    assert isinstance(element, FloatFormat)
    steps, sign = 2**element.mantissa_bits, element.sign_bit
    bias = 1 - element.emin + element.mantissa_bits
    lines = [
        f"e, m = divmod(numpy.arange({sign}), {steps})  # {element.name}",
        f"size = (m + {steps} * (e > 0)) * 2.0 ** (e.clip(1) - {bias})",
        f"{name} = numpy.append(size, -size)",
    ]
    if special := [code for code, value in enumerate(element.values) if not math.isfinite(value)]:
        lines.append(f"{name}[{special}] = numpy.nan")
    return lines
