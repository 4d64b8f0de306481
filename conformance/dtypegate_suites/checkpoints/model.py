"""What the headers and the config say that a checkpoint holds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dtypegate.authoring import report_progress
from dtypegate_suites.checkpoints import hub, names
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.files import Files, Tensor, open_files, read_json
from dtypegate_suites.checkpoints.formats import declaration_of
from dtypegate_suites.checkpoints.formats.undeclared import guess
from dtypegate_suites.checkpoints.kind import HUB
from dtypegate_suites.checkpoints.layers import Layer, by_layer, fit, has_codes, is_quantized, split
from dtypegate_suites.checkpoints.scheme import Declaration, Parts, UnknownFormat


@dataclass
class Model:
    files: Files
    config: dict[str, Any]
    declaration: Declaration | None
    layers: dict[str, Layer] = field(default_factory=dict)
    #: The tensors that belong to no quantized layer.
    plain: dict[str, Tensor] = field(default_factory=dict)
    #: The quantized layers that the config excludes or does not name.
    undeclared: list[str] = field(default_factory=list)
    #: The quantized layers that cannot be read, each with the name of its format.
    unknown: dict[str, str] = field(default_factory=dict)
    #: The layers with tensors in files that were not read.
    partial: set[str] = field(default_factory=set)

    def setting(self, *keys: str) -> int | None:
        """The first of these counts that the config gives for the language model."""
        inner = self.config.get("text_config")
        values = ((inner if isinstance(inner, dict) else self.config).get(key) for key in keys)
        return next((value for value in values if type(value) is int and value > 0), None)

    @cached_property
    def matrices(self) -> dict[str, Tensor]:
        """The weights that could have been quantized and are not, by their layers' names."""
        named = ((split(name), tensor) for name, tensor in self.plain.items())
        return {
            layer: tensor
            for (layer, part), tensor in named
            if part == "weight" and len(tensor.shape) in ((2, 3) if "experts" in layer else (2,))
        }


def open_model(target: str) -> Model:
    files = open_files(hub.download(target) if target.startswith(HUB) else Path(target))
    config = read_json(files.folder / "config.json", "config")
    model = Model(files, config, declaration_of(files, config))
    model.partial = {split(name)[0] for name in files.elsewhere}
    grouped = by_layer(files.tensors.values())
    for done, (name, parts) in enumerate(grouped.items()):
        if done % 4096 == 0:
            report_progress(done, len(grouped), "sorting tensors into layers")
        if name in model.partial:
            continue
        if is_quantized(parts):
            _add_layer(model, name, parts)
        else:
            model.plain.update({tensor.name: tensor for tensor in parts.values()})
    model.partial &= grouped.keys()
    _pair_stacked_scales(model)
    return model


def _pair_stacked_scales(model: Model) -> None:
    """Report one fault if experts' codes are saved separately but their scales stacked."""
    stacks = {
        name.rpartition(".")[0]: scales
        for name, layer in model.layers.items()
        if not has_codes(layer.parts) and (scales := layer.parts.get(layer.scheme.scales.name))
    }
    paired = set()
    for name, layer in model.layers.items() if stacks else ():
        module = (names.expert(name) or ("",))[0]
        if module in stacks and layer.scheme.scales.name not in layer.parts:
            text = f"{name} has no scales of its own: the experts' codes are saved apart, but"
            fault = Fault(
                "stacked-scales",
                [name],
                f"{text} their scales stacked, as in {stacks[module].name}",
                remedy="Save codes and scales alike: both for each expert, or both stacked.",
            )
            model.layers[name] = replace(layer, faults=[fault])
            paired.add(module)
    for name, layer in list(model.layers.items()) if paired else ():
        if name.rpartition(".")[0] in paired and not has_codes(layer.parts):
            del model.layers[name]


def _add_layer(model: Model, name: str, parts: Parts) -> None:
    declared = model.declaration
    try:
        scheme = declared and declared.scheme_of(name, parts)
    except UnknownFormat as error:
        model.unknown[name] = str(error)
        return
    if not (declared and scheme) or declared.excluded.names(name):
        model.undeclared.append(name)
    if scheme := scheme or guess(parts):
        model.layers[name] = fit(name, parts, scheme)
    else:
        held = ", ".join(f"{part} ({tensor.dtype})" for part, tensor in sorted(parts.items()))
        model.unknown[name] = f"layers of {held} and no config for them"
