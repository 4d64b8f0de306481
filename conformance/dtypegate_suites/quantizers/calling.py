"""The quantizer under test: calling it safely, and learning what input it takes."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from dtypegate.authoring import (
    Context,
    QuantizerSubject,
    UsageError,
    describe,
)
from dtypegate_suites.oracle.formats import FLOAT16, INPUTS, FloatFormat
from dtypegate_suites.oracle.layouts import Shape, round_up
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.quantizers.arrays import DEFAULT_MODE, input_kind
from dtypegate_suites.quantizers.budget import TuningBudget
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, padded_tiling
from dtypegate_suites.quantizers.cases import Case, noise
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, require_device
from dtypegate_suites.quantizers.lazy import torch
from dtypegate_suites.quantizers.ops.binding import Binding, bind
from dtypegate_suites.quantizers.ops.parsing import DELAYED, GEMM, STATIC
from dtypegate_suites.quantizers.ops.record import Formula
from dtypegate_suites.quantizers.ops.targets import has_target, target_of
from dtypegate_suites.quantizers.outputs import Output, Target, read_output, read_part
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.quantizers.repros import program

# Whole blocks for nearly every format, and swizzled scales that need no padding.
_PLAIN_SHAPES = ((128, 256), (256, 256), (512, 512), (1024, 1024), (384, 768))
_DIRTY_MEMORY = 'torch.set_deterministic_debug_mode("warn")  # torch.empty now returns junk'
_JUNK = "[torch.full((n,), 165).byte() for n in {0}], [numpy.full(n, 165, 'u1') for n in {0}]"
# The launch of an empty grid fails, and only the next launch raises that.
_NEXT_LAUNCH = 'torch.ones(1, device="cuda") + 1'


def bind_subject(subject: QuantizerSubject, context: Context) -> Binding:
    """Bind the subject to its op. Raises `UsageError` if it does not fit the op."""
    binding = bind(subject, context.device)
    if binding.declared.scheme != GEMM:
        return binding
    from dtypegate_suites.quantizers.gemm.calling import with_storages

    return with_storages(binding, context)


@dataclass(eq=False)
class Quantizer:
    """A subject that checks can call.

    The constructor raises `Raised` if it takes no plain input.
    """

    #: For an op, this is replaced by a function of `x` that makes one plain call.
    subject: QuantizerSubject
    context: Context
    #: Sizes of buffers to fill with junk and free before each call, for other allocators than
    #: torch's.
    junk_sizes: tuple[int, ...] = ()
    _crashed: set[str] = field(default_factory=set)
    _next: tuple[Case, Output] | None = None

    def __post_init__(self) -> None:
        self.kind = input_kind(self.subject.spec)
        self._fills_empty = self.kind == "torch"
        self._on_cuda = self.kind == "torch" and self.context.device == "cuda"
        if self._on_cuda and not torch.cuda.is_available():
            raise UsageError("torch sees no CUDA device here. Leave out --device cuda.")
        self.budget = TuningBudget(self.subject.name, self.context.timeout, self._on_cuda)
        self.binding = bind_subject(self.subject, self.context)
        self.subject = self.binding.direct
        #: Typical data, in the first shape and dtype that the subject takes.
        self.plain = self._first_accepted()
        if self.binding.declared.scheme in (STATIC, DELAYED):
            from dtypegate_suites.quantizers.ops.calibration import calibrated

            self.binding = calibrated(self)
        self.budget.start()

    @property
    def whole(self) -> QuantizerSubject:
        """The function of `x` that the laws apply to."""
        return self.binding.whole

    def bound_to(self, binding: Binding) -> Quantizer:
        """The same kernel, called with other arguments."""
        other = copy.copy(self)
        other.binding, other.budget, other._next = binding, copy.copy(self.budget), None
        return other

    def tensor(self, case: Case) -> Any:
        if not (widen := self.binding.widen):
            return case.tensor(self.context.device, self.kind)
        return case.viewed(widen.obj(replace(case, view=None).tensor(self.context.device)))

    def source(self, case: Case) -> list[str]:
        """Statements that leave what `tensor` gives in `x`."""
        if not (widen := self.binding.widen):
            return case.source(self.context.device, self.kind)
        plain = replace(case, view=None).source(self.context.device)
        return [*plain, f"x = {widen.expr}(x)", *case.view_source("torch")]

    def result(self, case: Case, then: Callable[[Any], Any] = lambda result: result) -> Any:
        """Call the subject, with new memory full of junk so that unwritten outputs show."""
        repro = cache(partial(self.program, case, "quantize(x)"))
        doing = f"quantizing {case}{self.binding.text}"
        if doing in self._crashed or not self.context.attempt(doing, repro, cause="quantizing"):
            self._crashed.add(doing)
            raise Crashed
        if self.junk_sizes and self.kind == "torch":
            eval(_JUNK.format(self.junk_sizes * 4), {"torch": torch, "numpy": np})
        try:
            with self._in_mode(case) as x, self.budget.timing(case):
                result = self.whole.obj(x)
                if self._on_cuda and not case.values.size:
                    eval(_NEXT_LAUNCH, {"torch": torch})
                if self._on_cuda:
                    torch.cuda.synchronize()
                return then(result)
        except Malformed:
            raise
        except (Exception, SystemExit) as error:
            self.require_device(error, doing, f"{repro()}torch.cuda.synchronize()\n")
            if self._fills_empty and "deterministic" in str(error):
                self._fills_empty = False  # torch has no junk for some of its dtypes
                return self.result(case, then)
            raise Raised(error) from None

    def __call__(self, case: Case) -> Output:
        known, self._next = self._next, None
        if known and known[0] is case:
            return known[1]
        output: Output = self.result(case, self._read)
        return replace(output, target=self.target(case)) if has_target(self.binding) else output

    def target(self, case: Case, instead: Formula | None = None) -> Target:
        try:
            return target_of(self.binding, case, self.tensor(case), instead)
        except Exception as error:
            if self.binding.origin is None:
                raise
            raise Raised(ValueError(f"its reference raises {describe(error)}")) from None

    @cached_property
    def keeps_state(self) -> bool:
        """Whether a call changes the next one's scale, as in delayed scaling with no `update`."""
        if self.binding.declared.scheme != DELAYED:
            return False
        quantize, x = self.binding.named(self.subject.expr).obj, self.tensor(self.plain)
        first, _, third = (output_bytes(quantize(each)) for each in (x / 1024, x, x / 1024))
        return first != third

    def _read(self, result: Any) -> Output:
        return read_output(result)

    @property
    def dequantize_call(self) -> str:
        """Source that dequantizes `result` with the declared function, or else its own method."""
        if not (declared := self.subject.dequantize):
            return "result.dequantize()"
        is_tuple = isinstance(self.result(self.plain), (tuple, list))
        return f"{declared.expr}({'*result' if is_tuple else 'result'})"

    def dequantize(self, result: Any) -> Any:
        if not (declared := self.subject.dequantize):
            return result.dequantize()
        return declared.obj(*result) if isinstance(result, (tuple, list)) else declared.obj(result)

    def read_through_dequantize(self) -> None:
        """From now on, read each result as the values that it dequantizes to."""
        source = self.dequantize_call

        def read(result: Any) -> Output:
            return Output({"values": read_part(self.dequantize(result), source)})

        self._read = read  # type: ignore[method-assign]

    def require_device(self, error: BaseException, doing: str, repro: str) -> None:
        if self._on_cuda:
            require_device(self.context, error, doing, repro)

    def in_both_modes(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Each case, and again in torch's default mode if it gives other bytes there."""
        for case in cases:
            if not self.budget.has_time_for(case):
                continue
            usual, outputs = replace(case, mode=DEFAULT_MODE), []
            for each in (case, usual) if self._fills_empty and not case.mode else ():
                try:
                    outputs.append(self(each))
                except Crashed:
                    yield each  # so that the caller learns of it, and stops
                    return
                except (Raised, Malformed):
                    continue
            if len(outputs) == 2:
                self._next = case, outputs[0]
            yield case
            if len(outputs) == 1 or (outputs and not outputs[0].same_as(outputs[1])):
                yield usual

    def accepts(self, shape: Shape, dtype: FloatFormat | None = None) -> bool:
        """Whether it takes typical data of this shape and dtype."""
        return self.takes(noise(shape, dtype or self.plain.dtype))

    def takes(self, case: Case) -> bool:
        """Whether it returns for this case, rather than raising."""
        try:
            self.result(case, self._read)  # a lazy result may refuse only when it is read
        except Raised:
            return False
        except Malformed:
            pass
        return True

    @cached_property
    def all_dtypes(self) -> list[FloatFormat]:
        shape, known = self.plain.shape, self.plain.dtype
        if self.budget.tunes_itself and self.budget.is_out_of_time:
            return [known]
        spent = self.budget.spent
        taken = [each for each in INPUTS.values() if each is known or self.accepts(shape, each)]
        self.budget.spent = spent  # the budget is for new shapes only
        return taken

    @property
    def dtypes(self) -> list[FloatFormat]:
        """The input dtypes for checks of bytes. Float16 has a check of its own."""
        if self.budget.tunes_itself:
            return [self.plain.dtype]
        return [dtype for dtype in self.all_dtypes if dtype is not FLOAT16] or [FLOAT16]

    @cached_property
    def detected(self) -> DetectedFormat | None:
        """The format that its results show, or None if no known format fits."""
        from dtypegate_suites.quantizers.by_values.detect import detect_format

        return None if self.binding.declared.scheme == GEMM else detect_format(self)

    @property
    def format(self) -> BlockFormat | None:
        return self.detected.format if self.detected and self.detected.has_codes else None

    @cached_property
    def unpadded(self) -> Case:
        """Typical data whose result has no padding, since padding may hold any bytes."""
        if (format := self.format) is None:
            return self.plain
        tiling = padded_tiling(self(self.plain), format, self.plain.shape, most=(256, 8))
        if tiling.stored_shape == tiling.scale_shape:
            return self.plain
        height, width = format.block.on((1, 1))
        shape = round_up(4 * height, self.plain.shape[0]), round_up(4 * width, self.plain.shape[1])
        return noise(shape, self.plain.dtype) if self.accepts(shape) else self.plain

    def smallest_shape(self, block: Shape) -> Shape:
        """The fewest whole blocks that the subject takes, down and across."""
        rows, columns = self.plain.repeated_to(block).shape
        heights = (n for n in self._doubling(block[0], rows) if self.accepts((n, columns)))
        height = next(heights, rows)
        if self.budget.tunes_itself:
            return height, columns
        widths = (n for n in self._doubling(block[1], columns) if self.accepts((height, n)))
        return height, next(widths, columns)

    def _doubling(self, start: int, stop: int) -> Iterator[int]:
        while start < stop and not self.budget.is_out_of_time:
            yield start
            start *= 2

    def program(self, case: Case, *lines: str, quoting: Iterable[Callable[..., Any]] = ()) -> str:
        """A repro that puts the case in `x` and sets up memory and torch as `result` does."""
        setup = self.source(case)
        if self._fills_empty and not case.mode:
            setup.append(_DIRTY_MEMORY)
        if self.junk_sizes and self.kind == "torch":
            setup += ["import numpy", _JUNK.format(f"{self.junk_sizes} * 4") + "  # freed junk"]
        if self._on_cuda and not case.values.size:
            lines = (*lines, f"{_NEXT_LAUNCH}  # a failed launch shows at the next one")
        if case.mode and case.mode.statement:
            setup.append(case.mode.statement)
        if case.mode and case.mode.context:
            setup.append(f"with {case.mode.context.format(device=self.context.device)}:")
            lines = tuple(f"    {line}" for line in "\n".join(lines).split("\n"))
        return program(self.whole, [*setup, *lines], list(quoting))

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
        # NumPy may lack bfloat16, which is not the subject's refusal, so prefer another error.
        raise next(
            (r for r in refusals if getattr(r.error, "name", "") != "ml_dtypes"), refusals[0]
        )

    @contextlib.contextmanager
    def _in_mode(self, case: Case) -> Iterator[Any]:
        """Enter the case's mode, and give its input.

        Deterministic mode fills new memory with junk.
        """
        x = self.tensor(case)
        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")
            if case.mode:
                names = {"torch": torch, "x": x}
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                exec(case.mode.statement, names)
                if context := case.mode.context.format(device=self.context.device):
                    stack.enter_context(eval(context, names))
            elif self._fills_empty:
                before = torch.get_deterministic_debug_mode()
                stack.callback(torch.set_deterministic_debug_mode, before)
                torch.set_deterministic_debug_mode("warn")
            yield x
