"""A whole checkpoint against its base."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from dtypegate.authoring import Status, count
from dtypegate_suites.checkpoints import names, reading, rescaling
from dtypegate_suites.checkpoints.accuracy import Accuracy, Leeway, compare
from dtypegate_suites.checkpoints.base import Base, Source, difference
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.layers import Layer
from dtypegate_suites.checkpoints.model import Model
from dtypegate_suites.checkpoints.parallel import each_of
from dtypegate_suites.checkpoints.scheme import Moves

# A cast between float types changes a tensor by less, and other weights differ by more.
_CHANGED, _UNRELATED = 0.01, 0.85


@dataclass
class Comparison:
    faults: list[Fault] = field(default_factory=list)
    #: By layer; of a stack, that of its worst matrix.
    layers: dict[str, Accuracy] = field(default_factory=dict)
    rotated: list[str] = field(default_factory=list)
    moves: Moves = Moves.NONE


def compare_models(
    model: Model, base: Base, label: str, spoilt: Collection[str], jobs: int
) -> Comparison:
    """`spoilt` layers have a fault already, which would only be found again."""
    layers = [layer for layer in model.layers.values() if layer.is_readable]
    found = {layer.name: base.source_of(layer) for layer in layers}
    sources = {name: each for name, each in found.items() if isinstance(each, Source)}
    if strangers := _other_architecture(model, base, label, found):
        return Comparison([strangers])
    changed = _changed_tensors(model, base, jobs)
    leeway = _leeway(model, base, changed)
    result = Comparison(moves=leeway.moves)
    result.faults += [
        Fault("not-in-base", [name], f"the base {label} does not fit: {why}", Status.ERROR)
        for name, why in found.items()
        if isinstance(why, str)
    ]
    layers = [layer for layer in layers if layer.name in sources and layer.name not in spoilt]
    items = [(layer, index) for layer in layers for index in range(layer.matrices)]

    def work(item: tuple[Layer, int]) -> Accuracy:
        return compare(*item, sources[item[0].name].rows(item[1]), leeway)

    def size(item: tuple[Layer, int]) -> int:
        return item[0].size // item[0].matrices + 2 * math.prod(item[0].shape)

    measured = each_of(items, work, size, jobs=jobs, doing="comparing with the base")
    for (layer, _), accuracy in zip(items, measured, strict=True):
        result.faults += filter(None, [accuracy.fault])
        if accuracy.is_rotated:
            result.rotated.append(layer.name)
        elif not math.isnan(accuracy.least):
            result.layers[layer.name] = max(
                accuracy, result.layers.get(layer.name, accuracy), key=_gap
            )
    result.rotated = list(dict.fromkeys(result.rotated))
    if others := _other_weights(model, result, label, changed):
        return Comparison([others])
    sound = {name: each.gain for name, each in result.layers.items() if not each.fault}
    result.faults += rescaling.unbalanced(sound)
    result.faults += _beside_the_layers(model, base, label, changed, leeway.moves)
    return result


def _gap(accuracy: Accuracy) -> tuple[bool, float]:
    return accuracy.fault is not None, accuracy.error - accuracy.least


def _other_architecture(
    model: Model, base: Base, label: str, found: dict[str, Source | str]
) -> Fault | None:
    reasons = [why for why in found.values() if isinstance(why, str)]
    depths = [each.setting("num_hidden_layers", "n_layer") for each in (model, base.model)]
    if 2 * len(reasons) > len(found):
        why = f"{reasons[0]} ({len(reasons):,} of {count(len(found), 'layer')} do not fit)"
    elif all(depths) and depths[0] != depths[1]:
        why = f"its config has {depths[1]} blocks, and the checkpoint's {depths[0]}"
    else:
        return None
    text = f"the base {label} is of another architecture: {why}"
    return Fault("other-architecture", [], text, Status.ERROR)


def _changed_tensors(model: Model, base: Base, jobs: int) -> dict[str, float]:
    pairs = [(tensor, twin) for tensor in model.plain.values() if (twin := base.twin(tensor))]
    errors = each_of(
        pairs,
        lambda pair: difference(*pair),
        lambda pair: pair[0].size + pair[1].size,
        jobs=jobs,
        doing="comparing unquantized tensors",
    )
    return {
        pair[0].name: e for pair, e in zip(pairs, errors, strict=True) if _CHANGED < e < math.inf
    }


def _leeway(model: Model, base: Base, changed: dict[str, float]) -> Leeway:
    """compressed-tensors' config names no smoothing or folded rotation, but norms show them."""
    declared = model.declaration
    moves = declared.moves if declared else Moves.NONE
    norms = [model.plain[name] for name in changed if names.is_norm(name)]
    if len(norms) > 1 and all(len(set(reading.read_floats(each))) == 1 for each in norms):
        moves |= Moves.ROTATION
    elif any(names.block(each.name) for each in norms):
        moves |= Moves.SCALING
    return Leeway(moves, bool(declared and declared.names_its_method))


def _other_weights(
    model: Model, result: Comparison, label: str, changed: dict[str, float]
) -> Fault | None:
    """No method changes the embedding and leaves no layer near its base, but for a rotation."""
    embeddings = [name for name in changed if names.is_embedding(name.rpartition(".")[0])]
    is_off = [each.fault and each.fault.cause == "far-off" for each in result.layers.values()]
    if not embeddings or not any(is_off) or 2 * sum(map(bool, is_off)) < len(is_off):
        return None
    text = (
        f"the base {label} holds other weights, or the checkpoint was rotated without its config "
        f"saying so: even the unquantized {embeddings[0]} differs by {changed[embeddings[0]]:.3g}"
    )
    return Fault("other-weights", [], text, Status.ERROR)


def _beside_the_layers(
    model: Model, base: Base, label: str, changed: dict[str, float], moves: Moves
) -> Iterator[Fault]:
    for name, error in changed.items():
        is_embedding = names.is_embedding(name.rpartition(".")[0])
        if Moves.ROTATION not in moves and (is_embedding or Moves.SCALING not in moves):
            text = f"{name} is not quantized, yet it differs from the base's by {error:.3g}"
            status = Status.FAIL if error > _UNRELATED and is_embedding else Status.WARN
            yield Fault("changed", [name], text, status)
    depth = model.setting("num_hidden_layers") or math.inf
    roles = {names.role(names.unwrapped(name)) for name in (*model.layers, *model.matrices)}
    for name in base.lost_in(model) if model.files.is_whole else ():
        number = names.block(name).rstrip(".").rpartition(".")[2]
        # Whole parts are dropped on purpose: a vision tower, or layers that predict further tokens.
        is_optional = names.is_prediction_head(name) or int(number or 0) >= depth
        is_optional |= not number or not any(
            names.role(names.unwrapped(names.block(name))) in role for role in roles
        )
        text = f"the base {label} has {name}, and the checkpoint has nothing of it"
        yield Fault("lost-layer", [name], text, Status.WARN if is_optional else Status.FAIL)
