"""Faults outside the codes and scales of one layer: norms, biases, and parts that are gone."""

import numpy as np
import pytest
from toy_checkpoints import BF16, Toy, decoder, quantized, smoothed

from dtypegate_suites.checkpoints import values

BLOCK = "model.layers.1"
NORM, DOWN = f"{BLOCK}.input_layernorm.weight", f"{BLOCK}.mlp.down_proj"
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
    assert faults(toy, whole) == {"accuracy/lost-bias": ("fail", Q)}


def test_a_head_that_is_gone(whole, faults):
    toy = quantized(whole, "fp8")
    toy.drop("lm_head")
    assert faults(toy) == {"config/missing-layer": ("fail", "lm_head")}
    toy.config["tie_word_embeddings"] = True
    assert faults(toy, whole) == {}


def test_a_last_norm_that_is_gone(whole, faults):
    toy = quantized(whole, "fp8")
    toy.drop("model.norm")
    assert faults(toy, whole) == {"accuracy/lost-layer": ("fail", "model.norm")}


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
