"""Comparing the config with the files: which layers are quantized, excluded or fused."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Context, Finding, Status, check, listing
from dtypegate_suites.checkpoints import names
from dtypegate_suites.checkpoints.faults import Fault, findings
from dtypegate_suites.suites.checkpoint.record import ON_CHECKPOINTS, left_out

if TYPE_CHECKING:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint
    from dtypegate_suites.checkpoints.model import Model
    from dtypegate_suites.checkpoints.scheme import Declaration

_PLAIN_LINEAR = re.compile(r"self_attn\.[qkvo]_proj|mlp\.(gate|up|down)_proj")
# Engines' names for the layers that they fuse, which a list of exclusions may use.
_FUSED_NAMES = {"qkv_proj": names.FUSED[0], "gate_up_proj": names.FUSED[1]}
# Other architectures give the names of GPT-2's Conv1D to linear layers.
_WITH_CONV1D = ("gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer")


@check(
    "checkpoint.config",
    why="A loader builds each layer from the config. If the files disagree, it reads codes as "
    "floats or floats as codes, or leaves scales uninitialised.",
    remedy="In the config, exclude every unquantized linear layer, and only those.",
    **ON_CHECKPOINTS,
)
def config(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """The layers that the config declares quantized are exactly those that are."""
    model = subject.model
    if declared := model.declaration:
        yield from findings(Fault("conflict", [], text) for text in declared.conflicts)
        yield from findings(_undeclared(model, declared))
        yield from findings(_unquantized(model, declared))
        yield from findings(_not_linear(model) if declared.needs_linear_layers else ())
    elif model.layers:
        yield _without_settings(model)
    if model.files.is_whole:
        yield from findings(subject.architecture_faults())
    yield from left_out(subject, reads_values=False)


def _without_settings(model: Model) -> Finding:
    # One file may have been taken out of its folder.
    is_alone = model.files.is_single and not model.config
    lack = "config.json has no quantization_config" if model.config else "there is no config.json"
    return Finding(
        Status.WARN if is_alone else Status.FAIL,
        f"{next(iter(model.layers))} is quantized, but {lack}, and the header has no quantization "
        "metadata; formats were taken from the tensors' names and shapes",
        members=list(model.layers),
        cause="no-settings",
        remedy="Save the quantization settings with the weights.",
    )


def _undeclared(model: Model, declared: Declaration) -> Iterator[Fault]:
    for name in model.undeclared:
        if (entry := declared.excluded.entry_for(name)) is not None:
            text = f"{name} is quantized, but the config excludes it"
            text += f" with the entry {entry!r}" if entry != name else ""
            yield Fault("excluded-but-quantized", [name], text)
        else:
            yield Fault("no-target", [name], f"{name} is quantized, but no target names it")


def _unquantized(model: Model, declared: Declaration) -> Iterator[Fault]:
    def kind(name: str) -> tuple[bool, str]:
        return names.is_in_tower(name), ".".join(names.role(name).split(".")[-2:])

    quantized, blocks = set(map(kind, model.layers)), set(map(names.block, model.layers))
    for name, weight in model.matrices.items():
        parent, _, own = name.rpartition(".")
        fused = [f"{parent}.{whole}" for whole, parts in _FUSED_NAMES.items() if own in parts]
        if names.is_embedding(name) or any(map(declared.excluded.may_name, (name, *fused))):
            continue
        demanded = declared.demands(name, weight)
        if demanded is None:
            block = names.block(name)
            is_plain = block in blocks and _PLAIN_LINEAR.fullmatch(name.removeprefix(block))
            demanded = kind(name) in quantized or bool(is_plain and declared.covers_every_linear)
        if demanded:
            text = f"{weight.name} is {weight.dtype}, but the config does not exclude it"
            yield Fault("not-excluded", [name], f"{text}, so loaders expect it quantized")


def _not_linear(model: Model) -> Iterator[Fault]:
    remedy = "Leave the layer unquantized, and exclude it in the config."
    with_experts = {name.partition(".experts.")[0] for name in model.files.tensors}
    for name in model.layers:
        parent, _, own = name.rpartition(".")
        if model.config.get("model_type") in _WITH_CONV1D and names.may_be_conv1d(name):
            text = f"{name} is a quantized Conv1D, which transformers loads without its scales"
            yield Fault("quantized-conv1d", [name], text, remedy=remedy)
        elif own in ("gate", "router") and parent in with_experts:
            # Only a warning: in some architectures and engines, a router is a linear layer.
            text = f"the router {name} is quantized; transformers 5 drops most routers' scales"
            yield Fault("quantized-router", [name], text, Status.WARN, remedy=remedy)


@check(
    "checkpoint.fused",
    why="Inference engines fuse q, k and v, and gate and up, into one matrix with one global "
    "scale. vLLM uses one layer's scale for all of them, so the others' weights are off by the "
    "ratio.",
    remedy="Quantize the layers of each fused group in one format, with a shared amax.",
    severity="warn",
    **ON_CHECKPOINTS,
)
def fused(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """Layers that engines fuse have one format and share their global scale."""
    model, sound = subject.model, subject.values(context.jobs).profiles
    faults: list[tuple[float, Fault]] = []
    groups = names.fused_groups([*model.layers, *model.matrices])
    groups = [group for group in groups if not model.layers.keys().isdisjoint(group)]
    for group in groups:
        layers = [model.layers.get(name) for name in group]
        labels = [layer.scheme.label if layer else "not quantized" for layer in layers]
        parent, own = group[0].rpartition(".")[0], list(map(names.leaf, group))
        if len(set(labels)) > 1:
            each = "; ".join(f"{name} is {label}" for name, label in zip(own, labels, strict=True))
            text = f"in {parent}, {each}, so an engine that fuses them refuses to load"
            faults.append((0, Fault("formats-differ", group, text, Status.WARN)))
            continue
        scheme = model.layers[group[0]].scheme
        if not (scheme.global_scale or scheme.format.block.rows is None):
            continue
        scales = [subject.tensor_scale(name) for name in group if name in sound]
        scales = [scale for scale in scales if 0 < scale < math.inf]
        if not scales or (ratio := max(scales) / min(scales)) < 1.001:
            continue
        text = f"of {listing(own)} in {parent} differ by a ratio of {ratio:.3g}"
        if scheme.global_scale:
            fault = Fault("global-scales-differ", group, f"the global scales {text}", Status.WARN)
        else:
            text = f"the scales {text}; engines requantize them to the largest"
            fault = Fault("scales-differ", group, text, Status.PASS)
        faults.append((ratio, fault))
    yield from findings(fault for _, fault in sorted(faults, key=lambda pair: -pair[0]))
    if not groups:
        yield Finding(Status.SKIP, "no layer has a name that engines fuse", cause="none-fused")
    yield from left_out(subject)


CHECKS = (config, fused)
