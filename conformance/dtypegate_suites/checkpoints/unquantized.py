"""The tensors that are not quantized, against the base: which changed, and which are gone."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import Status
from dtypegate_suites.checkpoints import names, reading
from dtypegate_suites.checkpoints.base import Base
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.layers import split
from dtypegate_suites.checkpoints.model import Model
from dtypegate_suites.checkpoints.parallel import each_of
from dtypegate_suites.checkpoints.scheme import Moves

# A cast between float types changes a tensor by less, and other weights differ by more.
_CHANGED, _UNRELATED = 0.01, 0.85
# A norm that is half or twice what it was.
_WRONG_NORM = 0.45


class Change(NamedTuple):
    tensor: Tensor
    twin: Tensor
    #: Relative to the twin.
    error: float
    #: Nearly every element kept its sign, as under positive factors.
    keeps_signs: bool


def changes(model: Model, base: Base, jobs: int) -> dict[str, Change]:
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


def _change(tensor: Tensor, twin: Tensor) -> Change:
    error, norm, turned = 0.0, 0.0, 0
    for start, piece in reading.pieces(twin):
        ours = reading.floats(reading.read(tensor, start, len(piece)), tensor.dtype)
        theirs = reading.floats(piece, twin.dtype)
        apart = ours - theirs
        if squares := float(apart @ apart):
            turned += int(np.count_nonzero(np.sign(ours) != np.sign(theirs)))
        error, norm = error + squares, norm + float(theirs @ theirs)
    error = math.sqrt(error / norm) if norm else float(error > 0)
    return Change(tensor, twin, error, turned < 0.1 * tensor.elements)


def unexplained(
    changed: Collection[Change], moves: Moves, balanced: Collection[str]
) -> Iterator[Fault]:
    """`balanced` are the norms whose change a layer makes up for, or may."""
    for tensor, twin, error, keeps_signs in () if Moves.ROTATION in moves else changed:
        name, (layer, part) = tensor.name, split(tensor.name)
        text = f"{name} is not quantized, yet it differs from the base's by {error:.3g}"
        if names.is_norm(f"{layer}.weight"):
            if f"{layer}.weight" in balanced:
                continue
            # Some norms multiply by one more than their weight, which then lies near zero.
            is_wrong = error * min(1, 4 * _rms(twin)) > _WRONG_NORM or not _rms(tensor)
            is_wrong &= part == "weight"
            text += ", and no layer makes up for that"
        elif Moves.SCALING in moves and keeps_signs and not names.is_embedding(layer):
            continue
        else:
            # Calibration may correct a bias by more than its size, but does not empty it.
            is_wrong = error > _UNRELATED and (part == "weight" or not _rms(tensor))
        yield Fault("changed", [name], text, Status.FAIL if is_wrong else Status.WARN)


def _rms(tensor: Tensor) -> float:
    pieces = (reading.floats(piece, tensor.dtype) for _, piece in reading.pieces(tensor))
    return math.sqrt(sum(float(each @ each) for each in pieces) / tensor.elements)


def reshaped(model: Model, base: Base) -> Iterator[Fault]:
    vocabulary = model.setting("vocab_size")
    for name, tensor in model.plain.items():
        twin = base.twin(tensor)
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
    for name in base.lost_in(model):
        number = names.block(name).rstrip(".").rpartition(".")[2]
        # Whole parts are dropped on purpose: a vision tower, or layers that predict further tokens.
        is_optional = names.is_prediction_head(name) or int(number or 0) >= depth
        is_optional |= not number or not any(
            names.role(names.unwrapped(names.block(name))) in role for role in roles
        )
        is_optional &= names.unwrapped(name) not in ("norm", "embed_tokens")
        text = f"the base {label} has {name}, and the checkpoint has nothing of it"
        yield Fault("lost-layer", [name], text, Status.WARN if is_optional else Status.FAIL)
    for bias in base.biases_lost_in(model):
        if bias.dtype in reading.FLOATS and bias.size and _rms(bias):
            text = f"the base {label} has {bias.name}, and the checkpoint's layer lacks it"
            yield Fault("lost-bias", [split(bias.name)[0]], text)
