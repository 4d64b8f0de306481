"""The records of the `tensor` suite. The host imports this file, so torch is imported late."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Check, Finding, Status
from dtypegate_suites.quantizers.lazy import properties, repros, torch
from dtypegate_suites.quantizers.records import QUANTIZER, STOCHASTIC, quantizer_check
from dtypegate_suites.suites.tensor import modules, steps

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.suites.tensor.scripts import StepResults
    from dtypegate_suites.suites.tensor.twins import Setup

_ALIASING = (*steps.COPIES, steps.DETACH, *steps.VIEWS)


def _warm_up() -> None:
    QUANTIZER["warm_up"]()
    importlib.import_module(f"{__package__}.scripts")
    # torch imports this, slowly, when a tensor subclass first handles an operator.
    importlib.import_module("torch.distributed.tensor")


def _tensor_check(
    id: str, *, on_module: Callable[[Quantizer], Iterable[Finding]] | None = None, **fields: Any
) -> Callable[[Callable[[Setup], Iterable[Finding]]], Check]:
    """For a function of the tensor subclass. `on_module` judges a quantizer that is a module."""

    def record(function: Callable[[Setup], Iterable[Finding]]) -> Check:
        @functools.wraps(function)
        def run(quantizer: Quantizer) -> Iterator[Finding]:
            from dtypegate_suites.suites.tensor.scripts import NotApplicable, setup_for

            is_module = isinstance(quantizer.subject.obj, torch.nn.Module)
            if on_module and is_module:
                yield from on_module(quantizer)
            try:
                setup = setup_for(quantizer)
            except NotApplicable as reason:
                if not (on_module and is_module):
                    yield Finding(Status.SKIP, str(reason))
            else:
                yield from function(setup)

        return quantizer_check(id, warm_up=_warm_up, **fields)(run)

    return record


def _module_property(
    quantizer: Quantizer, test: Callable[..., Any], *arguments: str, doing: str
) -> Iterator[Finding]:
    """Test a property of a module. Raising is allowed, and gives a skip."""
    for finding in properties.check_property(
        quantizer,
        test,
        *arguments,
        doing=doing,
        step="module",
        quoting=[modules.train],
        on_error=lambda error: Status.SKIP,
    ):
        if finding.status is Status.SKIP:
            yield Finding(Status.SKIP, finding.message)
        elif (
            finding.cause == "state-lost"
            and quantizer.detected
            and quantizer.detected.is_stochastic
        ):
            yield STOCHASTIC
        else:
            yield finding


def _new_module(quantizer: Quantizer) -> str:
    """Source for a new module in its initial state, or `None` if the target cannot make one."""
    subject = quantizer.subject
    return "None" if repros.evaluate(subject, subject.expr) is subject.obj else subject.expr


def _module_copies(quantizer: Quantizer) -> Iterator[Finding]:
    return _module_property(quantizer, modules.copy_has_own_state, doing="copying the module")


def _module_reloads(quantizer: Quantizer) -> Iterator[Finding]:
    new, doing = _new_module(quantizer), "saving and loading the module"
    return _module_property(quantizer, modules.state_reloads, new, new, doing=doing)


def _module_casts(quantizer: Quantizer) -> Iterator[Finding]:
    new = _new_module(quantizer)
    for cast in ("bfloat16", "half"):
        for finding in _module_property(
            quantizer, modules.cast_keeps_state, repr(cast), new, new, doing=f"`module.{cast}()`"
        ):
            yield replace(finding, members=[cast]) if finding.status is Status.FAIL else finding


def _run(setup: Setup, *alone: steps.Step) -> StepResults:
    from dtypegate_suites.suites.tensor.scripts import StepResults

    return StepResults(setup).run(steps.alone(*alone))


def _with_writes(results: StepResults, followed: Iterable[steps.Step]) -> StepResults:
    """Follow each step with a write that is known to work, so that any fault is the step's."""
    candidates = (steps.FILL, steps.COPY_QUANTIZED, steps.COPY_PLAIN, steps.ADD)
    tried = _run(results.setup, *candidates)
    writes = tuple(filter(tried.is_sound, candidates))[:2]
    return results.run(script for step in followed for script in steps.then_written(step, writes))


