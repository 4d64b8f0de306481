"""safetensors in compressed-tensors' layout: to refquant itself, and to and from transformers."""

import json
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import refquant as rq
from refquant import DType

E4M3, E2M1, INT8, INT4 = DType.kFloat8E4M3, DType.kFloat4E2M1, DType.kInt8, DType.kInt4
SAMPLES = Path(__file__).parents[4] / "shared" / "checkpoints"
block = partial(rq.Float8BlockQuantizer, E4M3)
QUANTIZERS = {
    "tensor": rq.Float8CurrentScalingQuantizer(E4M3),
    "row": block(block="row"),
    "1x64": block(block=(1, 64), scale_layout="column"),
    "128x128": block(block=(128, 128), pow2_scales=True),
    "int8": rq.IntQuantizer(INT8),
    "int8-zero-points": rq.IntQuantizer(INT8, block=(1, 32), symmetric=False),
    "int4": rq.IntQuantizer(INT4, block=(1, 128)),
    "int4-zero-points": rq.IntQuantizer(INT4, symmetric=False),
    "mxfp8": rq.MXQuantizer(E4M3, scale_rule="even"),
    "mxfp4": rq.MXQuantizer(E2M1, scale_layout="swizzled"),
    "nvfp4": rq.NVFP4Quantizer(),
    "nvfp4-16x16": rq.NVFP4Quantizer(block=(16, 16), scale_layout="swizzled"),
}


def rewrite(folder, change=lambda tensors: None):
    """As another writer would leave it, without refquant's note."""
    tensors = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def test_a_round_trip_keeps_every_byte(tmp_path, stored):
    state = {f"{name}.weight": q(torch.randn(37, 256).half()) for name, q in QUANTIZERS.items()}
    state["odd.weight"] = QUANTIZERS["int4-zero-points"](torch.randn(3, 13).half())
    state["embed.weight"] = state["head.weight"] = torch.randn(8, 4).T
    rq.save_safetensors(state, tmp_path / "new", {"dtype": "float16"})
    loaded = rq.load_safetensors(tmp_path / "new")
    assert loaded.keys() == state.keys()
    for name, tensor in state.items():
        assert stored(loaded[name]) == stored(tensor) and repr(loaded[name]) == repr(tensor)

    rewrite(tmp_path / "new")
    for name, tensor in rq.load_safetensors(tmp_path / "new").items():
        assert tensor.dtype == state[name].dtype
        torch.testing.assert_close(tensor + 0, state[name] + 0, rtol=2**-10, atol=0)


@pytest.fixture(scope="module")
def llama():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("compressed_tensors")
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 64}
    config = transformers.LlamaConfig(
        num_hidden_layers=1, num_attention_heads=2, tie_word_embeddings=True, **sizes
    )
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(config).eval()


def save_llama(llama, folder, names):
    state = llama.state_dict()
    for index, key in enumerate(key for key in state if key.endswith("_proj.weight")):
        # Engines fuse q, k and v, and gate and up, so each set keeps to one format.
        state[key] = QUANTIZERS[names[(index > 3) % len(names)]](state[key])
    rq.save_safetensors(state, folder, llama.config)
    return state


@pytest.mark.parametrize("names", [*QUANTIZERS, "row+int4"])
def test_transformers_computes_what_refquant_does(llama, tmp_path, names):
    # compressed-tensors decodes MX and NVFP4 to bfloat16, whatever the model's dtype.
    dtype = torch.bfloat16 if "fp" in names else torch.float32
    llama.save_pretrained(tmp_path / "base")
    llama, tokens = llama.from_pretrained(tmp_path / "base", dtype=dtype), torch.arange(16)[None]
    state = save_llama(llama, tmp_path / "model", names.split("+"))
    with torch.no_grad():
        got = llama.from_pretrained(tmp_path / "model", dtype=dtype)(tokens).logits
        unquantized = llama(tokens).logits
        llama.load_state_dict(state)
        wanted = llama(tokens).logits
    assert (got - wanted).norm() < (unquantized - wanted).norm() / 10


@pytest.mark.parametrize("names", ["row+int4-zero-points", "nvfp4+mxfp4", "128x128+int8"])
def test_dtypegate_passes_it(llama, tmp_path, python, names):
    llama.save_pretrained(tmp_path / "base")
    save_llama(llama, tmp_path / "model", names.split("+"))
    command = Path(sys.executable).with_name("dtypegate")
    report = python(
        command, "check", tmp_path / "model", "--base", tmp_path / "base", "--format=json"
    )
    statuses = {result["status"] for result in json.loads(report)["results"]}
    assert "pass" in statuses and not statuses & {"fail", "error"}


