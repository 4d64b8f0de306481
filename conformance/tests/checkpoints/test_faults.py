"""Each kind of fault is planted, and must be all that is found."""

import subprocess
import sys

import numpy as np
import pytest
from toy_checkpoints import (
    FORMATS,
    decoder,
    pack,
    quantized,
    smoothed,
    stacked_experts,
    swapped,
    swizzled,
)

BLOCK = "model.layers.1"
DOWN, UP, GATE = (f"{BLOCK}.mlp.{name}_proj" for name in ("down", "up", "gate"))
EXPERT = "model.layers.0.mlp.experts.2.down_proj"


def at(value, place=(1, 2)):
    def plant(tensor):
        tensor[place[: tensor.ndim]] = value
        return tensor

    return plant


def everywhere(value):
    return lambda it: np.full_like(it, value)


def transposed(scales):
    return scales.T.reshape(scales.shape)


def shifted(by):
    def plant(words):
        nibbles = (np.ascontiguousarray(words).view(np.uint8)[..., None] >> [0, 4]) + by
        return pack(nibbles & 15, 4)

    return plant


VALUES = [
    ("modelopt-nvfp4", "weight_scale", at(np.nan), "scales/nan-scale:weight"),
    ("modelopt-nvfp4", "weight_scale", at(0), "scales/zero-scale:weight"),
    ("modelopt-nvfp4", "weight_scale", at(-2), "scales/negative-scale:weight"),
    ("modelopt-nvfp4", "weight_scale_2", everywhere(0), "scales/zero-scale:weight_scale_2"),
    ("modelopt-nvfp4", "input_scale", everywhere(0), "scales/zero-scale:input_scale"),
    ("ct-nvfp4", "weight_global_scale", everywhere(0), "scales/zero-scale:weight_global_scale"),
    (
        "ct-nvfp4",
        "input_global_scale",
        at(np.inf, (0,)),
        "scales/infinite-scale:input_global_scale",
    ),
    ("ct-int4", "weight_scale", at(np.nan), "scales/nan-scale:weight"),
    ("ct-int4", "weight_scale", at(np.inf), "scales/infinite-scale:weight"),
    ("ct-int4", "weight_scale", np.negative, "scales/negative-scale:weight"),
    ("ct-mxfp4", "weight_scale", at(255), "scales/nan-scale:weight"),
    ("gptq-reordered", "scales", at(0), "scales/zero-scale:weight"),
    ("gptq", "g_idx", at(8), "codes/group-index"),
    ("fp8-ue8m0", "scale", at(0.0003), "scales/not-power-of-two"),
    ("fp8", "weight", at(np.nan), "codes/nan-code"),
    ("fp8", "weight_scale_inv", np.reciprocal, "magnitude/too-large"),
    ("ct-nvfp4", "weight_global_scale", np.reciprocal, "magnitude/too-large"),
    ("ct-int8", "weight_scale", lambda it: it * 100, "magnitude/too-large"),
    ("ct-mxfp8", "weight_scale", lambda it: it - 8, "magnitude/too-small"),
]


@pytest.mark.parametrize(("format", "part", "plant", "cause"), VALUES)
def test_values(format, part, plant, cause, base, faults):
    toy = quantized(base, format)
    toy.change(f"{DOWN}.{part}", plant)
    assert faults(toy) == {cause: ("fail", DOWN)}


def test_a_repro_fails_while_the_fault_lasts(base, saved, findings):
    toy = quantized(base, "awq")
    folder = saved(toy)
    sound = (folder / "model.safetensors").read_bytes()
    toy.set(f"{DOWN}.scales", (3, 5), 0)
    folder = saved(toy)
    command = [sys.executable, "-c", findings(folder)["scales/zero-scale:weight"].repro]
    assert b"AssertionError" in subprocess.run(command, capture_output=True).stderr
    (folder / "model.safetensors").write_bytes(sound)
    subprocess.run(command, check=True)


def test_every_layer_inverted(base, findings):
    toy = quantized(base, "ct-nvfp4")
    for name in toy.values:
        toy.change(f"{name}.weight_global_scale", np.reciprocal)
    found = findings(toy)["magnitude/too-large"]
    assert (found.status, len(found.members)) == ("fail", 21)
    assert "with its scale inverted" in found.message


def test_nan_in_an_unquantized_tensor(base, faults):
    toy = quantized(base, "fp8")
    toy.set("lm_head.weight", (1, 1), np.nan)
    assert faults(toy) == {"codes/nan-value": ("fail", "lm_head.weight")}


def test_unsigned_zero_points_with_signed_codes(base, faults):
    toy = quantized(base, "ct-int4-asymmetric")
    weight = base.tensors[f"{DOWN}.weight"].astype(np.float32)
    scales = toy.tensors[f"{DOWN}.weight_scale"].repeat(32, axis=1)
    toy.tensors[f"{DOWN}.weight_packed"] = pack(
        np.clip(weight / scales + 15.5, 0, 15).astype(int), 4
    )
    toy.tensors[f"{DOWN}.weight_zero_point"][:] = -1
    assert faults(toy) == {"codes/clipped": ("fail", DOWN)}
    assert faults(toy, base) == {"accuracy/far-off": ("fail", DOWN)}


