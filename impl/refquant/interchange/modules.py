"""Which of a model's layers transformers can load quantized. A state dict does not tell."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


def require_loadable(layers: Iterable[str], config: Any) -> None:
    """Raise for a layer whose codes transformers would load as weights, dropping the scales."""
    from transformers import AutoModel

    try:
        with torch.device("meta"):
            model = AutoModel.from_config(copy.deepcopy(config), trust_remote_code=False)
    except (ImportError, ValueError):  # An architecture that transformers cannot build here.
        return
    modules = dict(model.named_modules())
    for layer in layers:
        module = modules.get(layer, modules.get(layer.removeprefix(f"{model.base_model_prefix}.")))
        if module is not None and not isinstance(module, nn.Linear | nn.Embedding):
            raise ValueError(
                f"{layer} is a {type(module).__name__}, which transformers would load without its "
                "scales. Leave it unquantized, or pass config.to_dict() to save it for another "
                "loader."
            )
