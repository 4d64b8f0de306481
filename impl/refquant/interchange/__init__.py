"""State dicts to and from a folder of safetensors, in the layout of compressed-tensors."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from refquant.checkpoint import FORMAT_VERSION, require_known_version
from refquant.interchange import layers, modules, schemes
from refquant.tensor import QuantizedTensor

WEIGHTS, INDEX, CONFIG = "model.safetensors", "model.safetensors.index.json", "config.json"
# The metadata key for what the layout cannot store, such as the scale rule.
METADATA_KEY = "refquant"


def save_safetensors(
    state_dict: Mapping[str, Tensor], folder: str | os.PathLike[str], config: Any = None
) -> None:
    """Write model.safetensors and config.json, as transformers and vLLM read them.

    `config` is the model's, as a dict or from transformers. By default it is the one in the folder.
    """
    from safetensors.torch import save_file

    folder = Path(folder)
    if shards := [path.name for path in folder.glob("*.safetensors*") if path.name != WEIGHTS]:
        raise FileExistsError(f"{folder} holds {min(shards)}, of another checkpoint")
    if config is None:
        config = _read_json(folder / CONFIG) if (folder / CONFIG).exists() else {}
    elif not isinstance(config, Mapping):
        quantized = [name for name, each in state_dict.items() if isinstance(each, QuantizedTensor)]
        modules.require_loadable([name.removesuffix(".weight") for name in quantized], config)
        config = json.loads(config.to_json_string())

    tensors, by_layer, notes = dict[str, Tensor](), dict[str, Any](), dict[str, Any]()
    for name, tensor in state_dict.items():
        stored = {name: tensor}
        if isinstance(tensor, QuantizedTensor):
            layer = name.removesuffix(".weight")
            try:
                if layer == name or tensor.ndim != 2:
                    raise ValueError("only a matrix named LAYER.weight can be quantized")
                by_layer[layer], parts, notes[layer] = layers.store(tensor)
            except ValueError as error:
                raise ValueError(f"compressed-tensors cannot hold {name}: {error}") from None
            stored = {f"{layer}.{part}": value for part, value in parts.items()}
        elif not isinstance(tensor, Tensor):
            raise TypeError(f"safetensors holds only tensors; {name} is a {type(tensor).__name__}")
        if taken := stored.keys() & tensors.keys():
            raise ValueError(f"{min(taken)} is both an entry and a part of a quantized weight")
        tensors |= stored
    if not by_layer:
        raise ValueError("the state dict holds no QuantizedTensor")

    matrices = [name for name, tensor in state_dict.items() if tensor.ndim == 2]
    plain = [name.removesuffix(".weight") for name in matrices if name.endswith(".weight")]
    quantization = schemes.config(by_layer, [layer for layer in plain if layer not in by_layer])
    text = json.dumps({**config, "quantization_config": quantization}, indent=2)
    note = json.dumps({"version": FORMAT_VERSION, "layers": notes})
    folder.mkdir(parents=True, exist_ok=True)
    weights_draft, config_draft = folder / ".weights.draft", folder / ".config.draft"
    save_file(_separate(tensors), weights_draft, {"format": "pt", METADATA_KEY: note})
    config_draft.write_text(text + "\n", encoding="utf-8")
    weights_draft.replace(folder / WEIGHTS)
    config_draft.replace(folder / CONFIG)


def _separate(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses tensors that share memory, as tied weights do."""
    separate, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().contiguous()
        if type(tensor) is not Tensor or tensor.untyped_storage().data_ptr() in seen:
            tensor = tensor.clone()
        seen.add(tensor.untyped_storage().data_ptr())
        separate[name] = tensor
    return separate


def load_safetensors(folder: str | os.PathLike[str]) -> dict[str, Tensor]:
    """The state dict of a compressed-tensors checkpoint, on the CPU.

    Each quantized weight is a QuantizedTensor. All else, such as `input_scale`, is as stored.
    """
    from safetensors import SafetensorError, safe_open

    folder = Path(folder)
    config = _read_json(folder / CONFIG)
    groups = schemes.groups(config, folder / CONFIG)
    files = [WEIGHTS]
    if not (folder / WEIGHTS).exists() and (folder / INDEX).exists():
        files = sorted(set(_read_json(folder / INDEX)["weight_map"].values()))
    state, notes = dict[str, Tensor](), dict[str, Any]()
    for name in files:
        if Path(name).name != name:
            raise ValueError(f"{folder / INDEX} names {name!r}, which is not in its folder")
        try:
            with safe_open(folder / name, "pt") as file:
                state |= {key: file.get_tensor(key) for key in file.offset_keys()}
                note = json.loads((file.metadata() or {}).get(METADATA_KEY, "null"))
        except SafetensorError as error:
            raise ValueError(f"{folder / name} is damaged: {error}") from None
        if note is not None:
            require_known_version(note.get("version"))
            notes |= note["layers"]

    for layer in layers.quantized_layers(state):
        parts = {
            part: state.pop(f"{layer}.{part}")
            for part in layers.PARTS
            if f"{layer}.{part}" in state
        }
        dtype = config.get("dtype") or config.get("torch_dtype")
        try:
            candidates = schemes.of_layer(groups, layer)
            state[f"{layer}.weight"] = layers.load(parts, candidates, notes.get(layer), dtype)
        except (KeyError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot load {layer} from {folder}: {reason}") from None
    return state


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