def test_a_shifted_zero_point_shows_without_a_base(base, faults):
    toy = quantized(base, "gptq-v2")
    toy.settings["checkpoint_format"] = "gptq"
    assert faults(toy) == {"codes/off-centre": ("warn", *toy.values)}


MISTAKES = [
    ("ct-nvfp4", "weight_global_scale", np.reciprocal, "inverted-global-scale"),
    ("modelopt-nvfp4", "weight_scale_2", np.reciprocal, "inverted-global-scale"),
    ("modelopt-fp8", "weight_scale", np.reciprocal, "inverted-scale"),
    ("fp8", "weight_scale_inv", np.reciprocal, "inverted-scale"),
    ("awq", "scales", np.reciprocal, "inverted-scale"),
    ("ct-nvfp4", "weight_packed", swapped, "swapped-nibbles"),
    ("ct-int4", "weight_packed", swapped, "swapped-nibbles"),
    ("modelopt-int4", "weight", swapped, "swapped-nibbles"),
    ("gptq", "qweight", swapped, "swapped-nibbles"),
    ("awq", "qweight", swapped, "swapped-nibbles"),
    ("ct-int4", "weight_packed", lambda it: swapped(it).byteswap(), "reversed-nibbles"),
    ("ct-int4", "weight_packed", lambda it: it ^ -0x77777778, "signedness"),
    ("ct-nvfp4", "weight_scale", swizzled, "swizzled-scales"),
    ("ct-mxfp4", "weight_scale", swizzled, "swizzled-scales"),
    ("ct-nvfp4", "weight_scale", transposed, "transposed-scales"),
    ("fp8", "weight_scale_inv", transposed, "transposed-scales"),
    ("gptq", "scales", transposed, "transposed-scales"),
    ("gptq", "qzeros", shifted(1), "zero-point-off-by-one"),
    ("awq", "qzeros", shifted(-1), "zero-point-off-by-one"),
    ("ct-int4-asymmetric", "weight_zero_point", shifted(1), "zero-point-off-by-one"),
    ("ct-int4-asymmetric", "weight_zero_point", shifted(8), "zero-point-signedness"),
    ("ct-mxfp4", "weight_scale", lambda it: it + 1, "constant-factor"),
    ("ct-fp8", "weight_scale", lambda it: it * 1.1, "constant-factor"),
    ("ct-nvfp4", "weight_packed", np.flipud, "far-off"),
    ("awq", "qweight", np.flipud, "far-off"),
    ("ct-nvfp4", "weight_packed", lambda it: np.vstack([swapped(it[:64]), it[64:]]), "far-off"),
    ("ct-int8", "weight_scale", lambda it: np.vstack([it[:64] * 2, it[64:]]), "far-off"),
    ("ct-int4", "weight_packed", lambda it: np.vstack([it[1:2], it[1:]]), "wrong-rows"),
]


@pytest.mark.parametrize(("format", "part", "plant", "cause"), MISTAKES)
def test_a_mistake_is_named_only_if_undoing_it_mends(format, part, plant, cause, base, faults):
    toy = quantized(base, format)
    toy.change(f"{DOWN}.{part}", plant)
    assert faults(toy, base) == {f"accuracy/{cause}": ("fail", DOWN)}


def test_two_mistakes_at_once(base, faults):
    toy = quantized(base, "modelopt-nvfp4")
    toy.change(f"{DOWN}.weight", swapped)
    toy.change(f"{DOWN}.weight_scale", swizzled)
    assert faults(toy, base) == {"accuracy/swapped-nibbles-and-swizzled-scales": ("fail", DOWN)}


@pytest.mark.parametrize("format", FORMATS)
def test_the_tensors_of_another_layer(format, base, faults):
    toy = quantized(base, format)
    for name in [name for name in toy.tensors if name.startswith(DOWN)]:
        toy.tensors[name] = toy.tensors[name.replace(".1.", ".2.")]
    assert faults(toy, base) == {"accuracy/far-off": ("fail", DOWN)}


def test_smoothing_hides_no_fault(base, faults):
    toy = quantized(smoothed(base), "awq")
    toy.change(f"{UP}.qzeros", shifted(1))
    toy.change("model.layers.2.mlp.up_proj.scales", lambda it: it * 2)
    found = faults(toy, base)
    assert found.pop("accuracy/zero-point-off-by-one") == ("fail", UP)
    assert "model.layers.2.mlp.up_proj" in found.pop("accuracy/unbalanced")
    assert not found


def test_one_expert_of_a_stack(findings):
    base, toy = stacked_experts("gpt-oss")
    blocks = toy.tensors["model.layers.0.mlp.experts.down_proj_blocks"]
    blocks[2] = swapped(blocks[2])
    assert "down_proj[2]" in findings(toy, base)["accuracy/swapped-nibbles"].message
    toy.set("model.layers.0.mlp.experts.down_proj_scales", (1, 5, 1), 255)
    assert "0xFF at [1, 5, 1]" in findings(toy)["scales/nan-scale:weight"].message
    toy.config["num_local_experts"] = 4
    assert findings(toy)["experts/count"].status == "fail"


