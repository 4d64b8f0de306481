"""Comparing the config with the base's, in the settings that change what the model computes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dtypegate.authoring import Status
from dtypegate_suites.checkpoints import names
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.model import Model

_COMPARED = (
    *("rope_theta", "rope_type", "factor", "partial_rotary_factor", "hidden_act"),
    *("rms_norm_eps", "layer_norm_eps", "num_attention_heads", "num_key_value_heads"),
    *("num_experts_per_tok", "norm_topk_prob", "routed_scaling_factor"),
)


def changed(model: Model, base: Model) -> Iterator[Fault]:
    ours, theirs = _flat(model.config), _flat(base.config)
    for key in _COMPARED:
        if None not in (ours.get(key), theirs.get(key)) and ours[key] != theirs[key]:
            text = f"the config gives `{key}` as {ours[key]!r:.60}, and the base's as "
            remedy = "Keep the base's setting, unless the change is meant."
            yield Fault(
                f"setting:{key}", [], f"{text}{theirs[key]!r:.60}", Status.WARN, None, remedy
            )
    tie = "tie_word_embeddings"
    head = next(filter(names.is_head, (*base.matrices, *base.layers)), None)
    if head and model.config.get(tie) is True and base.config.get(tie) is False:
        text = f"the config sets `{tie}`, which puts the embedding in place of the base's {head}"
        yield Fault("tied-head", [head], text, remedy=f"Save the head, and set `{tie}` to false.")


def _flat(config: dict[str, Any]) -> dict[str, Any]:
    """Merge the nested tables, between which transformers has moved these settings."""
    for key in ("text_config", "rope_scaling", "rope_parameters"):
        if isinstance(table := config.get(key), dict):
            config = config | table
    return config
