"""A quantizer's bytes and checkpoints, from one version to the next. `diff` carries these out."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from dtypegate.authoring import (
    Change,
    Check,
    Comparison,
    Context,
    Finding,
    QuantizerSubject,
    Recording,
    Saved,
    Status,
    count,
    describe,
    listing,
)

# It imports torch, so only a worker may.
_recording = partial(importlib.import_module, "dtypegate_suites.suites.numerics.recording")
_INCOMPARABLE = "the two sides were recorded on other inputs or devices: take the snapshot again"


def _conditions(context: Context) -> str:
    return f"inputs {_recording().INPUTS_VERSION} on {context.device}"


def _take_outputs(subject: QuantizerSubject, context: Context) -> dict[str, Any]:
    """Taken twice, since an output that varies by itself says nothing about a version."""
    first, second = (_recording().digests(subject, context) for _ in range(2))
    digests = {name: each if second.get(name) == each else None for name, each in first.items()}
    return {"conditions": _conditions(context), "digests": digests}


def _compare_outputs(change: Change) -> Iterator[Finding]:
    old, new = change.old[OUTPUTS.name], change.new[OUTPUTS.name]
    if old["conditions"] != new["conditions"]:
        yield Finding(Status.SKIP, _INCOMPARABLE)
        return
    before, after = old["digests"], new["digests"]
    steady = [name for name, digest in before.items() if digest]
    if not steady:
        yield Finding(Status.SKIP, "OLD gives no repeatable output on any input")
    if changed := [name for name in steady if after.get(name, before[name]) != before[name]]:
        message = f"its output bytes changed on {len(changed)} of {count(len(steady), 'input')}"
        yield Finding(Status.FAIL, message, sides={"inputs": listing(changed)})
    if refused := [name for name in before if name not in after]:
        message = f"it now refuses {count(len(refused), 'input')} that OLD took"
        yield Finding(Status.FAIL, message, sides={"inputs": listing(refused)})


def _take_checkpoints(subject: QuantizerSubject, context: Context) -> dict[str, Any]:
    files = {}
    for kind, file in _recording().checkpoints(subject, context).items():
        if _recording().meaning(subject, context, kind, file["data"]) == file["meaning"]:
            files[kind] = file
    return {"conditions": _conditions(context), "files": files}


def _load_checkpoints(
    subject: QuantizerSubject, context: Context, saved: Saved, *, backwards: bool
) -> Iterator[Finding]:
    record = saved.records[CHECKPOINTS.name]
    writer, reader = ("NEW", "OLD") if backwards else ("OLD", "NEW")
    status = Status.WARN if backwards else Status.FAIL
    if record["conditions"] != _conditions(context):
        yield Finding(Status.SKIP, _INCOMPARABLE)
        return
    if not record["files"]:
        yield Finding(Status.SKIP, f"{writer} cannot load what it saves with weights_only=True")
    for kind, file in record["files"].items():
        what = f"in {reader}, a checkpoint of a {kind} from {writer}"
        try:
            meaning = _recording().meaning(subject, context, kind, file["data"])
        except Exception as error:
            cause = f"{what} does not load"
            yield Finding(status, f"{cause}: {describe(error.__context__ or error)}", cause=cause)
        else:
            if meaning != file["meaning"]:
                yield Finding(status, f"{what} silently changes meaning: it gives other values")


OUTPUTS = Recording("outputs", _take_outputs)
CHECKPOINTS = Recording("checkpoints", _take_checkpoints)
_QUANTIZER: dict[str, Any] = {
    "kind": "quantizer",
    "needs": ("torch", "numpy"),
    "warm_up": _recording,
}

SAME_BYTES = Check(
    id="numerics.same_bytes",
    law="A quantizer gives in NEW the bytes that it gave in OLD.",
    why="Other bytes mean that a training run or a published accuracy no longer reproduces.",
    remedy="If the change is meant, say so in the release notes and waive this check.",
    comparison=Comparison(recordings=(OUTPUTS,), compare=_compare_outputs),
    **_QUANTIZER,
)
CHECKPOINT_CHECKS = (
    Check(
        id="pickle.old_tensors",
        law="A quantized tensor or quantizer that OLD saved gives the same values in NEW.",
        why="A new layout or scale convention turns old weights into other numbers with no error.",
        remedy="Save a format version with the tensor, and convert older ones as they load.",
        comparison=Comparison(
            recordings=(CHECKPOINTS,), replay=partial(_load_checkpoints, backwards=False)
        ),
        **_QUANTIZER,
    ),
    Check(
        id="pickle.new_tensors",
        law="A quantized tensor or quantizer that NEW saves gives the same values in OLD.",
        why="Rollbacks and inference servers read new weights with old code.",
        remedy="Save a format version with the tensor, and refuse a newer one by name.",
        severity="warn",
        comparison=Comparison(
            recordings=(CHECKPOINTS,),
            replay=partial(_load_checkpoints, backwards=True),
            backwards=True,
        ),
        **_QUANTIZER,
    ),
)
