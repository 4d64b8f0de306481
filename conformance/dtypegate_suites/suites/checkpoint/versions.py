"""Comparing two checkpoints: which layers changed format or values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import (
    Change,
    Check,
    Comparison,
    Context,
    Finding,
    Recording,
    Status,
    UsageError,
)
from dtypegate_suites.checkpoints.faults import Fault, findings
from dtypegate_suites.suites.checkpoint.record import ON_CHECKPOINTS

if TYPE_CHECKING:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint


def _take_layers(subject: Checkpoint, context: Context) -> dict[str, Any]:
    """For each layer: its format, its shape, and a digest of each of its tensors."""
    from dtypegate_suites.checkpoints.layers import by_layer

    model = subject.model
    if why := model.files.why_unread():
        raise UsageError(f"in {model.files.folder}, {why}.")
    digests, records = subject.digests(context.jobs), {}
    for name, parts in by_layer(model.files.tensors.values()).items():
        main = parts.get("weight") or next(iter(parts.values()))
        format, shape = model.unknown.get(name, f"unquantized {main.dtype}"), main.shape
        if layer := model.layers.get(name):
            format, shape = layer.scheme.label, (*layer.stack, *layer.shape)
        records[name or main.name] = {
            "format": format,
            "shape": list(shape),
            "tensors": {part: f"{t.dtype} {digests[t.name]}" for part, t in sorted(parts.items())},
        }
    return records


def _compare_layers(change: Change) -> Iterator[Finding]:
    yield from findings(_changes(change.old["layers"], change.new["layers"]))


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Fault]:
    for name, before in old.items():
        if not (after := new.get(name)):
            yield Fault("removed", [name], f"{name} is in OLD and not in NEW", Status.WARN)
        elif before["shape"] != after["shape"]:
            text = f"{name} changed shape from {before['shape']} to {after['shape']}"
            yield Fault("shape", [name], text, Status.WARN)
        elif before["format"] != after["format"]:
            text = f"{name} changed format from {before['format']} to {after['format']}"
            yield Fault(
                f"format:{before['format']} to {after['format']}", [name], text, Status.WARN
            )
        elif parts := sorted({p for p, _ in before["tensors"].items() ^ after["tensors"].items()}):
            text = f"{name} changed values, in {', '.join(parts)}"
            yield Fault("values", [name], text, Status.WARN)
    for name in new:
        if name not in old:
            yield Fault("added", [name], f"{name} is in NEW and not in OLD", Status.WARN)


SAME_LAYERS = Check(
    id="checkpoint.same_layers",
    law="Each layer has the same format and values in NEW as in OLD.",
    why="An export that was meant to change one thing may have changed others, and a published "
    "accuracy holds only for the weights that were measured.",
    remedy="If the change is intended, evaluate the model again.",
    severity="warn",
    comparison=Comparison(recordings=(Recording("layers", _take_layers),), compare=_compare_layers),
    **ON_CHECKPOINTS,
)
CHECKS = (SAME_LAYERS,)
