"""Sound checkpoints decode to what their writer meant, and raise no alarm."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from toy_checkpoints import BF16, FORMATS, Toy, decoder, quantized, smoothed, stacked_experts

from dtypegate_suites.checkpoints import least_error, parallel, reading
from dtypegate_suites.checkpoints.matrix import matrix_of
from dtypegate_suites.checkpoints.model import open_model
from dtypegate_suites.oracle import elements
from dtypegate_suites.oracle.formats import ELEMENTS

Q, UP = "model.layers.1.self_attn.q_proj", "model.layers.1.mlp.up_proj"
SAMPLES = Path(__file__).parents[4] / "shared" / "checkpoints"


@pytest.mark.parametrize("format", FORMATS)
def test_each_format(format, base, saved, findings, monkeypatch):
    monkeypatch.setattr(reading, "_STRIP_BYTES", 1000)  # so that transposed tensors take several
    toy = quantized(base, format)
    folder = saved(toy, shards=3)
    layers = open_model(str(folder)).layers
    assert layers.keys() == toy.values.keys()
    for name in (Q, UP):
        matrix, rows = matrix_of(layers[name]), layers[name].shape[0]
        decoded = np.concatenate([matrix.rows(a, min(a + 37, rows)) for a in range(0, rows, 37)])
        np.testing.assert_allclose(decoded, toy.values[name], rtol=1e-6)
    found = findings(folder, base)
    assert {each.status for each in found.values()} <= {"pass", "skip"}
    errors = found["accuracy/errors"].layer_errors
    weight = base.tensors[f"{UP}.weight"].astype(float)
    assert errors[UP][0] == pytest.approx(
        np.linalg.norm(toy.values[UP] - weight) / np.linalg.norm(weight), rel=0.06
    )
    assert all(0.98 * least < error < 1.12 * least for error, least in errors.values())
    assert {each.status for each in findings(folder).values()} <= {"pass", "skip"}


@pytest.mark.parametrize("format", ["gpt-oss", "fp8", "modelopt-nvfp4"])
def test_stacked_experts(format, saved, faults):
    base, toy = stacked_experts(format)
    (layer,) = open_model(str(saved(toy))).layers.values()
    for index, values in enumerate(toy.values):
        np.testing.assert_allclose(matrix_of(layer, index).rows(0, 64), values, rtol=1e-6)
    assert faults(toy, base) == {}


@pytest.mark.parametrize(
    ("format", "names"),
    [
        ("gpt-oss", {"experts.down_proj_": "mlp2_weight.", "experts.down_proj": "mlp2_weight"}),
        ("fp8", {"_proj_scale": "_proj.weight_scale", "_proj": "_proj.weight"}),
    ],
)
def test_stacks_under_other_names(format, names, findings):
    base, toy = stacked_experts(format)
    for each, (old, new) in zip((toy, base), names.items(), strict=True):
        each.tensors = {name.replace(old, new): it for name, it in each.tensors.items()}
    if format == "gpt-oss":
        del toy.config["quantization_config"]
    else:
        toy.tensors = {re.sub("_proj$", "_proj.weight", k): v for k, v in toy.tensors.items()}
    found = findings(toy, base)
    assert len(found["accuracy/errors"].layer_errors) == 1
    assert {each.status for each in found.values()} <= {"pass", "skip"}


def test_experts_against_a_base_that_stacks_them(findings):
    apart = decoder(blocks=1, experts=2)
    module = "model.layers.0.mlp.experts"
    base = Toy(dict(apart.tensors), apart.config)
    base.drop(module)
    for name, parts in {"gate_up_proj": ("gate", "up"), "down_proj": ("down",)}.items():
        each = [[apart.tensors[f"{module}.{n}.{p}_proj.weight"] for p in parts] for n in range(2)]
        base.tensors[f"{module}.{name}"] = np.stack([np.concatenate(own).T for own in each])
    found = findings(quantized(apart, "ct-nvfp4"), base)
    assert len(found["accuracy/errors"].layer_errors) == 10
    assert [key for key, each in found.items() if each.status != "pass"] == ["magnitude/compared"]


def test_a_base_that_is_quantized_itself(base, faults):
    assert faults(quantized(base, "modelopt-nvfp4"), quantized(base, "fp8")) == {}


def mixed(base, first, second):
    toy, other = quantized(base, first), quantized(base, second)
    toy.drop(".mlp.")
    toy.tensors |= {name: each for name, each in other.tensors.items() if ".mlp." in name}
    return toy, other.settings


def test_mixed_precision_of_compressed_tensors(base, findings):
    toy, other = mixed(base, "ct-fp8-row", "ct-nvfp4")
    groups = toy.settings["config_groups"]
    groups["group_0"]["format"], toy.settings["format"] = toy.settings["format"], "mixed-precision"
    groups["mlp"] = other["config_groups"]["group_0"]
    groups["mlp"] |= {"format": other["format"], "targets": [r"re:.*\.mlp\."]}
    found = findings(toy, base)
    assert "12 layers of e4m3 per row; 9 layers of e2m1" in found["files/identity"].message
    assert {each.status for each in found.values()} <= {"pass", "skip"}


def test_mixed_precision_of_modelopt(base, saved, faults):
    toy, _ = mixed(base, "modelopt-fp8", "modelopt-nvfp4")
    layers = {name: {"quant_algo": "NVFP4" if ".mlp." in name else "FP8"} for name in toy.values}
    settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    del toy.config["quantization_config"]
    folder = saved(toy)
    (folder / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    assert faults(folder, base) == {}


@pytest.mark.parametrize("format", ["ct-nvfp4", "ct-mxfp4", "modelopt-nvfp4", "fp8"])
def test_blocks_of_zeros(format, faults):
    base = decoder(blocks=1)
    base.set("model.layers.0.mlp.up_proj.weight", np.s_[:32, :64], 0)
    assert faults(quantized(base, format), base) == {}


@pytest.mark.parametrize("format", ["awq", "modelopt-int4", "ct-int8", "ct-int4", "ct-nvfp4"])
def test_smoothing(format, base, faults):
    assert faults(quantized(smoothed(base), format), base) == {}


def with_noise(base, size):
    """As GPTQ moves weights: by about a step, and in no common direction."""
    random = np.random.default_rng(3)
    noisy = {
        name: (each * (1 + size * random.normal(size=each.shape))).astype(BF16)
        for name, each in base.tensors.items()
        if "_proj" in name
    }
    return Toy(base.tensors | noisy, base.config)


def test_calibrated_codes(base, saved, faults):
    moved = with_noise(base, 0.2)
    assert faults(quantized(moved, "gptq"), base) == {}
    assert faults(quantized(moved, "modelopt-nvfp4"), base)["accuracy/far-off"][0] == "fail"
    folder = saved(quantized(moved, "ct-int4"))
    assert {status for status, *_ in faults(folder, base).values()} == {"warn"}
    (folder / "recipe.yaml").write_text("stage:\n  modifiers:\n    GPTQModifier: {}\n")
    assert faults(folder, base) == {}


def test_rotated_layers_are_skipped_and_not_passed(base, findings, faults):
    turn = np.linalg.qr(np.random.default_rng(4).normal(size=(128, 128)))[0]
    turned = {f"{Q}.weight": (base.tensors[f"{Q}.weight"] @ turn).astype(BF16)}
    toy = quantized(Toy(base.tensors | turned, base.config), "ct-int4")
    assert faults(toy, base) == {"accuracy/far-off": ("fail", Q)}
    toy.settings["transform_config"] = {"config_groups": {"v": {"type": "hadamard"}}}
    found = findings(toy, base)
    assert (found["accuracy/rotated"].status, found["accuracy/rotated"].members) == ("skip", [Q])
    assert Q not in found["accuracy/errors"].layer_errors


def test_scales_with_signs_on_purpose(base, findings):
    toy = quantized(base, "ct-int8")
    toy.change(f"{Q}.weight", lambda it: np.clip(it, -127, 127) * np.resize([1, -1], (128, 1)))
    toy.change(f"{Q}.weight_scale", lambda it: it * np.resize([1, -1], (128, 1)))
    found = findings(toy, base)
    assert found["scales/signed-scales:weight"].status == "pass"
    assert {each.status for each in found.values()} <= {"pass", "skip"}


@pytest.mark.parametrize(
    ("format", "key", "entry"),
    [
        ("ct-nvfp4", "ignore", r"re:.*layers\.1\.mlp"),
        ("modelopt-fp8", "ignore", "model.layers.1.mlp*"),
        ("fp8", "modules_to_not_convert", "layers.1.mlp"),
    ],
)
def test_exclusions(format, key, entry, base, faults):
    left = [f"model.layers.1.mlp.{name}_proj" for name in ("gate", "up", "down")]
    toy = quantized(base, format, but=left)
    assert faults(toy) == {"config/not-excluded": ("fail", *left)}
    toy.settings[key] = [*toy.settings.get(key, ()), entry]
    assert faults(toy, base) == {}


def test_settings_that_gptqmodel_gives_some_layers(base, faults):
    toy, _ = mixed(base, "gptq", "gptq-int8")
    assert faults(toy)["tensors/shape:scales"][0] == "fail"
    toy.settings["dynamic"] = {r"+:.*\.mlp\.": {"bits": 8}}
    assert faults(toy, base) == {}


def test_fp4_experts_beside_fp8(faults):
    base = decoder(blocks=1, experts=2)
    toy, _ = mixed(base, "fp8-ue8m0", "modelopt-mxfp4")
    toy.tensors = {k.replace("weight_scale", "scale"): v for k, v in toy.tensors.items()}
    assert faults(toy, base) == {}


def test_forks_find_the_same(base, findings, monkeypatch):
    monkeypatch.setattr(parallel, "_STRETCH_BYTES", 2**18)
    toy = quantized(base, "fp8")
    toy.set(f"{Q}.weight", (3, 4), np.nan)
    one, two = (findings(toy, base, jobs=jobs) for jobs in (1, 2))
    assert one["accuracy/errors"] == two["accuracy/errors"]
    assert one["codes/nan-code"].message == two["codes/nan-code"].message


@pytest.mark.parametrize("name", ["e4m3", "e2m1", "e2m3", "int8", "uint4", "uint4b8"])
def test_the_fast_paths_agree_with_the_oracle(name):
    element, random = ELEMENTS[name], np.random.default_rng(0)
    values = (random.normal(size=4000) * 2.0 ** random.uniform(-10, 10, 4000)).astype(np.float32)
    codes = elements.encode(values, element)
    assert (least_error.nearest(values, element) == elements.decode(codes, element)).all()
    assert (reading.decode(codes, element) == elements.decode(codes, element)).all()


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are absent")
@pytest.mark.parametrize(
    ("name", "error"), [("ct-fp8-block", 0.027), ("ct-nvfp4", 0.096), ("ct-int4", 0.110)]
)
def test_samples(name, error, findings):
    found = findings(SAMPLES / name, SAMPLES / "source-bf16")
    measured = found["accuracy/errors"].layer_errors["model.layers.0.mlp.down_proj"][0]
    assert measured == pytest.approx(error, abs=0.001)
    assert not any(each.status in ("fail", "error") for each in found.values())
