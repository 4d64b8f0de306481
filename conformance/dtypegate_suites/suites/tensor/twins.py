"""Running steps on a quantized tensor and on a plain twin, and finding where they differ."""

from __future__ import annotations

import copy
import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtypegate.authoring import describe
from dtypegate_suites.quantizers import draws, repros
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Draw, drawn
from dtypegate_suites.quantizers.raw import to_numpy
from dtypegate_suites.suites.tensor import quoted
from dtypegate_suites.suites.tensor.rounding import Norm, Rounding
from dtypegate_suites.suites.tensor.steps import TENSORS, Script, Step, Y

PLAIN = (Tensor, torch.nn.Parameter)
_RESULT_NAMES = "uvwabcdefghijk"
_AMAX = 7.0


@dataclass(frozen=True)
class StepFault:
    cause: str
    message: str
    #: Statements that end in a failing assertion.
    lines: tuple[str, ...]

    @property
    def is_harmful(self) -> bool:
        """A plain tensor in place of a quantized one still holds the right values."""
        return self.cause != "lost-subclass"


class StepRefused(Exception):
    """The quantized tensor raised, which is allowed. Do not use it again."""


class InvalidStep(Exception):
    """The step proves nothing: its operands cannot be made, or the plain tensor raises too."""


class Setup:
    """What every run on one subject starts from."""

    def __init__(self, quantizer: Quantizer) -> None:
        self.quantizer, subject, plain = quantizer, quantizer.subject, quantizer.plain
        largest = abs(draws.varied(0, plain.shape)).max()
        self.case = drawn(Draw(draws.varied, 0, _AMAX / float(largest)), plain.shape, plain.dtype)
        self.x = quantizer.tensor(self.case)
        self.values: Any = quoted.values
        self._declared = []
        if declared := subject.dequantize:
            self.values = functools.partial(quoted.values, dequantize=declared.obj)
            self._declared = [
                "import functools",
                f"values = functools.partial(values, dequantize={declared.expr})",
            ]

    @functools.cached_property
    def rounding(self) -> Rounding:
        return Rounding(lambda x: self.values(self.quantizer.subject.obj(x)), self.x)

    def program(self, lines: Sequence[str]) -> str:
        imports = ["import copy"] if any("copy.deepcopy" in line for line in lines) else []
        body = [*imports, *self.quantizer.source(self.case), *self._declared, *lines]
        return repros.program(self.quantizer.subject, body, quoted.FUNCTIONS)

    def attempt(self, script: Script) -> bool:
        """Announce a script, so that a crash gets a repro. False if it has crashed before."""
        statements, results = [], iter(_RESULT_NAMES)
        for step, operand in script:
            source = step.on(operand)
            statements.append(source if step.kind == "write" else f"{next(results)} = {source}")
        last = statements[-1].partition(" ")[0] if step.kind != "write" else operand
        repro = self.program([Y, "t, other = quantize(x), quantize(y)", *statements])
        return self.quantizer.context.attempt(
            f"`{'; '.join(statements)}`",
            f"{repro}{last}.dequantize()\n",
            members=[step.name],
            cause="step",
        )


