"""The worker's side of each check of the suite, by the check's name."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch

from dtypegate.authoring import Context, Finding, QuantizerSubject, Status, headline, reason_side
from dtypegate_suites.oracle.formats import BFLOAT16, INPUTS
from dtypegate_suites.suites.numerics import laws
from dtypegate_suites.suites.numerics.cases import noise
from dtypegate_suites.suites.numerics.dequantizing import judge_dequantize
from dtypegate_suites.suites.numerics.diagnosis import name_variant, other_variant
from dtypegate_suites.suites.numerics.identify import telltale
from dtypegate_suites.suites.numerics.inputs import CASES
from dtypegate_suites.suites.numerics.judge import judge
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.programs import program
from dtypegate_suites.suites.numerics.quantizer import Crashed, Raised
from dtypegate_suites.suites.numerics.trial import Trial
from dtypegate_suites.suites.numerics.upholding import NO_OUTPUT, uphold

_CONTRACT = "Return (codes, scales), or (codes, scales, amax) for NVFP4"
_TAKES_ANY_DTYPE = """\
for dtype in (torch.float32, torch.float16):
    try:
        quantize(x.to(dtype))
        raise SystemExit
    except Exception:
        pass
quantize(x)"""


def run(name: str, subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
    if name == "output":
        yield from _output(subject, context)
        return
    try:
        trial = Trial(subject, context)
    except (Raised, Malformed):
        yield NO_OUTPUT
        return
    if trial.misfit:
        yield NO_OUTPUT
    elif name in CASES:
        yield from judge(trial, CASES[name](trial))
    else:
        yield from _OTHERS[name](trial)


def _output(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
    try:
        trial = Trial(subject, context)
    except Crashed:
        return  # the harness has reported it
    except Raised as refusal:
        hint = " If it runs only on a GPU, add --device cuda." * (context.device == "cpu")
        body = [*noise((128, 256), BFLOAT16).source(context.device), _TAKES_ANY_DTYPE]
        message = f"it refuses every input: {headline(refusal.error).rstrip('.')}.{hint}"
        sides = reason_side(refusal.error)
        yield Finding(Status.FAIL, message, sides=sides, repro=program(subject, body))
        return
    except Malformed as error:
        yield Finding(Status.ERROR, f"it returns {error}. {_CONTRACT}.")
        return
    if not trial.misfit:
        return
    variant = other_variant(trial)
    if variant and variant.name == trial.recipe.name:
        yield from judge(trial, [trial.plain])
        return
    step = f"By its bytes {name_variant(variant, trial.recipe)}" if variant else _advice(trial)
    yield Finding(
        Status.ERROR,
        f"it returns the wrong shapes or dtypes: {trial.plain} gives {trial.output.description}, "
        f"where {trial.recipe} has {trial.misfit}. {step}.",
    )


def _advice(trial: Trial) -> str:
    """What to do about an output of the wrong sizes."""
    output, recipe, shape = trial.output, trial.recipe, trial.plain.shape
    if not replace(output, codes=output.scales, scales=output.codes).misfit(recipe, shape):
        return "Return the codes first, and then the scales"
    if recipe.element.bits == 4 and output.codes.size == trial.plain.values.size:
        return "Pack two codes into a byte, as `even | odd << 4`"
    if recipe.family != "fp8" and output.scales.dtype == np.float32:
        return "Return the scales as their bytes, not as the values that they stand for"
    return f"{_CONTRACT}, in the recipe's shapes, or try --recipe auto"


def _recipe(trial: Trial) -> Iterator[Finding]:
    if trial.declared is None:
        spelled = ", ".join(f"{key}={value}" for key, value in trial.recipe.options.items())
        if trial.matches[0].exact:
            yield Finding(Status.PASS, f"this is {trial.recipe} ({spelled})")
        else:
            yield Finding(Status.WARN, f"no recipe fits; the nearest is {trial.recipe} ({spelled})")
    yield from judge(trial, [trial.plain, telltale(trial.quantizer)])


def _input_unchanged(trial: Trial) -> Iterator[Finding]:
    for dtype in INPUTS.values():
        plain = noise(trial.plain.shape, dtype)
        values = plain.values.copy()
        values[0, :5] = np.nan, np.inf, -0.0, dtype.smallest, dtype.max
        for case in (plain, replace(plain, values=values)):
            try:
                trial.quantizer.result(case)
            except Raised:
                continue
            law, doing = laws.leaves_input_alone, f"quantizing {case} again"
            if found := list(uphold(trial.quantizer, law, doing=doing, case=case)):
                yield from found
                return


def _explore(trial: Trial) -> Iterator[Finding]:
    from dtypegate_suites.suites.numerics.exploring import (
        explore,  # the only check that needs Hypothesis
    )

    return explore(trial)


def _huge(trial: Trial) -> list[Finding]:
    law, doing = laws.reaches_past_int32, "an input past 2^31 elements"
    # Other checks share the GPU, and would fail if this one took all of it.
    torch.cuda.set_per_process_memory_fraction(0.7)
    found = list(uphold(trial.quantizer, law, doing=doing, on_error=_after_huge_input))
    with contextlib.suppress(RuntimeError):  # after an illegal access, every CUDA call raises
        torch.cuda.set_per_process_memory_fraction(1.0)
        torch.cuda.empty_cache()
    return found


def _after_huge_input(error: Exception) -> Status:
    """Running out of memory says nothing, and a clean refusal is allowed."""
    if isinstance(error, (torch.OutOfMemoryError, MemoryError)):
        return Status.SKIP
    return Status.FAIL if "CUDA" in str(error) else Status.WARN


_OTHERS: dict[str, Callable[[Trial], Iterable[Finding]]] = {
    "recipe": _recipe,
    "input_unchanged": _input_unchanged,
    "repeatable": lambda t: uphold(t.quantizer, laws.repeats_itself, doing="calling it again"),
    "dequantize": judge_dequantize,
    "explore": _explore,
    "stream": lambda t: uphold(t.quantizer, laws.follows_the_stream, doing="using a side stream"),
    "cuda_graph": lambda t: uphold(t.quantizer, laws.replays_in_a_graph, doing="graph capture"),
    "huge": _huge,
}
