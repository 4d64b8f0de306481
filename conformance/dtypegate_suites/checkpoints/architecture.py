"""Finding missing or extra tensors, from the config's architecture and from the other blocks."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from dtypegate.authoring import Status, count
from dtypegate_suites.checkpoints import names
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.layers import split
from dtypegate_suites.checkpoints.model import Model

_DECODER_BLOCK = re.compile(r"layers\.(\d{1,6})\.")
_WRITES_THE_RESIDUAL = re.compile(r"layers\.\d+\.(self_attn\.o_proj|mlp\.down_proj)")
# Layers that no block omits. Keys and values are not here, since some models share them.
_NEVER_SHARED = {
    *("q_proj", "o_proj", "out_proj", "gate_proj", "up_proj", "down_proj", "fc1", "fc2"),
    *("q_norm", "experts", "gate", "router"),
}
# A block may omit both of a pair, but not just one.
_PAIRS = ({"input_layernorm", "self_attn"}, {"post_attention_layernorm", "mlp"})
# torch.compile, FSDP, activation checkpointing, DDP and PEFT leave these in a state dict's names.
_WRAPPED = re.compile(r"_orig_mod|_(fsdp|checkpoint)_wrapped_module|^module(?=\.)|\bbase_layer\b")
_MTP_COUNTS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers")
_LANGUAGE_MODEL = re.compile(r"\w+For(CausalLM|ConditionalGeneration)")


def faults_of(model: Model) -> Iterator[Fault]:
    """The faults of a model whose files were all read."""
    yield from _of_the_decoder(model)
    yield from _gaps(model)
    yield from _ends(model)
    for name in model.files.tensors:
        if match := _WRAPPED.search(name):
            text = f"{name} has a wrapper's `{match[0]}` in its name, so loaders do not find it"
            yield Fault("wrapped-name", [name], text, remedy="Unwrap the model before saving it.")


def _of_the_decoder(model: Model) -> Iterator[Fault]:
    """Check a decoder against its config, if its embedding has the config's width."""
    width, depth = model.setting("hidden_size"), model.setting("num_hidden_layers")
    embedding = next((t for n, t in model.matrices.items() if n.endswith("embed_tokens")), None)
    if not embedding or embedding.shape[-1] != width:
        return
    prefix = embedding.name.rpartition("embed_tokens")[0]
    own = [name.removeprefix(prefix) for name in model.files.tensors if name.startswith(prefix)]
    blocks = {int(match[1]) for name in own if (match := _DECODER_BLOCK.match(name))}
    if blocks and depth:
        # A few configs count the attention and the MLP of a block apart.
        is_half = 2 * len(blocks) == depth and max(blocks) < len(blocks)
        for number in sorted(set(range(min(depth, 10**4))) - blocks):
            name = f"{prefix}layers.{number}"
            text = f"the config has {depth} blocks, but {name} is missing"
            yield Fault("missing-block", [name], text, Status.WARN if is_half else Status.FAIL)
        yield from _prediction_heads(model, f"{prefix}layers.{depth}", depth in blocks)
        # An MTP block follows the last one, but has layers that no other block has.
        if depth in blocks and _parts_of(depth, own) == _parts_of(depth - 1, own):
            extra = [f"{prefix}layers.{number}" for number in sorted(blocks) if number >= depth]
            text = f"the config has {count(depth, 'block')}, so loaders leave out {extra[0]}"
            yield from [] if model.setting(*_MTP_COUNTS) else [Fault("extra-block", extra, text)]
    if (tokens := model.setting("vocab_size") or 0) > embedding.shape[0]:
        text = f"{embedding.name} has {embedding.shape[0]} rows, and the config's vocab_size is"
        yield Fault("vocabulary", [embedding.name], f"{text} {tokens}")
    for name, layer in model.layers.items():
        is_output = layer.is_readable and _WRITES_THE_RESIDUAL.fullmatch(name.removeprefix(prefix))
        if is_output and layer.shape[0] != width:
            text = f"{name} has {layer.shape[0]} outputs, and the config's hidden_size is {width}"
            yield Fault("hidden-size", [name], text)
    yield from _cache_scales(model)


