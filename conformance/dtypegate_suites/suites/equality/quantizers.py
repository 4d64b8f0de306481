"""The equality checks of quantizer objects and their tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.lazy import properties, torch, variants
from dtypegate_suites.quantizers.records import quantizer_check, unless_object

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer


def compares_lawfully(quantize: Any, x: torch.Tensor, twin: Any) -> tuple[str, str] | None:
    import copy

    if not quantize == quantize:  # noqa: SIM201
        return "not-reflexive", "it does not equal itself"
    quantize(x)  # a cache that a call fills must not count
    for other in (quantize, twin, copy.copy(quantize)):
        equal = quantize == other
        if equal != (other == quantize):
            return "not-symmetric", "`==` is not symmetric"
        if equal == (quantize != other):
            return "ne-disagrees", "`!=` does not agree with `==`"
        if equal and quantize.__hash__ and hash(quantize) != hash(other):
            return "hashes-differ", "equal quantizers have different hashes"
    for other in (None, 0, "", torch.float32, object()):
        if quantize == other or other == quantize or not quantize != other:  # noqa: SIM202
            return "equals-foreign", f"it equals a {type(other).__name__}"
    return None


def differs_from(quantize: Any, x: torch.Tensor, other: Any) -> tuple[str, str] | None:
    if quantize == other or other == quantize:
        return "ignores-a-setting", "it equals a quantizer that gives other bytes"
    return None


def acts_as_a_tensor(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    result = quantize(x)
    if result not in {result}:
        return "not-found-in-set", "the tensor is not found in a set that holds it"
    if not (result == quantize(x)).all() or (result != quantize(x)).any():
        return "equal-tensors-differ", "two quantizations of one input compare as different"
    if (result == quantize(-x)).all():
        return "different-tensors-equal", "the quantizations of x and -x compare as equal"
    return None


@quantizer_check(
    "equality.quantizer",
    why="Quantizers are keys of kernel caches and of torch.compile's guards.",
    remedy="Compare and hash one tuple of the settings; return NotImplemented for other types.",
    skip_reason=unless_object,
)
def lawful(quantizer: Quantizer) -> Iterator[Finding]:
    """A quantizer equals itself, `!=` agrees with `==`, equal quantizers hash alike, and comparing
    with something else does not raise.
    """
    yield from properties.check_property(
        quantizer, compares_lawfully, quantizer.subject.expr, doing="comparing it", step="comparing"
    )
    if not isinstance(quantizer.subject.obj, Hashable):
        yield Finding(
            Status.WARN,
            "it defines __eq__ without __hash__, so it cannot be a key",
            cause="quantizer-not-hashable",
        )


@quantizer_check(
    "equality.quantizer_settings",
    why="A cache keyed on the quantizer returns one quantizer's kernel for the other.",
    remedy="Put every setting that changes the output into `__eq__`.",
    skip_reason=unless_object,
)
def distinct(quantizer: Quantizer) -> Iterator[Finding]:
    """Quantizers that give different bytes are not equal."""
    others = variants.other_settings(quantizer, most=8)
    if not others:
        yield Finding(Status.SKIP, "the target has no dtype, flag or option argument to vary")
    for other in others:
        yield from properties.compare_bytes(
            quantizer,
            differs_from,
            other,
            doing=f"comparing it with {other}",
            step="comparing-settings",
        )


@quantizer_check(
    "equality.quantized_tensor",
    why="Optimizers key their state on parameters, and tests compare them with `==`.",
    remedy="Leave `__hash__` alone, and dequantize for operations that you do not handle.",
    severity="warn",
    skip_reason=unless_object,
)
def tensor(quantizer: Quantizer) -> Iterator[Finding]:
    """A quantized tensor can be hashed, and compares element by element like any tensor."""
    if not isinstance(quantizer.result(quantizer.plain), torch.Tensor):
        yield Finding(Status.SKIP, "its result is not a tensor subclass")
        return
    yield from properties.compare_bytes(
        quantizer,
        acts_as_a_tensor,
        doing="comparing its tensors",
        step="comparing-tensors",
        status=Status.WARN,
        on_error=lambda error: Status.WARN,
    )


CHECKS = (lawful, distinct, tensor)
