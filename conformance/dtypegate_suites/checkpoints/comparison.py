"""Comparing a whole checkpoint with its base."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from dtypegate.authoring import Status, count
from dtypegate_suites.checkpoints import names, reading, rescaling, settings, unquantized
from dtypegate_suites.checkpoints.accuracy import Accuracy, Method, compare
from dtypegate_suites.checkpoints.base import Base, Source
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.layers import Layer
from dtypegate_suites.checkpoints.model import Model
from dtypegate_suites.checkpoints.parallel import each_of
from dtypegate_suites.checkpoints.scheme import Adjustment
from dtypegate_suites.checkpoints.unquantized import ChangedTensor
from dtypegate_suites.oracle.elements import Array


@dataclass
class BaseComparison:
    faults: list[Fault] = field(default_factory=list)
    #: Each layer's result. For a stack, that of its worst matrix.
    layers: dict[str, Accuracy] = field(default_factory=dict)
    rotated: list[str] = field(default_factory=list)
    adjustments: Adjustment = Adjustment.NONE


def compare_models(
    model: Model, base: Base, label: str, corrupt: Collection[str], jobs: int
) -> BaseComparison:
    """Compare all layers except the `corrupt` ones, whose faults are already reported."""
    layers = [layer for layer in model.layers.values() if layer.is_readable]
    found = {layer.name: base.source_of(layer) for layer in layers}
    sources = {name: each for name, each in found.items() if isinstance(each, Source)}
    if mismatch := _other_architecture(model, base, label, found):
        return BaseComparison([mismatch])
    changed = unquantized.changes(model, base, jobs)
    method = _method_of(model, base, changed)
    result = BaseComparison(adjustments=method.adjustments)
    result.faults += [
        _not_in_base(model.layers[name], base, label, why)
        for name, why in found.items()
        if isinstance(why, str)
    ]
    result.faults += _renamed(sources, base)
    layers = [layer for layer in layers if layer.name in sources and layer.name not in corrupt]
    items = [(layer, index) for layer in layers for index in range(layer.matrices)]

    def work(item: tuple[Layer, int]) -> Accuracy:
        return compare(*item, sources[item[0].name].rows(item[1]), method)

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
        return BaseComparison([others])
    if Adjustment.SCALING in method.adjustments:
        result.faults += _unbalanced(result.layers, method)
        result.faults += _unsmoothed(model, base, result.layers, method)
    balanced = _balanced_norms(model, result, changed, method)
    result.faults += unquantized.unexplained(changed.values(), method.adjustments, balanced)
    result.faults += unquantized.reshaped(model, base)
    result.faults += settings.changed(model, base.model)
    result.faults += unquantized.lost(model, base, label) if model.files.is_whole else ()
    return result


def _not_in_base(layer: Layer, base: Base, label: str, why: str) -> Fault:
    if isinstance(base.source_of(replace(layer, shape=layer.shape[::-1])), Source):
        text = f"{layer.name} has the shape {list(layer.shape)}, the transpose of its base's"
        return Fault("transposed", [layer.name], text, remedy="Store outputs by inputs.")
    return Fault("not-in-base", [layer.name], f"the base {label} does not fit: {why}", Status.ERROR)


def _renamed(layers: Collection[str], base: Base) -> Iterator[Fault]:
    for name in layers:
        if other := base.other_name(name):
            text = f"{name} is called {names.leaf(other)} in the base, so a loader may not find it"
            yield Fault("renamed", [name], text, Status.WARN, remedy="Keep the base's names.")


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


def _method_of(model: Model, base: Base, changed: dict[str, ChangedTensor]) -> Method:
    """Infer the method. A config may omit smoothing or rotation, but changed norms reveal them."""
    declared = model.declaration
    adjustments = declared.adjustments if declared else Adjustment.NONE
    norms = {name: each for name, each in changed.items() if names.is_norm(name)}
    are_constant = all(len(set(reading.read_floats(each.tensor))) == 1 for each in norms.values())
    # Norms are folded away to rotate the residual stream, which starts at the embedding.
    keeps_embedding = any(
        names.leaf(name) == "embed_tokens" and base.twin(weight) and weight.name not in changed
        for name, weight in model.matrices.items()
    )
    if len(norms) > 1 and are_constant and not keeps_embedding:
        adjustments |= Adjustment.ROTATION
    elif any(map(names.block, norms)):
        adjustments |= Adjustment.SCALING
    factors: dict[str, dict[str, list[Array]]] = {
        names.block(name): {}
        for name, tensor in model.plain.items()
        if names.is_norm(name) and base.twin(tensor)
    }
    for name, (tensor, twin, *_) in norms.items():
        own = rescaling.cancelling_factors(reading.read_floats(tensor), reading.read_floats(twin))
        factors[names.block(name)][name] = own
    if any(each.files.elsewhere or each.files.unread for each in (model, base.model)):
        factors = {}
    return Method(adjustments, bool(declared and declared.names_its_method), factors)


def _unbalanced(layers: dict[str, Accuracy], method: Method) -> Iterator[Fault]:
    known = {
        name: (each.factors, each.error)
        for name, each in layers.items()
        if each.factors and not each.fault
        # Some architectures have a further norm before the last layer of a path.
        if not (rescaling.ends_a_path(name) and each.norms)
    }
    return rescaling.unbalanced(known, Status.FAIL if method.norms else Status.WARN)


def _unsmoothed(
    model: Model, base: Base, layers: dict[str, Accuracy], method: Method
) -> Iterator[Fault]:
    """Find routers and unquantized layers that read a smoothed norm but were not rescaled."""
    readers: dict[str, list[Accuracy]] = {}
    for name, each in layers.items():
        if each.norms and rescaling.reads_a_norm(name):
            readers.setdefault(names.sublayer(name), []).append(each)
    for name, weight in model.matrices.items():
        twin, peers = base.twin(weight), readers.get(names.sublayer(name))
        is_reader = names.is_router(name) or rescaling.reads_a_norm(name)
        if not (is_reader and peers and twin and twin.shape == weight.shape and weight.size):
            continue
        of_block = method.norms[names.block(name)]
        errors = {
            norm: min(unquantized.error_under(weight, twin, each) for each in of_block[norm])
            for norm in sorted({norm for peer in peers for norm in peer.norms})
            if len(of_block[norm][0]) == weight.shape[-1]
        }
        norm = min(errors, key=errors.__getitem__, default="")
        if norm and errors[norm] > max(0.05, min(peer.error for peer in peers)):
            text = (
                f"{norm} was smoothed, and {name}, which reads it, does not make up for that: "
                f"its outputs are off by {errors[norm]:.3g}"
            )
            remedy = "Smooth every layer that reads the norm, also those that are not quantized."
            yield Fault("not-smoothed", [name], text, remedy=remedy)


def _balanced_norms(
    model: Model, result: BaseComparison, changed: dict[str, ChangedTensor], method: Method
) -> set[str]:
    """The changed norms that a layer cancels, or that an unmeasured layer might."""
    if not method.norms:
        return set(changed) if Adjustment.SCALING in method.adjustments else set()
    sound = {name: each for name, each in result.layers.items() if not each.fault}
    unknown = [
        *(model.layers.keys() - sound.keys()),
        *model.unknown,
        *model.partial,
        *(name for name, each in changed.items() if len(each.tensor.shape) > 1),
    ]
    found = {
        norm for block in set(map(names.block, unknown)) for norm in method.norms.get(block, ())
    }
    for group in names.fused_groups(sound):
        # A factor on every row is indistinguishable from one on the norm.
        if not all(map(rescaling.may_scale_rows, group)):
            for name in filter(rescaling.may_scale_rows, group):
                del sound[name]
    return found.union(*(each.norms for each in sound.values()))


def _other_weights(
    model: Model, result: BaseComparison, label: str, changed: dict[str, ChangedTensor]
) -> Fault | None:
    """Detect a wrong base: only a rotation changes both the embedding and most layers."""
    embeddings = [name for name in changed if names.is_embedding(name.rpartition(".")[0])]
    is_off = [each.fault and each.fault.cause == "far-off" for each in result.layers.values()]
    if not embeddings or not any(is_off) or 2 * sum(map(bool, is_off)) < len(is_off):
        return None
    text = (
        f"the base {label} holds other weights, or the checkpoint was rotated without its config "
        f"saying so: even the unquantized {embeddings[0]} differs by "
        f"{changed[embeddings[0]].error:.3g}"
    )
    return Fault("other-weights", [], text, Status.ERROR)