class Twins:
    """Each tensor `t` has a twin `plain_t`. The statements that ran are kept, and are the repro."""

    def __init__(self, setup: Setup, *statements: str, **names: Any) -> None:
        self._setup = setup
        self._scope: dict[str, Any] = {
            **{function.__name__: function for function in quoted.FUNCTIONS},
            "torch": torch,
            "copy": copy,
            "values": setup.values,
            "x": setup.x.clone(),
            "quantize": setup.quantizer.subject.obj,
            **names,
        }
        self.lines: list[str] = []
        #: The tensors so far, oldest first.
        self.names: list[str] = []
        self._result_names = iter(_RESULT_NAMES)
        self._eps = torch.finfo(torch.float32).eps
        self._rounded: list[str] = []
        self._limits: dict[Norm, float] = {}
        self._history: list[str] = []
        for statement in statements:
            self._execute(statement)

    def run(self, step: Step, operand: str = "t") -> StepFault | None:
        """Raises `StepRefused` or `InvalidStep`."""
        try:
            self._prepare(step, [operand, *step.others])
        except Exception as error:
            raise InvalidStep(describe(error)) from None
        before = {name: self._plain(name).clone() for name in self.names}
        quantized, plain = step.on(operand), step.on(operand, prefix="plain_")
        result = None if step.kind == "write" else next(self._result_names)
        try:
            self._execute(f"plain_{result} = {plain}" if result else plain)
        except Exception as error:
            raise InvalidStep(describe(error)) from None
        statement = f"{result} = {quantized}" if result else quantized
        try:
            warned = self._execute(statement)
            if result and warned:
                self._execute(f"plain_{result} = plain_{result}.clone()  # it warns of a copy")
            if result and step.kind != "empty":
                self.names.append(result)
            if step.kind == "load":
                before[str(result)] = before[operand]
                self.names.remove(operand)
        except Exception as error:
            raise self._refusal(error, statement) from None
        earlier = f"after `{'; '.join(self._history)}`, " if self._history else ""
        self._history.append(statement)
        held = {}
        for name in self.names:
            try:
                held[name] = self._setup.values(self._scope[name])
            except Exception as error:
                refusal = self._refusal(error, statement)
                if name == result and not (step.keeps_subclass and self._is_like(name, operand)):
                    raise refusal from None  # it need not dequantize every shape on every device
                message = f"{earlier}`{statement}` returns, but `{name}` no longer dequantizes"
                return StepFault(
                    "unreadable", f"{message}: {refusal}", (*self.lines, f"values({name})")
                )
        self._eps = max(self._eps, *(torch.finfo(each.dtype).eps for each in held.values()))
        for cause, message, *lines in self._faults(step, operand, result, held, before):
            return StepFault(cause, f"{earlier}`{statement}` {message}", (*self.lines, *lines))
        return None

    def _refusal(self, error: Exception, statement: str) -> StepRefused:
        repro = self._setup.program([*self.lines, statement])
        self._setup.quantizer.require_device(error, f"`{statement}`", repro)
        return StepRefused(describe(error))

    def _is_like(self, name: str, other: str) -> bool:
        first, second = self._plain(name), self._plain(other)
        return (first.shape, first.device) == (second.shape, second.device)

    def _prepare(self, step: Step, operands: list[str]) -> None:
        """Create the step's tensors, and record in the repro that twins took on rounded values."""
        self.lines += [f"plain_{name}.copy_(values({name}))" for name in self._rounded]
        self._rounded = []
        needed = [name for name in operands if name not in self._scope]
        source = " ".join([step.source, *(TENSORS[name] for name in needed)])
        if "y" not in self._scope and re.search(r"\by\b", source):
            self._execute(Y)
        for name in needed:
            self._execute(f"{name} = {TENSORS[name]}")
            self._execute(f"plain_{name} = values({name})")
            self.names.append(name)

    def _execute(self, statement: str) -> bool:
        """Run a statement, and say whether it warned about making a copy."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            exec(statement, self._scope)
        self.lines.append(statement)
        return any(re.search(r"\bcop(y|ie)", str(each.message), re.I) for each in caught)

    def _plain(self, name: str) -> Tensor:
        plain: Tensor = self._scope[f"plain_{name}"]
        return plain

    def _owner(self, name: str) -> str:
        """The oldest tensor whose twin has this one's storage."""
        address = _address(self._plain(name))
        return next(each for each in self.names if _address(self._plain(each)) == address)

    def _faults(
        self,
        step: Step,
        operand: str,
        result: str | None,
        held: dict[str, Tensor],
        before: dict[str, Tensor],
    ) -> Iterator[tuple[str, ...]]:
        """Each is a cause, a message and statements that show it. The worst comes first."""
        if result in held:
            yield from self._narrowed(str(result), operand)
        for name, got in held.items():
            wanted, old = self._plain(name), before.get(name)
            if got.shape != wanted.shape or self._scope[name].shape != wanted.shape:
                yield self._misshapen(name, f"{name}.shape == values({name}).shape")
                continue
            is_written = old is not None and (
                not torch.equal(old, wanted) or (not result and self._owner(operand) == name)
            )
            may_round = step.may_round if name == result else is_written
            if may_round and self._owner(name) == name and wanted.numel():
                difference = self._beyond_rounding(name, got, wanted if old is None else old)
            else:
                difference = self._differs(name, got)
            if difference:
                yield self._classify(name, operand, got, old, is_written, *difference)
        if not result:
            return
        new = self._scope[result]
        if step.kind == "empty" and new.shape != self._plain(result).shape:
            yield self._misshapen(result, f"{result}.shape")
        if step.kind == "copy":
            yield from self._shared(result, operand)
        if step.keeps_subclass and type(new) in PLAIN and type(self._scope[operand]) not in PLAIN:
            yield (
                "lost-subclass",
                f"gives a plain tensor, not a {type(self._scope[operand]).__name__}",
                f"assert type({result}) not in (torch.Tensor, torch.nn.Parameter)",
            )

    def _misshapen(self, name: str, shapes: str) -> tuple[str, ...]:
        wanted = tuple(self._plain(name).shape)
        got = tuple(self._scope[name].shape)
        has = f"the shape {got}"
        if got == wanted:
            has = f"values of the shape {tuple(self._setup.values(self._scope[name]).shape)}"
        return "wrong-shape", f"gives {has}, not {wanted}", f"assert {shapes} == {wanted}"

    def _differs(self, name: str, got: Tensor) -> tuple[str, ...] | None:
        """Compare with the twin, allowing only the rounding of the dtypes used so far."""
        wanted = self._plain(name).double()
        rtol = 2 * self._eps
        atol = float(f"{rtol * float(wanted.abs().mean()):.2g}") if wanted.numel() else 0.0
        close = torch.isclose(got.double(), wanted, rtol, atol, equal_nan=True)
        if close.all():
            return None
        at = tuple(close.logical_not().nonzero()[0].tolist())
        return (
            f"{name}[{', '.join(map(str, at))}] is {got[at]:.4g}, not {wanted[at]:.4g}",
            f"assert torch.allclose(values({name}).double(), plain_{name}.double(), "
            f"rtol={rtol:.3g}, atol={atol})",
        )

    def _beyond_rounding(self, name: str, got: Tensor, old: Tensor) -> tuple[str, ...] | None:
        wanted = self._plain(name)
        error = got.double() - wanted
        for norm, limit in self._setup.rounding.limits(wanted, old, self._eps).items():
            # The scales that an earlier write needed may have been kept.
            limit = self._limits[norm] = max(limit, self._limits.get(norm, 0))
            if not norm(error) <= limit:
                worst = error.abs().nan_to_num(torch.inf).argmax()
                at = tuple(int(index) for index in np.unravel_index(int(worst), error.shape))
                return (
                    f"{name}[{', '.join(map(str, at))}] is {got[at]:.4g}, not {wanted[at]:.4g}; "
                    f"the {norm.name} is {norm(error):.3g}, and requantizing explains {limit:.3g}",
                    f"error = values({name}).double() - plain_{name}",
                    f"assert {norm.source.format('error')} <= {limit:.3g}",
                )
        wanted.detach().copy_(got)
        self._rounded.append(name)
        return None

    def _classify(
        self,
        name: str,
        operand: str,
        got: Tensor,
        old: Tensor | None,
        is_written: bool,
        evidence: str,
        *lines: str,
    ) -> tuple[str, ...]:
        if old is not None and is_written and torch.equal(got, old):
            cause, what = "lost-write", f"leaves `{name}` as it was"
        elif old is not None and not is_written and name != operand:
            cause, what = "shared-storage", f"also changes `{name}`"
        else:
            cause, what = "wrong-values", "gives wrong values"
        lines = (*(f"plain_{each}.copy_(values({each}))" for each in self._rounded), *lines)
        return cause, f"{what}: {evidence}", *lines

    def _narrowed(self, result: str, operand: str) -> Iterator[tuple[str, ...]]:
        old, new = (quoted.parts(self._scope[name]) for name in (operand, result))
        for name in sorted(old.keys() & new.keys()):
            was, now = old[name], new[name]
            # A part with the tensor's shape holds values or codes, which the comparison judges.
            is_scale = was.is_floating_point() and was.shape != self._scope[operand].shape
            is_cast = was.dtype != now.dtype and was.shape == now.shape
            if is_scale and is_cast and not torch.equal(was.double(), now.double().to(was.device)):
                yield (
                    "narrowed-scale",
                    f"rounds `{name}` from {was.dtype} to {now.dtype}",
                    f"assert torch.equal({result}.{name}.double(), {operand}.{name}.double())",
                )

    def _shared(self, result: str, operand: str) -> Iterator[tuple[str, ...]]:
        """Find parts shared with the original.

        Constant parts, such as a codebook, may be shared.
        """
        old, new = (quoted.parts(self._scope[name]) for name in (operand, result))
        for name in sorted(old.keys() & new.keys()):
            if not old[name].numel() or _address(old[name]) != _address(new[name]):
                continue
            first, second = (
                quoted.parts(self._scope["quantize"](x)).get(name)
                for x in (self._setup.x.clone(), self._setup.x.flip(1) * 3)
            )
            if first is not None and to_numpy(first).tobytes() != to_numpy(second).tobytes():
                yield (
                    "shared-storage",
                    f"shares `{name}` with the original",
                    f"assert {result}.{name}.data_ptr() != {operand}.{name}.data_ptr()",
                )


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
