"""Comparing a quantizer's bytes between two versions. `diff` runs this check."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import (
    Change,
    Check,
    Comparison,
    Context,
    Finding,
    QuantizerSubject,
    Recording,
    Status,
    count,
    listing,
)
from dtypegate_suites.oracle.formats import INPUTS
from dtypegate_suites.quantizers.digests import INCOMPARABLE, conditions, digest_of
from dtypegate_suites.quantizers.errors import Malformed, Raised
from dtypegate_suites.quantizers.lazy import calling, cases
from dtypegate_suites.quantizers.records import AUTO, QUANTIZER
from dtypegate_suites.suites.numerics.records import MATRICES

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.outputs import Part

_CASES_OF_A_KIND = 3


def digests(subject: QuantizerSubject, context: Context) -> dict[str, str]:
    """A digest of the output for each kind of input, as `ties/bfloat16`, that the subject takes."""
    from dtypegate_suites.oracle.recipes import parse_recipe

    try:
        quantizer = calling.Quantizer(subject, context)
    except Raised:
        return {}
    # The inputs must not depend on what a version turns out to implement.
    recipe = parse_recipe(text if (text := subject.spec.recipe or AUTO) != AUTO else "mxfp8")
    shape, found = quantizer.plain.shape, {}
    for dtype in INPUTS.values():
        kinds = {"recipe": [cases.noise(shape, dtype)], "ragged": [cases.noise((131, 142), dtype)]}
        for name, matrices in MATRICES.items():
            first = itertools.islice(matrices(recipe, dtype), _CASES_OF_A_KIND)
            kinds[name] = [cases.exact_case(matrix, dtype).repeated_to(shape) for matrix in first]
        for name, inputs in kinds.items():
            try:
                results = [quantizer(case) for case in inputs]
            except (Raised, Malformed):
                continue
            parts = (part.array for each in results for part in each.parts.values())
            found[f"{name}/{dtype.name}"] = digest_of(part.tobytes() for part in parts)
    return found


def _take_outputs(subject: QuantizerSubject, context: Context) -> dict[str, Any]:
    """Record the digests twice, and keep only those that repeat."""
    first, second = (digests(subject, context) for _ in range(2))
    steady = {name: each if second.get(name) == each else None for name, each in first.items()}
    return {"conditions": conditions(context), "digests": steady, "forms": _forms(subject, context)}


def _forms(subject: QuantizerSubject, context: Context) -> dict[str, dict[str, str]]:
    """For a plain and a ragged input, the shape and strides of each result, which digests omit."""
    forms: dict[str, dict[str, str]] = {}
    with contextlib.suppress(Raised, Malformed):
        quantizer = calling.Quantizer(subject, context)
        for case in (quantizer.plain, cases.noise((131, 142), quantizer.plain.dtype)):
            parts = quantizer(case).parts.items()
            forms[str(case)] = {name: _form(part) for name, part in parts}
    return forms


def _form(part: Part) -> str:
    shape = part.array.shape
    strides = [stride for size, stride in zip(shape, part.strides or (), strict=False) if size > 1]
    is_contiguous = strides in (
        [],
        [s // part.array.itemsize for n, s in zip(shape, part.array.strides, strict=True) if n > 1],
    )
    return f"shape {shape}" + ("" if is_contiguous else f" with strides {part.strides}")


def _changed_forms(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Finding]:
    """Changes of shape or strides. Snapshots from release 0.1.0 do not record these."""
    for case, before in old.get("forms", {}).items():
        after = new.get("forms", {}).get(case, before)
        for (name, was), now in zip(before.items(), after.values(), strict=False):
            if was != now:
                yield Finding(
                    Status.FAIL,
                    f"the shape of its output changed: for {case}, the {name} had {was}, and "
                    f"now have {now}",
                    cause=f"shape-changed:{name}",
                    law="A quantizer's results keep their shapes and strides from OLD to NEW.",
                )


def _compare_outputs(change: Change) -> Iterator[Finding]:
    old, new = change.old[OUTPUTS.name], change.new[OUTPUTS.name]
    if old["conditions"] != new["conditions"]:
        yield INCOMPARABLE
        return
    yield from _changed_forms(old, new)
    before, after = old["digests"], new["digests"]
    steady = [name for name, digest in before.items() if digest]
    if not steady:
        yield Finding(Status.SKIP, "OLD gives no repeatable output on any input")
    if changed := [name for name in steady if after.get(name, before[name]) != before[name]]:
        message = f"its output bytes changed on {len(changed)} of {count(len(steady), 'input')}"
        yield Finding(
            Status.FAIL,
            message,
            cause=f"bytes-changed:{len(changed)}",
            sides={"inputs": listing(changed)},
        )
    if refused := [name for name in before if name not in after]:
        message = f"it now refuses {count(len(refused), 'input')} that OLD took"
        yield Finding(
            Status.FAIL,
            message,
            cause=f"now-refuses:{len(refused)}",
            sides={"inputs": listing(refused)},
        )


OUTPUTS = Recording("outputs", _take_outputs)
SAME_BYTES = Check(
    id="numerics.same_bytes",
    law="A quantizer gives the same bytes in NEW as in OLD.",
    why="Different bytes mean that a training run or a published accuracy no longer reproduces.",
    remedy="If the change is intended, say so in the release notes and waive this check.",
    comparison=Comparison(recordings=(OUTPUTS,), compare=_compare_outputs),
    **QUANTIZER,
)