def _parts_of(number: int, tensors: list[str]) -> set[str]:
    start = f"layers.{number}."
    return {name.split(".")[2] for name in tensors if name.startswith(start)}


def _prediction_heads(model: Model, block: str, has_block: bool) -> Iterator[Fault]:
    has_one = has_block or any(map(names.is_prediction_head, model.files.tensors))
    if model.setting(*_MTP_COUNTS) and not has_one:
        key = next(filter(model.setting, _MTP_COUNTS))
        text = f"the config sets {key}, but the files hold no MTP layer, such as {block}"
        remedy = "Copy the MTP layer from the base and exclude it, or set its count to 0."
        yield Fault("missing-mtp", [block], text, Status.WARN, remedy=remedy)


def _cache_scales(model: Model) -> Iterator[Fault]:
    if not (model.declaration and model.declaration.has_cache_scales):
        return
    tensors = model.files.tensors
    for name in (*model.layers, *model.matrices):
        parent, _, own = name.rpartition(".")
        if own in ("k_proj", "v_proj") and not names.is_in_tower(name):
            scale = f"{own[0]}_scale"
            if not any(f"{owner}.{scale}" in tensors for owner in (name, parent, f"{parent}.attn")):
                text = f"the config quantizes the KV cache, but {parent} has no {scale}"
                remedy = "Calibrate the KV cache, unless a scale of 1 is meant."
                yield Fault("no-cache-scale", [parent], text, Status.WARN, remedy=remedy)


def _gaps(model: Model) -> Iterator[Fault]:
    """Find modules that lack a layer which the same module has in most other blocks."""
    modules: dict[str, set[str]] = defaultdict(set)
    for layer in {split(name)[0] for name in model.files.tensors}:
        expert = names.expert(layer)  # `experts` reports what is missing within those
        name = expert[0] if expert else layer
        while names.block(name):
            name, _, own = name.rpartition(".")
            modules[name].add(own)
    forms: dict[str, Counter[frozenset[str]]] = defaultdict(Counter)
    for parent, held in modules.items():
        forms[names.role(parent)][frozenset(held)] += 1
    for parent, held in sorted(modules.items()):
        siblings = forms[names.role(parent)]
        usual, number = siblings.most_common(1)[0]
        if held < usual and 2 * number > siblings.total():
            needed = _NEVER_SHARED.union(*(p for p in _PAIRS if p <= usual and p & held))
            for name in (f"{parent}.{own}" for own in sorted((usual - held) & needed)):
                text = f"{name} is missing, though {number} other blocks have theirs"
                yield Fault("missing-layer", [name], text)


def _ends(model: Model) -> Iterator[Fault]:
    """Require a language model's embedding and last norm, and its head unless that is tied."""
    classes = model.config.get("architectures")
    if not (isinstance(classes, list) and classes and _LANGUAGE_MODEL.fullmatch(str(classes[0]))):
        return
    layers = {split(name)[0] for name in model.files.tensors}
    leaves = set(map(names.leaf, layers))
    # Other naming, or a draft model that borrows both from its target.
    if leaves.isdisjoint(("lm_head", "embed_tokens")):
        return
    if "eagle" in str(classes[0]).lower() or "draft_vocab_size" in model.config:
        return
    if "model.norm" not in layers:
        outside = {name for name in layers if not names.block(name)} - {"lm_head"}
        if outside == {"model.embed_tokens"} and "model.layers.0.input_layernorm" in layers:
            text = "the files have no norm after the last block, such as model.norm"
            yield Fault("missing-layer", ["model.norm"], text)
        return
    is_untied = model.config.get("tie_word_embeddings") is False
    ends = [name for name in layers if not names.block(name) and name != "model.norm"]
    if is_untied and len(ends) == 1:
        name = "model.embed_tokens" if "lm_head" in leaves else "lm_head"
        text = f"{name} is missing, and the config's tie_word_embeddings is false"
        yield Fault("missing-layer", [name], text)
