"""What layer names reveal: a layer's role, its block, and which layers an engine fuses."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")
_EXPERT = re.compile(r"(.*experts)\.(\d{1,6})\.(.+)")
_BLOCK = re.compile(r"(.*?(?:^|\.)\d+\.)")
_EMBEDDING = re.compile(r"(.*embed\w*|.*_emb|emb|wte|wpe|shared|relative_attention_bias)")
_CROSS_ATTENTION = re.compile(r".*(attn2|cross_?att\w*|encoder_attn|EncDecAttention)")
# transformers adds, drops and reorders these between its classes and their files.
_WRAPPERS = {"model", "transformer", "language_model"}
# transformers renames these as it loads a file.
_RENAMED = {"block_sparse_moe": "mlp"}

FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("wq", "wk", "wv"),
    ("w1", "w3"),
    ("to_q", "to_k", "to_v"),
    ("add_q_proj", "add_k_proj", "add_v_proj"),
    ("query", "key", "value"),
    ("q", "k", "v"),
)
_FUSED_WITH = {name: group for group in FUSED for name in group}


def leaf(name: str) -> str:
    return name.rpartition(".")[2]


def role(name: str) -> str:
    """The name with its numbers masked, so the same for that layer in every block and expert."""
    return _NUMBER.sub("*", name)


def block(name: str) -> str:
    """Such as `model.layers.3.`; empty for a layer outside the blocks."""
    return match[1] if (match := _BLOCK.match(name)) else ""


def sublayer(name: str) -> str:
    """Such as `model.layers.3.mlp`."""
    own = block(name)
    return own + name.removeprefix(own).partition(".")[0]


def expert(name: str) -> tuple[str, int, str] | None:
    """The experts' module, this one's number, and the rest of the name."""
    return (match[1], int(match[2]), match[3]) if (match := _EXPERT.fullmatch(name)) else None


def unwrapped(name: str) -> str:
    return ".".join(_RENAMED.get(part, part) for part in name.split(".") if part not in _WRAPPERS)


def is_embedding(name: str) -> bool:
    return bool(_EMBEDDING.fullmatch(leaf(name.rstrip(".0123456789"))))


def is_head(layer: str) -> bool:
    return leaf(layer) in ("lm_head", "embed_out")


def is_router(layer: str) -> bool:
    return leaf(layer) in ("gate", "router", "shared_expert_gate")


def may_be_conv1d(layer: str) -> bool:
    """Whether it has a name of GPT-2's Conv1D, which holds inputs by outputs."""
    return leaf(layer) in ("c_attn", "c_fc", "c_proj")


def is_in_tower(name: str) -> bool:
    """Whether it is in a vision or audio encoder, which is often left unquantized."""
    return bool(re.search(r"vis(ion|ual)|audio|image|vpm\.", name))


def is_cross_attention(layer: str) -> bool:
    return bool(_CROSS_ATTENTION.fullmatch(layer.rpartition(".")[0]))


def is_norm(tensor: str) -> bool:
    return bool(re.search(r"(norm|ln)\w*\.weight$", tensor, re.IGNORECASE))


def is_prediction_head(name: str) -> bool:
    """Whether it is in a multi-token prediction head, which only speculative decoding loads."""
    return bool(re.search(r"(^|[._])(mtp|nextn)", name))


def fused_groups(names: Iterable[str]) -> list[list[str]]:
    groups: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for name in names:
        parent, _, own = name.rpartition(".")
        group = _FUSED_WITH.get(own)
        # In cross-attention the query has a different input from the key and the value.
        if group and not (own == group[0] and is_cross_attention(name)):
            groups.setdefault((parent, group), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


class Patterns:
    """A config's list of layers: names, wildcards, and regular expressions after `re:`."""

    def __init__(self, entries: Iterable[str] = (), *, by_parts: bool = False) -> None:
        """With `by_parts`, an entry names every layer whose name has those dotted parts."""
        self._by_parts = by_parts
        self._names: set[str] = set()
        self._expressions: dict[str, re.Pattern[str]] = {}
        for entry in entries:
            if entry.startswith("re:"):
                self._expressions[entry] = re.compile(entry.removeprefix("re:"))
            elif set(entry) & set("*?["):
                self._expressions[entry] = re.compile(fnmatch.translate(entry))
            else:
                self._names.add(entry)
        self._unwrapped = set(map(unwrapped, self._names))

    def names(self, layer: str) -> bool:
        """Whether the list names the layer, in a way that every loader recognises."""
        return self.entry_for(layer) is not None

    def entry_for(self, layer: str) -> str | None:
        if found := self._names.intersection(_runs(layer) if self._by_parts else [layer]):
            return min(found)
        return next((entry for entry, each in self._expressions.items() if each.match(layer)), None)

    def may_name(self, layer: str) -> bool:
        """Whether the list names the layer under any name that a loader may use for it."""
        bare = unwrapped(layer)
        spellings = (layer, bare, f"model.{layer}", f"model.{bare}", f"model.language_model.{bare}")
        return bare in self._unwrapped or any(map(self.names, spellings))


def _runs(name: str) -> list[str]:
    parts = name.split(".")
    ends = range(1, len(parts) + 1)
    return [".".join(parts[start:end]) for end in ends for start in range(end)]
