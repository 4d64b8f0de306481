"""Checks that need only the files' headers: shards, each layer's tensors, and experts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import IDENTITY, Context, Finding, Status, check, count, listing
from dtypegate_suites.checkpoints import names
from dtypegate_suites.checkpoints.faults import Fault, findings
from dtypegate_suites.suites.checkpoint.record import ON_CHECKPOINTS, left_out

if TYPE_CHECKING:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint
    from dtypegate_suites.checkpoints.layers import Layer
    from dtypegate_suites.checkpoints.model import Model

_EXPERT_COUNTS = ("n_routed_experts", "num_local_experts", "num_experts")


@check(
    "checkpoint.files",
    why="A truncated or missing shard fails to load, or leaves layers at their initial values.",
    remedy="Save or upload the file again, with an index that lists exactly what the shards hold.",
    **ON_CHECKPOINTS,
)
def files(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """Every shard is present and complete, and the index says where each tensor is."""
    model = subject.model
    if model.layers:
        yield Finding(Status.PASS, _identity(model), cause=IDENTITY)
    yield from findings(model.files.faults)
    if model.files.is_single and model.files.elsewhere:
        message = "this is one shard of several; name the folder to check the others too"
        yield Finding(Status.SKIP, message, members=sorted(model.partial), cause="one-shard")


def _identity(model: Model) -> str:
    schemes = Counter(layer.scheme.label for layer in model.layers.values())
    layers = "; ".join(f"{count(n, 'layer')} of {label}" for label, n in schemes.most_common())
    writer = model.declaration.writer if model.declaration else "no config"
    return f"{writer}, {count(len(model.files.read), 'file')}: {layers}"


@check(
    "checkpoint.tensors",
    why="Loaders keep the initial value of a missing scale, and may broadcast one of the wrong "
    "shape, so the model loads but gives wrong output.",
    remedy="Export the layer again, with every tensor that its format has.",
    **ON_CHECKPOINTS,
)
def tensors(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """Each quantized layer has all the tensors of its format, in the right types and shapes."""
    model = subject.model
    yield from findings(fault for layer in model.layers.values() for fault in layer.faults)
    yield from findings(
        Fault("unknown-format", [name], f"{name} has {what}, which cannot be read", Status.ERROR)
        for name, what in model.unknown.items()
    )
    yield from left_out(subject, reads_values=False)


@check(
    "checkpoint.experts",
    why="Engines run all of a layer's experts in one kernel. A bad expert affects only the prompts "
    "that are routed to it, so a quick evaluation misses it.",
    remedy="Calibrate with every expert active, and export them all in one format.",
    **ON_CHECKPOINTS,
)
def experts(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """A layer's experts are all there, and have the same tensors, types and shapes."""
    model = subject.model
    groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for name in (*model.layers, *model.matrices, *model.unknown, *model.partial):
        if expert := names.expert(name):
            groups[expert[0], expert[2]][expert[1]] = name
    stacks = [layer for layer in model.layers.values() if layer.stack and "experts" in layer.name]
    if not groups and not stacks:
        yield Finding(Status.SKIP, "it has no quantized experts", cause="no-experts")
        return
    yield from findings(fault for group in groups.values() for fault in _unlike(model, group))
    if model.files.is_whole:
        yield from findings(_missing(model, groups, stacks))
    yield from left_out(subject, reads_values=False)


def _unlike(model: Model, group: dict[int, str]) -> Iterator[Fault]:
    """The experts that differ from the majority, except those that another check reports."""
    layers = [model.layers[name] for name in group.values() if name in model.layers]
    forms = {
        layer.name: frozenset(
            f"{part} {t.dtype} {list(t.shape)}" for part, t in layer.parts.items()
        )
        for layer in layers
        if not layer.faults
    }
    if not forms:
        return
    usual = Counter(forms.values()).most_common(1)[0][0]
    formats = Counter(layer.scheme.label for layer in layers)
    for name, form in forms.items():
        if form != usual:
            lacks, has = (listing(sorted(each)) for each in (usual - form, form - usual))
            differences = [*([f"lacks {lacks}"] if lacks else []), *([f"has {has}"] if has else [])]
            text = f"unlike most experts of its layer, {name} {' and '.join(differences)}"
            is_declared = model.layers[name].scheme.label != formats.most_common(1)[0][0]
            yield Fault("unlike", [name], text, Status.WARN if is_declared else Status.FAIL)
    for name in group.values():
        is_excluded = model.declaration and model.declaration.excluded.may_name(name)
        if name in model.matrices and is_excluded:
            text = f"{name} is excluded from quantization, and other experts of its layer are not"
            yield Fault("partly-quantized", [name], text, Status.WARN)


def _missing(
    model: Model, groups: dict[tuple[str, str], dict[int, str]], stacks: list[Layer]
) -> Iterator[Fault]:
    declared = model.setting(*_EXPERT_COUNTS) or 0
    ends: dict[str, int] = defaultdict(int)
    for (module, _), group in groups.items():
        # A vision tower's experts, or shared ones, are not those that the config counts.
        is_counted = names.leaf(module) == "experts" and not names.is_in_tower(module)
        ends[module] = max(ends[module], max(group) + 1, min(declared, 10**4) * is_counted)
    for (module, rest), group in groups.items():
        for number in sorted(set(range(ends[module])) - group.keys())[: 10**4]:
            name = f"{module}.{number}.{rest}"
            yield Fault("missing", [name], f"{name} is missing, of {ends[module]} experts")
    for layer in stacks:
        if declared and layer.stack != (declared,) and not names.is_in_tower(layer.name):
            text = f"{layer.name} stacks {count(layer.matrices, 'expert')}"
            yield Fault("count", [layer.name], f"{text}, and the config has {declared}")


CHECKS = (files, tensors, experts)
