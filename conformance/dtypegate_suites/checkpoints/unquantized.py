"""Comparing the unquantized tensors with the base's: which changed, and which are missing."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import Status
from dtypegate_suites.checkpoints import names, reading, rescaling
from dtypegate_suites.checkpoints.base import Base
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.layers import split
from dtypegate_suites.checkpoints.model import Model
from dtypegate_suites.checkpoints.parallel import each_of
from dtypegate_suites.checkpoints.scheme import Adjustment
from dtypegate_suites.oracle.elements import Array

# A cast between float types changes a tensor by less than the first. Unrelated weights differ by
# more than the second.
_CHANGED, _UNRELATED = 0.01, 0.85
# The errors that fail: a norm that is halved or doubled, and a weight worse than 4-bit.
_WRONG_NORM, _WRONG_WEIGHT = 0.45, 0.25


class ChangedTensor(NamedTuple):
    tensor: Tensor
    twin: Tensor
    #: Relative to the twin.
    error: float
    #: Nearly every element kept its sign, as under positive factors.
    keeps_signs: bool


def changes(model: Model, base: Base, jobs: int) -> dict[str, ChangedTensor]:
    biases = (layer.parts["bias"] for layer in model.layers.values() if "bias" in layer.parts)
    tensors = (*model.plain.values(), *biases)
    twins = ((tensor, base.twin(tensor)) for tensor in tensors)
    found = each_of(
        [(own, twin) for own, twin in twins if twin and twin.shape == own.shape and own.size],
        lambda pair: _change(*pair),
        lambda pair: pair[0].size + pair[1].size,
        jobs=jobs,
        doing="comparing unquantized tensors",
    )
    return {each.tensor.name: each for each in found if _CHANGED < each.error < math.inf}


def _change(tensor: Tensor, twin: Tensor) -> ChangedTensor:
    error, norm, turned = 0.0, 0.0, 0
    for start, piece in reading.pieces(twin):
        ours = reading.floats(reading.read(tensor, start, len(piece)), tensor.dtype)
        theirs = reading.floats(piece, twin.dtype)
        apart = ours - theirs
        if squares := float(apart @ apart):
            turned += int(np.count_nonzero(np.sign(ours) != np.sign(theirs)))
        error, norm = error + squares, norm + float(theirs @ theirs)
    error = math.sqrt(error / norm) if norm else float(error > 0)
    return ChangedTensor(tensor, twin, error, turned < 0.1 * tensor.elements)


def unexplained(
    changed: Collection[ChangedTensor], adjustments: Adjustment, balanced: Collection[str]
) -> Iterator[Fault]:
    """Changes that the method does not explain. `balanced` are norms that a layer may cancel."""
    # The head makes up for the last norm.
    may_scale_head = any(
        names.is_norm(e.tensor.name) and not names.block(e.tensor.name) for e in changed
    )
    for tensor, twin, error, keeps_signs in () if Adjustment.ROTATION in adjustments else changed:
        name, (layer, part) = tensor.name, split(tensor.name)
        text = f"{name} is not quantized, yet it differs from the base's by {error:.3g}"
        if names.is_norm(f"{layer}.weight"):
            if f"{layer}.weight" in balanced:
                continue
            # Some norms multiply by one more than their weight, which then lies near zero.
            is_wrong = error * min(1, 4 * _rms(twin)) > _WRONG_NORM or not _rms(tensor)
            is_wrong |= np.ptp(reading.read_floats(tensor)) == 0 and error > 0.1
            is_wrong &= part == "weight"
            text += ", and no layer makes up for that"
        elif part != "weight":
            if (
                Adjustment.SCALING in adjustments
                and keeps_signs
                and rescaling.may_scale_rows(layer)
            ):
                continue
            # Calibration may correct a bias by more than its size, but does not empty it.
            is_wrong = error > _UNRELATED and not _rms(tensor)
        else:
            is_fixed = names.is_embedding(layer) or (names.is_head(layer) and not may_scale_head)
            if Adjustment.SCALING in adjustments and keeps_signs and not is_fixed:
                continue
            may_be_pruned = Adjustment.ROUNDING in adjustments and not is_fixed
            is_wrong = error > (_UNRELATED if may_be_pruned else _WRONG_WEIGHT)
        yield Fault("changed", [name], text, Status.FAIL if is_wrong else Status.WARN)


def error_under(weight: Tensor, twin: Tensor, columns: Array) -> float:
    """The error in the first rows, against the twin with a factor on each input."""
    size = min(weight.elements, 256 * len(columns))
    ours, theirs = (
        reading.floats(reading.read(each, 0, size), each.dtype).reshape(-1, len(columns))
        for each in (weight, twin)
    )
    norm = float(np.linalg.norm(theirs * columns))
    return float(np.linalg.norm(ours - theirs * columns)) / norm if norm else 0.0


def _rms(tensor: Tensor) -> float:
    pieces = (reading.floats(piece, tensor.dtype) for _, piece in reading.pieces(tensor))
    return math.sqrt(sum(float(each @ each) for each in pieces) / tensor.elements)


def reshaped(model: Model, base: Base) -> Iterator[Fault]:
    vocabulary = model.setting("vocab_size")
    for name, tensor in model.plain.items():
        twin = base.float_for(tensor)
        if twin and tensor.dtype[0] in "IU" and name.endswith((".weight", "_proj.bias")):
            text = f"{name} is {tensor.dtype} with no scale, and the base's is {twin.dtype}"
            yield Fault("cast", [name], text)
        if not twin or twin.elements == tensor.elements:
            continue
        # Tokens may be added, and a vocabulary may be padded.
        is_padded = twin.shape[1:] == tensor.shape[1:] and (
            tensor.shape > twin.shape or tensor.shape[:1] == (vocabulary,)
        )
        text = f"{name} has the shape {list(tensor.shape)}, and the base's {list(twin.shape)}"
        yield Fault("reshaped", [name], text, Status.WARN if is_padded else Status.FAIL)


def lost(model: Model, base: Base, label: str) -> Iterator[Fault]:
    depth = model.setting("num_hidden_layers") or math.inf
    roles = {names.role(names.unwrapped(name)) for name in (*model.layers, *model.matrices)}
    is_same_class = model.config.get("architectures") == base.model.config.get("architectures")
    for name in base.lost_in(model):
        number = names.block(name).rstrip(".").rpartition(".")[2]
        # Whole parts are dropped on purpose: a vision tower, or layers that predict further tokens.
        is_optional = names.is_prediction_head(name) or int(number or 0) >= depth
        is_optional |= not number or not any(
            names.role(names.unwrapped(names.block(name))) in role for role in roles
        )
        is_optional &= names.unwrapped(name) not in ("norm", "embed_tokens")
        is_optional &= not (names.is_head(name) and is_same_class)
        text = f"the base {label} has {name}, and the checkpoint lacks it"
        yield Fault("lost-layer", [name], text, Status.WARN if is_optional else Status.FAIL)
    for name in base.restacked_in(model):
        text = f"the unquantized {name} was not compared, as the base stores its experts apart"
        yield Fault("restacked", [name], text, Status.SKIP)
    for part in base.parts_lost_in(model):
        if part.dtype in reading.FLOATS and part.size and _rms(part):
            text = f"the base {label} has {part.name}, and the checkpoint's layer lacks it"
            yield Fault("lost-parameter", [split(part.name)[0]], text)