@pytest.mark.parametrize(
    ("architecture", "layer", "module"),
    [
        ("gpt2", "transformer.h.0.attn.c_proj", "Conv1D"),
        ("qwen3_moe", "model.layers.0.mlp.gate", "Qwen3MoeTopKRouter"),
    ],
)
def test_a_layer_that_transformers_would_misread(tmp_path, architecture, layer, module):
    config = pytest.importorskip("transformers").AutoConfig.for_model(architecture)
    state = {f"{layer}.weight": QUANTIZERS["row"](torch.ones(8, 8))}
    with pytest.raises(ValueError, match=f"{layer} is a {module}"):
        rq.save_safetensors(state, tmp_path, config)
    assert not list(tmp_path.iterdir())
    rq.save_safetensors(state, tmp_path, config.to_dict())
    assert rq.load_safetensors(tmp_path).keys() == state.keys()


def test_int4_that_is_stored_one_to_a_byte(tmp_path):
    rq.save_safetensors({"a.weight": QUANTIZERS["int4"](torch.ones(2, 128))}, tmp_path)
    codes, scales = (torch.arange(256).view(2, 128) % 16 - 8).char(), torch.tensor([[1.0], [2.0]])
    save_file({"a.weight": codes, "a.weight_scale": scales}, tmp_path / "model.safetensors")
    assert torch.equal(rq.load_safetensors(tmp_path)["a.weight"], codes * scales)
    rewrite(tmp_path, lambda tensors: tensors["a.weight"].add_(1))
    with pytest.raises(ValueError, match="from -8 to 7"):
        rq.load_safetensors(tmp_path)


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the sample checkpoints")
@pytest.mark.parametrize(
    ("name", "error"), [("ct-fp8-block", 0.027), ("ct-nvfp4", 0.096), ("ct-int4", 0.110)]
)
def test_what_compressed_tensors_wrote(name, error):
    state = rq.load_safetensors(SAMPLES / name)
    source = load_file(SAMPLES / "source-bf16" / "model.safetensors")
    assert state.keys() == source.keys()
    key = "model.layers.0.mlp.down_proj.weight"
    got, wanted = state[key].dequantize(torch.float32), source[key].float()
    assert ((got - wanted).norm() / wanted.norm()).item() == pytest.approx(error, abs=0.002)


def test_shards_and_a_config_that_is_already_there(tmp_path, stored):
    (tmp_path / "config.json").write_text('{"model_type": "mine"}')
    state = {"a.weight": QUANTIZERS["int4"](torch.randn(8, 128))}
    rq.save_safetensors(state, tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["model_type"] == "mine"
    tensors = load_file(tmp_path / "model.safetensors")
    for name, tensor in tensors.items():
        save_file({name: tensor}, tmp_path / f"{name}.safetensors")
    (tmp_path / "model.safetensors").unlink()
    index = {"weight_map": {name: f"{name}.safetensors" for name in tensors}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert stored(rq.load_safetensors(tmp_path)["a.weight"]) == stored(state["a.weight"])
    with pytest.raises(FileExistsError, match="another checkpoint"):
        rq.save_safetensors(state, tmp_path)


@pytest.mark.parametrize(
    ("name", "quantizer", "shape", "words"),
    [
        ("a.weight", rq.MXQuantizer(DType.kFloat6E2M3), (4, 32), "no format for MX"),
        ("a.weight", rq.Float8CurrentScalingQuantizer(DType.kFloat8E5M2), (4, 32), "no format"),
        ("a.weight", block(), (4, 200), "not a multiple of 128"),
        ("a.weight", block(), (2, 4, 128), "only a matrix"),
        ("a.table", block(), (4, 128), "LAYER.weight"),
    ],
)
def test_what_the_layout_cannot_hold_writes_nothing(tmp_path, name, quantizer, shape, words):
    with pytest.raises(ValueError, match=f"{name}.*{words}"):
        rq.save_safetensors({name: quantizer(torch.ones(shape))}, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.pop("a.weight_scale"), "lacks 'weight_scale'"),
        (lambda t: t.pop("a.weight_global_scale"), "lacks 'weight_global_scale'"),
        (lambda t: t["a.weight_global_scale"].zero_(), "one positive number"),
        (lambda t: t.update({"a.weight_scale": t["a.weight_scale"][:4].clone()}), "of shape"),
    ],
)
def test_a_damaged_layer_is_named(tmp_path, change, words):
    rq.save_safetensors({"a.weight": rq.NVFP4Quantizer()(torch.ones(8, 32))}, tmp_path)
    rewrite(tmp_path, change)
    with pytest.raises(ValueError, match=f"cannot load a from.*{words}"):
        rq.load_safetensors(tmp_path)


def test_safetensors_itself_points_here(tmp_path):
    with pytest.raises(RuntimeError, match=r"refquant\.save_safetensors"):
        save_file({"a.weight": block()(torch.ones(4, 128))}, tmp_path / "model.safetensors")
