"""What a snapshot keeps of a quantizer, so that two versions can be compared. Worker side."""

from __future__ import annotations

import base64
import hashlib
import io
import itertools
import sys
from collections.abc import Iterable
from typing import Any

import torch

from dtypegate.authoring import Context, QuantizerSubject
from dtypegate_suites.oracle.formats import INPUTS
from dtypegate_suites.oracle.recipe import AUTO, parse_recipe
from dtypegate_suites.suites.numerics import values
from dtypegate_suites.suites.numerics.cases import noise
from dtypegate_suites.suites.numerics.inputs import exact_case
from dtypegate_suites.suites.numerics.laws import output_bytes
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.quantizer import Quantizer, Raised

# Digests are comparable only under the same number. Raise it when an input generator changes.
INPUTS_VERSION = 1
_CASES_OF_A_KIND = 3


def digests(subject: QuantizerSubject, context: Context) -> dict[str, str]:
    """A digest of the output for each kind of input, as `ties/bfloat16`, that the subject takes."""
    try:
        quantizer = Quantizer(subject, context)
    except Raised:
        return {}
    # The inputs must not depend on what a version turns out to implement.
    recipe = parse_recipe(text if (text := subject.spec.recipe or AUTO) != AUTO else "mxfp8")
    shape, found = quantizer.plain.shape, {}
    for dtype in INPUTS.values():
        kinds = {"recipe": [noise(shape, dtype)], "ragged": [noise((131, 142), dtype)]}
        for name, matrices in values.BY_NAME.items():
            first = itertools.islice(matrices(recipe, dtype), _CASES_OF_A_KIND)
            kinds[name] = [exact_case(matrix, dtype).repeated_to(shape) for matrix in first]
        for name, cases in kinds.items():
            try:
                outputs = [quantizer(case) for case in cases]
            except (Raised, Malformed):
                continue
            parts = (part for each in outputs for part in (each.codes, each.scales, each.amax))
            found[f"{name}/{dtype.name}"] = _digest(p.tobytes() for p in parts if p is not None)
    return found


def checkpoints(subject: QuantizerSubject, context: Context) -> dict[str, dict[str, str]]:
    """What can be saved of `quantizer` and `tensor`: the base64 `data`, and its `meaning`."""
    try:
        quantizer = Quantizer(subject, context)
        small = noise(quantizer.smallest_shape((1, 32)), quantizer.plain.dtype)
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
    """A digest of what a checkpoint gives today. Raises whatever loading it raises.

    It is loaded with `weights_only=True`, with only classes of the subject's package allowed.
    """
    saved = base64.b64decode(data)
    with torch.serialization.safe_globals(_own_classes(subject, saved)):
        loaded = torch.load(io.BytesIO(saved), weights_only=True, map_location=context.device)
    if kind == "quantizer":
        plain = Quantizer(subject, context).plain
        return _digest(output_bytes(loaded(plain.tensor(context.device))))
    parts = output_bytes(loaded)
    if subject.dequantize:
        arguments = loaded if isinstance(loaded, (tuple, list)) else [loaded]
        parts += output_bytes([subject.dequantize.obj(*arguments)])
    elif hasattr(loaded, "dequantize"):
        parts += output_bytes([loaded.dequantize()])
    return _digest(parts)


def _own_classes(subject: QuantizerSubject, data: bytes) -> list[Any]:
    """A snapshot is not trusted, so nothing is imported or allowed on its word alone."""
    package = subject.spec.target.partition(":")[0].partition(".")[0]
    allowed = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)):
        module, _, attribute = name.rpartition(".")
        obj = getattr(sys.modules.get(module), attribute, None)
        if isinstance(obj, type) and obj.__module__.partition(".")[0] == package:
            allowed.append((obj, name))
    return allowed


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()[:16]
