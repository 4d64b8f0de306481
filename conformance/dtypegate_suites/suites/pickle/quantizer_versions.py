"""Loading a quantizer's checkpoints in another version. `diff` runs these checks."""

from __future__ import annotations

import base64
import functools
import io
import sys
from collections.abc import Iterator
from typing import Any

from dtypegate.authoring import (
    Check,
    Comparison,
    Context,
    Finding,
    QuantizerSubject,
    Recording,
    Saved,
    Status,
)
from dtypegate_suites.quantizers.digests import INCOMPARABLE, conditions, digest_of
from dtypegate_suites.quantizers.errors import Raised
from dtypegate_suites.quantizers.lazy import calling, cases, torch
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.quantizers.records import QUANTIZER
from dtypegate_suites.suites.pickle.allow_list import load_error


def checkpoints(subject: QuantizerSubject, context: Context) -> dict[str, dict[str, str]]:
    """Whichever of `quantizer` and `tensor` can be saved, each as base64 `data` and a `meaning`."""
    try:
        quantizer = calling.Quantizer(subject, context)
        small = cases.noise(quantizer.smallest_shape((1, 32)), quantizer.plain.dtype)
        objects = {"tensor": quantizer.result(small)}
    except Raised:
        return {}
    if subject.family == "object":
        objects["quantizer"] = subject.obj
    saved = {}
    for kind, obj in objects.items():
        buffer = io.BytesIO()
        try:
            torch.save(obj, buffer)
            data = base64.b64encode(buffer.getvalue()).decode()
            saved[kind] = {"data": data, "meaning": meaning(subject, context, kind, data)}
        except Exception:
            continue  # the pickle suite reports it
    return saved


def meaning(subject: QuantizerSubject, context: Context, kind: str, data: str) -> str:
    """A digest of the values that a checkpoint gives in this version. Raises if it does not load.

    It is loaded with `weights_only=True`, with only classes of the subject's package allowed.
    """
    saved = base64.b64decode(data)
    with torch.serialization.safe_globals(_own_classes(subject, saved)):
        loaded = torch.load(io.BytesIO(saved), weights_only=True, map_location=context.device)
    if kind == "quantizer":
        plain = calling.Quantizer(subject, context).plain
        return digest_of(output_bytes(loaded(plain.tensor(context.device))))
    parts = output_bytes(loaded)
    if subject.dequantize:
        arguments = loaded if isinstance(loaded, (tuple, list)) else [loaded]
        parts += output_bytes(subject.dequantize.obj(*arguments))
    elif hasattr(loaded, "dequantize"):
        parts += output_bytes(loaded.dequantize())
    return digest_of(parts)


def _own_classes(subject: QuantizerSubject, data: bytes) -> list[Any]:
    """The package's already imported classes that the file names. A snapshot is not trusted."""
    package = subject.spec.target.partition(":")[0].partition(".")[0]
    allowed = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)):
        module, _, attribute = name.rpartition(".")
        obj = getattr(sys.modules.get(module), attribute, None)
        if isinstance(obj, type) and obj.__module__.partition(".")[0] == package:
            allowed.append((obj, name))
    return allowed


def _take_checkpoints(subject: QuantizerSubject, context: Context) -> dict[str, Any]:
    files = {}
    for kind, file in checkpoints(subject, context).items():
        if meaning(subject, context, kind, file["data"]) == file["meaning"]:
            files[kind] = file
    return {"conditions": conditions(context), "files": files}


def _load_checkpoints(
    subject: QuantizerSubject, context: Context, saved: Saved, *, backwards: bool
) -> Iterator[Finding]:
    record = saved.records[CHECKPOINTS.name]
    writer, reader = ("NEW", "OLD") if backwards else ("OLD", "NEW")
    status = Status.WARN if backwards else Status.FAIL
    if record["conditions"] != conditions(context):
        yield INCOMPARABLE
        return
    if not record["files"]:
        yield Finding(Status.SKIP, f"{writer} cannot load what it saves with weights_only=True")
    for kind, file in record["files"].items():
        what = f"in {reader}, a checkpoint of a {kind} from {writer}"
        try:
            today = meaning(subject, context, kind, file["data"])
        except Exception as error:
            message = f"{what} does not load: {load_error(error)}"
            yield Finding(status, message, cause=f"{kind}-does-not-load-in-{reader.lower()}")
        else:
            if today != file["meaning"]:
                message = f"{what} silently changes meaning: it gives other values"
                yield Finding(status, message, cause=f"{kind}-changes-meaning-in-{reader.lower()}")


CHECKPOINTS = Recording("checkpoints", _take_checkpoints)
CHECKS = (
    Check(
        id="pickle.old_tensors",
        law="A quantized tensor or quantizer that OLD saved gives the same values in NEW.",
        why="A new layout or scale convention silently changes the values of old weights.",
        remedy="Save a format version with the tensor, and convert older ones as they load.",
        comparison=Comparison(
            recordings=(CHECKPOINTS,), replay=functools.partial(_load_checkpoints, backwards=False)
        ),
        **QUANTIZER,
    ),
    Check(
        id="pickle.new_tensors",
        law="A quantized tensor or quantizer that NEW saves gives the same values in OLD.",
        why="Rollbacks and inference servers read new weights with old code.",
        remedy="Save a format version with the tensor, and raise a clear error on a newer one.",
        severity="warn",
        comparison=Comparison(
            recordings=(CHECKPOINTS,),
            replay=functools.partial(_load_checkpoints, backwards=True),
            backwards=True,
        ),
        **QUANTIZER,
    ),
)
