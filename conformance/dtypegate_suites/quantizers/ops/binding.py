"""A kernel and its op as functions of `x`, each built from the source text that repros use."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dtypegate.authoring import QuantizerSubject, Reference, UsageError, describe
from dtypegate_suites.oracle import layouts
from dtypegate_suites.quantizers.gemm import operands
from dtypegate_suites.quantizers.gemm.storage import Storage
from dtypegate_suites.quantizers.lazy import torch
from dtypegate_suites.quantizers.ops import calls, formulas
from dtypegate_suites.quantizers.ops.loading import load_op
from dtypegate_suites.quantizers.ops.parsing import DELAYED, GROUPED, MASKED, STATIC, Declared
from dtypegate_suites.quantizers.ops.record import Maker, Op, Variant
from dtypegate_suites.quantizers.repros import evaluate

#: The argument that a scheme adds, for checks that only compare two calls' results.
_LAST_ARGUMENT = {STATIC: calls.fixed_scale, GROUPED: calls.every_row, MASKED: calls.every_row}


@dataclass(frozen=True, kw_only=True)
class Binding:
    subject: QuantizerSubject
    declared: Declared
    op: Op
    #: The user's `Op` or reference function, if the op is not built in.
    origin: Reference | None
    #: The width of the floats that the reference takes.
    bits: int = 64
    variant: Variant | None = None
    #: For a GEMM: how each operand is handed over.
    storages: tuple[Storage, ...] = ()
    #: The function of `calls` that builds `whole`, and its keyword arguments.
    wrapper: Callable[..., Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: A function to call instead of `whole`, such as its compiled form.
    instead: Callable[[Any], Any] | None = None
    #: Tells this binding's calls from another's in a crash report.
    text: str = ""

    @property
    def options(self) -> dict[str, float]:
        return {**self.op.options, **self.declared.options}

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.declared.parameters(tuple(self.op.arguments))

    @property
    def signature(self) -> str:
        return f"f({', '.join(self.parameters)})"

    def wrapped(self, wrapper: Callable[..., Any], text: str = "", **settings: Any) -> Binding:
        return replace(self, wrapper=wrapper, settings=settings, text=text)

    def changed(self, text: str, **settings: Any) -> Binding:
        return replace(self, settings={**self.settings, **settings}, text=text)

    @property
    def kernel(self) -> str:
        """Source for the kernel. For delayed scaling, each evaluation gives a fresh object."""
        kernel, kind = self.subject.expr, self.subject.spec.array
        if self.declared.scheme == DELAYED:
            return kernel if kernel.endswith(")") else f"deepcopy({kernel})"
        return kernel if kind in (None, "torch") else f"on_arrays({kernel}, {kind!r})"

    @property
    def producer_arguments(self) -> str:
        return f"arguments_from({', '.join(self._makers)})"

    @cached_property
    def make_arguments(self) -> Callable[[Any], tuple[Any, ...]]:
        made: Callable[[Any], tuple[Any, ...]] = self.named(self.producer_arguments).obj
        return made

    @property
    def arguments(self) -> str:
        """A function of `x` that gives all the arguments of one plain call."""
        if self.storages:
            return f"operands_from({', '.join(each.source for each in self.storages)})"
        last = _LAST_ARGUMENT.get(self.declared.scheme or "")
        source = f"arguments_from({', '.join([*self._makers, *([last.__name__] if last else [])])})"
        return f"as_one_expert({source})" if self.declared.scheme == MASKED else source

    @cached_property
    def direct(self) -> QuantizerSubject:
        """One plain call, with the result as the kernel returns it."""
        if not self.subject.spec.op:
            return self.subject
        if len(self.parameters) == 1:
            return self.named(self.kernel)
        return self.named(f"called_with({self.kernel}, {self.arguments})")

    @cached_property
    def whole(self) -> QuantizerSubject:
        """What the laws apply to: a function that quantizes `exact(x)` and returns all scales."""
        if self.instead:
            return replace(replace(self, instead=None).whole, obj=self.instead)
        if self.wrapper is None:
            return self.direct
        known = {
            "kernel": self.kernel,
            "make": f"lambda: {self.kernel}",
            "arguments": self.producer_arguments,
            "exact": self.exact.expr,
        }
        given = [
            known[name] for name in inspect.signature(self.wrapper).parameters if name in known
        ]
        given += [f"{name}={_literal(value)}" for name, value in self.settings.items()]
        return self.named(f"{self.wrapper.__name__}({', '.join(given)})")

    @cached_property
    def exact(self) -> QuantizerSubject:
        return self.named(self.formula(self.op.reference, ".reference"))

    @cached_property
    def widen(self) -> QuantizerSubject | None:
        if self.variant and self.variant.widen:
            return self.named(self._source(self.variant.widen, f"{self._variant_path}.widen"))
        return self.named(self._source(self.op.widen, ".widen")) if self.op.widen else None

    def formula(self, function: Callable[..., Any], path: str) -> str:
        """Source for one of the op's formulas as a function of `x`."""
        given = [self._source(function, path), self.producer_arguments, str(self.bits)]
        given += [f"{name}={value!r}" for name, value in self.options.items()]
        return f"in_float({', '.join(given)})"

    def named(self, source: str) -> QuantizerSubject:
        """The value of source text, with the imports that it needs."""
        subject = replace(self.subject, expr=source, prelude=self.prelude)
        return replace(subject, obj=evaluate(subject, source))

    @property
    def prelude(self) -> tuple[str, ...]:
        """The imports for evaluating source. The user's come last, so that their names win."""
        ours = [
            f"from {module.__name__} import {name}"
            for module in (calls, formulas, operands, layouts)
            for name, function in inspect.getmembers(module, inspect.isfunction)
            if function.__module__ == module.__name__
        ]
        copying = ["from copy import deepcopy"] if self.kernel.startswith("deepcopy(") else []
        theirs = self.subject.prelude + (self.origin.prelude if self.origin else ())
        return (*ours, *copying, *theirs)

    @property
    def _makers(self) -> list[str]:
        varied = self.variant.arguments if self.variant else {}
        return [
            self._source(varied[name], f"{self._variant_path}.arguments[{name!r}]")
            if name in varied
            else self._source(maker, f".arguments[{name!r}]")
            for name, maker in self.op.arguments.items()
        ]

    @property
    def _variant_path(self) -> str:
        return f".variants[{list(self.op.variants).index(self.variant)}]" if self.variant else ""

    def _source(self, function: Callable[..., Any], path: str) -> str:
        if self.origin is None or getattr(function, "__module__", None) == formulas.__name__:
            return function.__name__
        return self.origin.expr + (path if isinstance(self.origin.obj, Op) else "")


