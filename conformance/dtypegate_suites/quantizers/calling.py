"""The quantizer under test: calling it safely, and learning what input it takes."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from dtypegate.authoring import Context, QuantizerSubject, UsageError, describe
from dtypegate_suites.oracle.formats import FLOAT16, INPUTS, FloatFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.quantizers.cases import Case, noise
from dtypegate_suites.quantizers.outputs import Output, read_output
from dtypegate_suites.quantizers.repros import program

# Whole blocks for every recipe, and swizzled scales that need no padding.
_PLAIN_SHAPES = ((128, 256), (256, 256), (512, 512), (1024, 1024))
_DIRTY_MEMORY = 'torch.set_deterministic_debug_mode("warn")  # torch.empty now returns junk'
_JUNK = "[torch.full((n,), 165).byte() for n in {0}], [numpy.full(n, 165, 'u1') for n in {0}]"


class Raised(Exception):
    """The subject gave no result for an input."""

    def __init__(self, error: BaseException | None = None) -> None:
        super().__init__("it crashed" if error is None else describe(error))
        self.error = self if error is None else error


class Crashed(Raised):
    """The subject took an earlier process down on this input."""


@dataclass(eq=False)
class Quantizer:
    """Making one raises `Raised` if the subject refuses every plain input."""

    subject: QuantizerSubject
    context: Context
    #: Sizes of buffers to fill and free before each call, for memory that torch does not hand out.
    junk_sizes: tuple[int, ...] = ()
    _fills_empty: bool = True

    def __post_init__(self) -> None:
        if self.context.device == "cuda" and not torch.cuda.is_available():
            raise UsageError("torch sees no CUDA device here. Leave out --device cuda.")
        #: Everyday data that the subject takes.
        self.plain = self._first_accepted()

    def result(self, case: Case) -> Any:
        """What the subject returns, with unwritten memory made to show."""
        repro = self.program(case, "quantize(x)")
        if not self.context.attempt(f"quantizing {case}", repro, cause="quantizing"):
            raise Crashed
        x = case.tensor(self.context.device)
        if self.junk_sizes:
            eval(_JUNK.format(self.junk_sizes * 4), {"torch": torch, "numpy": np})
        try:
            with self._dirty_memory():
                result = self.subject.obj(x)
            if x.is_cuda:
                torch.cuda.synchronize()
        except (Exception, SystemExit) as error:
            if self._fills_empty and "deterministic" in str(error):
                self._fills_empty = False  # torch has no junk for some of its dtypes
                return self.result(case)
            raise Raised(error) from None
        return result

    def __call__(self, case: Case) -> Output:
        return read_output(self.result(case))

    def accepts(self, shape: Shape, dtype: FloatFormat | None = None) -> bool:
        try:
            self.result(noise(shape, dtype or self.plain.dtype))
        except Raised:
            return False
        return True

    @cached_property
    def dtypes(self) -> list[FloatFormat]:
        """The input dtypes for checks of values. Float16 has a check of its own."""
        wide = [dtype for dtype in INPUTS.values() if dtype is not FLOAT16]
        taken = [d for d in wide if d is self.plain.dtype or self.accepts(self.plain.shape, d)]
        return taken or [FLOAT16]

    def smallest_shape(self, block: Shape) -> Shape:
        """The fewest whole blocks that the subject takes, down and across."""
        rows, columns = self.plain.shape
        heights = (n for n in _doubling(block[0], rows) if self.accepts((n, columns)))
        height = next(heights, rows)
        widths = (n for n in _doubling(block[1], columns) if self.accepts((height, n)))
        return height, next(widths, columns)

    def program(self, case: Case, *lines: str) -> str:
        """A repro that puts the case in `x` and sets up memory as `result` does."""
        setup = case.source(self.context.device)
        if self._fills_empty:
            setup.append(_DIRTY_MEMORY)
        if self.junk_sizes:
            setup += ["import numpy", _JUNK.format(f"{self.junk_sizes} * 4") + "  # freed junk"]
        return program(self.subject, [*setup, *lines])

    def _first_accepted(self) -> Case:
        refusals = []
        for shape in _PLAIN_SHAPES:
            for dtype in INPUTS.values():
                try:
                    self.result(case := noise(shape, dtype))
                except Crashed:
                    raise  # each further try could cost a process, or the whole time limit
                except Raised as refusal:
                    refusals.append(refusal)
                else:
                    return case
        raise refusals[0]

    @contextlib.contextmanager
    def _dirty_memory(self) -> Iterator[None]:
        """In deterministic mode, torch fills new memory with NaN or with all bits set."""
        before = torch.get_deterministic_debug_mode()
        torch.set_deterministic_debug_mode("warn" if self._fills_empty else before)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            torch.set_deterministic_debug_mode(before)


def _doubling(start: int, stop: int) -> Iterator[int]:
    while start < stop:
        yield start
        start *= 2
