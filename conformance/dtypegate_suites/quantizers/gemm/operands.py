"""Making a GEMM's operands. Repros quote these functions, so each imports what it uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def code_writer(
    dtype: str, as_dtype: str, table: tuple[float, ...] = (), **packing: int
) -> Function:
    """From numbers to codes: a cast, or a sign and an index in `table`.

    `bias` is added first, and `even_shift` is where the first of two nibbles goes.
    """
    import torch

    def write(numbers: Any) -> Any:
        if table:
            codes = sum((numbers.abs() >= each).byte() for each in table[1:])
            codes = codes + (numbers < 0).byte() * len(table)
        else:
            codes = (numbers + packing.get("bias", 0)).to(getattr(torch, dtype)).view(torch.uint8)
        if "even_shift" in packing:
            codes, shift = (
                torch.nn.functional.pad(codes & 15, (0, codes.shape[1] % 2)),
                packing["even_shift"],
            )
            codes = codes[:, 0::2] << shift | codes[:, 1::2] << 4 - shift
        return codes.view(getattr(torch, as_dtype))

    return write


def scale_writer(
    kind: str,
    as_dtype: str,
    offset: Function,
    multiple: tuple[int, int],
    form: str,
    padding: int = 0,
) -> Function:
    """A function from a grid of scales to their stored form. `padding` is the byte to pad with."""
    import torch

    def write(scales: Any) -> Any:
        if kind == "E8M0":
            bits = (scales.view(torch.int32) >> 23).byte()
        elif kind == "E4M3":
            bits = scales.to(torch.float8_e4m3fn).view(torch.uint8)
        else:
            bits = (1 / scales if kind == "inverse" else scales).view(torch.int32)
        shape = [-(-size // step) * step for size, step in zip(bits.shape, multiple, strict=True)]
        flat = bits.new_full(
            (shape[0] * shape[1],), -1 if padding and bits.itemsize > 1 else padding
        )
        row, column = (torch.arange(size, device=bits.device) for size in bits.shape)
        flat[offset(row[:, None], column[None], shape)] = bits
        stored = flat.view(shape[::-1] if form == "transposed" else shape)
        if as_dtype == "int32":
            stored = stored.view(torch.int32)
        if form in ("column-major", "tma-aligned"):
            height = len(stored) + (-len(stored) % 4 if form == "tma-aligned" else 0)
            wide = stored.new_full((stored.shape[1], height), -1 if stored.itemsize > 1 else 255)
            stored = wide.t()[: len(stored)].copy_(stored)
        stored = stored.view(getattr(torch, as_dtype))
        return stored.reshape({"scalar": (), "flat": (-1,)}.get(form, stored.shape))

    return write


def gemm_numbers(fill: str, seed: int, shape: tuple[int, int], grid: tuple[float, ...]) -> Any:
    """An operand's unscaled values. `grid` is (largest, mantissa bits, smallest)."""
    import numpy

    random, (rows, columns), (top, bits, smallest) = numpy.random.RandomState(seed), shape, grid
    numbers = random.choice([-2.0, -1, 1, 2], shape)
    if fill == "one a row":
        picks = ((numpy.arange(rows) + random.uniform(size=rows)) * columns / max(rows, 1)).astype(
            int
        )
        picks[:1], picks[-1:] = 0, columns - 1
        return numbers * (numpy.arange(columns) == picks[:, None])
    if fill == "a run a row":
        return numbers * (numpy.arange(columns) * rows // columns == numpy.arange(rows)[:, None])
    if fill == "every code":
        sizes = numpy.exp(random.uniform(numpy.log(smallest), numpy.log(top), shape))
    elif fill == "positive":
        numbers, sizes = abs(numbers), random.uniform(smallest, top, shape)
    else:
        return numbers
    step = numpy.maximum(2 ** (numpy.floor(numpy.log2(sizes)) - bits), smallest)
    return numpy.sign(numbers) * numpy.rint(sizes / step) * step


def gemm_scales(seed: int, grid: tuple[int, int], choices: list[float]) -> Any:
    """A grid of scales. Neighbours in a row differ, and so do single scales of different seeds."""
    import numpy

    steps = numpy.random.RandomState(seed).randint(1, max(len(choices), 2), grid).cumsum(1)
    return numpy.array(choices)[(steps if steps.size > 1 else steps * 0 + seed) % len(choices)]


def gemm_operand(storage: Any, numbers: Any, seed: int, choices: list[float], device: str) -> Any:
    """An operand: its float64 values, its grid of scales, and its stored codes and scales."""
    import torch

    (height, width, repeats), write_codes, write_scales = storage
    (rows, columns), height, width = (
        numbers.shape,
        height or max(len(numbers), 1),
        width or numbers.shape[1],
    )
    down = -(-rows // height) if storage[0][0] else 1
    scales = gemm_scales(seed, (down, -(-columns // width)), choices)
    by_row = scales.repeat(height, 0)[:rows]
    stored = [torch.tensor(each).float() for each in (numbers, by_row if repeats else scales)]
    codes, stored_scales = write_codes(stored[0].to(device)), write_scales(stored[1].to(device))
    return numbers * by_row.repeat(width, 1)[:, :columns], scales, codes, stored_scales


def restrided(tensor: Any, way: str) -> Any:
    """The same matrix with other strides. The gaps hold large values, so a stray read shows."""
    import torch

    bits = tensor.view(torch.uint8 if tensor.itemsize == 1 else torch.int32)
    (rows, columns), junk = bits.shape, 0x77 if tensor.itemsize == 1 else 0x47777777
    if way == "transposed":
        view = bits.new_full((columns, rows), junk).t()
    else:
        view = bits.new_full((rows, columns + 64), junk)[:, :columns]
    return view.copy_(bits).view(tensor.dtype)


def called_again(gemm: Function, earlier: list[Any], now: list[Any]) -> Any:
    """Call it, write new operands into the same tensors, and call it again."""
    import torch

    gemm(*earlier)
    for old, new in zip(earlier, now, strict=True):
        bits = torch.uint8 if old.itemsize == 1 else torch.int32
        old.view(bits).copy_(new.view(bits))
    return gemm(*earlier)


def called_before(gemm: Function, later: list[Any], now: list[Any]) -> Any:
    """The result of a call, read after a later call."""
    result = gemm(*now)
    gemm(*later)
    return result


def operands_from(storage_a: Any, storage_b: Any) -> Function:
    """A function from `x` to GEMM arguments, for checks that compare one call with another."""
    import torch

    def stored(storage: Any, numbers: Any) -> tuple[Any, Any]:
        (height, width, repeats), write_codes, write_scales = storage
        rows, columns = numbers.shape
        down = rows if repeats else -(-rows // height) if height else 1
        across = torch.arange(-(-columns // width) if width else 1, device=numbers.device)
        scales = (2 << across % 3).float().repeat(down, 1) / 8
        return write_codes(numbers), write_scales(scales)

    def arguments(x: Any) -> tuple[Any, ...]:
        row, column = (torch.arange(size, device=x.device) for size in (128, x.shape[1]))
        a = x.detach().float().nan_to_num().clamp(-2, 2).round()
        b = ((row[:, None] * 3 + column * column) % 5 - 2).float()
        return (*stored(storage_a, a), *stored(storage_b, b))

    return arguments