def bind(subject: QuantizerSubject, device: str) -> Binding:
    """Raises `UsageError` if the op is unknown, or the function does not take its arguments."""
    declared, op, origin = load_op(subject)
    binding = Binding(subject=subject, declared=declared, op=op, origin=origin)
    if origin and op is not origin.obj:
        binding = _fitted_to_reference(binding, origin, device)
    if declared.scheme == DELAYED:
        return binding.wrapped(calls.after_steps, steps=[1])
    if declared.scheme == STATIC:
        return binding.wrapped(calls.with_given_scale, top=1, reach=1)
    return binding.wrapped(calls.as_an_expert) if declared.scheme == MASKED else binding


def _fitted_to_reference(binding: Binding, origin: Reference, device: str) -> Binding:
    """Learn the dtype that a reference function takes, and the shape that it gives."""
    x, problem = torch.linspace(-1, 1, 2**17, device=device).view(256, 512), ""
    for bits in (64, 32):  # its own constants may be float32
        try:
            shape = tuple(origin.obj(x.to(getattr(torch, f"float{bits}"))).shape)
        except Exception as error:
            problem = f"raises {describe(error)}"
            continue
        widen: dict[tuple[int, ...], Maker] = {
            (256, 256): formulas.behind_gates,
            (512, 256): formulas.transposed_copy,
        }
        if shape == x.shape or shape in widen:
            op = Op(reference=origin.obj, widen=widen.get(shape))
            return replace(binding, op=op, bits=bits)
        problem = f"has the shape {shape}"
    raise UsageError(
        f"the reference {origin.name} must map a torch matrix to one of its shape, of half its "
        f"width or of its transpose's shape. For 256x512 it {problem}."
    )


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return _runs(value)
    return re.sub(r"^(nan|inf)$", r'float("\1")', repr(value))


def _runs(items: list[Any]) -> str:
    """Source for a list, with runs written as `[item] * n`."""
    runs = [(item, len(list(run))) for item, run in itertools.groupby(map(_literal, items))]
    if all(length < 4 for _, length in runs):
        return f"[{', '.join(map(_literal, items))}]"
    return " + ".join(
        f"[{item}] * {length}" if length > 1 else f"[{item}]" for item, length in runs
    )