@_tensor_check(
    "tensor.copies",
    why="Optimizers, moving averages and FSDP copy, detach and cast every weight.",
    remedy="Apply the operation to the codes and the scales, and wrap them again.",
    on_module=_module_copies,
)
def copies(setup: Setup) -> Iterator[Finding]:
    """`clone`, `detach`, `deepcopy`, `to` and `new_empty` keep the values, the scales and the
    subclass, and a copy shares no storage with its original.
    """
    results = _run(setup, *steps.COPIES, steps.DETACH, *steps.CONVERSIONS)
    return _with_writes(results, (*steps.COPIES, steps.DETACH)).findings()


@_tensor_check(
    "tensor.views",
    why="Sharding and fused layers split and concatenate weights. Scales that do not move with "
    "their codes give wrong values.",
    remedy="Slice and concatenate the scales with the codes, and raise if that would split a "
    "block.",
)
def views(setup: Setup) -> Iterator[Finding]:
    """Views, slices, `chunk` and `cat` give what they give on the dequantized values, and a write
    shows in both a view and its base.
    """
    return _with_writes(_run(setup, *steps.VIEWS, *steps.GATHERS), steps.VIEWS).findings()


@_tensor_check(
    "tensor.writes",
    why="An in-place operator that runs on a dequantized copy succeeds, but changes nothing.",
    remedy="Requantize the operator's result into the tensor, or raise.",
)
def writes(setup: Setup) -> Iterator[Finding]:
    """An in-place write gives what it gives on the dequantized values, to within the error of
    quantizing once more.
    """
    return _run(setup, *steps.WRITES).findings()


@_tensor_check(
    "tensor.state_dict",
    why="Resumed training and serving both depend on what `load_state_dict` restores.",
    remedy="Keep all state in buffers, and make `detach` and `copy_` preserve it.",
    on_module=_module_reloads,
)
def state_dict(setup: Setup) -> Iterator[Finding]:
    """A quantized weight, and a quantizer module's state, come back from a `state_dict`."""
    return _run(setup, *steps.STATE_DICT).findings()


@_tensor_check(
    "tensor.module_cast",
    why="`model.bfloat16()` casts every buffer, and a scale rounded to bfloat16 no longer matches "
    "its codes.",
    remedy="Override `_apply`, so that the state may change device but keeps its dtype.",
    on_module=_module_casts,
)
def module_cast(setup: Setup) -> Iterator[Finding]:
    """Casting a module does not round the scales of a quantized weight or of a quantizer."""
    return _run(setup, *steps.MODULE_CASTS).findings()


@_tensor_check(
    "tensor.collectives",
    why="If a collective writes to a dequantized copy, the ranks continue with different weights.",
    remedy="Wait for the collective and requantize what it wrote, or raise.",
)
def collectives(setup: Setup) -> Iterator[Finding]:
    """On two gloo ranks, a collective gives what it gives on the dequantized values."""
    from dtypegate_suites.suites.tensor.collectives import check

    if not (torch.distributed.is_available() and torch.distributed.is_gloo_available()):
        yield Finding(Status.SKIP, "this build of torch has no gloo")
    elif setup.x.device.type != "cpu":
        yield Finding(Status.SKIP, "the ranks are forks, which cannot use CUDA; use --device cpu")
    else:
        yield from check(setup)


@_tensor_check(
    "tensor.sequences",
    why="Caches, offsets and shared scales go wrong only when one operation follows another.",
    remedy="Fix the last step of the sequence, for the tensor that the earlier steps produce.",
    needs=(*QUANTIZER["needs"], "hypothesis"),
    random=True,
)
def sequences(setup: Setup) -> Iterator[Finding]:
    """Operations that are right one by one are right in any order."""
    from dtypegate_suites.suites.tensor.scripts import finding
    from dtypegate_suites.suites.tensor.sequences import shortest_fault

    every = (*_ALIASING, *steps.GATHERS, *steps.WRITES)
    # The other checks report a step that is wrong by itself, and it would hide the rest here.
    sound = list(filter(_with_writes(_run(setup, *every), _ALIASING).is_sound, every))
    if not sound:
        yield Finding(Status.SKIP, "no step works by itself")
    elif fault := shortest_fault(setup, sound):
        yield finding(setup, fault)


CHECKS = (sequences, collectives, copies, views, writes, state_dict, module_cast)
