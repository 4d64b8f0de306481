"""A file for each format. Its `read` turns a `quantization_config` into a `Declaration`."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable
from typing import Any

from dtypegate.authoring import UsageError, read_text
from dtypegate_suites.checkpoints.files import JSON_BYTES, Files, read_json
from dtypegate_suites.checkpoints.formats import (
    awq,
    compressed_tensors,
    fine_grained,
    gpt_oss,
    gptq,
    modelopt,
)
from dtypegate_suites.checkpoints.scheme import Adjustment, Declaration, UnknownFormat, setting

#: By `quant_method`.
READERS: dict[str, Callable[[dict[str, Any]], Declaration]] = {
    "compressed-tensors": compressed_tensors.read,
    "modelopt": modelopt.read,
    "fp8": fine_grained.read,
    "mxfp4": gpt_oss.read,
    "gptq": gptq.read,
    "awq": awq.read,
}
# Where writers kept the settings before config.json did.
_OLDER_FILES = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
# llm-compressor names its methods only in the recipe that it saves beside the config.
_MODIFIERS = {
    "GPTQ|AutoRound|SparseGPT|Wanda": Adjustment.ROUNDING,
    "AWQ|SmoothQuant|Equalization": Adjustment.SCALING,
    "SpinQuant|QuIP": Adjustment.ROTATION,
}


def declaration_of(files: Files, config: dict[str, Any]) -> Declaration | None:
    """What the configs declare. None if nothing says that the checkpoint is quantized."""
    source = files.folder / "config.json"
    try:
        own = _in_config(config) or json.loads(files.metadata.get("quantization_config", "{}"))
        if newer := read_json(files.folder / "hf_quant_config.json", "config"):
            source = files.folder / "hf_quant_config.json"
            return modelopt.read(setting(newer, "quantization", dict, newer), beside=own)
        conflicts: list[str] = []
        for name, method in _OLDER_FILES.items():
            if not own and (older := read_json(files.folder / name, "config")):
                source, own = files.folder / name, {"quant_method": method, **older}
            elif setting(own, "quant_method", str, None) == method:
                conflicts += _conflicts(name, read_json(files.folder / name, "config"), own)
        if not own and "_quantization_metadata" in files.metadata:
            raise UnknownFormat("ComfyUI's _quantization_metadata")
        if not own:
            return gpt_oss.read({}) if gpt_oss.is_first_release(files.tensors) else None
        method = setting(own, "quant_method", str, "modelopt" if "quant_algo" in own else ...)
        if method.lower() not in READERS:
            raise UnknownFormat(f"the quant_method {method!r}")
        declared = READERS[method.lower()](own)
    except UnknownFormat as error:
        raise unknown_format(str(source), error) from None
    except (ValueError, RecursionError, re.error) as error:
        raise UsageError(f"the quantization settings in {source} are wrong: {error}.") from None
    return dataclasses.replace(
        declared,
        adjustments=declared.adjustments | _in_recipe(files),
        conflicts=[*declared.conflicts, *conflicts],
    )


def _conflicts(name: str, older: dict[str, Any], own: dict[str, Any]) -> list[str]:
    """Where an older file and config.json disagree. Loaders differ in which they read."""
    return [
        f"{name} gives `{key}` as {older[key]!r:.60}, and config.json as {own[key]!r:.60}"
        for key in ("bits", "group_size", "desc_act", "sym", "checkpoint_format")
        if key in older and key in own and older[key] != own[key]
    ]


def unknown_format(where: str, what: object) -> UsageError:
    return UsageError(
        f"{where} has {what}, a format that dtypegate does not know. It reads {', '.join(READERS)}."
    )


def _in_config(config: dict[str, Any]) -> Any:
    tables = (config, setting(config, "text_config", dict, {}))
    keys = ("quantization_config", "compression_config")
    return next(filter(None, (setting(t, key, dict, None) for t in tables for key in keys)), None)


def _in_recipe(files: Files) -> Adjustment:
    path, adjustments = files.folder / "recipe.yaml", Adjustment.NONE
    recipe = read_text(path, "recipe", JSON_BYTES) if path.is_file() else ""
    for names, move in _MODIFIERS.items():
        if re.search(rf"({names})\w*Modifier", recipe):
            adjustments |= move
    return adjustments
