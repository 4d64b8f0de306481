"""Faults outside the codes and scales of one layer: norms, biases, and parts that are gone."""

import numpy as np
import pytest
from toy_checkpoints import BF16, E4M3, Toy, decoder, quantized, smoothed, stacked_experts

from dtypegate_suites.checkpoints import values

BLOCK = "model.layers.1"
NORM = f"{BLOCK}.input_layernorm.weight"
GATE, UP, DOWN = (f"{BLOCK}.mlp.{name}_proj" for name in ("gate", "up", "down"))
Q, K, V = (f"{BLOCK}.self_attn.{name}_proj" for name in "qkv")


@pytest.fixture
def whole():
    """With a last norm, a bias, and a config that names its class."""
    toy = decoder()
    toy.tensors["model.norm.weight"] = np.ones(128, BF16)
    toy.tensors[f"{Q}.bias"] = np.linspace(-1, 1, 128).astype(BF16)
    toy.config |= {"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False}
    return toy


@pytest.mark.parametrize("format", ["awq", "ct-int8"])
def test_smoothed_layers_under_the_old_norm(format, base, faults):
    toy = quantized(smoothed(base), format)
    toy.tensors[NORM] = base.tensors[NORM]
    assert faults(toy, base)["accuracy/unmatched-factors"][:3] == ("fail", Q, K)


def test_a_smoothed_norm_over_the_old_layers(base, faults):
    toy = quantized(base, "awq")
    toy.tensors[NORM] = smoothed(base).tensors[NORM]
    assert faults(toy, base) == {"accuracy/changed": ("fail", NORM)}


def test_smoothed_norms_that_add_one_to_their_weight(base, faults):
    def less_one(toy):
        norms = {k: v.astype(np.float32) - 1 for k, v in toy.tensors.items() if "norm" in k}
        return Toy(toy.tensors | norms, toy.config)

    assert faults(quantized(less_one(smoothed(base)), "awq"), less_one(base)) == {}


def test_norms_that_were_reset_are_no_rotation(base, faults):
    toy = quantized(base, "ct-int4")
    for name in [name for name in toy.tensors if "norm" in name]:
        toy.change(name, np.zeros_like)
    assert faults(toy, base)["accuracy/changed"][0] == "fail"


@pytest.mark.parametrize(("plant", "status"), [(np.flipud, "fail"), (lambda it: it * 1.1, "warn")])
def test_an_unquantized_head_that_changed(plant, status, base, faults):
    toy = quantized(base, "fp8")
    toy.change("lm_head.weight", plant)
    assert faults(toy, base) == {"accuracy/changed": (status, "lm_head.weight")}


def test_a_vocabulary_that_was_cut_or_padded(base, faults):
    toy, name = quantized(base, "fp8"), "model.embed_tokens.weight"
    toy.change(name, lambda it: np.vstack([it, it[:4]]))
    assert faults(toy, base) == {"accuracy/reshaped": ("warn", name)}
    toy.change(name, lambda it: it[:16])
    assert faults(toy, base) == {"accuracy/reshaped": ("fail", name)}


def test_biases(whole, faults):
    toy, bias = quantized(whole, "gptq"), f"{Q}.bias"
    assert faults(toy, whole) == {}
    toy.change(bias, np.zeros_like)
    assert faults(toy, whole) == {"accuracy/changed": ("fail", bias)}
    toy.set(bias, 3, np.inf)
    assert faults(toy) == {"codes/infinite-value": ("fail", Q)}
    toy.change(bias, lambda it: it[64:])
    assert faults(toy) == {"tensors/shape:bias": ("fail", Q)}
    toy.drop(bias)
    assert faults(toy, whole) == {"accuracy/lost-parameter": ("fail", Q)}


def test_a_head_that_is_gone(whole, faults):
    toy = quantized(whole, "fp8")
    toy.drop("lm_head")
    assert faults(toy) == {"config/missing-layer": ("fail", "lm_head")}
    toy.config["tie_word_embeddings"] = whole.config["tie_word_embeddings"] = True
    assert faults(toy, whole) == {}


def test_a_last_norm_that_is_gone(whole, faults):
    toy = quantized(whole, "fp8")
    toy.drop("model.norm")
    assert faults(toy, whole) == {
        "accuracy/lost-layer": ("fail", "model.norm"),
        "config/missing-layer": ("fail", "model.norm"),
    }


def test_a_block_may_share_keys_and_values_but_no_other_layer(base, faults):
    toy = quantized(base, "fp8")
    toy.drop(K, V)
    assert faults(toy) == {}
    toy.drop(Q)
    assert faults(toy) == {"config/missing-layer": ("fail", Q)}


@pytest.mark.parametrize("format", ["awq", "fp8"])
def test_a_role_that_no_block_has_quantized(format, base, faults):
    left = [f"model.layers.{number}.mlp.down_proj" for number in range(3)]
    toy = quantized(base, format, but=left)
    assert faults(toy) == {"config/not-excluded": ("fail", *left)}
    toy.settings["modules_to_not_convert"] = ["down_proj"]
    assert faults(toy) == {}


def test_floats_beside_scales(base, findings):
    toy = quantized(base, "fp8")
    toy.tensors[f"{DOWN}.weight"] = base.tensors[f"{DOWN}.weight"]
    assert "is BF16, not quantized, yet" in findings(toy)["tensors/dtype:weight"].message


def test_a_layer_that_was_stored_transposed(base, faults):
    turned = {f"{DOWN}.weight": base.tensors[f"{DOWN}.weight"].T}
    toy = quantized(Toy(base.tensors | turned, {}), "fp8")
    assert faults(toy, base) == {"accuracy/transposed": ("fail", DOWN)}


def test_experts_apart_with_their_scales_stacked(faults):
    toy, module = quantized(decoder(blocks=1, experts=2), "fp8"), "model.layers.0.mlp.experts"
    experts = [f"{module}.{number}.down_proj" for number in range(2)]
    scales = [toy.tensors.pop(f"{name}.weight_scale_inv") for name in experts]
    toy.tensors[f"{module}.down_proj_scale_inv"] = np.stack(scales)
    assert faults(toy) == {"tensors/stacked-scales": ("fail", *experts)}


def test_one_wild_scale_outside_the_sample(base, faults, monkeypatch):
    monkeypatch.setattr(values, "_SAMPLE_ELEMENTS", 4096)
    toy = quantized(base, "ct-mxfp4")
    toy.set(f"{DOWN}.weight_scale", (127, 1), 140)
    assert faults(toy) == {"magnitude/wild-block": ("fail", DOWN)}


@pytest.mark.parametrize(
    ("format", "part", "scale"),
    [("modelopt-fp8", "input_scale", 8 / 448), ("ct-nvfp4", "input_global_scale", 2688 / 8)],
)
def test_input_scales(format, part, scale, base, faults):
    toy = quantized(base, format)
    for name in toy.values:
        toy.set(f"{name}.{part}", ..., scale)
    assert faults(toy) == {}
    toy.set(f"{DOWN}.{part}", ..., 1e-30)
    assert faults(toy) == {"scales/input-range": ("fail", DOWN)}
    for name in toy.values:
        toy.set(f"{name}.{part}", ..., 1 / scale)
    assert faults(toy) == {"scales/large-input-range": ("warn", *toy.values)}


def renamed(toy, old, new):
    return Toy({name.replace(old, new): it for name, it in toy.tensors.items()}, toy.config)


@pytest.mark.parametrize(("layer", "after"), [(V, "o_proj"), (UP, "down_proj")])
def test_fitted_factors_hide_no_misplaced_scales(layer, after, base, faults):
    toy = quantized(smoothed(base), "ct-int8")
    toy.change(f"{layer}.weight_scale", np.flipud)
    pair = layer, f"{layer.rpartition('.')[0]}.{after}"
    assert faults(toy, base) == {"accuracy/unbalanced-channels": ("fail", *pair)}


def test_one_wrong_factor_in_every_smoothed_block(base, faults):
    toy = quantized(smoothed(base), "ct-int8")
    for number in range(3):
        toy.change(f"model.layers.{number}.mlp.down_proj.weight_scale", lambda it: it * 1.4)
    assert faults(toy, base)["accuracy/unbalanced"][0] == "fail"


def test_factors_that_a_further_norm_makes_up_for(faults):
    base, norm = decoder(), f"{BLOCK}.mlp.ffn_sub_norm.weight"
    base.tensors[norm] = np.ones(256, BF16)
    factors = np.exp(np.random.default_rng(0).normal(1, 0.5, 256))
    moved = smoothed(base)
    moved.change(norm, lambda it: it / factors)
    moved.tensors[UP + ".weight"] = moved.tensors[GATE + ".weight"].copy()
    base.tensors[UP + ".weight"] = base.tensors[GATE + ".weight"]
    moved.tensors[f"{DOWN}.weight"] = (base.tensors[f"{DOWN}.weight"] * factors).astype(BF16)
    assert faults(quantized(moved, "ct-int8"), base) == {}


def test_a_router_under_a_smoothed_norm(faults):
    base, router = decoder(), f"{BLOCK}.mlp.gate"
    base.tensors[f"{router}.weight"] = base.tensors[f"{GATE}.weight"][:8]
    moved = smoothed(base)
    assert faults(quantized(moved, "awq"), base) == {"accuracy/not-smoothed": ("fail", router)}
    moved.tensors[f"{router}.weight"] = moved.tensors[f"{GATE}.weight"][:8]
    assert faults(quantized(moved, "awq"), base) == {}


def test_smoothing_excuses_no_head_and_no_bias_of_a_query(whole, faults):
    toy = quantized(smoothed(whole), "awq")
    assert faults(toy, whole) == {}
    toy.change(f"{Q}.bias", lambda it: it * 3)
    assert faults(toy, whole) == {"accuracy/changed": ("warn", f"{Q}.bias")}
    toy = quantized(smoothed(whole), "awq")
    toy.change("lm_head.weight", lambda it: it * 3)
    assert faults(toy, whole) == {"accuracy/changed": ("fail", "lm_head.weight")}


@pytest.mark.parametrize("plant", [np.zeros_like, np.ones_like, lambda it: it * 3])
def test_a_wrong_norm_among_layers_of_other_names(plant, base, faults):
    def as_bert(toy):
        return renamed(renamed(toy, "_proj", "_dense"), "input_layernorm", "LayerNorm")

    toy, norm = as_bert(quantized(base, "gptq")), f"{BLOCK}.LayerNorm.weight"
    toy.change(norm, plant)
    assert faults(toy, as_bert(base)) == {"accuracy/changed": ("fail", norm)}


def test_a_base_with_a_prefix_and_old_names_for_norms(base, faults):
    old = renamed(renamed(base, "model.", "bert."), "norm.weight", "norm.gamma")
    old.config = base.config | {"model_type": "bert"}
    toy = quantized(base, "fp8")
    assert faults(toy, old) == {}
    toy.change(NORM, np.zeros_like)
    assert faults(toy, old) == {"accuracy/changed": ("fail", NORM)}


def test_a_norm_that_was_cast_to_integers(base, faults):
    toy = quantized(base, "ct-int8")
    toy.tensors[NORM] = toy.tensors[NORM].astype(np.int8)
    assert faults(toy, base) == {"accuracy/cast": ("fail", NORM)}


def test_an_embedding_with_zeros(base, faults):
    toy, name = quantized(base, "fp8"), "model.embed_tokens.weight"
    toy.set(name, np.s_[24:], 0)
    assert faults(toy, base) == {"accuracy/changed": ("fail", name)}
    toy.set(name, ..., 0)
    assert faults(toy) == {"codes/zeros": ("fail", name)}


def test_what_the_base_has_and_no_model_reads(faults):
    base, attention = decoder(), f"{BLOCK}.self_attn"
    toy = quantized(base, "fp8")
    base.tensors[f"{attention}.inv_freq"] = np.ones(4, BF16)
    base.tensors[f"{BLOCK}.EncDecAttention.relative_attention_bias.weight"] = np.ones((4, 4), BF16)
    assert faults(toy, base) == {}
    base.tensors[f"{attention}.sinks"] = np.ones(4, BF16)
    assert faults(toy, base) == {"accuracy/lost-parameter": ("fail", attention)}


def test_settings_that_differ_from_the_bases(whole, faults):
    toy = quantized(whole, "fp8")
    whole.config["rope_theta"] = 1e4
    toy.config["rope_parameters"] = {"rope_theta": 1e4}
    assert faults(toy, whole) == {}
    toy.config |= {"rope_parameters": {"rope_theta": 1e6}, "tie_word_embeddings": True}
    assert faults(toy, whole) == {
        "accuracy/setting:rope_theta": ("warn",),
        "accuracy/tied-head": ("fail", "lm_head"),
    }


def test_a_config_for_other_files(base, faults):
    toy = quantized(base, "fp8")
    toy.config |= {"num_hidden_layers": 2, "vocab_size": 64}
    assert faults(toy) == {
        "config/extra-block": ("fail", "model.layers.2"),
        "config/vocabulary": ("fail", "model.embed_tokens.weight"),
    }
    toy.config |= {"num_nextn_predict_layers": 1, "vocab_size": 30}
    assert faults(toy) == {}


@pytest.mark.parametrize(("depth", "status"), [(5, "fail"), (6, "warn")])
def test_a_config_may_count_half_blocks(depth, status, base, faults):
    toy = quantized(base, "fp8")
    toy.config["num_hidden_layers"] = depth
    assert faults(toy)["config/missing-block"][0] == status


def test_a_block_may_lack_its_attention_only_with_the_norm(base, faults):
    toy = quantized(base, "fp8")
    toy.drop(NORM)
    assert faults(toy) == {"config/missing-layer": ("fail", NORM.removesuffix(".weight"))}
    toy.drop(f"{BLOCK}.self_attn")
    assert faults(toy) == {}


def test_a_block_without_its_experts(faults):
    base = decoder(experts=2)
    for number in range(3):
        base.tensors[f"model.layers.{number}.mlp.gate.weight"] = np.ones((2, 128), BF16)
    toy = quantized(base, "fp8")
    toy.drop(f"{BLOCK}.mlp.experts")
    assert faults(toy) == {"config/missing-layer": ("fail", f"{BLOCK}.mlp.experts")}


@pytest.mark.parametrize("wrapped", ["_orig_mod.model.", "module.model.", "model._orig_mod."])
def test_names_from_a_wrapped_model(wrapped, base, faults):
    toy = quantized(base, "fp8")
    assert faults(renamed(toy, "model.", wrapped))["config/wrapped-name"][0] == "fail"
    assert faults(renamed(toy, "model.", "model.conv_module.")) == {}


def test_scales_that_were_never_set(base, faults):
    toy = quantized(base, "fp8")
    for name in toy.values:
        toy.set(f"{name}.weight_scale_inv", ..., 1)
    assert faults(toy) == {"magnitude/too-large": ("fail", *toy.values)}


def test_the_names_of_fine_grained_scales(base, faults):
    toy, embedding = quantized(base, "fp8"), "model.embed_tokens"
    toy.tensors[f"{embedding}.weight"] = (toy.tensors[f"{embedding}.weight"] * 512).astype(E4M3)
    toy.tensors[f"{embedding}.weight_scale"] = np.float32([1 / 512])
    assert faults(toy, base) == {}
    toy = renamed(toy, f"{DOWN}.weight_scale_inv", f"{DOWN}.weight_scale")
    assert faults(toy) == {"tensors/missing:weight_scale_inv": ("fail", DOWN)}


def test_an_exclusion_is_quoted(base, findings):
    toy = quantized(base, "modelopt-fp8")
    toy.settings["ignore"].append(f"{BLOCK}.mlp")
    assert f"entry '{BLOCK}.mlp'" in findings(toy)["config/excluded-but-quantized"].message


@pytest.mark.parametrize("is_quantized", [False, True])
def test_experts_against_a_stack_of_gate_and_up_by_turns(is_quantized, faults):
    base, export = stacked_experts("gpt-oss")
    (stored,) = base.tensors.values()
    stack = renamed(export if is_quantized else base, "down_proj", "gate_up_proj")
    weights = {
        f"model.layers.0.mlp.experts.{number}.{name}.weight": each[first::2]
        for number, each in enumerate(export.values if is_quantized else stored.swapaxes(1, 2))
        for first, name in enumerate(("gate_proj", "up_proj"))
    }
    toy = quantized(Toy(weights, {}), "ct-int4")
    assert faults(toy, stack)["accuracy/far-off"] == ("fail", *toy.values)
    stack.config["model_type"] = "gpt_oss"
    assert faults(toy, stack) == {}


def test_experts_under_other_names_than_the_bases(faults):
    base = decoder(blocks=1, experts=2)
    toy = quantized(base, "fp8")
    down = [name for name in toy.values if name.endswith("down_proj")]
    assert faults(toy, renamed(base, "down_proj", "w2")) == {"accuracy/renamed": ("warn", *down)}


def test_a_rotated_layer_keeps_its_size(base, faults):
    turn = np.linalg.qr(np.random.default_rng(4).normal(size=(128, 128)))[0]
    turned = {f"{Q}.weight": (base.tensors[f"{Q}.weight"] @ turn).astype(BF16)}
    toy = quantized(Toy(base.tensors | turned, base.config), "ct-int4")
    toy.settings["transform_config"] = {"config_groups": {"v": {"type": "hadamard"}}}
    assert faults(toy, base) == {}
    toy.change(f"{Q}.weight_scale", lambda it: it * 4)
    assert faults(toy, base) == {"accuracy/resized": ("warn", Q)}


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_bigcode"])
def test_a_conv1d_is_no_linear_layer(architecture, base, faults):
    toy = renamed(quantized(base, "ct-fp8-row"), "o_proj", "c_proj")
    toy.config["model_type"] = architecture
    found = faults(toy).get("config/quantized-conv1d", ("pass",))
    assert found[0] == ("fail" if architecture == "gpt2" else "pass")


@pytest.mark.parametrize("experts", [0, 2])
def test_a_quantized_router(experts, faults):
    toy, router = quantized(decoder(experts=experts), "ct-fp8-row"), f"{BLOCK}.mlp.gate"
    for part in ("weight", "weight_scale"):
        toy.tensors[f"{router}.{part}"] = toy.tensors[f"{Q}.{part}"][:2]
    assert faults(toy) == ({"config/quantized-router": ("warn", router)} if experts else {})


@pytest.mark.parametrize("mixtral", [False, True])
def test_unquantized_stacks_against_experts_apart(mixtral, findings, faults):
    base = decoder(blocks=1, experts=2)
    toy, module = quantized(base, "ct-fp8-row"), "model.layers.0.mlp.experts"
    toy.tensors = {name: each for name, each in toy.tensors.items() if module not in name}
    toy.config["quantization_config"]["ignore"] = ["lm_head", "re:.*experts.*"]
    for name, parts in (("gate_up_proj", ("gate", "up")), ("down_proj", ("down",))):
        each = [[base.tensors[f"{module}.{n}.{p}_proj.weight"] for p in parts] for n in range(2)]
        toy.tensors[f"{module}.{name}"] = np.stack(list(map(np.concatenate, each)))
    old = {"mlp": "block_sparse_moe", "gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}
    for names in old.items() if mixtral else ():
        base = renamed(base, *names)
    assert faults(toy, base) == {}
    assert findings(toy, base)["accuracy/restacked"].status == "skip"
    del toy.tensors[f"{module}.down_proj"]
    assert faults(toy, base)["accuracy/lost-layer"][0] == "fail"