def test_fused_layers(base, findings, faults):
    toy = quantized(base, "modelopt-nvfp4")
    toy.change(f"{UP}.weight_scale_2", lambda it: it * 1.25)
    assert faults(toy) == {"fused/global-scales-differ": ("warn", GATE, UP)}
    assert "ratio of 1.25" in findings(toy)["fused/global-scales-differ"].message
    toy = quantized(base, "ct-int4", but=[UP])
    toy.settings["ignore"].append(UP)
    assert faults(toy) == {"fused/formats-differ": ("warn", GATE, UP)}


@pytest.mark.parametrize(
    ("format", "part"),
    [
        ("modelopt-nvfp4", "input_scale"),
        ("modelopt-nvfp4", "weight_scale_2"),
        ("ct-nvfp4", "input_global_scale"),
        ("ct-nvfp4", "weight_packed"),
        ("ct-int4", "weight_shape"),
        ("ct-int4-asymmetric", "weight_zero_point"),
        ("fp8", "weight_scale_inv"),
        ("gptq-reordered", "g_idx"),
        ("awq", "qzeros"),
    ],
)
def test_a_missing_tensor(format, part, base, faults):
    toy = quantized(base, format)
    toy.drop(f"{DOWN}.{part}")
    assert faults(toy, base) == {f"tensors/missing:{part}": ("fail", DOWN)}


@pytest.mark.parametrize(
    ("plant", "cause", "words"),
    [
        (lambda it: it[:, :8], "shape", "half the width"),
        (np.transpose, "shape", "transposed"),
        (lambda it: it.astype(np.float16), "dtype", "needs F8_E4M3"),
    ],
)
def test_scales_of_another_form(plant, cause, words, base, findings):
    toy = quantized(base, "modelopt-nvfp4")
    toy.tensors[f"{DOWN}.weight_scale"] = plant(toy.tensors[f"{DOWN}.weight_scale"])
    found = findings(toy)
    assert words in found[f"tensors/{cause}:weight_scale"].message
    assert found["scales/undecodable"].members == [DOWN]


def test_experts(faults):
    base = decoder(blocks=1, experts=4)
    toy = quantized(base, "modelopt-nvfp4")
    assert faults(toy, base) == {}
    toy.drop(f"{EXPERT}.input_scale")
    assert faults(toy) == {"tensors/missing:input_scale": ("fail", EXPERT)}
    toy.settings["quant_algo"] = "W4A16_NVFP4"
    assert faults(toy) == {"experts/unlike": ("fail", EXPERT)}
    toy.drop(EXPERT)
    assert faults(toy) == {"experts/missing": ("fail", EXPERT)}


def test_the_config(base, faults):
    toy = quantized(base, "ct-int4")
    toy.settings["ignore"] = [DOWN]
    assert faults(toy) == {
        "config/excluded-but-quantized": ("fail", DOWN),
        "config/not-excluded": ("fail", "lm_head"),
    }
    toy.settings["config_groups"]["group_0"]["targets"] = ["re:.*(attn|gate|up)"]
    toy.settings["ignore"] = []
    assert faults(toy).keys() == {"config/no-target"}


@pytest.mark.parametrize("format", ["modelopt-nvfp4", "ct-int4", "fp8", "gptq", "awq"])
def test_no_settings(format, base, faults):
    toy = quantized(base, format)
    del toy.config["quantization_config"]
    assert faults(toy, base) == {"config/no-settings": ("fail", *toy.values)}


def test_layers_that_are_gone(base, faults):
    toy = quantized(base, "modelopt-nvfp4")
    toy.drop(DOWN)
    assert faults(toy, base) == {
        "accuracy/lost-layer": ("fail", DOWN),
        "config/missing-layer": ("fail", DOWN),
    }
    toy.drop(BLOCK)
    assert faults(toy) == {"config/missing-block": ("fail", BLOCK)}


def test_an_mtp_layer(base, faults):
    toy = quantized(base, "modelopt-nvfp4")
    toy.config["num_nextn_predict_layers"] = 1
    assert faults(toy) == {"config/missing-mtp": ("warn", "model.layers.3")}
    toy.tensors["mtp.layers.0.mlp.down_proj.weight"] = base.tensors[f"{DOWN}.weight"]
    assert faults(toy) == {"config/not-excluded": ("fail", "mtp.layers.0.mlp.down_proj")}
    toy.settings["ignore"].append("mtp*")
    assert faults(toy) == {}


def test_the_kv_cache(faults):
    toy = quantized(decoder(blocks=1), "modelopt-fp8")
    toy.settings["kv_cache_scheme"] = {"num_bits": 8}
    attention = "model.layers.0.self_attn"
    assert faults(toy) == {"config/no-cache-scale": ("warn", attention)}
    for name, value in {"k": 0.5, "v": np.nan}.items():
        toy.tensors[f"{attention}.{name}_proj.{name}_scale"] = np.array(value, np.float32)
    assert faults(toy) == {"scales/nan-scale:v_scale": ("fail", f"{attention}.v_proj")}
