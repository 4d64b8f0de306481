"""One call of a GEMM on operands whose product is known. It runs from the text of its repro."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dtypegate.authoring import Context
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.formats import FLOAT32, INPUTS
from dtypegate_suites.oracle.layouts import round_up
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, require_device
from dtypegate_suites.quantizers.gemm.storage import Storage
from dtypegate_suites.quantizers.lazy import torch
from dtypegate_suites.quantizers.ops.binding import Binding
from dtypegate_suites.quantizers.outputs import read_output
from dtypegate_suites.quantizers.repros import names_of, program

ONE_A_ROW, SMALL, EVERY_CODE, POSITIVE = "one a row", "small integers", "every code", "positive"
#: Each column has one nonzero, so every position along K counts while the sums stay small.
A_RUN_A_ROW = "a run a row"
#: The conditions that a trial may add, worded for messages.
TINY_SCALES = "scales near 2^-26 for a and 2^26 for b"
HUGE_SCALES = "scales near 2^26 for a and 2^-26 for b"
FINE_SCALES = "scales that use every bit of their type"
ZERO_SCALES = "some scales of 0"
LATER_CALL = "a later call before the result is read"
ARGUMENTS = ("a_codes", "a_scales", "b_codes", "b_scales")
# What a reciprocal in place of a division may add in float32.
_LEAST_ROUNDING = 2.0**-21
# Two scales, their product and a partial sum, each rounded to bfloat16.
_SCALE_ROUNDING = 2.0**-6
# An exponent that float16 lacks.
_SHIFTS = {TINY_SCALES: -26, HUGE_SCALES: 26}


class Size(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"M={self.m}, N={self.n}, K={self.k}"


@dataclass(frozen=True)
class Trial:
    size: Size
    #: How each operand is filled. With one nonzero per row, each sum is one term, so it is exact.
    fills: tuple[str, str] = (ONE_A_ROW, SMALL)
    #: The argument that is a view, and how `restrided` makes it.
    view: tuple[str, str] | None = None
    #: The byte in the padding of the scales.
    padding: int = 0
    condition: str = ""


class Operand(NamedTuple):
    storage: Storage
    numbers: Array
    scales: Array
    #: The scales of the previous call.
    earlier_scales: Array


@dataclass(frozen=True, eq=False)
class Product:
    trial: Trial
    operands: tuple[Operand, ...]
    got: Array
    wanted: Array
    #: The relative size of one rounding of the result.
    rounding: float

    def differs_from(self, wanted: Array) -> Array:
        return np.asarray(~(np.abs(self.got - wanted) <= self.rounding * np.abs(wanted)))

    @cached_property
    def wrong(self) -> Array:
        return self.differs_from(self.wanted)

    @cached_property
    def error(self) -> float:
        """Relative to the whole product; infinite for NaN."""
        with np.errstate(all="ignore"):
            error = np.linalg.norm(self.got - self.wanted) / np.linalg.norm(self.wanted)
        return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


@dataclass(frozen=True)
class Gemm:
    binding: Binding
    context: Context

    @property
    def storages(self) -> tuple[Storage, ...]:
        return self.binding.storages

    @property
    def unit(self) -> Size:
        """Whole blocks of both operands."""
        a, b = (each.recipe.format.block.on((1, 1)) for each in self.storages)
        return Size(a[0], b[0], int(np.lcm(a[1], b[1])))

    def whole(self, *size: int) -> Size:
        return Size(*map(round_up, size, self.unit))

    @property
    def plain(self) -> Size:
        """The default size: no grid of scales is square, and swizzled scales fill several tiles."""
        return self.whole(256, 384, 512)

    def run(self, trial: Trial) -> Product:
        """Raises `Raised` or `Malformed`."""
        doing = f"multiplying with {trial.size}, {trial.fills[0]} by {trial.fills[1]}"
        doing += " and {} {}".format(*trial.view) if trial.view else ""
        doing += f" and {trial.condition}" if trial.condition else ""
        if not self.context.attempt(doing, repro := self.program(trial), cause="multiplying"):
            raise Crashed
        names = {**names_of(self.binding.direct), "gemm": self._kernel, "torch": torch}
        *setup, call = self._lines(trial)
        exec("\n".join(setup), names)
        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")
            stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            try:
                exec(call, names)
                result = read_output(names["result"]).values
            except Malformed:
                raise
            except Exception as error:
                require_device(self.context, error, doing, repro)
                raise Raised(error) from None
        if result is None or result.array.shape != trial.size[:2]:
            shape = "codes and scales" if result is None else f"the shape {result.array.shape}"
            raise Malformed(f"{shape} for {trial.size}, where a @ b.T has {trial.size[:2]}")
        operands = tuple(
            Operand(storage, names[f"{side}_numbers"], names[side][1], names[f"earlier_{side}"][1])
            for side, storage in zip("ab", self.storages, strict=True)
        )
        bits = INPUTS.get(result.dtype, FLOAT32).mantissa_bits
        got, wanted = result.array.astype(np.float64), names["a"][0] @ names["b"][0].T
        rounding = max(2.0 ** -(bits + 1), _LEAST_ROUNDING)
        rounding += _SCALE_ROUNDING if trial.condition == FINE_SCALES else 0
        return Product(trial, operands, got, wanted, rounding)

    def program(self, trial: Trial, *assertion: str) -> str:
        results = ["got, wanted = to_numpy(result), a[0] @ b[0].T"] if assertion else []
        subject = replace(self.binding.direct, expr=self.binding.kernel)
        return program(subject, [*self._lines(trial), *results, *assertion], name="gemm")

    @cached_property
    def _kernel(self) -> Any:
        return self.binding.named(self.binding.kernel).obj

    def _lines(self, trial: Trial) -> list[str]:
        """The trial's statements. They call the GEMM with other scales too, and set `result`."""
        lines, device, shift = [], self.context.device, _SHIFTS.get(trial.condition, 0)
        sides = zip("ab", self.storages, trial.fills, trial.size[:2], strict=True)
        for seed, (side, storage, fill, rows) in enumerate(sides):
            shape, factor = (rows, trial.size.k), 2.0 ** (-shift if seed else shift)
            made = f"gemm_operand({side}_storage, {side}_numbers, {{}}, choices, {device!r})"
            lines += [
                f"{side}_storage = {replace(storage, padding=trial.padding).source}",
                f"{side}_numbers = gemm_numbers({fill!r}, {seed}, {shape}, {storage.grid})",
                f"choices = {[each * factor for each in _scale_choices(storage, trial)]}",
                f"{side}, earlier_{side} = {made.format(seed)}, {made.format(seed + 2)}",
            ]
        lines.append("earlier = [*earlier_a[2:], *earlier_b[2:]]")
        if trial.view:
            place = ARGUMENTS.index(trial.view[0])
            lines.append(f"earlier[{place}] = restrided(earlier[{place}], {trial.view[1]!r})")
        caller = "called_before" if trial.condition == LATER_CALL else "called_again"
        return [
            *lines,
            'torch.set_deterministic_debug_mode("warn")  # torch.empty now returns junk\n'
            f"result = {caller}(gemm, earlier, [*a[2:], *b[2:]])",
        ]


def _scale_choices(storage: Storage, trial: Trial) -> list[float]:
    """Scales that keep each product exact in bfloat16, and each sum exact in float32."""
    fills = trial.fills
    if trial.condition == ZERO_SCALES and storage.takes_any_scale:
        return [2.0, 0.0, 1.0, 0.5]
    if trial.condition == FINE_SCALES and storage.takes_any_scale:
        is_byte = storage.recipe.format.scale.is_byte
        return [1.375, 0.5625, 3.75, 0.40625] if is_byte else [1.06, 0.53, 2.9, 0.43]
    if A_RUN_A_ROW in fills:
        return [0.5]
    if POSITIVE in fills:
        return [2.0 ** -int(np.ceil(np.log2(storage.grid[0])))]
    if set(fills) != {ONE_A_ROW, SMALL}:
        return [2.0, 4.0, 1.0, 0.5]
    choices = [2.0, 8.0, 0.25, 0.0625, 4.0, 0.5, 1.0, 0.125]
    return [3.0, 12.0, *choices, 0.75] if storage.takes_any_scale else choices
